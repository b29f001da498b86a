//! Waiting for operations, and making sure that they end before their buffers do.

use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use ucp_core::{Envelope, Handle};
use uct_api::{Busy, EndpointId, Error, ErrorKind};

use crate::engine::{Engine, Way};
use crate::inner::Inner;
use crate::{Cancel, Deadline, Threading};

/// How many rounds of progress lie between two looks at the clock.
const ROUNDS: usize = 64;
/// How many a task makes before it gives its thread back to the executor.
pub(crate) const BRIEF_ROUNDS: usize = 32;
/// The same if no round makes a system call or polls a device: a round trip between cores that share no cache.
const BRIEF_ROUNDS_WITHIN_HOST: usize = 128;
/// How long past a deadline the peer may take to say whether a send was withdrawn.
pub(crate) const ANSWER_GRACE: Duration = Duration::from_millis(100);
/// Past its deadline, a transfer that cannot be stopped goes on for as long as it moves
/// [`STALL_BYTES`] in each such time. Then its endpoint is failed.
pub(crate) const STALL_GRACE: Duration = Duration::from_secs(1);
const STALL_BYTES: u64 = 64 << 10;

const LATE: Error = Error::new(ErrorKind::TimedOut, "the request was withdrawn at its deadline");

impl<M: Threading> Inner<M> {
    /// Makes progress until the operation is over or the deadline has passed, and says which.
    #[inline]
    pub(crate) fn wait_for(&self, handle: &Handle, deadline: Deadline) -> bool {
        handle.is_complete() || self.spin(handle).is_none() || self.keep_waiting(handle, deadline)
    }

    /// Polls under one hold of the lock, and says whether the operation is over. The way through an
    /// executor takes longer than a peer on this host takes to answer, so it makes several rounds unless
    /// other tasks wait.
    #[inline]
    pub(crate) fn poll_briefly(&self, handle: &Handle) -> bool {
        self.poll_briefly_until(|_| handle.is_complete());
        handle.is_complete()
    }

    /// The same, until `is_done`.
    #[inline]
    pub(crate) fn poll_briefly_until(&self, is_done: impl Fn(&Engine) -> bool) {
        let deliveries = self.drive(|engine| {
            let rounds = match engine.requests().waiting_tasks() {
                _ if self.drivers.is_quiet() => 0,
                0 if engine.interfaces.polls_within_host() => BRIEF_ROUNDS_WITHIN_HOST,
                0 => BRIEF_ROUNDS,
                _ => 1,
            };
            (0..rounds).find_map(|_| {
                engine.look(|engine| (is_done(engine) || engine.has_notices()).then_some(()))
            });
            engine.has_deliveries()
        });
        if deliveries {
            self.run_handlers();
        }
    }

    /// Polls for a moment. Returns the number of events if the operation is still not over.
    #[inline]
    fn spin(&self, handle: &Handle) -> Option<usize> {
        let (mut events, mut rounds) = (0, 0);
        while rounds < ROUNDS {
            // It stays in the engine for as long as nobody else has anything to do.
            let deliveries = self.drive(
                #[inline(always)]
                |engine| loop {
                    events += engine.progress_in_line();
                    rounds += 1;
                    let deliveries = engine.has_deliveries();
                    if M::SHARED
                        || deliveries
                        || handle.is_complete()
                        || engine.has_aftermath()
                        || rounds == ROUNDS
                    {
                        break deliveries;
                    }
                },
            );
            if deliveries {
                self.run_handlers();
            }
            if handle.is_complete() {
                return None;
            }
        }
        Some(events)
    }

    #[inline(never)]
    fn keep_waiting(&self, handle: &Handle, deadline: Deadline) -> bool {
        let config = self.context.config();
        let mut last_event = config.clock.now();
        let deadline = deadline.resolve(last_event);
        while let Some(events) = self.spin(handle) {
            let now = config.clock.now();
            if deadline.is_some_and(|deadline| deadline <= now) {
                return handle.is_complete();
            }
            if events > 0 {
                last_event = now;
            } else if now - last_event >= config.spin || config.clock.is_manual() {
                self.doze(handle, deadline);
            }
        }
        true
    }

    /// Sleeps until the next event, unless there is one already.
    fn doze(&self, handle: &Handle, deadline: Option<Instant>) {
        let mut is_due = false;
        let armed = self.arm(|engine| {
            is_due = handle.is_complete() || engine.has_deliveries() && self.handlers_are_idle();
            if is_due { Err(Busy) } else { engine.arm(Way::Request) }
        });
        if armed {
            self.sleep(Way::Request, deadline);
        } else if M::SHARED && !is_due {
            // It may be waiting for another sleeper to come back.
            std::thread::yield_now();
        }
    }

    /// Sleeps on a worker that was armed in this way.
    pub(crate) fn sleep(&self, way: Way, deadline: Option<Instant>) {
        let clock = &self.context.config().clock;
        if clock.is_manual()
            && let Some(next) =
                deadline.into_iter().chain(self.quietly(|e| e.next_deadline())).min()
        {
            clock.advance_to(next);
        } else {
            let time = deadline.map(|deadline| deadline.saturating_duration_since(clock.now()));
            let time = time.and_then(|time| Timespec::try_from(time).ok());
            // An interruption is just an early wakeup.
            let _ = poll(&mut [PollFd::new(&self.bell.events, PollFlags::IN)], time.as_ref());
        }
        self.drive(|engine| {
            engine.woke(way);
            engine.catch_up();
        });
    }

    /// Waits for an operation and, if the deadline passes first, ends it. Returns its result.
    #[inline]
    pub(crate) fn conclude(&self, handle: &Handle, deadline: Deadline) -> Result<(), Error> {
        if self.wait_for(handle, deadline) { result_of(handle) } else { self.end_late(handle) }
    }

    #[cold]
    fn end_late(&self, handle: &Handle) -> Result<(), Error> {
        self.end_now([handle].into_iter());
        late_result_of(handle)
    }

    /// Calls `take` until it has something, and in between waits for what `watch` starts.
    pub(crate) fn retry<T>(
        &self,
        deadline: Deadline,
        take: impl Fn() -> Option<T>,
        watch: impl Fn(&mut Engine) -> Handle,
    ) -> Result<T, Error> {
        let mut resolved = None;
        loop {
            if let Some(taken) = take() {
                return Ok(taken);
            }
            let deadline = *resolved.get_or_insert_with(|| self.resolve(deadline).into());
            Borrowed::new(self, self.quietly(&watch)).conclude(deadline)?;
        }
    }

    /// Completes operations in bounded time, whatever their peers do, and as gently as that allows.
    #[cold]
    pub(crate) fn end_now<'h>(&self, handles: impl Iterator<Item = &'h Handle> + Clone) {
        let mut asked = false;
        for handle in handles.clone() {
            asked |= self.with(|engine| engine.cancel(handle)) == Cancel::Pending;
        }
        if asked {
            let grace = self.context.config().clock.now() + ANSWER_GRACE;
            handles.clone().for_each(|handle| _ = self.wait_for(handle, grace.into()));
        }
        handles.clone().for_each(|handle| self.with(|engine| engine.set_aside(handle, false)));
        handles.for_each(|handle| self.wait_while_moving(handle));
    }

    fn wait_while_moving(&self, handle: &Handle) {
        let mut moved = self.with(|engine| engine.movement(handle));
        while !self.wait_for(handle, STALL_GRACE.into()) {
            moved = self.stop_if_stalled(handle, moved);
        }
    }

    /// Ends a late transfer that has moved too little since `before`. It returns how far that is now.
    pub(crate) fn stop_if_stalled(
        &self,
        handle: &Handle,
        before: Option<(EndpointId, u64)>,
    ) -> Option<(EndpointId, u64)> {
        let after = self.with(|engine| engine.movement(handle));
        if let Some(((ep, before), (_, after))) = before.zip(after)
            && after.wrapping_sub(before) < STALL_BYTES
        {
            self.with(|engine| {
                engine.set_aside(handle, true);
                if !handle.is_complete() {
                    engine.abandon(ep);
                }
            });
        }
        after
    }

    pub(crate) fn resolve(&self, deadline: Deadline) -> Option<Instant> {
        deadline.resolve(self.context.config().clock.now())
    }
}

#[inline]
pub(crate) fn result_of(handle: &Handle) -> Result<(), Error> {
    handle.result().expect("the operation is over")
}

/// The result of an operation that its deadline has ended.
pub(crate) fn late_result_of(handle: &Handle) -> Result<(), Error> {
    // An error that names a peer is the end of an endpoint, which the deadline did not cause.
    let withdrawn = |error: &Error| error.kind() == ErrorKind::Cancelled && error.peer().is_none();
    result_of(handle).map_err(|error| if withdrawn(&error) { LATE } else { error })
}

/// An operation on borrowed memory. Dropping this ends it, so it cannot outlive the frame.
pub(crate) struct Borrowed<'w, M: Threading> {
    inner: &'w Inner<M>,
    /// Taken only by `drop`.
    handle: Option<Handle>,
}

impl<'w, M: Threading> Borrowed<'w, M> {
    /// Nothing may unwind between the start of the operation and this call.
    #[inline]
    pub(crate) fn new(inner: &'w Inner<M>, handle: Handle) -> Self {
        Self { inner, handle: Some(handle) }
    }

    /// Starts an operation, which has no handle if it succeeds at once, and waits for its end.
    #[inline(always)]
    pub(crate) fn run(
        inner: &'w Inner<M>,
        start: impl FnOnce(&mut Engine) -> Option<Handle>,
        deadline: Deadline,
    ) -> Result<(), Error> {
        let borrowed = inner.with(|engine| start(engine).map(|handle| Self::new(inner, handle)));
        borrowed.map_or(Ok(()), |borrowed| borrowed.conclude(deadline).map(drop))
    }

    /// Waits for the end. The envelope means something only after a receive or a probe.
    #[inline]
    pub(crate) fn conclude(self, deadline: Deadline) -> Result<Envelope, Error> {
        let handle = self.handle.as_ref().expect("it is there until the drop");
        self.inner.conclude(handle, deadline).map(|()| handle.outputs().envelope)
    }
}

impl<M: Threading> Drop for Borrowed<'_, M> {
    #[inline]
    fn drop(&mut self) {
        let Some(handle) = self.handle.take() else { return };
        if !handle.is_complete() {
            self.inner.end_now([&handle].into_iter());
        }
        self.inner.with(|engine| engine.requests().release(handle));
    }
}
