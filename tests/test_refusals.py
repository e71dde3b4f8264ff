"""Rows that the server refuses go to the dead letters alone, and a view that throws loses and doubles nothing."""

import json

import pytest

from rig import Client, pipeline
from rig.faults import LoseReply, Pass, Reply, server_error
from rig.library import Outcome
from rig.numbered import create_table, has_tokens, numbered, stored

THROWS_AT_7 = "toUInt32(n + throwIf(n = 7)) AS n, s"
POSING = [
    "': while pushing to view default.v",
    '": while pushing to view default.v. (VIOLATED_CONSTRAINT)',
    ": while pushing to view default.v, e.what() = DB::Exception",
    "': (while reading header)",
    "' Too many partitions, violated at row 1. Received from x. Insertion status:",
]


def create_view(server: Client, select: str = "n, s", *, name: str = "v", source: str = "t", target: str = "u"):
    database = server.database
    server.sql(f"CREATE MATERIALIZED VIEW {name} TO {database}.{target} AS SELECT {select} FROM {database}.{source}")


def set_aside(sink) -> list[int]:
    return [json.loads(letter.body)["n"] for letter in sink.dead_letters()]


@pytest.mark.parametrize("wire_format", ["RowBinary", "Native"])
def test_rows_that_break_a_constraint_are_found_in_few_requests(modern, start_proxy, open_sink, wire_format):
    bad = [0, 1234, 1235, 9999]
    create_table(modern, f"CONSTRAINT sane CHECK n NOT IN {tuple(bad)}")
    proxy = start_proxy(modern)
    sink = open_sink(proxy.sink_keys() | {"wireFormat": wire_format})
    assert sink.write(numbered(10_000)) == Outcome.DONE
    assert stored(modern) == [n for n in range(10_000) if n not in bad]
    assert set_aside(sink) == bad
    assert "sane" in sink.dead_letters()[0].reason
    assert len(proxy.inserts) <= 1 + 4 * len(bad)


@pytest.mark.parametrize("expression", ["intDiv(1, n - 700)", "toFixedString(if(n = 700, s, ''), 2)"])
def test_a_refusal_without_a_row_number_is_found_by_halving(server, start_proxy, open_sink, expression):
    create_table(server, f"m MATERIALIZED {expression}")
    proxy = start_proxy(server)
    sink = open_sink(proxy.sink_keys())
    assert sink.write(numbered(1024)) == Outcome.DONE
    assert (stored(server), set_aside(sink)) == ([n for n in range(1024) if n != 700], [700])
    assert len(proxy.inserts) <= 1 + 2 * 10


def test_a_bad_value_of_a_json_column(modern, open_sink):
    create_table(modern, "j JSON(a UInt8)")
    sink = open_sink(modern.sink_keys())
    assert sink.write([{"n": n, "j": {"a": "many" if n == 7 else n}} for n in range(20)]) == Outcome.DONE
    assert (stored(modern), set_aside(sink)) == ([n for n in range(20) if n != 7], [7])


def test_an_event_with_several_rows_is_refused_whole(modern, open_sink):
    create_table(modern, "CONSTRAINT c CHECK n != 4")
    events = ["\n".join(map(json.dumps, numbered(start + 3, start))) for start in (0, 3, 6)]
    sink = open_sink(modern.sink_keys())
    assert sink.write(events) == Outcome.DONE
    assert stored(modern) == [0, 1, 2, 6, 7, 8]
    assert [letter.body.decode() for letter in sink.dead_letters()] == [events[1]]


@pytest.mark.parametrize("position", range(4))
def test_a_lost_reply_during_the_search_doubles_no_neighbour(modern, start_proxy, open_sink, position):
    create_table(modern, "CONSTRAINT c CHECK n != 7")
    proxy = start_proxy(modern)
    proxy.plan(*[Pass()] * position, LoseReply())
    sink = open_sink(proxy.sink_keys())
    assert sink.write(numbered(20)) == Outcome.DONE
    assert (stored(modern), set_aside(sink)) == ([n for n in range(20) if n != 7], [7])


@pytest.mark.parametrize("text", POSING)
def test_a_rows_text_cannot_pose_as_the_servers_words(server, open_sink, text):
    # This error shows the value without quotes.
    create_table(server, "m MATERIALIZED toUUID(s)")
    good = "00112233-4455-6677-8899-aabbccddeeff"
    sink = open_sink(server.sink_keys())
    assert sink.write([{"n": n, "s": text if n == 1 else good} for n in range(3)]) == Outcome.DONE
    assert (stored(server), set_aside(sink)) == ([0, 2], [1])


@pytest.mark.parametrize("text", POSING)
def test_a_rows_text_cannot_hide_a_view(server, open_sink, text):
    create_table(server)
    create_table(server, name="u")
    create_view(server, "n, toString(toUInt8(s)) AS s")
    sink = open_sink(server.sink_keys())
    assert sink.write([{"n": n, "s": text if n == 1 else "1"} for n in range(3)]) == Outcome.DONE
    assert (stored(server), set_aside(sink)) == ([0, 1, 2], [])


def test_a_batch_over_too_many_partitions_is_split(modern, start_proxy, open_sink):
    modern.sql("CREATE TABLE t (n UInt32, day Date) ENGINE = MergeTree PARTITION BY day ORDER BY n")
    proxy = start_proxy(modern)
    sink = open_sink(proxy.sink_keys() | {"settings.max_partitions_per_insert_block": 8})
    assert sink.write([{"n": n, "day": f"2026-03-{n % 28 + 1:02}"} for n in range(560)]) == Outcome.DONE
    assert (stored(modern), set_aside(sink)) == (list(range(560)), [])
    assert len(proxy.inserts) <= 7


def test_an_agent_counts_what_a_view_missed(server, start_proxy, start_agent):
    create_table(server)
    create_table(server, name="u")
    create_view(server, THROWS_AT_7)
    agent = start_agent(pipeline(server.sink_keys() | {"batchSize": 10}))
    agent.send(numbered(20))
    agent.wait_for_taken(20)
    assert (stored(server), stored(server, "u"), agent.dead_letters()) == (list(range(20)), list(range(10, 20)), [])
    assert agent.metric("ViewMissedRowCount") == 10
    agent.wait_for_log(rf"has 10 rows that {server.database}\.v missed")


def test_a_view_that_failed_for_a_moment_gets_its_rows(modern, start_proxy, open_sink):
    create_table(modern)
    for name in ("u", "wanted"):
        create_table(modern, name=name)
    modern.sql("CREATE MATERIALIZED VIEW v TO u AS SELECT n, s FROM t WHERE n NOT IN (SELECT n FROM wanted)")
    modern.sql("DETACH TABLE wanted")
    proxy = start_proxy(modern)
    proxy.plan(Pass(), *[server_error(202)] * 2)
    sink = open_sink(proxy.sink_keys() | {"retries": 2})
    assert sink.write(numbered(10)) == Outcome.HELD
    modern.sql("ATTACH TABLE wanted")
    assert sink.resume() == Outcome.DONE
    assert stored(modern) == stored(modern, "u") == list(range(10))


@pytest.mark.parametrize("source", ["t", "u"], ids=["beside", "behind"])
def test_a_failing_view_doubles_nothing_in_another(modern, open_sink, source):
    create_table(modern)
    for name in ("u", "w", "wanted"):
        modern.sql(f"CREATE TABLE {name} (n UInt32, s String) ENGINE = MergeTree ORDER BY n")
    create_view(modern)
    modern.sql(f"CREATE MATERIALIZED VIEW v2 TO w AS SELECT n, s FROM {source} WHERE n IN (SELECT n FROM wanted)")
    modern.sql("DROP TABLE wanted")
    assert open_sink(modern.sink_keys()).write(numbered(10)) == Outcome.DONE
    assert stored(modern) == stored(modern, "u") == list(range(10))


def test_a_view_that_was_just_added_is_not_doubled(modern, open_sink):
    create_table(modern)
    for name in ("u", "w"):
        modern.sql(f"CREATE TABLE {name} (n UInt32, s String) ENGINE = MergeTree ORDER BY n")
    create_view(modern, THROWS_AT_7, name="v2", target="w")
    sink = open_sink(modern.sink_keys())
    assert sink.write(numbered(5)) == Outcome.DONE
    create_view(modern)
    assert sink.write(numbered(10, 5)) == Outcome.DONE
    assert stored(modern) == list(range(10))
    assert stored(modern, "u") in ([], list(range(5, 10)))


def test_too_many_parts_behind_a_view(server, open_sink):
    """Current servers refuse before they write the table, and 18.16 after."""
    create_table(server)
    limits = "SETTINGS parts_to_throw_insert = 1, parts_to_delay_insert = 1"
    server.sql(f"CREATE TABLE u (n UInt32, s String) ENGINE = MergeTree ORDER BY n {limits}")
    server.sql("INSERT INTO u FORMAT TSV", b"99\t\n")
    create_view(server)
    sink = open_sink(server.sink_keys() | {"retries": 1})
    outcome = sink.write(numbered(10))
    if has_tokens(server):
        assert (outcome, stored(server)) == (Outcome.HELD, [])
        server.sql("TRUNCATE TABLE u")
        server.sql("ALTER TABLE u RESET SETTING parts_to_throw_insert, parts_to_delay_insert")
        outcome = sink.resume()
        assert stored(server, "u") == list(range(10))
    assert (outcome, stored(server), set_aside(sink)) == (Outcome.DONE, list(range(10)), [])


def test_a_view_without_its_target_keeps_the_events(server, open_sink):
    create_table(server)
    create_table(server, name="u")
    create_view(server)
    server.sql("DROP TABLE u")
    sink = open_sink(server.sink_keys() | {"retries": 0})
    assert (sink.write(numbered(10)), stored(server), set_aside(sink)) == (Outcome.RETURNED, [], [])
    assert f"{server.database}.u" in sink.problem
    create_table(server, name="u")
    assert sink.write(numbered(10)) == Outcome.DONE
    assert stored(server) == stored(server, "u") == list(range(10))


def test_a_null_table_loses_nothing_when_its_view_throws(server, open_sink):
    server.sql("CREATE TABLE t (n UInt32, s String) ENGINE = Null")
    create_table(server, name="u")
    create_view(server, THROWS_AT_7)
    sink = open_sink(server.sink_keys())
    assert sink.write(numbered(20)) == Outcome.DONE
    assert (stored(server, "u"), set_aside(sink)) == ([n for n in range(20) if n != 7], [7])


def test_a_views_error_is_not_taken_as_proof_where_a_resend_is_free(modern, start_proxy, open_sink):
    """The fault poses as a server that stops before it has written the table."""
    create_table(modern)
    create_table(modern, name="u")
    create_view(modern, THROWS_AT_7)
    proxy = start_proxy(modern)
    proxy.plan(server_error(395, f"No: while pushing to view {modern.database}.v"), LoseReply())
    sink = open_sink(proxy.sink_keys())
    assert sink.write(numbered(10)) == Outcome.DONE
    assert (stored(modern), set_aside(sink)) == (list(range(10)), [])


def test_a_constraint_added_under_an_insert_in_doubt_loses_nothing_and_is_logged(modern, start_proxy, open_sink, capfd):
    create_table(modern)
    proxy = start_proxy(modern)
    proxy.plan(Reply(502))
    sink = open_sink(proxy.sink_keys() | {"retries": 0})
    assert sink.write(numbered(5)) == Outcome.HELD
    modern.sql("ALTER TABLE t ADD CONSTRAINT c CHECK n != 3")
    assert sink.resume() == Outcome.DONE
    assert (stored(modern), set_aside(sink)) == ([0, 1, 2, 4], [3])
    assert "twice: it was altered" in capfd.readouterr().err
