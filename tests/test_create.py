"""Tables that create themselves and grow columns, also when several sinks race at it."""

import json

from rig import Event, conf, pipeline
from rig.cluster import FLAT

QUICK = {"flushInterval": 50}
WINDOW = "non_replicated_deduplication_window = 1000"


def create(**parts) -> dict[str, object]:
    return QUICK | conf.prefixed("createTable", parts)


def definition(server, table: str) -> str:
    return server.value(
        f"SELECT engine_full FROM system.tables WHERE database = '{server.database}' AND name = '{table}'"
    )


def columns(server, table: str = "t") -> dict[str, str]:
    return dict(
        server.rows(f"SELECT name, type FROM system.columns WHERE database = '{server.database}' AND table = '{table}'")
    )


def racers(keys: list[dict[str, object]]) -> dict[str, object]:
    """Sinks that share nothing but their source, which gives each of them every event."""
    names = [f"c{number}" for number in range(1, len(keys) + 1)]
    config = pipeline(None) | conf.sinks(
        **{f"k{n[1:]}": each | {"channel": n} for n, each in zip(names, keys, strict=True)}
    )
    for name in names:
        config |= conf.prefixed(f"a1.channels.{name}", conf.memory_channel(capacity=1000, transactionCapacity=1000))
    return config | {"a1.channels": " ".join(names), "a1.sources.r1.channels": " ".join(names)}


def wait_for_all(agent, sinks: int, events: int) -> None:
    for number in range(1, sinks + 1):
        agent.wait_for_metric("EventTakeSuccessCount", events, f"CHANNEL.c{number}")


def test_a_missing_table_is_created_with_every_clause(modern, start_agent):
    parts = create(
        columns="ts DateTime, id UInt32, note String DEFAULT 'a, b'",
        partitionBy="toYYYYMM(ts)",
        orderBy="toDate(ts), intHash32(id)",
        sampleBy="intHash32(id)",
        ttl="ts + INTERVAL 50 YEAR",
        settings="index_granularity = 1024",
    )
    agent = start_agent(pipeline(modern.sink_keys() | parts))
    agent.send([{"ts": "2024-07-15 10:15:30", "id": 1}])
    agent.wait_for_taken(1)
    assert modern.rows("SELECT id, note FROM t") == [(1, "a, b")]
    assert definition(modern, "t").startswith(
        "MergeTree PARTITION BY toYYYYMM(ts) ORDER BY (toDate(ts), intHash32(id)) SAMPLE BY intHash32(id)"
        f" TTL ts + toIntervalYear(50) SETTINGS index_granularity = 1024, {WINDOW}"
    )
    assert "the guarantee is exactly once" in agent.log


def test_routed_tables_are_copies_of_a_template(server, start_agent):
    server.sql("CREATE TABLE model (n UInt32, day Date) ENGINE = ReplacingMergeTree() PARTITION BY day ORDER BY n")
    parts = create(like="model", settings="index_granularity = 64")
    agent = start_agent(pipeline(server.sink_keys("log_%{app}") | parts))
    apps = ["a", "日志", "a", "x` (n UInt8) ENGINE = Log --", "长" * 60]
    agent.send([Event({"n": n}, {"app": app}) for n, app in enumerate(apps)])
    agent.wait_for_taken(len(apps))

    assert server.sql("SHOW TABLES").split() == ["log_a", "log_日志", "model"]
    assert server.rows("SELECT n FROM log_a ORDER BY n") == [(0,), (2,)]
    copied = definition(server, "log_日志").replace("()", "")
    assert copied.startswith("ReplacingMergeTree PARTITION BY day ORDER BY n SETTINGS")
    assert "index_granularity = 64" in copied
    assert (WINDOW in copied) == (server.value("SELECT version()") > "22")
    hostile, overlong = (letter.reason for letter in agent.dead_letters())
    assert "only `tablePattern` can allow" in hostile
    assert "too long for a table" in overlong


def test_a_table_that_would_lose_rows_is_not_created(cluster, start_agent):
    cluster.create_tables("n UInt32", "n")
    client = cluster.client()
    attempts = {
        "a": (create(columns="n UInt32", engine="ReplacingMergeTree()"), "would merge all rows into one"),
        "b": (create(like="t"), "would share its rows with the template"),
        "c": (create(like="t_local"), "would share its rows with the template"),
        "d": (create(like="nothing"), "`createTable.like` names .*nothing, which does not exist"),
        "e": (create(columns="n Nonsense"), "Nonsense"),
    }
    agent = start_agent(racers([client.sink_keys(table) | parts for table, (parts, _) in attempts.items()]))
    for table, (_, words) in attempts.items():
        agent.wait_for_log(rf"cannot create \w+\.{table}\b.*{words}")
    assert client.sql("SHOW TABLES").split() == ["t", "t_local"]


def test_unknown_fields_become_columns_within_the_pattern_and_the_cap(server, start_agent):
    server.sql("CREATE TABLE t (n UInt32) ENGINE = MergeTree() ORDER BY n")
    keys = {"addColumns.pattern": "[^s].*", "addColumns.limit": 7}
    agent = start_agent(pipeline(server.sink_keys() | QUICK | keys))
    odd = "a` UInt8, DROP COLUMN n --"
    first = {"n": 1, "count": -5, "ratio": 1, "text": "x", "list": [1], odd: 1, "later": None}
    unwanted = {"secret": 1, "_part": 1, "n.x": 1, "长" * 40: 1, "TEXT": "x"}
    agent.send([json.dumps([first | unwanted, {"n": 2, "ratio": 0.5}])])
    agent.wait_for_taken(1)
    agent.send([{"n": 3, "later": "now", "too_many": 1}])
    agent.wait_for_taken(2)

    added = {"count": "Int64", "ratio": "Float64", "text": "String", "list": "String", odd: "Int64", "later": "String"}
    assert columns(server) == {"n": "UInt32"} | {name: f"Nullable({ty})" for name, ty in added.items()}
    assert server.rows("SELECT * FROM t ORDER BY n") == [
        (1, -5, 1, "x", "[1]", 1, None),
        (2, None, 0.5, None, None, None, None),
        (3, None, None, None, None, None, "now"),
    ]
    assert 'takes the field "too_many"' in agent.log


def test_agents_race_to_create_tables_and_add_columns(modern, start_agent):
    keys = modern.sink_keys("t%{to}") | create(columns="n UInt32") | {"addColumns.pattern": "f[0-9]"}
    agents = [start_agent(racers([keys] * 2)) for _ in range(2)]
    events = [Event({"n": n, f"f{n % 2}": n, "f2": True}, {"to": str(n % 3)}) for n in range(6)]
    for agent in agents:
        agent.send(events)
    for agent in agents:
        wait_for_all(agent, 2, len(events))
        assert agent.dead_letters() == []
    for table in range(3):
        rows = modern.rows(f"SELECT n, coalesce(f0, f1), toUInt8(f2) FROM t{table} ORDER BY n")
        assert rows == [(table, table, 1)] * 4 + [(table + 3, table + 3, 1)] * 4


def on_cluster(cluster, **more) -> dict[str, object]:
    engine = "ReplicatedMergeTree('/{database}/{table}/{shard}', '{replica}')"
    return create(columns="n UInt32", engine=engine, orderBy="n", cluster=cluster.name, shardingKey="n", **more)


def race_on_cluster(cluster, start_agent, first, shared):
    keys = [first, cluster.client(0, 1).sink_keys(), cluster.client(1).sink_keys()]
    agent = start_agent(racers([each | on_cluster(cluster) | shared for each in keys]))
    agent.send([{"n": n, "note": f"n{n}", "size": -n} for n in range(6)])
    wait_for_all(agent, 3, 6)
    assert len(set(cluster.sql_everywhere("DESCRIBE TABLE t") + cluster.sql_everywhere("DESCRIBE TABLE t_local"))) == 1


def test_sinks_race_to_create_a_replicated_table_on_a_cluster(cluster, start_agent):
    race_on_cluster(cluster, start_agent, cluster.direct_keys(), {})
    rows = cluster.rows_by_shard("SELECT n FROM t_local ORDER BY n")
    assert rows == [[(n,) for n in shard for _ in range(3)] for shard in ([0, 3], [1, 2, 4, 5])]


def test_sinks_race_to_widen_a_table_on_a_cluster(cluster, start_agent):
    # Not replicated: an ALTER that runs on two replicas at once now and then hangs 18.16.
    shared = create(engine="MergeTree()", cluster=FLAT) | {"addColumns.pattern": "note|size"}
    hosts = {f"shardHosts.{number}": server.client.host for number, server in enumerate(cluster.servers, 1)}
    race_on_cluster(cluster, start_agent, cluster.direct_keys() | hosts, shared)
    lines = "\n".join(cluster.sql_everywhere("SELECT n, note, size FROM t_local")).split("\n")
    assert sorted(filter(None, lines)) == [f"{n}\tn{n}\t{-n}" for n in range(6) for _ in range(3)]


def test_creating_on_a_cluster_does_not_wait_for_a_dead_replica(cluster, start_agent):
    cluster.shards[0][1].kill()
    agent = start_agent(pipeline(cluster.direct_keys() | on_cluster(cluster, timeout=1000)))
    agent.send([{"n": n} for n in range(6)])
    agent.wait_for_taken(6)
    assert "exists now, but creating it gave" in agent.log
    cluster.revive()
    late = cluster.client(0, 1)
    agent.wait_until(lambda: late.sql("EXISTS TABLE t") == "1", "the replica to catch up")
    late.wait_for_rows(2, "t_local")
