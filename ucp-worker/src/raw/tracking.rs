//! Requests without their types, and hearing of their ends, in order, from the worker's progress.

use std::fmt;
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;

pub use ucp_core::Cookie;
use ucp_core::{Envelope, Handle, Lent, Outputs};
use ucp_tag::Early;
use ucp_tag::matching::Selector;
use uct_api::Payload;

use super::RawBuffer;
use crate::inner::Ptr;
use crate::request::State;
use crate::{Cancel, Deadline, Error, Local, Operation, RecvBuffer, Request, Threading, Worker};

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

    /// Has its end listed with `cookie`, or else with the address of its user area. It no longer keeps its
    /// worker's memory alive.
    #[inline(always)]
    pub fn track(self, cookie: Option<Cookie>) -> Tracked {
        let Self(inner, handle) = self;
        // SAFETY: this value is consumed, and the methods of `Tracked` pass the rest on to their callers.
        inner.quietly(
            #[inline(always)]
            |engine| unsafe {
                engine.requests().track(&handle, cookie.unwrap_or(handle.area().cast()))
            },
        );
        Tracked(handle)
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
pub struct Tracked(Handle);

impl Tracked {
    /// Its user area.
    #[inline(always)]
    pub fn area(&self) -> NonNull<u8> {
        self.0.area()
    }

    /// How it has ended.
    ///
    /// # Safety
    /// Its worker's memory must be alive, and it must have left the list.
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
    /// It must be of this worker, and have left the list.
    #[inline(always)]
    pub unsafe fn release<M: Threading>(self, worker: &Worker<M>) {
        worker.inner.quietly(
            #[inline(always)]
            |engine| engine.requests().release(self.0),
        );
    }
}

/// A request that has succeeded and is in no list, for a binding that needs a user area.
#[inline]
pub fn finished<M: Threading>(worker: &Worker<M>) -> Tracked {
    Tracked(worker.inner.quietly(|engine| engine.finished(Ok(()))))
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

/// What came of [`try_recv`].
#[derive(Debug)]
pub enum Posted {
    /// It waits for its message.
    Tracked(Tracked),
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
    cookie: Option<Cookie>,
) -> Option<Posted> {
    let (selector, room) = (Selector::masked(tag, mask), buffer.room());
    // Apart, so that the usual result fits a register.
    let mut early = None;
    // SAFETY: a raw buffer is ours to write until its operation is over, and the rest is as in `track`.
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
        Some(handle) => Some(Posted::Tracked(Tracked(handle))),
        None => early.map(Posted::Received),
    }
}

/// What a binding has done with the first request in the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taking {
    /// Nothing: it stays for [`next_ended`].
    Later,
    /// It is done with it, but for the release.
    Keep,
    /// It is done with it, and has forgotten its [`Tracked`].
    Release,
}

/// Like [`Worker::progress`]. Before any handler runs, it shows `take` the tracked operations that have ended,
/// until that leaves one. Returns the number of events, and whether one was left.
///
/// # Safety
/// `take` runs inside the engine, so it must not use the worker or any of its handles.
#[inline(always)]
pub unsafe fn progress<M: Threading>(
    worker: &Worker<M>,
    mut take: impl FnMut(Cookie, Outcome<'_>) -> Taking,
) -> (usize, bool) {
    let (events, deliveries, any_ended, any_left) = worker.inner.drive(
        #[inline(always)]
        |engine| {
            let (mut events, deliveries) = (engine.progress_in_line(), engine.has_deliveries());
            let (requests, mut taking) = (engine.requests(), Taking::Keep);
            let any_ended = requests.has_ended();
            while let Some((_, handle)) = requests.take_ended_if(
                #[inline(always)]
                |cookie, handle| {
                    taking = take(cookie, Outcome::of(handle));
                    taking != Taking::Later
                },
            ) {
                if taking == Taking::Release {
                    requests.release(handle);
                }
                events += 1;
            }
            (events, deliveries, any_ended, taking == Taking::Later)
        },
    );
    // A client may set its first handler only once its send has ended, as UCX's example does. If the answer
    // has come in the same round, it waits for the next.
    if deliveries && !(any_ended && worker.inner.handlers_alone(|handlers| handlers.is_empty())) {
        worker.inner.run_handlers();
    }
    (events, any_left)
}

/// Takes the first request off the list. Gives its cookie, and whether there are more.
#[inline(always)]
pub fn next_ended<M: Threading>(worker: &Worker<M>) -> Option<(Cookie, bool)> {
    worker.inner.quietly(
        #[inline(always)]
        |engine| {
            Some((engine.requests().take_ended_if(|_, _| true)?.0, engine.requests().has_ended()))
        },
    )
}

/// Whether the list has a request.
pub fn has_ended<M: Threading>(worker: &Worker<M>) -> bool {
    worker.inner.quietly(|engine| engine.requests().has_ended())
}
