"""The C API, through its example program and through ctypes."""

import ctypes
import subprocess

import pytest

from rig import DIST, ROOT, faults, flume_home, read_dead_letters
from rig.embedded import run_host

BRIDGE = ROOT / "rust-core/bridge"
TABLE = "CREATE TABLE t (n UInt16) ENGINE = MergeTree ORDER BY n SETTINGS non_replicated_deduplication_window = 100"
DONE, NOT_STORED, UNFINISHED, ERROR = range(4)


@pytest.fixture(scope="module")
def ship_lines(tmp_path_factory):
    program = tmp_path_factory.mktemp("c") / "ship_lines"
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsanitize=address,undefined"]
    link = [f"-L{DIST}", "-lflume_clickhouse", f"-Wl,-rpath,{DIST}"]
    source = BRIDGE / "examples/ship_lines.c"
    subprocess.run(["cc", *strict, f"-I{BRIDGE}/include", source, *link, "-o", program], check=True)
    return program


def test_the_example_stores_rows_and_sets_bad_events_aside(modern, ship_lines, tmp_path):
    modern.sql(TABLE)
    done = run_host([ship_lines], modern.sink_keys(), [*({"n": n} for n in range(10_002)), {"n": -1}], tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout == "10000 events: 10000 rows, 0 set aside\n3 events: 2 rows, 1 set aside\n"
    assert modern.rows("SELECT count(), uniqExact(n), max(n) FROM t") == [(10_002, 10_002, 10_001)]
    [letter] = read_dead_letters(tmp_path)
    assert (letter.body, letter.headers) == (b'{"n": -1}\n', {"source": "stdin"})


def test_the_example_says_why_it_cannot_open_or_write(modern, ship_lines, tmp_path):
    misspelt = run_host([ship_lines], modern.sink_keys() | {"batchsize": 1}, [], tmp_path)
    assert misspelt.returncode == 2
    assert misspelt.stderr == "cannot open: unknown key `batchsize`; the nearest valid one is `batchSize`\n"

    no_table = run_host([ship_lines], modern.sink_keys("absent"), [{"n": 1}], tmp_path)
    assert no_table.returncode == 1
    assert "absent" in no_table.stderr.partition("cannot write: ")[2]


class Pair(ctypes.Structure):
    _fields_ = [("key", ctypes.c_char_p), ("value", ctypes.c_char_p)]


class Event(ctypes.Structure):
    _fields_ = [
        ("body", ctypes.c_char_p),
        ("body_length", ctypes.c_size_t),
        ("headers", ctypes.POINTER(Pair)),
        ("header_count", ctypes.c_size_t),
    ]


class Api:
    def __init__(self, keys):
        self.library = ctypes.CDLL(str(flume_home.artifacts()[1]))
        self.library.flume_clickhouse_open.restype = ctypes.c_void_p
        self.library.flume_clickhouse_last_error.restype = ctypes.c_char_p
        pairs = (Pair * len(keys))(*(Pair(key.encode(), str(value).encode()) for key, value in keys.items()))
        self.sink = ctypes.c_void_p(self.library.flume_clickhouse_open(b"k1", pairs, ctypes.c_size_t(len(keys))))
        assert self.sink, self.error()

    def write(self, *events):
        array = (Event * len(events))(*events)
        return self.library.flume_clickhouse_write(self.sink, array, ctypes.c_size_t(len(events)), None)

    def resume(self):
        return self.library.flume_clickhouse_resume(self.sink, None)

    def close(self):
        self.library.flume_clickhouse_close(self.sink)
        self.sink = None

    def error(self):
        return self.library.flume_clickhouse_last_error().decode()


def event(n):
    body = b'{"n": %d}' % n
    return Event(body, len(body))


def test_an_unfinished_batch_is_resumed_and_stored_once(modern, start_proxy, tmp_path):
    modern.sql(TABLE)
    proxy = start_proxy(modern)
    api = Api(proxy.sink_keys() | {"stateDir": tmp_path, "retries": 0})

    proxy.always(faults.server_error(202, "Too many simultaneous queries"))
    assert api.write(event(1)) == NOT_STORED
    assert "Too many simultaneous queries" in api.error()

    proxy.always(faults.LoseReply())
    assert api.write(event(2)) == UNFINISHED
    assert (api.write(event(3)), api.error()) == (
        ERROR,
        "the last batch is unfinished: call flume_clickhouse_resume first",
    )

    proxy.heal()
    assert api.resume() == DONE
    assert (api.resume(), api.error()) == (ERROR, "no batch is unfinished")
    api.close()
    assert modern.rows("SELECT n FROM t") == [(2,)]


def test_a_wrong_call_is_refused_and_changes_nothing(modern, tmp_path):
    modern.sql(TABLE)
    api = Api(modern.sink_keys() | {"stateDir": tmp_path})
    for wrong, message in [
        (Event(None, 5), "the pointer to a body is NULL"),
        (Event(b"{}", 2, None, 1), "the pointer to pairs is NULL"),
        (Event(b"{}", 2, ctypes.pointer(Pair(b"key", None)), 1), "a value is NULL"),
        (Event(b"{}", 1 << 40), "the batch is larger than 4 GiB"),
    ]:
        assert (api.write(event(1), wrong), api.error()) == (ERROR, message)
    assert (api.write(), api.write(Event(None, 0), event(2))) == (DONE, DONE)
    api.close()
    api.close()
    assert (api.write(event(3)), api.error()) == (ERROR, "the sink is NULL")
    assert modern.rows("SELECT n FROM t") == [(2,)]
