//! The rare side of a handoff.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering;
use std::sync::{Arc, TryLockError};
use std::time::{Duration, Instant};

use super::sync::MutexGuard;
use super::{LOCKED, NUDGED, Shared, VISITED};
use crate::barrier;

/// Far longer than a store stays in a processor's store buffer.
const STORE_BUFFER_DRAIN: Duration = Duration::from_micros(200);

/// The side of a [`handoff`](crate::handoff()) that a background thread uses while the owner is
/// idle.
pub struct Visitor<T> {
    shared: Arc<Shared<T>>,
}

impl<T> Visitor<T> {
    pub(super) fn new(shared: Arc<Shared<T>>) -> Self {
        Self { shared }
    }

    /// Takes the lock if the owner has not entered since the previous visit or nudge, and is not
    /// inside now. Otherwise it [nudges](Self::nudge) the owner. Call it periodically.
    ///
    /// It never waits for the owner to leave, and costs one heavy barrier for each absence of the
    /// owner. Like a mutex, it waits for any other [`VisitorGuard`].
    pub fn visit(&self) -> Option<VisitorGuard<'_, T>> {
        let shared = &*self.shared;
        let lock = shared.lock();
        let state = shared.state.fetch_or(NUDGED, Ordering::AcqRel);
        // This load of `inside` is only a hint. It spares an owner in a long call the barrier's
        // IPI.
        if state & NUDGED == 0 || shared.inside.load(Ordering::Relaxed) {
            return None;
        }
        if state & (VISITED | LOCKED) == 0 && !barrier::heavy() {
            self.fall_back();
            return None;
        }
        // Acquires the release in the drop of `OwnerGuard`.
        if shared.inside.load(Ordering::Acquire) {
            return None;
        }
        shared.state.fetch_or(VISITED, Ordering::Relaxed);
        Some(VisitorGuard { shared, _lock: lock, value: PhantomData })
    }

    /// Takes the lock even from an owner that keeps entering, as soon as it has left. `None` means
    /// that the owner or another visitor held it for all of `timeout`.
    pub fn seize(&self, timeout: Duration) -> Option<VisitorGuard<'_, T>> {
        let (shared, start) = (&*self.shared, Instant::now());
        let wait = || (start.elapsed() < timeout).then(std::thread::yield_now);
        let lock = loop {
            match shared.mutex.try_lock() {
                Ok(lock) => break lock,
                Err(TryLockError::Poisoned(error)) => break error.into_inner(),
                Err(TryLockError::WouldBlock) => wait()?,
            }
        };
        let state = shared.state.fetch_or(NUDGED, Ordering::AcqRel);
        if state & (VISITED | LOCKED) == 0 && !barrier::heavy() {
            self.fall_back();
        }
        // These acquire the releases in the drop of `OwnerGuard`, and in the owner's slow path.
        while shared.inside.load(Ordering::Acquire) && !shared.queued.load(Ordering::Acquire) {
            wait()?;
        }
        shared.state.fetch_or(VISITED, Ordering::Relaxed);
        Some(VisitorGuard { shared, _lock: lock, value: PhantomData })
    }

    /// Makes the owner's next entry run its `on_return`, and lets the next visit succeed unless the
    /// owner enters first. Never blocks.
    pub fn nudge(&self) {
        // Acquired by the swap in the owner's slow path.
        self.shared.state.fetch_or(NUDGED, Ordering::Release);
    }

    /// Falls back to the mutex after the barrier was denied. The barrier never becomes ready again,
    /// so the owner keeps `LOCKED` set from here on.
    ///
    /// One entry may have read `CLEAR` just before the nudge, with its store to `inside` still in
    /// its processor's store buffer. Nothing can force that store out now, so this visit declines.
    /// The next may trust `inside`: a store buffer drains by itself within microseconds, and at
    /// once on an interrupt or a context switch. That is a fact about hardware, not a promise of
    /// the memory model. Visits should be a period apart, but soundness cannot rest on the caller,
    /// so the time is spent here, once.
    #[cold]
    fn fall_back(&self) {
        self.shared.state.fetch_or(LOCKED, Ordering::SeqCst);
        let start = Instant::now();
        // No sleep: the filter that denied the barrier may deny that too.
        while start.elapsed() < STORE_BUFFER_DRAIN {
            std::hint::spin_loop();
        }
    }
}

impl<T> fmt::Debug for Visitor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Visitor").finish_non_exhaustive()
    }
}

/// The visitor's access to the value. A returning owner waits until it is dropped.
///
/// Threads can share it only if they can share the value:
///
/// ```compile_fail,E0277
/// fn share(_: &impl Sync) {}
/// share(&ucs_async::handoff(std::cell::Cell::new(0)).1.visit());
/// ```
#[must_use]
pub struct VisitorGuard<'a, T> {
    shared: &'a Shared<T>,
    _lock: MutexGuard<'a, ()>,
    value: PhantomData<&'a mut T>,
}

impl<T> VisitorGuard<'_, T> {
    /// Whether the owner is back and blocked on this guard, so that the visit should end early.
    #[inline]
    pub fn owner_is_waiting(&self) -> bool {
        self.shared.inside.load(Ordering::Relaxed)
    }
}

impl<T> Deref for VisitorGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the owner was outside at `visit`, and its next entry needs the mutex that we
        // hold.
        unsafe { &*self.shared.value() }
    }
}

impl<T> DerefMut for VisitorGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and the guard is borrowed exclusively.
        unsafe { &mut *self.shared.value() }
    }
}

impl<T: fmt::Debug> fmt::Debug for VisitorGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
