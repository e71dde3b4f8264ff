//! Java holds numbers instead of pointers, so a call that races with a close fails cleanly.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use flume_clickhouse_core::support::lock;

/// Shared by all registries, so that no handle ever names two things.
static NEXT_HANDLE: AtomicI64 = AtomicI64::new(1);

pub struct Registry<T>(Mutex<BTreeMap<i64, Arc<T>>>);

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Registry(Mutex::new(BTreeMap::new()))
    }

    pub fn add(&self, value: Arc<T>) -> i64 {
        let handle = NEXT_HANDLE.fetch_add(1, Ordering::Relaxed);
        lock(&self.0).insert(handle, value);
        handle
    }

    pub fn get(&self, handle: i64) -> Result<Arc<T>, String> {
        lock(&self.0).get(&handle).cloned().ok_or_else(|| "the sink is closed".to_owned())
    }

    /// The value lives on until the calls that use it have returned.
    pub fn remove(&self, handle: i64) -> Option<Arc<T>> {
        lock(&self.0).remove(&handle)
    }
}
