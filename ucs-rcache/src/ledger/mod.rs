//! The books that a cache keeps under its lock.
//!
//! Regions merge only with regions of the same rights. The union of two overlapping spans then
//! gives no byte a right that it lacked, and never asks for write access to read-only pages. So
//! there is one set of disjoint regions for each set of rights.
//!
//! The books are balanced before every call to the registrar, so a panic there harms nothing.

mod admit;
mod retire;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard, PoisonError};

use crate::arena::SlotId;
use crate::index::Census;
use crate::recency::Queue;
use crate::shared::Shared;
use crate::{Access, Registrar, Span, Stats};

/// How many deferred regions a miss or an invalidation deregisters in passing. It does more only
/// to meet a limit, or to free memory for the registrar.
pub const COLLECT_BATCH: usize = 8;

/// How many registrations one cache can have at a time.
pub const MAX_REGISTRATIONS: usize = 1 << 26;

#[derive(Default)]
pub(crate) struct Ledger {
    /// The cached regions by rights, then by first address.
    cached: [BTreeMap<usize, SlotId>; Access::COMBINATIONS],
    /// The cached regions that are not parked.
    queue: Queue,
    /// Dead slots, oldest first.
    deferred: VecDeque<SlotId>,
    vacant: Vec<SlotId>,
    /// Slots from this one on have never been used, and are not among the vacant ones.
    fresh: u32,
    census: Census,
    /// All but the hits, which the slots count.
    stats: Stats,
}

/// A cache with its lock held.
pub(crate) struct Locked<'a, R: Registrar> {
    shared: &'a Arc<Shared<R>>,
    ledger: MutexGuard<'a, Ledger>,
}

impl<'a, R: Registrar> Locked<'a, R> {
    /// Takes the lock, except in a forked child.
    pub(crate) fn new(shared: &'a Arc<Shared<R>>) -> Option<Self> {
        let lock = || shared.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        shared.process.is_current().then(|| Self { shared, ledger: lock() })
    }

    pub(crate) fn stats(&self) -> Stats {
        let counted = (0..self.ledger.fresh).map(|id| self.shared.slot(SlotId(id)).state.hits());
        let hits = counted.fold(self.shared.hit_correction.load(Relaxed), u64::wrapping_add);
        Stats { hits, ..self.ledger.stats }
    }

    pub(crate) fn backlog(&self) -> usize {
        self.ledger.deferred.len()
    }

    /// The last of the regions with these rights that overlaps `span`.
    fn overlapping(&self, rights: usize, span: Span) -> Option<SlotId> {
        let (_, &id) = self.ledger.cached[rights].range(..span.end()).next_back()?;
        self.shared.slot(id).span().overlaps(span).then_some(id)
    }

    /// Makes a cached slot known to lookups and to eviction.
    fn link(&mut self, id: SlotId) {
        let (shared, ledger) = (&**self.shared, &mut *self.ledger);
        let (new, stamp) = (shared.item(id), shared.stamps.next_published());
        shared.slot(id).set_stamp(stamp);
        let others = ledger.cached.iter().flat_map(BTreeMap::values).map(|&id| shared.item(id));
        shared.index.insert(&mut ledger.census, new, others);
        ledger.cached[new.access.index()].insert(new.span.start(), id);
        ledger.queue.push(id, stamp);
        ledger.stats.cached.add(new.span);
    }

    fn unlink(&mut self, id: SlotId) {
        let (old, ledger) = (self.shared.item(id), &mut *self.ledger);
        self.shared.index.remove(&mut ledger.census, old);
        ledger.cached[old.access.index()].remove(&old.span.start());
        ledger.queue.remove(id);
        ledger.stats.cached.remove(old.span);
    }
}

impl Ledger {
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
