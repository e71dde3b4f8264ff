"""Packs from the interceptor, through a real channel, unfolded by the core."""

from rig import Event, conf, pipeline


def packing(source: conf.Conf, **keys: object) -> conf.Conf:
    return source | conf.PACK | conf.prefixed("interceptors.pack", keys)


def test_a_file_channel_handles_a_few_packs_for_many_lines(server, start_agent):
    server.sql("CREATE TABLE t (n UInt32, s String) ENGINE = Log")
    lines = [{"n": n, "s": f"行 {n}"} for n in range(20_000)]
    source = packing(conf.taildir_source(batchSize=1000, byteOffsetHeader=True))
    agent = start_agent(pipeline(server.sink_keys() | {"batchSize": 5000}, source, conf.file_channel()), start=False)
    agent.append(lines)
    agent.start()
    agent.wait_for_metric("EventDrainSuccessCount", 20_000)
    assert server.rows("SELECT n, s FROM t ORDER BY n") == [(line["n"], line["s"]) for line in lines]
    assert agent.metric("EventTakeSuccessCount", "CHANNEL.c1") == 20
    assert agent.metric("EventDrainAttemptCount") == 20_000
    assert agent.metric("InsertCount") >= 4


def test_a_bad_event_in_a_pack_is_set_aside_alone_with_its_own_bytes_and_headers(modern, start_agent):
    modern.sql("CREATE TABLE t (n UInt8) ENGINE = Memory")
    later = {"interceptors": "pack site", "interceptors.site.type": "static"}
    later |= {"interceptors.site.key": "site", "interceptors.site.value": "east"}
    agent = start_agent(pipeline(modern.sink_keys(), packing(conf.http_source()) | later))
    bad = b'{"n": 300, "x": "\xff"}'
    agent.send([Event({"n": 1}, {"from": "a"}), Event(bad, {"from": "日志"}), Event({"n": 3}, {"from": "日志"})])
    agent.wait_for_metric("EventDrainSuccessCount", 3)
    assert modern.rows("SELECT n FROM t") == [(1,), (3,)]
    [letter] = agent.dead_letters()
    assert (letter.body, letter.headers, letter.column) == (bad, {"from": "日志", "site": "east"}, "n")


def test_group_by_lets_a_selector_route_packs(modern, start_agent):
    modern.sql("CREATE TABLE t (n UInt8) ENGINE = Memory")
    selector = {"type": "multiplexing", "header": "app", "mapping.web": "c1", "default": "c2"}
    source = packing(conf.http_source(channels="c1 c2"), groupBy="app") | conf.prefixed("selector", selector)
    second_channel = {"a1.channels": "c1 c2", "a1.channels.c2.type": "memory"}
    agent = start_agent(pipeline(modern.sink_keys(), source) | second_channel)
    agent.send(Event({"n": n}, {"app": "web" if n % 2 else "db"}) for n in range(10))
    agent.wait_for_metric("EventDrainSuccessCount", 5)
    assert modern.rows("SELECT n FROM t") == [(1,), (3,), (5,), (7,), (9,)]
    assert agent.metric("ChannelSize", "CHANNEL.c2") == 1


def test_only_a_whole_pack_with_its_header_is_unfolded(modern, start_agent):
    modern.sql("CREATE TABLE t (s String) ENGINE = Memory")
    agent = start_agent(pipeline(modern.sink_keys() | {"format": "raw", "columns": "s"}))
    pack_id = bytes(range(16))
    header = {"flume.clickhouse.pack": pack_id.hex()}
    pack = b"\0FCHPACK\1" + pack_id + b"\1\0\0\0" + b"\0\0\0\0" + b"\5\0\0\0inner"
    agent.send([Event(pack, header), Event(pack), Event("plain", header), Event(pack[:-1], header)])
    agent.wait_for_metric("EventDrainSuccessCount", 4)
    assert [bytes.fromhex(s) for (s,) in modern.rows("SELECT hex(s) FROM t")] == [b"inner", pack, b"plain"]
    [letter] = agent.dead_letters()
    assert (letter.body, letter.reason) == (pack[:-1], "the event is a pack, but a damaged one")
