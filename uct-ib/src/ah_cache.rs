//! AHs: one for each port that we talk to, however many workers it has.

use std::sync::Arc;

use uct_api::{Error, ErrorKind};

use crate::keyed::{Keyed, KeyedMap};
use crate::verbs::{Location, Verbs};

/// Up to this many are kept though nothing uses them: making one can take the kernel a route lookup.
const KEPT: usize = 4096;
const MAX_AHS: usize = 1 << 17;

#[derive(Debug)]
pub(crate) struct AhEntry<V: Verbs> {
    pub(crate) location: Location,
    pub(crate) ah: V::Ah,
}

#[derive(Debug)]
pub(crate) struct AhCache<V: Verbs> {
    table: KeyedMap<Location, Arc<AhEntry<V>>>,
    sweep_at: usize,
}

impl<V: Verbs> AhCache<V> {
    pub(crate) fn new(hasher: Keyed) -> Self {
        Self { table: KeyedMap::with_hasher(hasher), sweep_at: KEPT }
    }

    pub(crate) fn has(&self, location: Location) -> bool {
        self.table.contains_key(&location)
    }

    pub(crate) fn to(&mut self, verbs: &V, location: Location) -> Result<Arc<AhEntry<V>>, Error> {
        if let Some(path) = self.table.get(&location) {
            return Ok(path.clone());
        }
        if self.table.len() >= MAX_AHS {
            return Err(Error::new(ErrorKind::Limit, "a worker talks to at most 131,072 ports"));
        }
        let path = Arc::new(AhEntry { location, ah: verbs.create_ah(location)? });
        self.table.insert(location, path.clone());
        Ok(path)
    }

    /// Drops the unused ones, if there may be many. No datagram may be in the send queue.
    pub(crate) fn sweep(&mut self) {
        if self.table.len() >= self.sweep_at {
            self.table.retain(|_, path| Arc::strong_count(path) > 1);
            self.sweep_at = (self.table.len() + KEPT).min(MAX_AHS);
        }
    }
}
