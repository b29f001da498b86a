//! The storage of one registration, and its atomic state and reference count.
//!
//! | State | `CACHED` | `NOTIFY` | Guards | Leaves by |
//! |---|---|---|---|---|
//! | vacant | | | 0 | `fill` |
//! | cached | yes | | any | `retire`, `evict_or_park` |
//! | parked: cached, but out of the eviction queue | yes | yes | 1 or more | `release`, `retire` |
//! | kept only by guards | | yes | 1 or more | `release` |
//! | dead | | | 0 | `empty` |
//!
//! Flags change only under the cache's lock. Without it a thread may add a guard to a cached slot,
//! copy a guard, and drop any guard but the last of a `NOTIFY` slot.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::{Access, Span};

// From the lowest bit: rights, flags, 32 bits of guards, 24 bits of hits. Counting hits here makes
// them exact at no further atomic operation.
const RIGHTS: u64 = Access::all().bits() as u64;
const CACHED: u64 = 1 << 6;
const NOTIFY: u64 = 1 << 7;
const GUARD: u64 = 1 << 8;
const GUARDS: u64 = u32::MAX as u64 * GUARD;
const HIT: u64 = 1 << 40;

/// How many hits a slot counts before it starts again from zero.
pub(crate) const HITS_PER_LAP: u64 = u64::MAX / HIT + 1;

/// What dropping a guard under the lock left behind.
pub(crate) enum Released {
    StillInUse,
    /// A parked region became idle, and belongs in the eviction queue again.
    Unparked,
    Dead,
}

/// Writes are releases and reads are acquires, so that whatever a guard's holder did with the
/// contents happens before `empty`, and `fill` happens before any guard.
pub(crate) struct State(AtomicU64);

impl State {
    /// Adds a guard and a hit if the slot is cached with these rights. Says whether the count
    /// of hits finished a lap.
    #[inline]
    pub(crate) fn try_hit(&self, wanted: Access) -> Option<bool> {
        let usable = |word| word & (CACHED | RIGHTS) == CACHED | u64::from(wanted.bits());
        let hit = |word| usable(word).then(|| with_guard(word).wrapping_add(HIT));
        let before = self.0.fetch_update(AcqRel, Acquire, hit).ok()?;
        Some(before / HIT == HITS_PER_LAP - 1)
    }

    /// Adds a guard on behalf of one that exists.
    #[inline]
    pub(crate) fn retain(&self) {
        self.update(with_guard);
    }

    /// Drops a guard, unless that needs the lock. After `true` the slot may be freed at any time.
    #[inline]
    pub(crate) fn try_release(&self) -> bool {
        let release = |word| (word & (GUARDS | NOTIFY) != GUARD | NOTIFY).then(|| word - GUARD);
        self.0.fetch_update(AcqRel, Acquire, release).is_ok()
    }

    /// Drops a guard for which `try_release` failed.
    pub(crate) fn release(&self) -> Released {
        let last = |word| word & GUARDS == GUARD;
        let before = self.update(|word| (word - GUARD) & if last(word) { !NOTIFY } else { !0 });
        match (last(before), before & CACHED != 0) {
            (false, _) => Released::StillInUse,
            (true, true) => Released::Unparked,
            (true, false) => Released::Dead,
        }
    }

    /// Ends caching. Says whether the slot is dead now; if not, its last guard will find it so.
    pub(crate) fn retire(&self) -> bool {
        idle(self.update(|word| word & !CACHED | if idle(word) { 0 } else { NOTIFY }))
    }

    /// Makes an idle slot dead and says so, or parks one that is in use.
    pub(crate) fn evict_or_park(&self) -> bool {
        idle(self.update(|word| if idle(word) { word & !CACHED } else { word | NOTIFY }))
    }

    pub(crate) fn is_cached(&self) -> bool {
        self.0.load(Acquire) & CACHED != 0
    }

    #[inline]
    pub(crate) fn access(&self) -> Access {
        Access::from_bits_retain((self.0.load(Acquire) & RIGHTS) as u8)
    }

    /// Hits in the current lap, on every region that the slot has held.
    pub(crate) fn hits(&self) -> u64 {
        self.0.load(Acquire) / HIT
    }

    #[inline]
    fn update(&self, change: impl Fn(u64) -> u64) -> u64 {
        let (Ok(before) | Err(before)) =
            self.0.fetch_update(AcqRel, Acquire, |word| Some(change(word)));
        before
    }
}

fn idle(word: u64) -> bool {
    word & GUARDS == 0
}

#[inline]
fn with_guard(word: u64) -> u64 {
    assert!(word & GUARDS != GUARDS, "a region has 2^32 guards, so they are being leaked");
    word + GUARD
}

/// Aligned so that hits on different regions share no cache line.
#[repr(C, align(64))]
pub(crate) struct Slot<T> {
    pub(crate) state: State,
    start: AtomicUsize,
    end: AtomicUsize,
    stamp: AtomicU64,
    contents: UnsafeCell<Option<T>>,
}

// SAFETY: the contents are shared between threads by `contents`, and moved between them by `fill`
// and `empty`. The contracts of those three keep writes apart from every other access.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self {
            state: State(AtomicU64::new(0)),
            start: AtomicUsize::new(0),
            end: AtomicUsize::new(1),
            stamp: AtomicU64::new(0),
            contents: UnsafeCell::new(None),
        }
    }
}

impl<T> Slot<T> {
    /// Stores a registration, with one guard counted for the caller.
    ///
    /// # Safety
    ///
    /// The slot is vacant, and the caller holds the cache's lock.
    pub(crate) unsafe fn fill(&self, span: Span, access: Access, cached: bool, contents: T) {
        // SAFETY: a vacant slot has no guard and can get none, and the lock excludes other writers.
        unsafe { *self.contents.get() = Some(contents) };
        self.start.store(span.start(), Relaxed);
        self.end.store(span.end(), Relaxed);
        let flag = if cached { CACHED } else { NOTIFY };
        let word = (self.state.hits() * HIT) | GUARD | flag | u64::from(access.bits());
        // Pairs with the acquire in `try_hit`.
        self.state.0.store(word, Release);
    }

    /// Takes the registration out, and leaves the slot vacant.
    ///
    /// # Safety
    ///
    /// The slot is dead, and the caller holds the cache's lock.
    pub(crate) unsafe fn empty(&self) -> T {
        debug_assert_eq!(self.state.0.load(Acquire) & (GUARDS | CACHED), 0);
        // SAFETY: a dead slot has no guard and can get none, and the lock excludes other writers.
        unsafe { (*self.contents.get()).take() }.expect("a dead slot is full")
    }

    /// # Safety
    ///
    /// The caller has a guard counted, for as long as it uses the result.
    #[inline]
    pub(crate) unsafe fn contents(&self) -> &T {
        // SAFETY: a slot with a guard is neither vacant nor dead, so nothing writes the contents.
        unsafe { &*self.contents.get() }.as_ref().expect("a slot with a guard is full")
    }

    /// Only a hint, unless the caller has a guard or the lock.
    #[inline]
    pub(crate) fn covers(&self, span: Span) -> bool {
        self.start.load(Relaxed) <= span.start() && span.end() <= self.end.load(Relaxed)
    }

    /// For a caller who has a guard or the lock.
    #[inline]
    pub(crate) fn span(&self) -> Span {
        Span::between(self.start.load(Relaxed), self.end.load(Relaxed)).expect("a span was stored")
    }

    pub(crate) fn stamp(&self) -> u64 {
        self.stamp.load(Relaxed)
    }

    #[inline]
    pub(crate) fn set_stamp(&self, stamp: u64) {
        self.stamp.store(stamp, Relaxed);
    }
}

#[cfg(test)]
mod tests;
