//! Hearing of the ends of operations, in order, from the worker's progress.

use std::mem::{self, ManuallyDrop};

pub use ucp_core::Cookie;
use ucp_core::Handle;

use crate::engine::Engine;
use crate::request::State;
use crate::{Cancel, Error, Operation, Request, Threading, Worker};

/// How an operation has ended.
#[derive(Debug)]
pub struct Outcome<'a>(Source<'a>);

#[derive(Debug)]
enum Source<'a> {
    Immediate { fetched: u64 },
    Ended(&'a Handle),
}

impl Outcome<'_> {
    /// Why it has failed, if it has.
    #[inline(always)]
    pub fn error(&self) -> Option<Error> {
        match self.0 {
            Source::Ended(handle) if !handle.has_succeeded() => handle.result()?.err(),
            _ => None,
        }
    }

    /// The tag that a receive has matched, or the word that an atomic has fetched. Otherwise it means
    /// nothing.
    #[inline(always)]
    pub fn word(&self) -> u64 {
        match self.0 {
            Source::Immediate { fetched } => fetched,
            Source::Ended(handle) => handle.envelope().tag,
        }
    }

    /// The length of the message that a receive has matched, or of what a stream has given. Otherwise
    /// it means nothing.
    #[inline(always)]
    pub fn message_len(&self) -> usize {
        match self.0 {
            Source::Immediate { .. } => 0,
            Source::Ended(handle) => handle.envelope().len,
        }
    }
}

/// Shows `read` how a request has ended, and drops it without its buffer, which is leaked.
///
/// # Panics
/// Unless it [is complete](Request::is_complete).
#[inline(always)]
pub fn outcome<O: Operation, M: Threading, T>(
    mut request: Request<O, M>,
    read: impl FnOnce(Outcome<'_>) -> T,
) -> T {
    match mem::replace(&mut request.state, State::Taken) {
        State::Immediate => {
            // SAFETY: the operation is initialised, since the state was not `Taken`.
            let fetched = unsafe { request.operation.assume_init_ref() }.fetched().unwrap_or(0);
            read(Outcome(Source::Immediate { fetched }))
        }
        State::Started(inner, handle) => {
            let result = read(Outcome(Source::Ended(&handle)));
            inner.quietly(|engine| engine.requests().release(handle));
            result
        }
        State::Taken => panic!("the request has given its result already"),
    }
}

/// Stands for a tracked operation, until its end is reported.
#[derive(Debug)]
pub struct Ticket(Handle);

/// Gives up a request, whose end [`progress`] or [`collect`] will report with `cookie`. Its buffer is
/// leaked, and it no longer keeps its worker's memory alive.
///
/// A request that was over before its call returned may give `None`, and then is not reported.
#[inline(always)]
pub fn track<O: Operation, M: Threading>(request: Request<O, M>, cookie: Cookie) -> Option<Ticket> {
    let state = mem::replace(&mut ManuallyDrop::new(request).state, State::Taken);
    let State::Started(inner, handle) = state else { return None };
    // SAFETY: the request is consumed, and a ticket cannot release its handle.
    inner.quietly(
        #[inline(always)]
        |engine| unsafe { engine.requests().track(&handle, cookie) },
    );
    Some(Ticket(handle))
}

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
    report: impl FnMut(Cookie, Outcome<'_>),
) -> usize {
    let (events, deliveries) = worker.inner.with(
        #[inline(always)]
        |engine| {
            let found = engine.progress_and_look();
            report_ended(engine, report);
            found
        },
    );
    if deliveries {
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
        report(cookie, Outcome(Source::Ended(&handle)));
        engine.requests().release(handle);
    }
}
