"""Upserts on ReplacingMergeTree: plain rows, and the change events of Debezium, Canal and Maxwell."""

import random

import pytest

from rig import Event, faults, pipeline

UPSERT = {"writeMode": "upsert", "flushInterval": 50}
ROLES = "version UInt64, is_deleted UInt8"
ENGINE = "ReplacingMergeTree(version, is_deleted)"
WINDOW = "SETTINGS non_replicated_deduplication_window = 1000"
START = 1_721_038_530_000
FAULTS = [
    faults.LoseReply(),
    faults.Cut(),
    faults.Reply(502, stored=True),
    faults.Reply(503),
    faults.server_error(252),
    faults.Refuse(0.1),
]


def debezium(old, new, millis):
    operation = "d" if new is None else "u" if old else "c"
    return {"before": old, "after": new, "source": {"ts_ms": millis - 9}, "op": operation, "ts_ms": millis}


def changed(old, new):
    return {name: value for name, value in old.items() if new[name] != value}


def canal(old, new, millis):
    def rows(row):
        return [{name: str(value) for name, value in row.items()}]

    kind = "DELETE" if new is None else "UPDATE" if old else "INSERT"
    earlier = rows(changed(old, new)) if old and new else None
    return {"data": rows(new or old), "old": earlier, "type": kind, "isDdl": False, "es": millis - 9, "ts": millis}


def maxwell(old, new, millis):
    kind = "delete" if new is None else "update" if old else "insert"
    return {"type": kind, "ts": millis // 1000, "data": new or old} | (
        {"old": changed(old, new)} if old and new else {}
    )


def random_changes(seed: int, count: int):
    """The old row, the new row and the time of each change, and the table at the end. Many share a time."""
    dice, model, changes, millis = random.Random(seed), {}, [], START
    for number in range(count):
        key, other = dice.randrange(-20, 20), dice.randrange(-20, 20)
        old = model.pop(key, None)
        new = {"id": key, "n": number}
        if old and dice.random() < 0.3:
            new = None
        elif old and other not in model and dice.random() < 0.5:
            new["id"] = other
        model |= {new["id"]: new} if new else {}
        millis += dice.choice([0] * 30 + [1, 400])
        changes.append((old, new, millis))
    return changes, sorted((row["id"], row["n"]) for row in model.values())


@pytest.mark.parametrize(
    ("write", "settings"), [(debezium, WINDOW), (canal, ""), (maxwell, WINDOW)], ids=["debezium", "canal", "maxwell"]
)
def test_random_changes_with_faults_end_like_the_model(modern_shards, start_agent, start_proxy, write, settings):
    modern_shards.sql_everywhere(
        f"CREATE TABLE t_local (id Int32, n UInt32, {ROLES}) ENGINE = {ENGINE} ORDER BY id {settings}"
    )
    modern_shards.sql_everywhere(f"CREATE TABLE t AS t_local ENGINE = {modern_shards.distributed('cityHash64(id)')}")
    keys = modern_shards.direct_keys() | UPSERT | {"changeFormat": write.__name__, "batchSize": 40, "workers": 3}
    proxies = [start_proxy(client) for client in modern_shards.clients]
    for number, proxy in enumerate(proxies, 1):
        proxy.plan(faults.LoseReply())
        proxy.gamble(number, 0.25, FAULTS)
        keys[f"shardHosts.{number}"] = proxy.host
    changes, model = random_changes(len(write.__name__), 400)
    agent = start_agent(pipeline(keys))
    agent.send([write(*change) for change in changes])
    agent.wait_for_taken(len(changes))

    stored = [client.rows("SELECT id, n FROM t_local FINAL") for client in modern_shards.clients]
    assert all(stored)
    assert sorted(stored[0] + stored[1]) == model
    assert agent.dead_letters() == []


@pytest.mark.parametrize("versioned", [False, True], ids=["by arrival", "by field"])
def test_plain_rows_keep_their_order_across_workers_and_retries(modern, start_agent, start_proxy, versioned):
    modern.sql(f"CREATE TABLE t (id Int32, n UInt32, {ROLES}) ENGINE = {ENGINE} ORDER BY id")
    changes, model = random_changes(3, 500)
    rows = []
    for old, new, _ in changes:
        rows += [old | {"gone": "true"}] if old and (not new or old["id"] != new["id"]) else []
        rows += [new] if new else []
    keys = UPSERT | {"deleteField": "gone", "uniqueKeys": "id", "workers": 3, "batchSize": 30}
    if versioned:
        rows = [row | {"revision": revision} for revision, row in enumerate(rows)]
        random.Random(3).shuffle(rows)
        keys["versionField"] = "revision"
    proxy = start_proxy(modern)
    proxy.plan(faults.LoseReply())
    proxy.gamble(3, 0.25, FAULTS)
    agent = start_agent(pipeline(proxy.sink_keys() | keys))
    agent.send([*rows, {"n": 1, "revision": 1}, {"id": 1, "gone": 2, "revision": 1}])
    agent.wait_for_taken(len(rows) + 2)
    assert modern.rows("SELECT id, n FROM t FINAL ORDER BY id") == model
    keyless, marked_oddly = sorted(agent.dead_letters(), key=lambda letter: b"gone" in letter.body)
    assert (keyless.column, "needs a value for its key" in keyless.reason) == ("id", True)
    assert b'"gone": 2' in marked_oddly.body


def test_an_old_server_takes_upserts_without_deletes(cluster, start_agent):
    cluster.sql_everywhere(
        "CREATE TABLE t_local (id UInt32, n UInt32, v UInt64) ENGINE = ReplicatedReplacingMergeTree("
        f"'/{cluster.database}/{{shard}}', '{{replica}}', v) ORDER BY id"
    )
    cluster.sql_everywhere(f"CREATE TABLE t AS t_local ENGINE = {cluster.distributed('id')}")
    agent = start_agent(pipeline(cluster.direct_keys() | UPSERT | {"batchSize": 7}))
    agent.send([{"id": n % 3, "n": n} for n in range(30)])
    agent.wait_for_taken(30)
    assert cluster.rows_by_shard("SELECT id, n FROM t_local FINAL ORDER BY id") == [[(0, 27)], [(1, 28), (2, 29)]]


def test_tables_that_cannot_honour_upserts_are_refused(modern_shards, start_agent):
    client, columns = modern_shards.clients[0], f"(id UInt32, ts DateTime, small UInt32, {ROLES})"
    client.sql(f"CREATE TABLE t_local {columns} ENGINE = {ENGINE} ORDER BY (id, toDate(ts))")
    refusals = {
        "MergeTree ORDER BY (id, ts)": "its engine is MergeTree",
        "ReplacingMergeTree ORDER BY (id, ts)": "names no version column",
        "ReplacingMergeTree(version) ORDER BY (id, ts)": "deletes would be lost",
        "ReplacingMergeTree(small, is_deleted) ORDER BY (id, ts)": "version column is too small",
        f"{ENGINE} ORDER BY id": "`uniqueKeys` is id, ts, but the engine replaces rows by id",
        modern_shards.distributed("rand()"): "could reach different shards",
        modern_shards.distributed("cityHash64(id, small)"): "could reach different shards",
        modern_shards.distributed("cityHash64(ts)"): "could reach different shards",
    }
    for number, engine in enumerate(refusals):
        client.sql(f"CREATE TABLE t{number} {columns} ENGINE = {engine}")
    keys = UPSERT | {"deleteField": "gone", "uniqueKeys": "id, ts"}
    row = {"id": 1, "ts": "2024-07-15 10:15:30"}

    agent = start_agent(pipeline(client.sink_keys("t0") | keys))
    agent.wait_for_log("t0 cannot take upserts: its engine is MergeTree")
    agent.send([Event(row, {"to": str(number)}) for number in range(len(refusals))] + [Event(row, {"to": "_local"})])
    assert agent.metric("EventTakeSuccessCount", "CHANNEL.c1") == client.count("t0") == 0
    agent.reload(pipeline(client.sink_keys("t%{to}") | keys))
    letters = agent.wait_for_dead_letters(len(refusals))
    for letter, words in zip(letters, refusals.values(), strict=True):
        assert words in letter.reason
    assert client.count("t_local") == 1
