//! A lock that a language binding puts around a worker and its own state, which a forked child finds free.
//!
//! A fork waits until no other thread has such a lock, so that the child's copy of the worker is whole.
//! The child then gets a new mutex: unlocking the old one could hand it to a thread that is not there.

use std::collections::BTreeSet;
use std::mem;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use ucs_async::Unwatched;

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

/// How long a fork waits for each lock. Its holder may be in a callback that waits for the forking thread.
const TIMEOUT: Duration = Duration::from_secs(2);

type Guard<'a> = ReentrantMutexGuard<'a, ()>;

/// The addresses of all [`Slot`]s.
static SLOTS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// What the forking thread holds. The locks go first, while the list keeps them alive.
pub(super) struct Held {
    locks: Vec<Guard<'static>>,
    slots: MutexGuard<'static, BTreeSet<usize>>,
}

/// Owns a boxed mutex. One that a fork has replaced is leaked, since the forking thread may have a guard.
#[derive(Debug)]
struct Slot(AtomicPtr<ReentrantMutex<()>>);

impl Slot {
    #[inline(never)]
    fn hold(&self) -> (Unwatched, Guard<'_>) {
        let guard = self.mutex().lock();
        (Unwatched::begin(Some(std::ptr::from_ref(self).addr())), guard)
    }

    #[inline]
    fn mutex(&self) -> &ReentrantMutex<()> {
        // SAFETY: it came from a box, which is freed only with the slot.
        unsafe { &*self.0.load(Ordering::Relaxed) }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut slots = slots();
        slots.remove(&std::ptr::from_ref(self).addr());
        if slots.is_empty() {
            // An empty tree keeps its root, which would look like a leak.
            *slots = BTreeSet::new();
        }
        // SAFETY: it came from a box, and every guard borrows the slot or is held with the list.
        drop(unsafe { Box::from_raw(*self.0.get_mut()) });
    }
}

/// A reentrant lock, or none. It must be taken before its worker is called.
#[derive(Clone, Debug)]
pub struct OuterLock(Option<Arc<Slot>>);

impl OuterLock {
    /// For a worker that one thread uses.
    pub const NONE: Self = Self(None);

    /// For a worker that several do. Forks look after it once any worker exists.
    pub fn shared() -> Self {
        let slot = Arc::new(Slot(AtomicPtr::new(Box::into_raw(Box::default()))));
        slots().insert(Arc::as_ptr(&slot).expose_provenance());
        Self(Some(slot))
    }

    /// Whether it is not [`NONE`](Self::NONE).
    #[inline(always)]
    pub fn exists(&self) -> bool {
        self.0.is_some()
    }

    /// Takes it, if it exists.
    #[inline(always)]
    pub fn hold(&self) -> Option<(Unwatched, Guard<'_>)> {
        self.0.as_deref().map(Slot::hold)
    }
}

fn slots() -> MutexGuard<'static, BTreeSet<usize>> {
    SLOTS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Held {
    fn slots(&self) -> impl Iterator<Item = &'static Slot> {
        // SAFETY: a slot leaves the list before it goes, and we hold the list for as long as we use them.
        self.slots.iter().map(|&address| unsafe { &*std::ptr::with_exposed_provenance(address) })
    }

    pub(super) fn all() -> Self {
        let mut held = Self { locks: Vec::new(), slots: slots() };
        held.locks = held.slots().filter_map(|slot| slot.mutex().try_lock_for(TIMEOUT)).collect();
        held
    }

    pub(super) fn renew_in_child(&mut self) {
        self.locks.drain(..).for_each(mem::forget);
        for slot in self.slots() {
            slot.0.store(Box::into_raw(Box::default()), Ordering::Relaxed);
        }
    }
}
