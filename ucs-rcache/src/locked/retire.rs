//! Removing regions: invalidation, eviction, and the backlog of deregistrations.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::Locked;
use crate::arena::SlotId;
use crate::reports::REPORTS;
use crate::slot::Released;
use crate::{Access, Registrar, Span, Usage};

impl<R: Registrar> Locked<'_, R> {
    /// Invalidates what was reported since the last call. Says whether anything was.
    pub(crate) fn apply_reports(&mut self) -> bool {
        if !self.shared.is_behind() {
            return false;
        }
        let (applied, count) = (self.shared.reports_applied.load(Relaxed), REPORTS.count());
        if REPORTS.replay(applied..count, |span| self.invalidate(span)).is_err() {
            self.inventory.stats.overflows += 1;
            self.invalidate_all();
        }
        // Pairs with the load in `is_behind`.
        self.shared.reports_applied.store(count, Release);
        true
    }

    pub(crate) fn invalidate(&mut self, span: Span) {
        for rights in 0..Access::COMBINATIONS {
            while let Some(id) = self.overlapping(rights, span) {
                self.inventory.stats.invalidations += 1;
                self.retire(id);
            }
        }
    }

    /// Takes linear time, because it drops the ordered structures whole.
    pub(crate) fn invalidate_all(&mut self) {
        let inventory = &mut *self.inventory;
        if inventory.stats.cached.regions == 0 {
            return;
        }
        inventory.stats.invalidations += inventory.stats.cached.regions as u64;
        inventory.stats.cached = Usage::default();
        inventory.cached.iter_mut().for_each(BTreeMap::clear);
        inventory.queue.clear();
        self.shared.index.clear(&mut inventory.counts);
        for id in (0..inventory.fresh).map(SlotId) {
            if self.shared.slot(id).state.is_cached() {
                self.defer_if_idle(id);
            }
        }
    }

    /// Deregisters `budget` deferred regions, or as many more as the limits on them demand.
    pub(crate) fn collect(&mut self, budget: usize) {
        let excess = self.backlog().saturating_sub(self.shared.limits.deferred);
        for _ in 0..budget.max(excess).min(self.backlog()) {
            self.reclaim();
        }
        while self.inventory.stats.deferred.bytes > self.shared.limits.deferred_bytes {
            self.reclaim();
        }
    }

    /// Drops a guard that may be the last.
    pub(crate) fn release(&mut self, id: SlotId) {
        let slot = self.shared.slot(id);
        match slot.state.release() {
            Released::StillInUse => {}
            Released::Dead => self.deregister(id),
            Released::Unparked => {
                self.inventory.queue.push(id, slot.stamp());
                self.trim(None);
            }
        }
    }

    pub(super) fn retire(&mut self, id: SlotId) {
        self.unlink(id);
        self.defer_if_idle(id);
    }

    /// Reclaims until what is kept, with `incoming`, meets the limits, or nothing is idle.
    pub(super) fn trim(&mut self, incoming: Option<Span>) {
        while self.exceeds_limits(incoming) && self.reclaim() {}
    }

    /// Deregisters the oldest deferred region, or else the least recently used idle one. Says
    /// whether there was one.
    pub(super) fn reclaim(&mut self) -> bool {
        let shared = self.shared;
        if let Some(id) = self.inventory.deferred.pop_front() {
            self.inventory.stats.deferred.remove(shared.slot(id).span());
            self.deregister(id);
            return true;
        }
        // Regions in use leave the queue until they are idle, or every miss would walk past them.
        while let Some(id) = self.inventory.queue.pop(|id| shared.slot(id).stamp()) {
            if shared.slot(id).state.evict_or_park() {
                self.inventory.stats.evictions += 1;
                self.unlink(id);
                self.deregister(id);
                return true;
            }
        }
        false
    }

    fn exceeds_limits(&self, incoming: Option<Span>) -> bool {
        let (mut kept, deferred) = (self.inventory.stats.cached, self.inventory.stats.deferred);
        if let Some(span) = incoming {
            kept.add(span);
        }
        kept.regions + deferred.regions > self.shared.limits.regions
            || kept.bytes + deferred.bytes > self.shared.limits.bytes
    }

    fn defer_if_idle(&mut self, id: SlotId) {
        let slot = self.shared.slot(id);
        if slot.state.retire() {
            self.inventory.stats.deferred.add(slot.span());
            self.inventory.deferred.push_back(id);
        }
    }

    #[allow(unsafe_code)]
    fn deregister(&mut self, id: SlotId) {
        let slot = self.shared.slot(id);
        let span = slot.span();
        // SAFETY: each caller has just seen the slot die, or took it from the deferred ones, which
        // are dead. `self` holds the lock.
        let registration = unsafe { slot.empty() };
        self.inventory.vacant.push(id);
        self.inventory.stats.deregistrations += 1;
        self.inventory.stats.registered.remove(span);
        self.shared.registrar.deregister(registration.handle, span);
    }
}
