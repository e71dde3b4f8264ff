CREATE TABLE app_log
(
    ts    DateTime('UTC'),
    level String,
    msg   String,
    day   Date DEFAULT toDate(ts)
)
ENGINE = MergeTree
ORDER BY ts;
