//! Operations on raw pointers, for language bindings.
//!
//! [`RawBuffer`] makes any memory a buffer. A binding keeps its own part of a request in the request's *user
//! area*, which has the size that the context was configured with, starts zeroed, and keeps its contents when the
//! request is reused. It can [track](RawRequest::track) requests, and hear of their ends from [`progress()`].

mod extras;
mod progress;

mod tracking;

use std::ptr::NonNull;

#[doc(hidden)]
pub use ucp_wireup::Route;

pub use self::extras::{
    AmFlags, Network, Options, PairId, Pairing, address_len, allocate_window_at, am_flags,
    announce, be_patient, begin_wait, cancel_reads, connect, dial_from, end_wait, ended,
    expect_eager, first_piece, flush_used, hang_up, has_peer_gone, is_unused, key_len,
    loosen_endpoints, mapped, networks, pair, pair_of, readable, reject, run_next_handlers,
    send_active, unread, widened,
};
pub use self::progress::{Arrival, progress, read_in_place};
pub use self::tracking::{
    Areas, Cookie, Outcome, RawRequest, Started, Untyped, finished, has_any_ended, has_ended, recv,
    untyped,
};
use crate::buffer::{NO_BYTES, room_at};
pub use crate::engine::Receipt;
#[doc(hidden)]
pub use crate::fork::OuterLock;
use crate::{RecvBuffer, SendBuffer};
pub use ucp_core::{Buffers, Data, InPlace, Pipeline};
pub use uct_api::Payload;
#[doc(hidden)]
pub use uct_api::out_of_line;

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

/// A buffer of any form whose memory, list or pipeline the caller keeps. It cannot be part of another buffer.
#[derive(Clone, Copy, Debug)]
pub struct RawData(Data);

// SAFETY: `new` demands a buffer that any thread may use.
unsafe impl Send for RawData {}

impl RawData {
    /// The buffer that `data` stands for.
    ///
    /// # Safety
    /// As [`RawBuffer::new`]. A list or a pipeline must also stay until the operation's request is released, and a pipeline
    /// serves one operation, in its own direction.
    pub unsafe fn new(data: Data) -> Self {
        Self(data)
    }
}

// SAFETY: the promise made to `new`.
unsafe impl SendBuffer for RawData {
    fn bytes(&self) -> NonNull<[u8]> {
        NO_BYTES
    }

    fn source(&self) -> Data {
        self.0
    }
}

// SAFETY: the promise made to `new`.
unsafe impl RecvBuffer for RawData {
    const OWNS_ROOM: bool = false;

    fn room(&mut self) -> NonNull<[u8]> {
        NO_BYTES
    }

    fn target(&mut self) -> Data {
        self.0
    }
}

/// Makes a window of `len` bytes at `start`, which may be null if `len` is zero.
///
/// # Errors
/// If a device cannot register the memory.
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
