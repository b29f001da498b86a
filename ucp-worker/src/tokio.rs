//! Letting a tokio runtime sleep on a worker's behalf.

use std::any::Any;
use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Wake, Waker};
use std::time::Instant;

use ::tokio::io::Interest;
use ::tokio::io::unix::AsyncFd;
use ::tokio::task::yield_now;
use ucs_async::Notifier;
use uct_api::Busy;

use crate::blocking::BRIEF_ROUNDS;
use crate::drivers::Drivers;
use crate::inner::{Inner, Ptr};
use crate::pace::SHORTEST;
use crate::{Shared, Threading, Worker};

impl<M: Threading> Worker<M> {
    /// The task that drives this worker's futures and handlers from a tokio runtime. Spawn it once, before
    /// awaiting anything; it ends when the worker and its endpoints are dropped.
    ///
    /// A shared worker spawns it by itself, in the runtime in which it is first awaited or given a handler. Futures work
    /// without it too, on any executor. Then a thread sleeps for them, which adds a thread switch to each wakeup.
    ///
    /// # Errors
    /// If the runtime cannot watch the worker's descriptors.
    pub fn drive(&self) -> impl Future<Output = io::Result<()>> + use<M> {
        let inner = self.inner.clone();
        inner.expect_driver(true);
        async move { Driver::<M>::new(inner)?.run().await }
    }
}

/// Has this thread's runtime, if there is one, drive a shared worker that no task does.
#[inline]
pub(crate) fn spawn_driver<M: Threading>(inner: &Inner<M>) {
    /// Lets the next runtime drive the worker once this one has ended.
    struct Spawned {
        drivers: Arc<Drivers>,
        has_failed: bool,
    }

    impl Drop for Spawned {
        fn drop(&mut self) {
            // Tokio panics if the runtime has no I/O, and offers no way to ask.
            self.drivers
                .has_spawned
                .store(self.has_failed || std::thread::panicking(), Ordering::Relaxed);
        }
    }

    let drivers = &inner.drivers;
    if cfg!(panic = "unwind")
        && let Some(shared) = (inner as &dyn Any).downcast_ref::<Inner<Shared>>()
        && !drivers.has_spawned.load(Ordering::Relaxed)
        && drivers.tasks.load(Ordering::Relaxed) == 0
        && let Ok(runtime) = ::tokio::runtime::Handle::try_current()
        && inner.lifetime.is_open()
        && !inner.context.is_inherited()
        && !inner.expects_driver()
        // The program has not asked for this task, and may block its runtime. The reactor then takes over.
        && inner.start_reactor().is_ok()
        && !drivers.has_spawned.swap(true, Ordering::Relaxed)
    {
        let (inner, spawned) =
            (shared.share(), Spawned { drivers: drivers.clone(), has_failed: false });
        drop(runtime.spawn(async move {
            let mut spawned = spawned;
            if let Err(error) = async { Driver::<Shared>::new(inner)?.run().await }.await {
                ucs_log::warn!(
                    "the tokio runtime cannot drive the worker, so a thread does: {error}"
                );
                spawned.has_failed = true;
                drop(spawned);
            }
        }));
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
struct Doorbell {
    notifier: Notifier,
    /// False once the driver is on its way into the engine, where it will find what has happened.
    is_asleep: AtomicBool,
}

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        if self.is_asleep.load(Ordering::SeqCst) {
            self.notifier.notify();
        }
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
        let doorbell = Arc::new(Doorbell { notifier: Notifier::new()?, is_asleep: false.into() });
        let descriptors = [register(&inner.bell.sources)?, register(&doorbell.notifier)?];
        inner.drivers.tasks.fetch_add(1, Ordering::Relaxed);
        inner.expect_driver(false);
        Ok(Self { inner, waker: doorbell.clone().into(), doorbell, descriptors })
    }

    async fn run(&self) -> io::Result<()> {
        let inner = &self.inner;
        let mut last_event = Instant::now();
        while inner.lifetime.is_open() {
            inner.drivers.are_stalled.store(false, Ordering::Relaxed);
            // After each yield the runtime asks the kernel for events, which costs as much as many rounds.
            let is_quiet = inner.drivers.is_quiet();
            let rounds = if is_quiet { 0 } else { BRIEF_ROUNDS };
            if (0..rounds).any(|_| inner.drive_round() > 0) {
                last_event = Instant::now();
            } else if (is_quiet || last_event.elapsed() >= inner.context.config().spin)
                && self.arm()
            {
                if inner.lifetime.is_open() {
                    self.sleep().await?;
                }
                last_event = Instant::now();
                continue;
            } else if is_quiet {
                inner.drivers.note_gap(false);
                inner.drive_round();
            }
            yield_now().await;
        }
        Ok(())
    }

    fn arm(&self) -> bool {
        self.doorbell.is_asleep.store(true, Ordering::SeqCst);
        self.inner.arm(|engine| match engine.has_deliveries() && self.inner.handlers_are_idle() {
            true => Err(Busy),
            false => engine.arm_driver(&self.waker),
        })
    }

    async fn sleep(&self) -> io::Result<()> {
        let [sources, doorbell] = &self.descriptors;
        let woken = poll_fn(|context| {
            if let Poll::Ready(ready) = doorbell.poll_read_ready(context) {
                self.doorbell.notifier.clear();
                return Poll::Ready(ready);
            }
            sources.poll_read_ready(context)
        });
        let start = Instant::now();
        woken.await?.clear_ready();
        self.doorbell.is_asleep.store(false, Ordering::SeqCst);
        self.inner.drivers.note_gap(start.elapsed() > SHORTEST);
        let has_deliveries = self.inner.drive(|engine| {
            engine.driver_woke(&self.waker);
            engine.catch_up_and_look()
        });
        if has_deliveries {
            self.inner.run_handlers();
        }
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
