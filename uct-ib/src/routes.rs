//! Address handles: one for each port that we talk to, however many workers it has.

use std::sync::Arc;

use uct_api::{Error, ErrorKind};

use crate::keyed::{Keyed, KeyedMap};
use crate::verbs::{Location, Verbs};

/// Up to this many are kept though nothing uses them: making one can take the kernel a route lookup.
const KEPT: usize = 4096;
const MAX_ROUTES: usize = 1 << 17;

#[derive(Debug)]
pub(crate) struct Route<V: Verbs> {
    pub(crate) location: Location,
    pub(crate) ah: V::Ah,
}

#[derive(Debug)]
pub(crate) struct Routes<V: Verbs> {
    table: KeyedMap<Location, Arc<Route<V>>>,
    sweep_at: usize,
}

impl<V: Verbs> Routes<V> {
    pub(crate) fn new(hasher: Keyed) -> Self {
        Self { table: KeyedMap::with_hasher(hasher), sweep_at: KEPT }
    }

    pub(crate) fn has(&self, location: Location) -> bool {
        self.table.contains_key(&location)
    }

    pub(crate) fn to(&mut self, verbs: &V, location: Location) -> Result<Arc<Route<V>>, Error> {
        if let Some(route) = self.table.get(&location) {
            return Ok(route.clone());
        }
        if self.table.len() >= MAX_ROUTES {
            return Err(Error::new(ErrorKind::Limit, "a worker talks to at most 131,072 ports"));
        }
        let route = Arc::new(Route { location, ah: verbs.create_ah(location)? });
        self.table.insert(location, route.clone());
        Ok(route)
    }

    /// Drops the unused ones, if there may be many. No datagram may be in the send queue.
    pub(crate) fn sweep(&mut self) {
        if self.table.len() >= self.sweep_at {
            self.table.retain(|_, route| Arc::strong_count(route) > 1);
            self.sweep_at = (self.table.len() + KEPT).min(MAX_ROUTES);
        }
    }
}
