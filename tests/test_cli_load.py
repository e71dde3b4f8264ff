"""`load`: files as people have them, and servers that fail."""

import gzip

import zstandard

from rig.command_line import CommandLine

WINDOW = "SETTINGS non_replicated_deduplication_window = 1000"
ROWS = [(1, "a"), (2, "b é")]
CSV = "id,name\n1,a\n2,b é\n"
LINES = '{"id":1,"name":"a"}\n{"id":2,"name":"b é"}\n'
OBJECTS = [{"id": 1, "name": "a"}, {"id": 2, "name": "b é"}]


def table(server, tmp_path, columns="id UInt32, name String", engine="MergeTree() ORDER BY id", via=None, **keys):
    server.sql(f"CREATE TABLE t ({columns}) ENGINE = {engine}")
    return CommandLine(tmp_path, (via or server).sink_keys() | keys)


def stored(server, columns="*"):
    return server.rows(f"SELECT {columns} FROM t ORDER BY {'id' if columns == '*' else columns}")


def tables(server):
    return server.sql("SHOW TABLES").split()


def numbered(count, start=0):
    return "".join(f'{{"id":{n},"name":"n{n}"}}\n' for n in range(start, start + count))


def test_plain_gzip_zstd_and_piped_files_arrive_once(server, tmp_path):
    cli = table(server, tmp_path, batchSize=20_000)
    members = gzip.compress(numbered(10, 30_000).encode()) + gzip.compress(numbered(19_990, 30_010).encode())
    files = [
        cli.write("a.jsonl", numbered(30_000)),
        cli.write("b.gz", members),
        cli.write("c.zst", zstandard.compress(numbered(10_000, 50_000).encode())),
    ]
    report = cli("load", "--json", *files, "-", stdin=numbered(5, 60_000).rstrip()).json
    assert (report["events"], report["rows"], report["rejected"]) == (60_005, 60_005, 0)
    whole = "SELECT count(), uniqExact(id), countIf(name = concat('n', toString(id))) FROM t"
    assert server.rows(whole) == [(60_005, 60_005, 60_005)]
