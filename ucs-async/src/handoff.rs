//! An asymmetric (biased) lock: nearly free for its owner, and costly for the rare other side.
//!
//! A mutex costs two atomic read-modify-writes for each entry, which is as much as sending a short
//! message. Here the two sides follow Dekker's protocol instead, and the visitor pays for the fence:
//!
//! ```text
//! owner                              visitor, holding the mutex
//!   inside = true                      state |= NUDGED        (one visit earlier)
//!   barrier::light()                   barrier::heavy()
//!   if state != CLEAR: take mutex      if inside: back off
//! ```
//!
//! At least one sees the other's store. So either the visitor backs off, or the owner queues on the
//! mutex, which the visitor holds for as long as it has the value. Only the owner clears `state`.
//!
//! Without the barrier, `LOCKED` keeps `state` from ever being `CLEAR`. Every entry then passes
//! through the mutex, which publishes `inside` to all later visits.

mod owner;
mod sync;
mod visitor;

use std::sync::{Arc, PoisonError};

pub use owner::{Owner, OwnerGuard, Resumed};
use sync::{AtomicBool, AtomicU8, Mutex, MutexGuard, UnsafeCell};
pub use visitor::{Visitor, VisitorGuard};

/// The owner may enter without the mutex.
const CLEAR: u8 = 0;
/// The visitor has tried the lock since the owner's last entry.
const NUDGED: u8 = 1;
/// The visitor has held the lock since the owner's last entry. Implies `NUDGED`.
const VISITED: u8 = 2;
/// Every entry takes the mutex, so the visitor needs no barrier.
const LOCKED: u8 = 4;

/// Puts `value` under a biased lock. The owner is the thread that uses it all the time. The visitor
/// is a background thread, which gets it only when the owner has been idle. The value is dropped
/// with the last of the two.
///
/// The pair works as an ordinary lock until [`barrier::prepare`](crate::barrier::prepare) has taken
/// effect, and wherever `membarrier(2)` is denied.
///
/// ```
/// use ucs_async::{Resumed, handoff};
///
/// let (owner, visitor) = handoff(0);
/// assert!(visitor.visit().is_none());
/// *visitor.visit().expect("the owner has not entered since the last visit") += 1;
/// assert_eq!(*owner.enter(|_, why| assert_eq!(why, Resumed::AfterVisit)), 1);
/// ```
#[doc(alias = "UCS_ASYNC_BLOCK")]
pub fn handoff<T>(value: T) -> (Owner<T>, Visitor<T>) {
    let shared = Arc::new(Shared {
        inside: AtomicBool::new(false),
        state: AtomicU8::new(LOCKED),
        queued: AtomicBool::new(false),
        mutex: Mutex::new(()),
        value: UnsafeCell::new(value),
    });
    (Owner::new(Arc::clone(&shared)), Visitor::new(shared))
}

// In this order, so that the two flags share a cache line whatever the size of `T`.
#[repr(C)]
struct Shared<T> {
    /// Whether the owner has the value or is waiting for it. Only the owner writes it.
    inside: AtomicBool,
    /// `NUDGED` may be set at any time; every other change is made under the mutex.
    state: AtomicU8,
    /// Whether the owner waits for the mutex, and so does not have the value although it is `inside`.
    queued: AtomicBool,
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: as with a mutex, the protocol above gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// Poison is ignored: a visitor's panic must not take the owner down with it.
    fn lock(&self) -> MutexGuard<'_, ()> {
        self.mutex.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    fn value(&self) -> *mut T {
        sync::access(&self.value)
    }
}

#[cfg(all(test, ucx_loom))]
mod loom_tests;
#[cfg(all(test, not(ucx_loom)))]
mod tests;
