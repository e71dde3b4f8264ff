CREATE TABLE event_template
(
    ts   DateTime('UTC'),
    user String
)
ENGINE = MergeTree
PARTITION BY toYYYYMM(ts)
ORDER BY ts;
