//! The reader of batches and packs.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| flume_clickhouse_fuzz::check_frames(data));
