//! Requests without their types, and hearing of their ends, in order, from the worker's progress.

use std::fmt;
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;

pub use ucp_core::Cookie;
use ucp_core::{Handle, Lent, Outputs};

use super::{RawData, Receipt};
use crate::Selector;
use crate::engine::Cause;
use crate::inner::Ptr;
use crate::request::State;
use crate::{Cancel, Deadline, Error, Local, Operation, Request, Threading, Worker};

/// How an operation has ended.
#[derive(Debug)]
pub struct Outcome<'a> {
    handle: Lent<'a>,
    /// The message that a receive has matched, or the word that an atomic has fetched.
    pub outputs: Outputs,
}

impl<'a> Outcome<'a> {
    #[inline(always)]
    fn of(handle: Lent<'a>) -> Self {
        Self { outputs: handle.outputs(), handle }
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
}

/// A request of any kind, without its buffer.
#[derive(Debug)]
pub enum Untyped<M: Threading = Local> {
    /// It succeeded within the call that started it. If it is an atomic, it has fetched this.
    Immediate(u64),
    /// It has a slot in the worker's pool, and may or may not be over.
    Started(Started<M>),
}

/// See [`Untyped`]. Dropping it leaks its slot.
#[must_use]
pub struct Started<M: Threading = Local>(Ptr<M>, Handle);

/// Leaks a request's buffer, and with that forgets its kind.
#[inline(always)]
pub fn untyped<O: Operation, M: Threading>(request: Request<O, M>) -> Untyped<M> {
    let mut request = ManuallyDrop::new(request);
    match mem::replace(&mut request.state, State::Taken) {
        State::Started(inner, handle) => Untyped::Started(Started(inner, handle)),
        State::Immediate => {
            // SAFETY: the operation is initialised, since the state was not `Taken`.
            let operation = unsafe { request.operation.assume_init_ref() };
            Untyped::Immediate(operation.fetched().unwrap_or(0))
        }
        State::Taken => panic!("the request has given its result already"),
    }
}

/// Like [`Worker::recv`], but an eager message that has come already takes no request. A request that is
/// [posted](Receipt::Posted) is [tracked](RawRequest::track) if `cookie` gives one for it.
#[inline(always)]
pub fn recv(
    worker: &Worker,
    selector: Selector,
    room: RawData,
    cookie: impl FnOnce(&RawRequest) -> Option<Cookie>,
) -> Receipt<RawRequest> {
    let mut engine = worker.inner.enter();
    // Each way leaves the engine by itself, so that the caller need not ask which it was.
    // SAFETY: raw data is valid until its operation is over.
    match unsafe { engine.receive_now(selector, room.0) } {
        Receipt::Now(envelope) => {
            worker.inner.exit((engine, ()), Cause::Other);
            Receipt::Now(envelope)
        }
        Receipt::Started(handle) => {
            worker.inner.exit((engine, ()), Cause::Other);
            Receipt::Started(RawRequest(handle))
        }
        Receipt::Posted(handle) => {
            let raw = RawRequest(handle);
            if let Some(cookie) = cookie(&raw) {
                // SAFETY: it is new, and `RawRequest` passes the rest on.
                unsafe { engine.requests().track(&raw.0, cookie) };
            }
            worker.inner.exit((engine, ()), Cause::Other);
            Receipt::Posted(raw)
        }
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

    /// Shows `read` how it has ended, and frees its slot.
    ///
    /// # Panics
    /// Unless it is complete.
    #[inline(always)]
    pub fn outcome<T>(self, read: impl FnOnce(Outcome<'_>) -> T) -> T {
        let Self(inner, handle) = self;
        let result = read(Outcome::of(handle.lend()));
        inner.quietly(
            #[inline(always)]
            |engine| engine.requests().release(handle),
        );
        result
    }

    /// Gives it to the binding. It no longer keeps its worker's memory alive.
    #[inline(always)]
    pub fn into_raw(self) -> RawRequest {
        RawRequest(self.1)
    }
}

impl<M: Threading> fmt::Debug for Started<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Started").field("complete", &self.is_complete()).finish_non_exhaustive()
    }
}

/// A request that a binding keeps. Its methods are safe to call with its own worker, until it is released.
#[derive(Debug)]
#[must_use]
pub struct RawRequest(pub(super) Handle);

impl RawRequest {
    /// Its user area.
    #[inline(always)]
    pub fn area(&self) -> NonNull<u8> {
        self.0.area()
    }

    /// The request that has this user area.
    ///
    /// # Safety
    /// The binding must have that request, and use only one of its values to release it.
    #[inline(always)]
    pub unsafe fn of_area(area: NonNull<u8>) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Handle::of_area(area) })
    }

    /// Undoes [`Started::into_raw`].
    ///
    /// # Safety
    /// It must be of this worker, and not be tracked.
    pub unsafe fn into_started(self, worker: &Worker) -> Started {
        Started(worker.inner.clone(), self.0)
    }

    /// Has its end listed for [`progress`](super::progress()) with `cookie`, at once if it is over.
    ///
    /// # Safety
    /// It must be of this worker, and not be tracked already.
    #[inline(always)]
    pub unsafe fn track<M: Threading>(&self, worker: &Worker<M>, cookie: Cookie) {
        // SAFETY: the caller's promise, and `release` passes the rest on.
        worker.inner.quietly(
            #[inline(always)]
            |engine| unsafe { engine.requests().track(&self.0, cookie) },
        );
    }

    /// What it has given, if it has succeeded. This needs no lock.
    ///
    /// # Safety
    /// Its worker's memory must be alive, and it must be in no list.
    #[inline(always)]
    pub unsafe fn success(&self) -> Option<Outputs> {
        self.0.success()
    }

    /// Whether it has succeeded, once it is over. This needs no lock.
    ///
    /// # Safety
    /// Its worker's memory must be alive.
    #[inline(always)]
    pub unsafe fn has_succeeded(&self) -> Option<bool> {
        self.0.verdict()
    }

    /// How it has ended.
    ///
    /// # Safety
    /// Its worker's memory must be alive, and it must be over and in no list.
    #[inline(always)]
    pub unsafe fn outcome(&self) -> Outcome<'_> {
        Outcome::of(self.0.lend())
    }

    /// Like [`Request::cancel`]. If it is in the list then, it leaves that, and this gives `true`.
    ///
    /// # Safety
    /// It must be of this worker.
    pub unsafe fn cancel<M: Threading>(&self, worker: &Worker<M>) -> bool {
        worker.inner.with(|engine| {
            engine.cancel(&self.0);
            engine.requests().take_ended(&self.0)
        })
    }

    /// Frees its slot.
    ///
    /// # Safety
    /// It must be of this worker, and be over and in no list.
    #[inline(always)]
    pub unsafe fn release<M: Threading>(self, worker: &Worker<M>) {
        worker.inner.lastly(
            #[inline(always)]
            move |engine| engine.requests().release(self.0),
        );
    }
}

/// A request that has succeeded and is in no list, for a binding that needs a user area.
#[inline]
pub fn finished<M: Threading>(worker: &Worker<M>) -> RawRequest {
    RawRequest(worker.inner.quietly(|engine| engine.finished(Ok(()))))
}

/// Keeps the user areas of a worker's requests alive, but not the worker open.
pub struct Areas<M: Threading = Local>(Ptr<M>);

impl<M: Threading> Areas<M> {
    /// Those of this worker.
    pub fn of(worker: &Worker<M>) -> Self {
        Self(worker.inner.clone())
    }

    /// All that there are now, in use or not.
    pub fn list(&self) -> Vec<NonNull<u8>> {
        self.0.quietly(|engine| engine.requests().areas().collect())
    }
}

impl<M: Threading> fmt::Debug for Areas<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Areas").finish_non_exhaustive()
    }
}

/// Whether the list has a request.
pub fn has_ended<M: Threading>(worker: &Worker<M>) -> bool {
    worker.inner.quietly(|engine| engine.requests().has_ended())
}

/// The same for one whose cookie `matters`, which must not use the worker.
pub fn has_any_ended<M: Threading>(
    worker: &Worker<M>,
    matters: impl FnMut(Cookie) -> bool,
) -> bool {
    worker.inner.quietly(|engine| engine.requests().ended().any(matters))
}
