CREATE TABLE syslog
(
    timestamp       DateTime64(6, 'UTC') DEFAULT now64(6),
    facility        UInt8,
    severity        Enum8('emerg' = 0, 'alert' = 1, 'crit' = 2, 'err' = 3, 'warning' = 4, 'notice' = 5, 'info' = 6, 'debug' = 7),
    hostname        LowCardinality(String),
    app_name        LowCardinality(String),
    proc_id         Nullable(String),
    structured_data String,
    message         String
)
ENGINE = MergeTree
ORDER BY (hostname, timestamp);
