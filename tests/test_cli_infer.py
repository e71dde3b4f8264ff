"""`infer`: its table and its keys take the sample on a real server."""

import json

import pytest

from rig.command_line import CommandLine

SAMPLES = {
    "json": (
        '{"ts":1709547301123,"user":{"id":1,"tags":["a"]},"@zip code":"01234","ok":true,"名":1.5}\n'
        '{"ts":1709547302000,"user":{"id":null,"tags":[]},"@zip code":"99","ok":false,"名":2}\n',
        "toString(toDateTime(ts), 'UTC'), user_id, user_tags, zip_code, toUInt8(ok), `名`",
        [("2024-03-04 10:15:01", 1, ["a"], "01234", 1, 1.5), ("2024-03-04 10:15:02", None, [], "99", 0, 2)],
    ),
    "csv": (
        'Sales, by day\n\nDay;Amount ($);Note;Note\n2024-01-02;5;"a;\nb";x\n2024-01-03;;c;y\n',
        "day, amount, note, note_2",
        [("2024-01-02", 5, "a;\nb", "x"), ("2024-01-03", None, "c", "y")],
    ),
    "tabs": ("1\tC:\\data\\new\n2\tx, y\n", "c1, c2", [(1, "C:\\data\\new"), (2, "x, y")]),
    "logfmt": ('n=1 msg="a b"\nn=2 msg=c\n', "n, msg", [(1, "a b"), (2, "c")]),
    "xml": ('<e n="1"><a>x</a></e>\n<e n="2"><a>y</a></e>\n', "n, a", [(1, "x"), (2, "y")]),
    "syslog": ("<34>1 2024-03-04T10:15:01Z web su - ID47 - failed\n", "severity, message", [(2, "failed")]),
    "log4j": ("2024-03-04 10:15:01,123 WARN [main] a.B - no\n\tat x\n", "level, message", [("WARN", "no\n\tat x")]),
    "prose": ("hello\nwell, then\nbye\n", "message", [("bye",), ("hello",), ("well, then",)]),
}


def create_and_load(server, tmp_path, sample, *options):
    cli = CommandLine(tmp_path)
    file = cli.write("sample", sample)
    keys = [f"--set={key}={value}" for key, value in server.sink_keys().items()]
    inferred = cli("infer", "--json", *keys, *options, file).json
    server.sql(inferred["sql"])
    cli.write("flume.conf", inferred["conf"])
    cli("load", *keys, file)


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_draft_takes_its_sample(modern, tmp_path, kind):
    sample, columns, rows = SAMPLES[kind]
    create_and_load(modern, tmp_path, sample)
    assert modern.rows(f"SELECT {columns} FROM t ORDER BY {columns}") == rows


def test_the_draft_for_an_old_server_works_there(legacy, tmp_path):
    sample, columns, rows = SAMPLES["json"]
    create_and_load(legacy, tmp_path, sample, "--old-server")
    assert legacy.rows(f"SELECT {columns} FROM t ORDER BY ts") == rows


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("a", ["1", "-2"], "Int64"),
        ("a", ["1", "18446744073709551615"], "UInt64"),
        ("a", ["1", "2.5"], "Float64"),
        ("a", ["9007199254740993", "2.5"], "String"),
        ("a", ["007", "1"], "String"),
        ("a", ["+15551234567"], "String"),
        ("a", ["1", ""], "Nullable(Int64)"),
        ("a", ["1709547301"], "Int64"),
        ("created_at", ["1709547301"], "DateTime"),
        ("response_time", ["0", "12"], "Int64"),
        ("a", ["2024-03-04T10:15:01.000001Z"], "DateTime64(6)"),
        ("a", ["2024-03-04", "1950-01-01"], "Date32"),
        ("a", ["2024-03-04", "2024-03-04 10:00:00"], "DateTime"),
        ("a", ["01/02/2024"], "String"),
        ("a", ["10.0.0.1", "::1"], "IPv6"),
        ("a", ["00112233-4455-6677-8899-aabbccddeeff"], "UUID"),
        ("a", ["GET", "PUT"] * 10, "LowCardinality(String)"),
    ],
)
def test_a_type_loses_nothing_of_the_sample(tmp_path, name, values, expected):
    sample = "".join(f"k=1 {name}={json.dumps(value)}\n" for value in values)
    assert f"`{name}` {expected}\n" in CommandLine(tmp_path)("infer", "--only", "sql", "-", stdin=sample).out


def test_a_pattern_settles_an_ambiguous_date_and_no_password_is_printed(tmp_path):
    options = ["--set", "column.day.pattern = dd/MM/yyyy", "--set", "password=hunter2"]
    out = CommandLine(tmp_path)("infer", *options, "-", stdin="n,day\n1,01/02/2024\n").out
    assert "`day` Date\n" in out
    assert "a1.sinks.k1.column.day.pattern = dd/MM/yyyy\n" in out
    assert "hunter2" not in out
