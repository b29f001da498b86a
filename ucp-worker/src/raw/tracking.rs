//! Hearing of the ends of operations, in order, from the worker's progress.

use std::fmt;
use std::mem::{self, ManuallyDrop, MaybeUninit};

pub use ucp_core::Cookie;
use ucp_core::{Envelope, Handle, Lent};
use ucp_tag::Early;
use ucp_tag::matching::Selector;
use uct_api::Payload;

use super::RawBuffer;
use crate::engine::Engine;
use crate::inner::Ptr;
use crate::request::State;
use crate::{Cancel, Deadline, Error, Local, Operation, RecvBuffer, Request, Threading, Worker};

/// How an operation has ended.
#[derive(Debug)]
pub struct Outcome<'a> {
    handle: Lent<'a>,
    envelope: Envelope,
}

impl<'a> Outcome<'a> {
    #[inline(always)]
    fn of(handle: &'a Handle) -> Self {
        Self { handle: handle.lend(), envelope: handle.envelope() }
    }

    /// Whether it has no [`error`](Self::error).
    #[inline(always)]
    pub fn is_ok(&self) -> bool {
        self.handle.has_succeeded()
    }

    /// Why it has failed, if it has.
    pub fn error(self) -> Option<Error> {
        self.handle.result()?.err()
    }

    /// The tag that a receive has matched, or the word that an atomic has fetched. Otherwise it means
    /// nothing.
    #[inline(always)]
    pub fn word(&self) -> u64 {
        self.envelope.tag
    }

    /// The length of the message that a receive has matched, or of what a stream has given. Otherwise
    /// it means nothing.
    #[inline(always)]
    pub fn message_len(&self) -> usize {
        self.envelope.len
    }
}

/// A request of any kind, without its buffer.
#[derive(Debug)]
pub enum Bare<M: Threading = Local> {
    /// It succeeded within the call that started it. If it is an atomic, it has fetched this.
    Immediate(u64),
    /// It has a place in the worker, and may or may not be over.
    Started(Started<M>),
}

/// See [`Bare`]. Dropping it leaks its place.
#[must_use]
pub struct Started<M: Threading = Local>(Ptr<M>, Handle);

/// Leaks a request's buffer, and with that forgets its kind.
#[inline(always)]
pub fn bare<O: Operation, M: Threading>(request: Request<O, M>) -> Bare<M> {
    let mut request = ManuallyDrop::new(request);
    match mem::replace(&mut request.state, State::Taken) {
        State::Started(inner, handle) => Bare::Started(Started(inner, handle)),
        State::Immediate => {
            // SAFETY: the operation is initialised, since the state was not `Taken`.
            let operation = unsafe { request.operation.assume_init_ref() };
            Bare::Immediate(operation.fetched().unwrap_or(0))
        }
        State::Taken => panic!("the request has given its result already"),
    }
}

impl<M: Threading> Started<M> {
    /// As [`Request::is_complete`].
    #[inline(always)]
    pub fn is_complete(&self) -> bool {
        self.1.is_complete()
    }

    /// As [`Request::completes_by`].
    pub fn completes_by(&self, deadline: impl Into<Deadline>) -> bool {
        self.0.wait_for(&self.1, deadline.into())
    }

    /// As [`Request::cancel`].
    pub fn cancel(&self) -> Cancel {
        self.0.with(|engine| engine.cancel(&self.1))
    }

    /// Shows `read` how it has ended.
    ///
    /// # Panics
    /// Unless it is complete.
    #[inline(always)]
    pub fn outcome<T>(self, read: impl FnOnce(Outcome<'_>) -> T) -> T {
        let Self(inner, handle) = self;
        let result = read(Outcome::of(&handle));
        inner.quietly(
            #[inline(always)]
            |engine| engine.requests().release(handle),
        );
        result
    }

    /// Has [`progress`] or [`collect`] report its end with `cookie`. It no longer keeps its worker's
    /// memory alive.
    #[inline(always)]
    pub fn track(self, cookie: Cookie) -> Ticket {
        let Self(inner, handle) = self;
        // SAFETY: this value is consumed, and a ticket cannot release its handle.
        inner.quietly(
            #[inline(always)]
            |engine| unsafe { engine.requests().track(&handle, cookie) },
        );
        Ticket(handle)
    }
}

impl<M: Threading> fmt::Debug for Started<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Started").field("complete", &self.is_complete()).finish_non_exhaustive()
    }
}

/// What came of [`try_recv`].
#[derive(Debug)]
pub enum Posted {
    /// It waits for its message.
    Tracked(Ticket),
    /// It has got this short message, which had come already.
    Received(Envelope),
}

/// The usual cases of a receive, from any peer, of the tags that equal `tag` in the bits of `mask`. One that has to
/// wait is [tracked](Started::track). With `None` nothing was done, and it takes [`Worker::recv`].
#[inline(always)]
pub fn try_recv<M: Threading>(
    worker: &Worker<M>,
    (tag, mask): (u64, u64),
    mut buffer: RawBuffer,
    cookie: Cookie,
) -> Option<Posted> {
    let (selector, room) = (Selector::masked(tag, mask), buffer.room());
    // Apart, so that the usual result fits a register.
    let mut early = None;
    // SAFETY: a raw buffer is ours to write until its operation is over, and a ticket cannot release its
    // handle.
    let handle = worker.inner.with(
        #[inline(always)]
        |engine| unsafe {
            let copy = move |bytes: &[u8], _| {
                Payload::from(bytes).copy_to(&mut *(room.as_ptr() as *mut [MaybeUninit<u8>]));
            };
            match engine.take_short((selector, room.len()), copy) {
                Early::Nothing => return engine.post_tracked(selector, room, cookie),
                Early::Received(envelope) => early = Some(envelope),
                Early::Other => {}
            }
            None
        },
    );
    match handle {
        Some(handle) => Some(Posted::Tracked(Ticket(handle))),
        None => early.map(Posted::Received),
    }
}

/// Stands for a tracked operation, until its end is reported.
#[derive(Debug)]
pub struct Ticket(Handle);

/// Like [`Request::cancel`]. The end is still reported.
///
/// # Safety
/// The ticket must be of this worker, and its end must not have been reported.
pub unsafe fn cancel<M: Threading>(worker: &Worker<M>, ticket: &Ticket) -> Cancel {
    worker.inner.with(|engine| engine.cancel(&ticket.0))
}

/// Like [`Worker::progress`], and shows `report` the tracked operations that have ended, before any
/// handler runs.
///
/// # Safety
/// `report` runs inside the engine, so it must not use the worker or any of its handles.
#[inline(always)]
pub unsafe fn progress<M: Threading>(
    worker: &Worker<M>,
    mut report: impl FnMut(Cookie, Outcome<'_>),
) -> usize {
    let mut any_ended = false;
    let (events, deliveries) = worker.inner.drive(
        #[inline(always)]
        |engine| {
            let found = (engine.progress_in_line(), engine.has_deliveries());
            report_ended(
                engine,
                #[inline(always)]
                |cookie, outcome| {
                    any_ended = true;
                    report(cookie, outcome);
                },
            );
            found
        },
    );
    // A client may set its first handler only once its send has ended, as UCX's example does. If the answer
    // has come in the same round, it waits for the next.
    if deliveries && !(any_ended && worker.inner.handlers_alone(|handlers| handlers.is_empty())) {
        worker.inner.run_handlers();
    }
    events
}

/// Only reports, as [`progress`] does.
///
/// # Safety
/// As [`progress`].
pub unsafe fn collect<M: Threading>(worker: &Worker<M>, report: impl FnMut(Cookie, Outcome<'_>)) {
    worker.inner.quietly(|engine| report_ended(engine, report));
}

#[inline(always)]
fn report_ended(engine: &mut Engine, mut report: impl FnMut(Cookie, Outcome<'_>)) {
    while let Some((cookie, handle)) = engine.requests().next_ended() {
        report(cookie, Outcome::of(&handle));
        engine.requests().release(handle);
    }
}
