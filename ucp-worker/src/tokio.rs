//! Letting a tokio runtime sleep on a worker's behalf.

use std::any::Any;
use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Poll, Wake, Waker};
use std::time::Instant;

use ::tokio::io::Interest;
use ::tokio::io::unix::AsyncFd;
use ::tokio::task::yield_now;
use ucs_async::Notifier;
use uct_api::Busy;

use crate::blocking::BRIEF_ROUNDS;
use crate::inner::{Inner, Ptr};
use crate::{Shared, Threading, Worker};

impl<M: Threading> Worker<M> {
    /// The task that drives this worker's futures from a tokio runtime. Spawn it once, before
    /// awaiting anything; it ends when the worker and its endpoints are dropped.
    ///
    /// Futures work without it too, on any executor, and while it has not started. Then a thread sleeps for
    /// them, which adds a thread switch to each wakeup.
    ///
    /// # Errors
    /// If the runtime cannot watch the worker's descriptors.
    pub fn drive(&self) -> impl Future<Output = io::Result<()>> + use<M> {
        let inner = self.inner.clone();
        inner.expect_driver(true);
        async move { Driver::<M>::new(inner)?.run().await }
    }
}

/// Has a thread of the runtime's blocking pool close a shared worker, if this thread is the runtime's.
pub(crate) fn shut_down_aside<M: Threading>(inner: &Inner<M>) -> bool {
    /// A runtime that is ending drops its tasks without running them.
    struct Closer(Arc<Inner<Shared>>);

    impl Drop for Closer {
        fn drop(&mut self) {
            self.0.shut_down();
        }
    }

    let shared =
        (inner as &dyn Any).downcast_ref::<Inner<Shared>>().filter(|it| !it.context.is_inherited());
    let Some((shared, runtime)) = shared.zip(::tokio::runtime::Handle::try_current().ok()) else {
        return false;
    };
    let closer = Closer(shared.share());
    drop(runtime.spawn_blocking(move || drop(closer)));
    true
}

/// Wakes the driver through its runtime's own polling, so that no code of the runtime runs in the engine.
struct Doorbell(Notifier);

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

/// Counts as the worker's driver for as long as it exists.
struct Driver<M: Threading> {
    inner: Ptr<M>,
    doorbell: Arc<Doorbell>,
    waker: Waker,
    /// The worker's sources, and the doorbell.
    descriptors: [AsyncFd<OwnedFd>; 2],
}

impl<M: Threading> Driver<M> {
    fn new(inner: Ptr<M>) -> io::Result<Self> {
        let doorbell = Arc::new(Doorbell(Notifier::new()?));
        let descriptors = [register(&inner.bell.sources)?, register(&doorbell.0)?];
        inner.drivers.tasks.fetch_add(1, Ordering::Relaxed);
        inner.expect_driver(false);
        Ok(Self { inner, waker: doorbell.clone().into(), doorbell, descriptors })
    }

    async fn run(&self) -> io::Result<()> {
        let inner = &self.inner;
        let mut last_event = Instant::now();
        while inner.lifetime.is_open() {
            // After each yield the runtime asks the kernel for events, which costs as much as many rounds.
            if (0..BRIEF_ROUNDS).any(|_| inner.drive_round() > 0) {
                last_event = Instant::now();
            } else if last_event.elapsed() >= inner.context.config().spin && self.arm() {
                if inner.lifetime.is_open() {
                    self.sleep().await?;
                }
                continue;
            }
            yield_now().await;
        }
        Ok(())
    }

    fn arm(&self) -> bool {
        self.inner.arm(|engine| match engine.has_deliveries() && self.inner.handlers_are_idle() {
            true => Err(Busy),
            false => engine.arm_driver(&self.waker),
        })
    }

    async fn sleep(&self) -> io::Result<()> {
        let [sources, doorbell] = &self.descriptors;
        let woken = poll_fn(|context| {
            if let Poll::Ready(ready) = doorbell.poll_read_ready(context) {
                self.doorbell.0.clear();
                return Poll::Ready(ready);
            }
            sources.poll_read_ready(context)
        });
        woken.await?.clear_ready();
        self.inner.drive(|engine| {
            engine.driver_woke(&self.waker);
            engine.catch_up();
        });
        Ok(())
    }
}

/// Registers a copy, so that two drivers do not collide in one runtime.
fn register(descriptor: &impl AsFd) -> io::Result<AsyncFd<OwnedFd>> {
    let copy = descriptor.as_fd().try_clone_to_owned()?;
    // SAFETY: an `OwnedFd` stays open and the same for as long as it lives.
    unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) }.map_err(Into::into)
}

impl<M: Threading> Drop for Driver<M> {
    /// Futures that wait already are handed to the reactor thread.
    fn drop(&mut self) {
        self.inner.drivers.tasks.fetch_sub(1, Ordering::Relaxed);
        let tasks_wait = self.inner.with(|engine| {
            engine.driver_woke(&self.waker);
            engine.requests().waiting_tasks() > 0
        });
        if tasks_wait && !self.inner.is_driven() {
            // Each then finds out for itself that it has to poll.
            self.inner.with(|engine| while engine.requests().wake_a_task() {});
        }
    }
}
