//! Requests: the record of one operation, at an address that never changes.
//!
//! Two pointers lead to a request. The engine has the [`Op`] until it completes it; whoever started
//! the operation has the [`Handle`] until they release it. The status is the handover between them:
//! while it is pending, the body belongs to whoever has the [`Requests`] mutably; afterwards it
//! belongs to the handle. So a handle can be tested, and its result read, with no lock.
//!
//! A request may have a *user area*, which lies right behind it.

mod kept;
mod op;
mod pool;

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::Waker;

pub use kept::{Keeper, Kept};
pub use op::Op;
pub use pool::{Layout, Requests, UserArea};
use uct_api::{Error, LinkId, WorkerId};

use crate::Id;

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

/// What an operation is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Work {
    /// Send the buffer.
    Send,
    /// Send the buffer, and complete only once a receive has matched it.
    SendSync,
    /// Write the buffer to a window.
    Put,
    /// Send the buffer as the data of an active message.
    SendActive,
    /// Append the buffer to a stream.
    Write,
    /// Fill the buffer.
    Receive,
    /// Fill the buffer from a window.
    Get,
    /// Fill the buffer, or some of it, from a stream.
    Read,
    /// Change a word of a window.
    Atomic,
    /// Keep later accesses to windows behind earlier ones.
    Fence,
    /// Wait until what was queued before it has reached the peer.
    Flush,
    /// Wait for some event, such as the end of a close.
    Watch,
}

/// Where the engine keeps an operation, so that cancelling can find it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// Nowhere yet.
    New,
    /// Among the posted receives, under this key.
    Posted(u64),
    /// Among the probes that wait for a message, under this key.
    Probing(u64),
    /// In this lane's queue.
    Queued(LinkId),
    /// Taking in the fragments of an eager message.
    Assembling(LinkId),
    /// Waiting for the bytes of this message, which are on their way to another buffer.
    Awaiting(Id),
    /// Among this lane's announced sends.
    Sending(LinkId, Id),
    /// Among this lane's rendezvous receives.
    Receiving(LinkId, Id),
    /// Among this lane's flushes.
    Flushing(LinkId, Id),
    /// Waiting for this lane to end.
    Ending(LinkId),
    /// Waiting for this group of other operations.
    Leading(Id),
    /// Waiting for a client of this listener.
    Listening(Id),
    /// Among this lane's accesses that wait for an answer or a device.
    Accessing(LinkId, Id),
    /// Among this lane's stream writes.
    Writing(LinkId),
    /// Among the reads of this peer's stream.
    Reading(WorkerId),
    /// Waiting for an active message.
    Attending,
}

/// Who hears of an operation's end, besides its handle.
#[non_exhaustive]
pub enum Watcher {
    /// A task.
    Task(Waker),
    /// Nobody: the handle was given up. This is the buffer, if it must be kept alive until then.
    Orphan(Option<Box<dyn Send>>),
    /// Nobody but a group of operations that ends with its last member.
    Member(Id),
    /// A protocol, which keeps the bytes that the receive brings.
    Keeper(Box<kept::Keeping>),
}

/// User code that a completion calls for. It runs on the owner's thread, outside the engine.
#[non_exhaustive]
pub enum Notice {
    /// Wake this task.
    Wake(Waker),
    /// Drop this buffer.
    Drop(Box<dyn Send>),
    /// Call this function.
    Call(fn()),
}

impl Notice {
    /// Runs the user code.
    pub fn deliver(self) {
        match self {
            Self::Wake(waker) => waker.wake(),
            Self::Drop(buffer) => drop(buffer),
            Self::Call(function) => function(),
        }
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Watcher(..)")
    }
}

impl fmt::Debug for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Notice(..)")
    }
}

const PENDING: u8 = 0;
const SUCCEEDED: u8 = 1;
const FAILED: u8 = 2;

/// The storage of one request. Only its size and alignment are of use outside this crate.
#[derive(Debug)]
#[repr(C, align(8))]
pub struct Request {
    status: AtomicU8,
    /// False if the caller supplied the storage.
    pooled: bool,
    /// An opaque link to the worker, for callers that have nothing but the request.
    worker: *const (),
    body: UnsafeCell<Body>,
}

#[derive(Debug)]
struct Body {
    work: Work,
    buffer: NonNull<[u8]>,
    /// For a send, its tag and the number of bytes sent so far. For a receive, the message.
    envelope: Envelope,
    /// How many bytes at the front of the buffer have been written.
    filled: usize,
    /// See [`Op::sequence`].
    sequence: u64,
    place: Place,
    /// Its position among the pool's tasks, while the watcher is one.
    task: u32,
    /// `None` in every free or completed request.
    watcher: Option<Watcher>,
    /// Set if the status is `FAILED`.
    error: MaybeUninit<Error>,
    /// Set while the request is [tracked](Requests::track).
    cookie: Option<Cookie>,
    /// The next request that is free, or the next tracked one that has ended.
    next: Option<NonNull<Request>>,
}

/// What a language binding knows an operation by. It is never followed.
pub type Cookie = NonNull<()>;

/// The starter's hold on a request. Give it back with [`Requests::release`] or
/// [`Requests::disown`]; dropping it leaks the request until its pool is dropped.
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

    /// The message that a receive or a probe matched.
    ///
    /// # Panics
    /// If the operation is not over.
    #[inline]
    pub fn envelope(&self) -> Envelope {
        assert!(self.is_complete());
        // SAFETY: the body is ours now.
        unsafe { (*self.request().body.get()).envelope }
    }

    /// How many bytes at the front of its buffer a receive, a read or a get has written.
    ///
    /// # Panics
    /// If the operation is not over.
    #[inline]
    pub fn filled(&self) -> usize {
        assert!(self.is_complete());
        // SAFETY: the body is ours now.
        unsafe { (*self.request().body.get()).filled }
    }

    /// A borrow that is passed by value. Unlike `&self` it lets the handle, and whatever the handle
    /// is a field of, stay in registers.
    #[inline(always)]
    pub fn lend(&self) -> Lent<'_> {
        Lent(Self(self.0), PhantomData)
    }

    /// The link to the worker that [`Layout`] named.
    pub fn worker(&self) -> *const () {
        self.request().worker
    }

    /// Gives up the handle for the address of the request's user area.
    pub fn into_raw(self) -> NonNull<u8> {
        // SAFETY: one past the request is within its slot or, with no user area, at the end of it.
        unsafe { self.0.add(1).cast() }
    }

    /// Undoes [`into_raw`](Self::into_raw).
    ///
    /// # Safety
    /// `area` must come from `into_raw`, and be used for one handle at a time.
    pub unsafe fn from_raw(area: NonNull<u8>) -> Self {
        // SAFETY: the request lies right before its user area.
        Self(unsafe { area.cast::<Request>().sub(1) })
    }

    #[inline]
    fn status(&self) -> u8 {
        // Pairs with the release in `Op::hand_over`.
        self.request().status.load(Ordering::Acquire)
    }

    #[inline]
    fn request(&self) -> &Request {
        // SAFETY: `Requests::start` demands that the storage outlives the handle.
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
