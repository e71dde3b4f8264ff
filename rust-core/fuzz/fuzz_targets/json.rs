//! The JSON reader against serde_json.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| flume_clickhouse_fuzz::check_json(data));
