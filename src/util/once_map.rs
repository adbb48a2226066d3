//! Memoizes a computation for each key across threads.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

pub struct OnceMap<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for OnceMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> OnceMap<K, V> {
    /// Calls `compute` at most once for each `key`. Only callers with an equal key wait for it.
    pub fn get_or_compute(&self, key: K, compute: impl FnOnce() -> V) -> V {
        self.get_cell(key).get_or_init(compute).clone()
    }

    /// Returns the value for `key` if it has been computed.
    pub fn find_value(&self, key: K) -> Option<V> {
        self.get_cell(key).get().cloned()
    }

    fn get_cell(&self, key: K) -> Arc<OnceLock<V>> {
        let mut cells = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(cells.entry(key).or_default())
    }
}
