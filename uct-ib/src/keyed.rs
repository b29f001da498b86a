//! Hash tables for keys that peers choose.
//!
//! A worker of a large job has thousands of entries in each, and seldom needs one twice in a row. A tree
//! would miss the processor's caches at every level.

use std::collections::HashMap;
use std::hash::{BuildHasher, DefaultHasher, Hasher};

pub(crate) type KeyedMap<K, V> = HashMap<K, V, Keyed>;

/// Hashes with a secret from the worker's seed: peers cannot make keys collide, and a run repeats.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Keyed(pub(crate) u64);

impl BuildHasher for Keyed {
    type Hasher = DefaultHasher;

    fn build_hasher(&self) -> DefaultHasher {
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(self.0);
        hasher
    }
}
