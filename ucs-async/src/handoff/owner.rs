//! The frequent side of a handoff.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{CLEAR, LOCKED, NUDGED, Shared, VISITED};
use crate::barrier;

/// What the visitor did since the owner's last entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resumed {
    /// It tried the lock and did not get it: the owner should do the periodic work itself.
    Nudged,
    /// It has held the lock.
    AfterVisit,
}

/// The side of a [`handoff`](crate::handoff()) that enters with plain loads and stores.
///
/// It may move between threads, but not be shared by them:
///
/// ```compile_fail,E0277
/// fn share(_: &impl Sync) {}
/// share(&ucs_async::handoff(0).0);
/// ```
pub struct Owner<T> {
    shared: Arc<Shared<T>>,
    not_sync: PhantomData<Cell<()>>,
}

impl<T> Owner<T> {
    pub(super) fn new(shared: Arc<Shared<T>>) -> Self {
        Self { shared, not_sync: PhantomData }
    }

    /// Takes the lock, and waits if the visitor holds it.
    ///
    /// If the visitor has tried the lock since the last entry, `on_return` runs first and is told
    /// what happened. The visitor is not blocked while it runs.
    ///
    /// # Panics
    ///
    /// If the owner has already entered and that guard is still alive.
    #[inline(always)]
    #[track_caller]
    pub fn enter(&self, on_return: impl FnOnce(&mut T, Resumed)) -> OwnerGuard<'_, T> {
        let shared = &*self.shared;
        if shared.inside.load(Ordering::Relaxed) {
            already_entered();
        }
        shared.inside.store(true, Ordering::Relaxed);
        barrier::light();
        // Acquire keeps uses of the value below this check.
        if shared.state.load(Ordering::Acquire) != CLEAR {
            resume(shared, on_return);
        }
        OwnerGuard { shared, not_send: PhantomData }
    }

    /// Like [`enter`](Self::enter), if there is nothing to wait for or to be told. It calls no function.
    #[inline(always)]
    pub fn try_enter(&self) -> Option<OwnerGuard<'_, T>> {
        let shared = &*self.shared;
        if shared.inside.load(Ordering::Relaxed) {
            return None;
        }
        shared.inside.store(true, Ordering::Relaxed);
        let guard = OwnerGuard { shared, not_send: PhantomData };
        barrier::light();
        // As in `enter`.
        (shared.state.load(Ordering::Acquire) == CLEAR).then_some(guard)
    }

    /// Whether a guard is alive, so that [`enter`](Self::enter) would panic.
    #[inline]
    pub fn is_entered(&self) -> bool {
        self.shared.inside.load(Ordering::Relaxed)
    }
}

#[cold]
#[inline(never)]
fn resume<T>(shared: &Shared<T>, on_return: impl FnOnce(&mut T, Resumed)) {
    let state = {
        // Acquired in `Visitor::seize`.
        shared.queued.store(true, Ordering::Release);
        let _visitor_is_out = shared.lock();
        shared.queued.store(false, Ordering::Relaxed);
        let next = if barrier::is_ready() { CLEAR } else { LOCKED };
        // A swap, because a nudge does not take the mutex. Acquires the release in `nudge`.
        shared.state.swap(next, Ordering::Acquire)
    };
    if state & NUDGED != 0 {
        let why = if state & VISITED != 0 { Resumed::AfterVisit } else { Resumed::Nudged };
        // This guard leaves if `on_return` panics. Otherwise the caller's takes over from it.
        let mut guard = OwnerGuard { shared, not_send: PhantomData };
        on_return(&mut guard, why);
        std::mem::forget(guard);
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn already_entered() -> ! {
    panic!("the owner of a handoff entered it again before leaving")
}

impl<T> fmt::Debug for Owner<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Owner").field("entered", &self.is_entered()).finish_non_exhaustive()
    }
}

/// The owner's access to the value. It stays on the owner's thread:
///
/// ```compile_fail,E0277
/// fn send(_: impl Send) {}
/// send(ucs_async::handoff(0).0.enter(|_, _| {}));
/// ```
#[must_use]
pub struct OwnerGuard<'a, T> {
    shared: &'a Shared<T>,
    /// `enter` reads `inside` without acquiring, so a guard dropped elsewhere would race with it.
    not_send: PhantomData<*mut T>,
}

impl<T> Deref for OwnerGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the visitor had left by `enter`, and `inside` keeps it and any second guard out.
        unsafe { &*self.shared.value() }
    }
}

impl<T> DerefMut for OwnerGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and the guard is borrowed exclusively.
        unsafe { &mut *self.shared.value() }
    }
}

impl<T> Drop for OwnerGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // Acquired by the last load of `inside` in `Visitor::visit`.
        self.shared.inside.store(false, Ordering::Release);
    }
}

impl<T: fmt::Debug> fmt::Debug for OwnerGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
