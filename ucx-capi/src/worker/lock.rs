//! The lock of a multi-threaded worker, which a forked child finds free.
//!
//! A fork waits until no other thread has such a lock, so that the child's copy of the worker is whole.
//! The child then gets a new mutex: unlocking the old one could hand it to a thread that is not there.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::mem;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

use crate::failure::{Failure, Result};

/// How long a fork waits for each lock. Its holder may be in a callback that waits for the forking thread.
const PATIENCE: Duration = Duration::from_secs(2);

type Guard<'a> = ReentrantMutexGuard<'a, ()>;

/// The addresses of all [`Slot`]s.
static SLOTS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
static HANDLERS_INSTALLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Empty but during a fork. It has no destructor, so it works in a thread that is ending.
    static HELD: Cell<Option<NonNull<Held>>> = const { Cell::new(None) };
}

/// What the forking thread holds. The locks go first, while the list keeps them alive.
struct Held {
    locks: Vec<Guard<'static>>,
    slots: MutexGuard<'static, BTreeSet<usize>>,
}

/// Owns a boxed mutex. One that a fork has replaced is leaked, since the forking thread may have a guard.
struct Slot(AtomicPtr<ReentrantMutex<()>>);

impl Slot {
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

/// A worker's lock, if it has several threads.
#[derive(Clone)]
pub(crate) struct Lock(Option<Arc<Slot>>);

impl Lock {
    pub(crate) const NONE: Self = Self(None);

    /// The engine's worker must exist already, so that a fork takes this lock before the engine's.
    pub(crate) fn new() -> Result<Self> {
        if !HANDLERS_INSTALLED.load(Ordering::Acquire) {
            // SAFETY: the handlers have no preconditions, and cope with being there twice.
            if unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) } != 0 {
                return Err(Failure::os("preparing for fork"));
            }
            HANDLERS_INSTALLED.store(true, Ordering::Release);
        }
        let slot = Arc::new(Slot(AtomicPtr::new(Box::into_raw(Box::default()))));
        slots().insert(Arc::as_ptr(&slot).expose_provenance());
        Ok(Self(Some(slot)))
    }

    #[inline(always)]
    pub(crate) fn exists(&self) -> bool {
        self.0.is_some()
    }

    #[inline(always)]
    pub(crate) fn hold(&self) -> Option<Guard<'_>> {
        self.0.as_deref().map(|slot| slot.mutex().lock())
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

    fn take() -> Option<Box<Self>> {
        // SAFETY: `before` leaked it from a box on this thread, and it is taken once.
        HELD.take().map(|held| unsafe { Box::from_raw(held.as_ptr()) })
    }
}

extern "C" fn before() {
    if HELD.get().is_none() {
        let mut held = Box::new(Held { locks: Vec::new(), slots: slots() });
        held.locks = held.slots().filter_map(|slot| slot.mutex().try_lock_for(PATIENCE)).collect();
        HELD.set(Some(Box::leak(held).into()));
    }
}

extern "C" fn in_parent() {
    drop(Held::take());
}

extern "C" fn in_child() {
    let Some(mut held) = Held::take() else { return };
    held.locks.drain(..).for_each(mem::forget);
    for slot in held.slots() {
        slot.0.store(Box::into_raw(Box::default()), Ordering::Relaxed);
    }
}
