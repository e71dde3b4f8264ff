//! `libflume_clickhouse`: the core as the JVM and C programs call it. No panic leaves this library.

// Exported symbols count as unsafe. Only `c_api` has unsafe blocks.
#![allow(unsafe_code)]

mod c_api;
mod guard;
mod java;
