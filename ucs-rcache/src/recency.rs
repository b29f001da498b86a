//! Least-recently-used order, for hits that take no lock.
//!
//! A hit cannot move its region along a list, so it only stamps the slot. The queue is sorted by
//! the stamps that regions had when they were queued, and is put right as eviction reaches them.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::arena::SlotId;

/// How far a thread's count of lookups may run ahead of what other threads know of it.
const MAX_LEAD: u64 = 1024;

thread_local! {
    static LAST_STAMP: Cell<u64> = const { Cell::new(0) };
}

/// Issues stamps that grow with each lookup. A shared counter would pass its cache line between
/// cores on every hit, so each thread counts alone and publishes now and then.
#[derive(Default)]
pub(crate) struct Stamps {
    published: AtomicU64,
}

impl Stamps {
    #[inline]
    pub(crate) fn next(&self) -> u64 {
        let published = self.published.load(Relaxed);
        let stamp = LAST_STAMP.get().max(published) + 1;
        LAST_STAMP.set(stamp);
        if stamp - published >= MAX_LEAD {
            self.published.fetch_max(stamp, Relaxed);
        }
        stamp
    }

    /// A stamp that every later one exceeds, on any thread.
    pub(crate) fn next_published(&self) -> u64 {
        let stamp = self.next();
        self.published.fetch_max(stamp, Relaxed);
        stamp
    }
}

/// The candidates for eviction.
#[derive(Default)]
pub(crate) struct Queue {
    order: BTreeSet<(u64, SlotId)>,
    /// The stamp under which each slot was last queued.
    queued_at: Vec<u64>,
}

impl Queue {
    pub(crate) fn push(&mut self, id: SlotId, stamp: u64) {
        if self.queued_at.len() <= id.index() {
            self.queued_at.resize(id.index() + 1, 0);
        }
        self.queued_at[id.index()] = stamp;
        self.order.insert((stamp, id));
    }

    /// Takes out a slot that was once pushed, if it is still queued.
    pub(crate) fn remove(&mut self, id: SlotId) {
        self.order.remove(&(self.queued_at[id.index()], id));
    }

    pub(crate) fn clear(&mut self) {
        self.order.clear();
    }

    /// Takes out the slot whose current stamp is the oldest.
    pub(crate) fn pop(&mut self, stamp_of: impl Fn(SlotId) -> u64) -> Option<SlotId> {
        // One round is enough to sort the queue, unless other threads keep hitting.
        for _ in 0..self.order.len() {
            let (queued_at, id) = self.order.pop_first()?;
            let stamp = stamp_of(id);
            if stamp == queued_at {
                return Some(id);
            }
            self.push(id, stamp);
        }
        self.order.pop_first().map(|(_, id)| id)
    }
}
