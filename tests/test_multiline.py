"""A stack trace stays with its log line, across files, batches and restarts."""

from rig import Event, conf

TABLE = "CREATE TABLE t (file String, message String) ENGINE = MergeTree ORDER BY file"
NEVER = 86_400_000


def sink(server, **keys):
    return server.sink_keys() | {"regex": "log4j", "column.file.header": "file", "flushInterval": 0, **keys}


def lines(file, message):
    return [Event(line, {"file": file}) for line in f"2024-07-15 10:15:30,250 ERROR Shop - {message}".split("\n")]


def stored(server):
    return server.rows("SELECT file, message FROM t ORDER BY file, message")


def test_records_of_two_files_are_whole_at_every_batch_edge(modern, start_agent):
    modern.sql(TABLE)
    traces = ["\n".join([f"failure {n}", *(f"\tat frame{i}" for i in range(n))]) for n in range(7)]
    first, second = (
        [event for trace in [*order, "still open"] for event in lines(file, trace)]
        for file, order in (("a", traces), ("b", traces[::-1]))
    )
    agent = start_agent(conf.pipeline(sink(modern, batchSize=3, multilineTimeout=NEVER)))
    agent.send(event for pair in zip(first, second, strict=True) for event in pair)
    agent.wait_for_taken(2 * len(first))
    assert stored(modern) == [(file, trace) for file in "ab" for trace in traces]
    assert agent.dead_letters() == []


def test_an_open_record_survives_a_kill_and_a_stop_and_is_stored_once_quiet(modern, start_agent):
    modern.sql(TABLE)
    trace = "failed\njava.io.IOException\n\n\tat one\n\tat two"
    events = lines("a", trace)
    agent = start_agent(conf.pipeline(sink(modern, multilineTimeout=NEVER)))
    agent.send(events[:2])
    agent.wait_for_taken(2)
    agent.restart()
    agent.send([*events[2:], *lines("a", "next\n\tat three"), Event("\tat nowhere", {"file": "b"})])
    agent.wait_for_taken(6)
    assert stored(modern) == [("a", trace)]

    agent.stop()
    agent.conf = conf.pipeline(sink(modern, multilineTimeout=100))
    agent.start()
    [orphan] = agent.wait_for_dead_letters(1)
    assert orphan.body == b"\tat nowhere"
    modern.wait_for_rows(2)
    assert stored(modern) == [("a", trace), ("a", "next\n\tat three")]


def test_a_start_pattern_joins_the_lines_of_a_quoted_csv_field(modern, start_agent):
    modern.sql(TABLE)
    keys = {"format": "csv", "charset": "GBK", "multilineStart": r"f\\d,", "multilineTimeout": NEVER}
    agent = start_agent(conf.pipeline(modern.sink_keys() | keys, conf.taildir_source()))
    agent.append('f1,"第一行\r\n第二行"\r\nf2,open\r\n'.encode("gbk"))
    modern.wait_for_rows(1)
    assert stored(modern) == [("f1", "第一行\n第二行")]
