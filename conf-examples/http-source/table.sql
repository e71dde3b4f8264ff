CREATE TABLE clicks
(
    ts      DateTime64(3, 'UTC'),
    app     LowCardinality(String),
    action  LowCardinality(String),
    user_id UInt64,
    extra   Map(String, String)
)
ENGINE = MergeTree
ORDER BY (app, ts);
