//! The pipeline behind the Flume sink, the command line and the C API.
//!
//! Events go through the stages [`parse`], [`map`], [`convert`], [`encode`] and [`deliver`]. Each stage uses only
//! those before it. Open a [`Sink`], make a [`Worker`] for each thread, fill its batch and deliver it.

#![forbid(unsafe_code)]

pub mod config;
pub mod convert;
pub mod deliver;
pub mod encode;
pub mod event;
pub mod map;
pub mod metrics;
pub mod parse;
pub mod schema;
pub mod server;
pub mod shard;
pub mod shard_key;
pub mod state;
pub mod support;

pub use config::Config;
pub use deliver::{Outcome, Receipt, Role, Sink, Worker};

/// The version that the jar must share with the library.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
