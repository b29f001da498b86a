//! The cache's state under its lock.
//!
//! Regions merge only with regions of the same rights. The union of two overlapping spans then
//! gives no byte a right that it lacked, and never asks for write access to read-only pages. So
//! there is one set of disjoint regions for each set of rights.
//!
//! The state is consistent before every call to the registrar, so a panic there harms nothing.

mod admit;
mod retire;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard, PoisonError};

use crate::arena::SlotId;
use crate::index::Counts;
use crate::recency::Queue;
use crate::shared::Shared;
use crate::{Access, Registrar, Span, Stats};

/// How many deferred regions a miss or an invalidation deregisters in passing. It does more only
/// to meet a limit, or to free memory for the registrar.
pub const COLLECT_BATCH: usize = 8;

/// How many registrations one cache can have at a time.
pub const MAX_REGISTRATIONS: usize = 1 << 26;

#[derive(Default)]
pub(crate) struct Inventory {
    /// The cached regions by rights, then by first address.
    cached: [BTreeMap<usize, SlotId>; Access::COMBINATIONS],
    /// The cached regions that are not parked.
    queue: Queue,
    /// Dead slots, oldest first.
    deferred: VecDeque<SlotId>,
    vacant: Vec<SlotId>,
    /// Slots from this one on have never been used, and are not among the vacant ones.
    fresh: u32,
    counts: Counts,
    /// All but the hits, which the slots count.
    stats: Stats,
}

/// A cache with its lock held.
pub(crate) struct Locked<'a, R: Registrar> {
    shared: &'a Arc<Shared<R>>,
    inventory: MutexGuard<'a, Inventory>,
}

impl<'a, R: Registrar> Locked<'a, R> {
    /// Takes the lock, except in a forked child.
    pub(crate) fn new(shared: &'a Arc<Shared<R>>) -> Option<Self> {
        let lock = || shared.inventory.lock().unwrap_or_else(PoisonError::into_inner);
        shared.process.is_current().then(|| Self { shared, inventory: lock() })
    }

    pub(crate) fn stats(&self) -> Stats {
        let counted = (0..self.inventory.fresh).map(|id| self.shared.slot(SlotId(id)).state.hits());
        let hits = counted.fold(self.shared.hit_correction.load(Relaxed), u64::wrapping_add);
        Stats { hits, ..self.inventory.stats }
    }

    pub(crate) fn backlog(&self) -> usize {
        self.inventory.deferred.len()
    }

    /// The last of the regions with these rights that overlaps `span`.
    fn overlapping(&self, rights: usize, span: Span) -> Option<SlotId> {
        let (_, &id) = self.inventory.cached[rights].range(..span.end()).next_back()?;
        self.shared.slot(id).span().overlaps(span).then_some(id)
    }

    /// Makes a cached slot known to lookups and to eviction.
    fn link(&mut self, id: SlotId) {
        let (shared, inventory) = (&**self.shared, &mut *self.inventory);
        let (new, stamp) = (shared.item(id), shared.stamps.next_published());
        shared.slot(id).set_stamp(stamp);
        let others = inventory.cached.iter().flat_map(BTreeMap::values).map(|&id| shared.item(id));
        shared.index.insert(&mut inventory.counts, new, others);
        inventory.cached[new.access.index()].insert(new.span.start(), id);
        inventory.queue.push(id, stamp);
        inventory.stats.cached.add(new.span);
    }

    fn unlink(&mut self, id: SlotId) {
        let (old, inventory) = (self.shared.item(id), &mut *self.inventory);
        self.shared.index.remove(&mut inventory.counts, old);
        inventory.cached[old.access.index()].remove(&old.span.start());
        inventory.queue.remove(id);
        inventory.stats.cached.remove(old.span);
    }
}

impl Inventory {
    fn take_vacant(&mut self) -> SlotId {
        if self.vacant.is_empty() {
            // Processors fetch neighbouring cache lines, so two threads whose regions were made
            // one after the other would slow each other's hits if their slots were adjacent.
            let first = self.fresh;
            self.vacant.extend((0..16).map(|n| SlotId(first + n * 7 % 16)));
            self.fresh += 16;
        }
        self.vacant.pop().expect("there are vacant slots")
    }
}

impl<R: Registrar> Drop for Locked<'_, R> {
    fn drop(&mut self) {
        self.shared.backlog.store(self.backlog(), Relaxed);
    }
}
