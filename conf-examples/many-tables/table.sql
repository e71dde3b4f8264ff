CREATE TABLE log_shop (ts DateTime('UTC'), item String, price Decimal(10, 2)) ENGINE = MergeTree ORDER BY ts;

CREATE TABLE log_blog (ts DateTime('UTC'), page String) ENGINE = MergeTree ORDER BY ts;
