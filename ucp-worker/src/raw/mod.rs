//! Operations on raw pointers, for language bindings.
//!
//! [`RawBuffer`] makes any memory a buffer. A request can become a plain pointer and come back, and
//! can stand in the caller's own storage. The pointer is that of the request's *user area*, which
//! has the size that the context was configured with, starts zeroed, and keeps its contents when the
//! request is reused.
//!
//! A binding with callbacks can [track](Started::track) requests instead, and hear of their ends from [`progress`].

mod extras;
mod tracking;

use std::mem::{self, MaybeUninit};
use std::ptr::NonNull;

use ucp_core::{Handle, Work};

#[doc(hidden)]
pub use self::extras::{
    Manner, address_len, allocate_window_at, announce, begin_wait, cancel_reads, end_wait,
    expect_whole, first_piece, key_len, manner, mapped, readable, reject, send_active, unread,
};
pub use self::tracking::{
    Bare, Cookie, Outcome, Posted, Started, Ticket, bare, cancel, collect, progress, try_recv,
};
use crate::buffer::room_at;
use crate::inner::Inner;
use crate::request::State;
use crate::{
    Endpoint, Operation, Receiving, RecvBuffer, RecvRequest, Request, Selector, SendBuffer,
};
use crate::{SendRequest, Threading, Worker};

/// How many bytes a request takes in the caller's storage. They must be aligned to 8.
pub const REQUEST_SIZE: usize = size_of::<ucp_core::Request>();

/// Memory whose lifetime the caller sees to. A dropped receive into it that has matched takes its message along.
#[derive(Clone, Copy, Debug)]
pub struct RawBuffer(NonNull<[u8]>);

// SAFETY: `new` demands memory that any thread may use.
unsafe impl Send for RawBuffer {}
// SAFETY: a shared `RawBuffer` gives only the address.
unsafe impl Sync for RawBuffer {}

impl RawBuffer {
    /// `len` bytes at `start`, which may be null if `len` is zero.
    ///
    /// # Safety
    /// From the start of each operation on this value or a copy of it until that operation is over,
    /// even if its request is dropped, any thread must be able to use the memory: to read it
    /// unchanged for a send, and to write it for a receive. Several receives may share memory, and
    /// then leave any mixture of their messages in it.
    #[inline]
    pub unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self(room_at(start, len))
    }
}

// SAFETY: the promise made to `new`.
unsafe impl SendBuffer for RawBuffer {
    #[inline]
    fn bytes(&self) -> NonNull<[u8]> {
        self.0
    }
}

// SAFETY: the promise made to `new`.
unsafe impl RecvBuffer for RawBuffer {
    const OWNS_ROOM: bool = false;

    #[inline]
    fn room(&mut self) -> NonNull<[u8]> {
        self.0
    }
}

/// Like [`Endpoint::send`], with the request in the [`REQUEST_SIZE`] bytes that end at `end`.
///
/// # Safety
/// Those bytes must be writable, and left alone until the operation is over and its request is gone.
pub unsafe fn send_in<M: Threading>(
    end: NonNull<u8>,
    endpoint: &Endpoint<M>,
    tag: u64,
    buffer: RawBuffer,
) -> SendRequest<RawBuffer, M> {
    // SAFETY: the caller's promise.
    unsafe { endpoint.send_owned(Work::Send, tag, buffer, Some(end.sub(REQUEST_SIZE).cast())) }
}

/// Like [`Worker::recv`], with the request in the [`REQUEST_SIZE`] bytes that end at `end`.
///
/// # Safety
/// As [`send_in`].
pub unsafe fn recv_in<M: Threading>(
    end: NonNull<u8>,
    worker: &Worker<M>,
    selector: Selector,
    buffer: RawBuffer,
) -> RecvRequest<RawBuffer, M> {
    // SAFETY: the caller's promise.
    unsafe { worker.recv_owned(selector, buffer, Some(end.sub(REQUEST_SIZE).cast())) }
}

/// Gives up a request for the address of its user area, which does not change until the request has
/// come back through one of the `from_raw` functions and is gone. The operation goes on, and keeps
/// its worker's memory alive. A send that was over before its call returned has no address.
///
/// A buffer that the request owns is leaked.
pub fn into_raw<O: Operation, M: Threading>(mut request: Request<O, M>) -> Option<NonNull<u8>> {
    let State::Started(inner, handle) = mem::replace(&mut request.state, State::Taken) else {
        return None;
    };
    M::into_raw(inner);
    Some(handle.into_raw())
}

/// Takes back a request of any kind, to learn whether and how it has ended.
///
/// # Safety
/// `area` must come from [`into_raw`] on a request with the same `M`, and be taken back once.
pub unsafe fn from_raw<M: Threading>(area: NonNull<u8>) -> Request<(), M> {
    // SAFETY: the caller's promise.
    unsafe { rebuild(area, ()) }
}

/// Takes back a receive, to learn its envelope too. The buffer that it gives back is empty.
///
/// # Safety
/// As [`from_raw`], and the request must be a receive.
pub unsafe fn recv_from_raw<M: Threading>(area: NonNull<u8>) -> RecvRequest<RawBuffer, M> {
    // SAFETY: the caller's promise.
    unsafe { rebuild(area, Receiving(RawBuffer(NonNull::from(&[][..])))) }
}

/// # Safety
/// As [`from_raw`].
unsafe fn rebuild<O: Operation, M: Threading>(area: NonNull<u8>, operation: O) -> Request<O, M> {
    // SAFETY: `into_raw` has left both the handle and a count of the worker that it links to.
    let state = unsafe {
        let handle = Handle::from_raw(area);
        State::Started(M::from_raw(handle.worker().cast::<Inner<M>>()), handle)
    };
    Request { state, operation: MaybeUninit::new(operation) }
}

/// Makes a window of `len` bytes at `start`, which may be null if `len` is zero.
///
/// # Safety
/// Until the window is dropped, any thread must be able to read and write the memory, which must be
/// initialised, and to which there must be no reference.
pub unsafe fn map_window(
    context: impl AsRef<crate::Context>,
    start: *mut u8,
    len: usize,
    rights: crate::Rights,
) -> Result<crate::Window, crate::Error> {
    // SAFETY: the caller's promise.
    context.as_ref().export(unsafe { ucp_rma::Memory::from_raw(room_at(start, len)) }, rights)
}
