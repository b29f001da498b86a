//! Requests: the record of one operation, at an address that never changes.
//!
//! Two pointers lead to a request. The engine has the [`Op`] until it completes it; whoever started
//! the operation has the [`Handle`] until they release it. The status is the handover between them:
//! while it is pending, the body belongs to whoever has the [`Requests`] mutably; afterwards it
//! belongs to the handle. So a handle can be tested, and its result read, with no lock.
//!
//! A request may have a *user area*, which lies right behind it.

mod data;
mod kept;
mod op;
mod pipeline;
mod pool;
mod state;

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::Waker;

pub use data::Data;
use data::{Form, Shape};
pub use kept::{Keeper, Kept};
pub use op::Op;
pub use pipeline::{Conversion, InPlace, PIPELINE_WINDOW, Pipeline};
pub use pool::Requests;
pub(crate) use pool::Summary;
pub use state::OpState;
use uct_api::{EndpointId, Error, WorkerId};

use self::kept::Owner;
use self::state::State;
use crate::ProtocolId;

/// What is known of a message without receiving it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// The sender's tag.
    pub tag: u64,
    /// The length of the message, in bytes.
    pub len: usize,
    /// The worker that sent it.
    pub source: WorkerId,
}

impl Envelope {
    /// The envelope with these fields.
    #[inline]
    pub const fn new(tag: u64, len: usize, source: WorkerId) -> Self {
        Self { tag, len, source }
    }
}

/// Which way the bytes of an operation's buffer go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// It has no buffer.
    None,
    /// They are read, as by a send or a put.
    Out,
    /// They are written, as by a receive or a get.
    In,
}

/// What an operation that is over has given. Each field means something only for some operations.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outputs {
    /// The message that a receive or a probe has matched.
    pub envelope: Envelope,
    /// How many bytes at the front of the buffer were written.
    pub filled: usize,
    /// The old value that an atomic has fetched.
    pub fetched: u64,
}

/// Who hears of an operation's end, besides its handle.
enum Watcher {
    Task(Waker),
    /// Nobody: the handle was given up. This is the buffer, if it must be kept alive until then.
    Orphan(Option<Box<dyn Send>>),
    /// The same for a send that goes on from a copy.
    Copy {
        _bytes: Vec<u8>,
    },
    /// A protocol, which also gets the bytes of a receive.
    Keeper(Keeper, Option<Box<Owner>>),
}

/// User code that a completion calls for. It runs on the owner's thread, outside the engine.
pub enum Notice {
    /// Wake this task.
    Wake(Waker),
    /// Drop this buffer.
    Drop(Box<dyn Send>),
    /// Call this function.
    Call(fn()),
    /// [Run](Conversion::run) this, and [hand it back](crate::Core::end_conversion).
    Convert(Box<Conversion>),
    /// Let other threads have the worker: a long copy is under way.
    GiveWay,
}

impl Notice {
    /// Runs the user code, unless that takes the worker.
    pub fn deliver(self) {
        match self {
            Self::Wake(waker) => waker.wake(),
            Self::Drop(buffer) => drop(buffer),
            Self::Call(function) => function(),
            Self::Convert(_) | Self::GiveWay => {}
        }
    }
}

impl fmt::Debug for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Notice(..)")
    }
}

// The first two are UCX's status codes, which saves libucp a translation.
const SUCCEEDED: u8 = 0;
const PENDING: u8 = 1;
const FAILED: u8 = 2;

/// The alignment is what `malloc` gives, so that the user area behind it can hold any C type.
#[repr(C, align(16))]
struct Request {
    status: AtomicU8,
    body: UnsafeCell<Body>,
}

/// What a short receive uses comes first, to touch few cache lines.
#[repr(C)]
struct Body {
    shape: Shape,
    /// The protocol whose message a receive has taken, if another receive could take it instead.
    matched_by: Option<ProtocolId>,
    /// Whether it is in its endpoint's queue.
    is_queued: bool,
    /// Its position among the pool's tasks, while the watcher is one.
    task: u32,
    /// As in a [`Data`].
    buffer: NonNull<[u8]>,
    outputs: Outputs,
    /// See [`Op::sequence`].
    sequence: u64,
    /// Set while the request is [tracked](Requests::track).
    cookie: Option<Cookie>,
    /// The next request that is free, or the next tracked one that has ended.
    next: Option<NonNull<Request>>,
    /// `None` in every free or completed request.
    watcher: Option<Watcher>,
    state: State,
    ep: EndpointId,
    epoch: u64,
    /// How many bytes of a send have gone, once any part of it has.
    sent: Option<usize>,
    /// Set if the status is `FAILED`.
    error: MaybeUninit<Error>,
}

/// What a language binding knows an operation by. It is never followed.
pub type Cookie = NonNull<()>;

/// The starter's hold on a request. Give it back with [`Requests::release`] or
/// [`Requests::orphan`]; dropping it leaks the request until its pool is dropped.
#[derive(Debug)]
#[must_use]
pub struct Handle(NonNull<Request>);

// SAFETY: a handle reads the status atomically, and the body only once it has become its own.
unsafe impl Send for Handle {}
// SAFETY: as above, and no method on `&Handle` writes.
unsafe impl Sync for Handle {}

impl Handle {
    /// Whether the operation is over and its buffer is free.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.status() != PENDING
    }

    /// Whether the operation is over and has succeeded.
    #[inline]
    pub fn has_succeeded(&self) -> bool {
        self.status() == SUCCEEDED
    }

    /// Whether the operation has succeeded, once it is over.
    #[inline]
    pub fn verdict(&self) -> Option<bool> {
        Some(self.status()).filter(|&status| status != PENDING).map(|status| status == SUCCEEDED)
    }

    /// The result, once the operation is over.
    #[inline]
    pub fn result(&self) -> Option<Result<(), Error>> {
        match self.status() {
            PENDING => None,
            SUCCEEDED => Some(Ok(())),
            // SAFETY: the body is ours now, and the error was set before the status.
            _ => Some(Err(unsafe { (*self.request().body.get()).error.assume_init() })),
        }
    }

    /// What the operation has given.
    ///
    /// # Panics
    /// If it is not over.
    #[inline]
    pub fn outputs(&self) -> Outputs {
        assert!(self.is_complete());
        // SAFETY: the body is ours now.
        unsafe { (*self.request().body.get()).outputs }
    }

    /// The same if it has succeeded.
    #[inline(always)]
    pub fn success(&self) -> Option<Outputs> {
        // SAFETY: the body is ours then.
        self.has_succeeded().then(|| unsafe { (*self.request().body.get()).outputs })
    }

    /// Undoes [`area`](Self::area).
    ///
    /// # Safety
    /// The caller must have the request's handle, and release only one of the two.
    #[inline(always)]
    pub unsafe fn of_area(area: NonNull<u8>) -> Self {
        // SAFETY: the request lies right before its area.
        Self(unsafe { area.cast().sub(1) })
    }

    /// A borrow that is passed by value. Unlike `&self` it lets the handle, and whatever the handle
    /// is a field of, stay in registers.
    #[inline(always)]
    pub fn lend(&self) -> Lent<'_> {
        Lent(Self(self.0), PhantomData)
    }

    /// The request's [user area](Requests::new).
    #[inline(always)]
    pub fn area(&self) -> NonNull<u8> {
        // SAFETY: one past the request is within its slot or, with no user area, at the end of it.
        unsafe { self.0.add(1).cast() }
    }

    #[inline]
    fn status(&self) -> u8 {
        // Pairs with the release in `Op::hand_over`.
        self.request().status.load(Ordering::Acquire)
    }

    #[inline]
    fn request(&self) -> &Request {
        // SAFETY: `Requests::start` demands that the pool outlives the handle.
        unsafe { self.0.as_ref() }
    }
}

/// See [`Handle::lend`].
#[derive(Debug)]
pub struct Lent<'a>(Handle, PhantomData<&'a Handle>);

impl Deref for Lent<'_> {
    type Target = Handle;

    #[inline(always)]
    fn deref(&self) -> &Handle {
        &self.0
    }
}

#[cfg(test)]
mod tests;
