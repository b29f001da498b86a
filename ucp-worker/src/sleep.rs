//! Sleeping until there is something to do, for programs with a progress loop of their own.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use uct_api::Busy;

use crate::engine::{Bell, Way};
use crate::{Deadline, Threading, Worker};

/// Sleeping. Blocking calls and futures do this by themselves.
impl<M: Threading> Worker<M> {
    /// Prepares to sleep on the worker's descriptor, and says whether that is safe. If not, there
    /// was an event or a [`Signal`] since the last [`progress`](Self::progress): handle it and ask
    /// again.
    ///
    /// After `true`, the next event makes the descriptor readable, whichever thread or future takes it.
    /// Other calls of the worker may make it readable too.
    #[must_use]
    pub fn arm(&self) -> bool {
        self.arm_to(Way::Descriptor)
    }

    /// Sleeps until there may be something to do, a [`Signal`] is raised, or the deadline passes. Any
    /// number of threads may wait at once.
    pub fn wait(&self, deadline: impl Into<Deadline>) {
        let deadline = deadline.into();
        if self.arm_to(Way::Wait) {
            self.inner.sleep(Way::Wait, deadline.resolve(self.inner.context.config().clock.now()));
            self.inner.bell.signalled.swap(false, Ordering::Acquire);
        }
    }

    pub(crate) fn arm_to(&self, way: Way) -> bool {
        let inner = &*self.inner;
        inner.arm(|engine| {
            let armed = engine.arm(way).is_ok();
            // After the doorbell was cleared, so that a signal is either seen here or rings again.
            let is_signalled = inner.bell.signalled.swap(false, Ordering::Acquire);
            let has_work = is_signalled || engine.has_deliveries() && inner.handlers_are_idle();
            if armed && has_work {
                engine.woke(way);
            }
            if armed && !has_work { Ok(()) } else { Err(Busy) }
        })
    }

    /// On a manual clock, which no descriptor can follow: when the next timer was due as the worker was
    /// last armed, by [`arm`](Self::arm) or by its helper. On the system's clock it is `None`.
    ///
    /// This does not count as using the worker, so a helper that stands in goes on doing so.
    #[doc(hidden)]
    pub fn alarm(&self) -> Option<Instant> {
        *self.inner.bell.manual_alarm()
    }

    /// A handle through which any thread can wake the worker.
    pub fn signal(&self) -> Signal {
        Signal(self.inner.bell.clone())
    }
}

/// The one descriptor for all of the worker's transports and timers. Poll it for reading, level- or
/// edge-triggered, after [`Worker::arm`]; do not read from it.
impl<M: Threading> AsFd for Worker<M> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.bell.events.as_fd()
    }
}

/// Wakes a worker from another thread.
#[derive(Clone, Debug)]
pub struct Signal(Arc<Bell>);

impl Signal {
    /// Ends the worker's [`wait`](Worker::wait) or, if it is awake, keeps the next one from sleeping.
    pub fn raise(&self) {
        self.0.signalled.store(true, Ordering::Release);
        self.0.notifier.notify();
    }
}
