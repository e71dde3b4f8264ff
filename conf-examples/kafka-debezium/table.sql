CREATE TABLE orders
(
    id         UInt64,
    state      LowCardinality(String),
    total      Decimal(10, 2),
    placed     DateTime('UTC'),
    version    UInt64,
    is_deleted UInt8
)
ENGINE = ReplacingMergeTree(version, is_deleted)
ORDER BY id
SETTINGS non_replicated_deduplication_window = 1000;
