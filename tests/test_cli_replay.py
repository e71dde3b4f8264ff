"""`rejected` and `replay`: nothing is lost and nothing doubled, whenever a replay ends."""

import json

from rig import faults, pipeline
from rig.command_line import CommandLine

CREATE = "CREATE TABLE t (id UInt8, name String, n UInt8) ENGINE = MergeTree() ORDER BY id"
WINDOW = " SETTINGS non_replicated_deduplication_window = 1000"
WIDEN = "ALTER TABLE t MODIFY COLUMN n UInt32"


def too_large(count):
    return "".join(f'{{"n":{256 + n}}}\n' for n in range(count))


def test_replay_stores_what_fits_now_and_keeps_the_rest(server, tmp_path):
    server.sql(CREATE.replace("n UInt8", "n UInt8, h String"))
    cli = CommandLine(tmp_path, server.sink_keys() | {"column.h.header": "h"})
    cli("load", "--event-header", "h=kept", "-", stdin=b'{"n":300,"name":"\xff"}\n{"n":400}\n{"n":"x"}\n', status=1)
    reasons = cli("rejected", "--json", status=1).json["reasons"]
    assert [(each["events"], each["column"]) for each in reasons] == [(2, "n"), (1, "n")]

    server.sql(WIDEN)
    for rows in (2, 0):
        report = cli("replay", "--json", status=1).json
        assert (report["rows"], report["rejected"]) == (rows, 1)
    assert server.rows("SELECT n, hex(name), h FROM t ORDER BY n") == [(300, "FF", "kept"), (400, "", "kept")]
    assert [letter.body for letter in cli.dead_letters()] == [b'{"n":"x"}']


def test_a_dead_letter_is_read_as_its_file_was(modern, tmp_path):
    modern.sql(CREATE)
    cli = CommandLine(tmp_path, modern.sink_keys() | {"format": "csv", "charset": "GBK"})
    files = [
        cli.write("a.csv", "sep=;\nn;name;id\n300;中;1\n".encode("utf-16")),
        cli.write("b", "2,文,400".encode("gbk")),
    ]
    cli("load", *files, status=1)
    cli("replay", status=1)
    modern.sql(WIDEN)
    cli("replay")
    assert modern.rows("SELECT * FROM t ORDER BY id") == [(1, "中", 300), (2, "文", 400)]
    assert cli("rejected", "--json").json["events"] == 0


def test_a_killed_replay_goes_on_without_doubling(modern, start_proxy, tmp_path):
    modern.sql(CREATE + WINDOW)
    proxy = start_proxy(modern)
    cli = CommandLine(tmp_path, proxy.sink_keys())
    cli("load", "-", stdin=too_large(25_000), status=1)
    modern.sql(WIDEN)
    proxy.plan(faults.Pass(), faults.Stall())
    with cli.start("replay") as first:
        try:
            modern.wait_for_rows(20_000)
            assert "another replay" in cli("replay", status=2).err
        finally:
            first.kill()
    proxy.release()
    cli("replay", "--set", "batchSize=7")
    assert modern.rows("SELECT count(), uniqExact(n) FROM t") == [(25_000, 25_000)]
    assert cli.dead_letters() == []


def test_a_server_that_refuses_leaves_the_dead_letters_for_later(modern, start_proxy, tmp_path):
    modern.sql(CREATE)
    proxy = start_proxy(modern)
    cli = CommandLine(tmp_path, proxy.sink_keys())
    cli("load", "-", stdin=too_large(3), status=1)
    modern.sql(WIDEN)
    proxy.plan(faults.server_error(497))
    cli("replay", status=2)
    assert len(cli.dead_letters()) == 3
    cli("replay", "--set", "maxRejectedBytes=1")
    assert modern.count() == 3


def test_lines_that_are_not_this_sinks_stay_as_they_are(modern, tmp_path):
    modern.sql(CREATE)
    cli = CommandLine(tmp_path, modern.sink_keys() | {"stateDir": "state", "maxRejectedBytes": 100})
    cli("load", "-", stdin='{"n":300}\n{"n":"x"}', status=1)
    [file] = tmp_path.glob("state/rejected/*")
    other = json.loads(file.read_text().splitlines()[0]) | {"table": "other.t", "body": '{"n":500}'}
    foreign = f'{json.dumps(other)}\n{{"version":1,"ti\n'
    file.write_text(file.read_text() + foreign)
    modern.sql(WIDEN)
    report = cli("replay", "--json", status=1).json
    assert [report[key] for key in ("rows", "rejected", "other_tables", "unreadable")] == [1, 1, 1, 1]
    assert foreign in [each.read_text() for each in tmp_path.glob("state/rejected/*")]
    cli("replay", "--any-table", status=1)
    assert modern.rows("SELECT n FROM t ORDER BY n") == [(300,), (500,)]


def test_replay_beside_a_running_agent_loses_and_doubles_nothing(modern, start_agent, tmp_path):
    modern.sql(CREATE + WINDOW)
    agent = start_agent(pipeline(modern.sink_keys() | {"flushInterval": 10}))
    cli, events = CommandLine(tmp_path), too_large(3000).splitlines()
    replay = ["replay", "--conf", agent.conf_file, f"-Duser.home={agent.folder}"]
    agent.send(events[:100])
    agent.wait_for_dead_letters(100)
    for start in range(100, 3000, 1000):
        with cli.start(*replay) as running:
            agent.send(events[start : start + 1000], batch=50)
            running.communicate()
        assert running.returncode == 1
    agent.wait_for_taken(3000)
    modern.sql(WIDEN)
    cli(*replay)
    assert modern.rows("SELECT count(), uniqExact(n) FROM t") == [(3000, 3000)]
    assert agent.dead_letters() == []
