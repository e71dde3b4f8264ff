CREATE TABLE default.visits_local ON CLUSTER logs
(
    ts   DateTime('UTC'),
    user String,
    page String
)
ENGINE = ReplicatedMergeTree('/clickhouse/tables/{shard}/default.visits', '{replica}')
ORDER BY (user, ts);

CREATE TABLE default.visits ON CLUSTER logs AS default.visits_local
ENGINE = Distributed(logs, 'default', visits_local, cityHash64(user));
