//! Letting a tokio runtime sleep on a worker's behalf.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering;
use std::time::Instant;

use ::tokio::io::Interest;
use ::tokio::io::unix::AsyncFd;
use ::tokio::task::yield_now;

use crate::blocking::BRIEF_ROUNDS;
use crate::engine::Engine;
use crate::inner::Ptr;
use crate::{Threading, Worker};

impl<M: Threading> Worker<M> {
    /// The task that drives this worker's futures from a tokio runtime. Spawn it once, before
    /// awaiting anything; it ends when the worker is dropped.
    ///
    /// Futures work without it too, on any executor. Then a thread sleeps for them, which adds a
    /// thread switch to each wakeup.
    pub fn drive(&self) -> impl Future<Output = io::Result<()>> + use<M> {
        let driver = Driver::<M>::new(self.inner.clone());
        async move { driver.run().await }
    }
}

/// Counts as the worker's driver for as long as it exists.
struct Driver<M: Threading>(Ptr<M>);

impl<M: Threading> Driver<M> {
    fn new(inner: Ptr<M>) -> Self {
        inner.drivers.tasks.fetch_add(1, Ordering::Relaxed);
        Self(inner)
    }

    async fn run(&self) -> io::Result<()> {
        let inner = &self.0;
        // A descriptor of its own, so that two drivers do not collide in one runtime.
        let fd = inner.bell.events.as_fd().try_clone_to_owned()?;
        // SAFETY: an `OwnedFd` stays open and the same for as long as it lives.
        let fd = unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?;
        let mut last_event = Instant::now();
        while inner.workers.load(Ordering::Acquire) > 0 {
            // After each yield the runtime asks the kernel for events, which costs as much as many rounds.
            if (0..BRIEF_ROUNDS).any(|_| inner.drive_round() > 0) {
                last_event = Instant::now();
            } else if last_event.elapsed() >= inner.context.config().spin
                && inner.drive(Engine::arm).is_ok()
            {
                if inner.workers.load(Ordering::Acquire) > 0 {
                    fd.readable().await?.clear_ready();
                    inner.drive(Engine::catch_up);
                }
                continue;
            }
            yield_now().await;
        }
        Ok(())
    }
}

impl<M: Threading> Drop for Driver<M> {
    /// Futures that wait already are handed to the reactor thread.
    fn drop(&mut self) {
        self.0.drivers.tasks.fetch_sub(1, Ordering::Relaxed);
        if self.0.quietly(|engine| engine.requests().waiting_tasks()) > 0
            && let Err(error) = self.0.ensure_driven()
        {
            tracing::error!(%error, "nothing drives the worker's futures");
        }
    }
}
