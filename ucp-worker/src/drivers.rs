//! Who sleeps on behalf of a worker's futures: a task of the program's runtime, or else the reactor thread.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::task::Waker;

/// Each change is made in the engine or followed by a visit to it, which orders them.
#[derive(Debug, Default)]
#[cfg_attr(not(feature = "tokio"), allow(dead_code))]
pub(crate) struct Drivers {
    /// How many tasks drive the worker.
    pub(crate) tasks: AtomicUsize,
    /// Whether the library has spawned one, or cannot.
    pub(crate) has_spawned: AtomicBool,
    /// Whether they have left a wakeup to the helper and not run since, as when their runtime is blocked.
    pub(crate) are_stalled: AtomicBool,
    /// A bit for each of the last eight gaps between events, set if that was long.
    long_gaps: AtomicU8,
    is_reactor_on: AtomicBool,
    /// Makes the reactor's task run, once there is one.
    pub(crate) reactor: OnceLock<Waker>,
}

impl Drivers {
    pub(crate) fn has_task(&self) -> bool {
        self.tasks.load(Relaxed) > 0 && !self.are_stalled.load(Relaxed)
    }

    /// Whether a task drives a worker whose events are so far apart that polling for the next is wasted.
    #[inline]
    pub(crate) fn is_quiet(&self) -> bool {
        self.long_gaps.load(Relaxed) != 0 && self.has_task()
    }

    /// Notes whether the worker was idle for over a millisecond before an event.
    pub(crate) fn note_gap(&self, is_long: bool) {
        self.long_gaps.store(self.long_gaps.load(Relaxed) << 1 | u8::from(is_long), Relaxed);
    }

    /// Whether nobody sleeps for the futures, so that the caller has to set the reactor going.
    pub(crate) fn call_reactor(&self) -> bool {
        !self.has_task() && !self.is_reactor_on.swap(true, Relaxed)
    }

    pub(crate) fn dismiss_reactor(&self) {
        self.is_reactor_on.store(false, Relaxed);
    }

    /// Has the reactor stand in for tasks that do not run.
    pub(crate) fn replace_tasks(&self) {
        if let Some(reactor) = self.reactor.get().filter(|_| self.has_task()) {
            self.are_stalled.store(true, Relaxed);
            self.is_reactor_on.store(true, Relaxed);
            reactor.wake_by_ref();
        }
    }
}
