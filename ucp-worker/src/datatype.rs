//! Buffers for values that are not one run of bytes.

use std::ptr::NonNull;

use ucp_core::{Pack, Unpack};
use uct_api::Sgl;
use uct_api::{Error, ErrorKind};

use crate::buffer::NO_BYTES;
use crate::{Failed, RecvBuffer, SendBuffer};

const NOT_ALONE: Error =
    Error::new(ErrorKind::InvalidInput, "a pipelined value cannot be part of another buffer");

/// A value that is packed as it is sent, or unpacked as it arrives, in at most 4 MiB of memory.
///
/// Its functions run within the program's calls on the worker, on any thread that makes one. So a message above
/// 256 KiB moves only while the program waits or makes progress. An error or a panic in them fails the operation,
/// and a failed pack also fails the receive.
///
/// What is unpacked cannot be given back. If such a receive is dropped after it has got bytes, the next one that
/// matches fails in its place. [`Unpacking`] has no such limit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(alias = "generic datatype")]
pub struct Pipelined<T>(pub T);

// SAFETY: it has no bytes.
unsafe impl<T: Pack + Send + 'static> SendBuffer for Pipelined<T> {
    const IS_FLAT: bool = false;

    fn bytes(&self) -> NonNull<[u8]> {
        NO_BYTES
    }

    fn gather(&self, _: &mut Sgl) -> Result<(), Error> {
        Err(NOT_ALONE)
    }

    fn packer(&mut self) -> Option<&mut (dyn Pack + Send + 'static)> {
        Some(&mut self.0)
    }
}

// SAFETY: it has no room.
unsafe impl<T: Unpack + Send + 'static> RecvBuffer for Pipelined<T> {
    const HAS_FLAT_ROOM: bool = false;

    fn room(&mut self) -> NonNull<[u8]> {
        NO_BYTES
    }

    fn scatter(&mut self, _: &mut Sgl) -> Result<(), Error> {
        Err(NOT_ALONE)
    }

    fn unpacker(&mut self) -> Option<&mut (dyn Unpack + Send + 'static)> {
        Some(&mut self.0)
    }
}

/// A value with its packed bytes, which any send takes. It costs a copy of the whole message, which
/// [`Pipelined`] does not.
///
/// The value is dropped with this, or handed back by [`into_inner`](Self::into_inner), so whatever
/// state it has is finished exactly once.
#[derive(Debug)]
pub struct Packed<T> {
    value: T,
    bytes: Vec<u8>,
}

impl<T: Pack> Packed<T> {
    /// Packs `value`.
    ///
    /// # Errors
    /// If there is no memory, or the pack function fails.
    pub fn new(mut value: T) -> Result<Self, Failed<T>> {
        let (len, mut bytes) = (value.packed_len(), Vec::new());
        match ucp_core::pack(&mut value, len, &mut bytes) {
            Ok(()) => Ok(Self { value, bytes }),
            Err(error) => Err(Failed { error, buffer: value }),
        }
    }

    /// The value.
    pub fn into_inner(self) -> T {
        self.value
    }
}

/// For the calls that borrow.
impl<T> AsRef<[u8]> for Packed<T> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

// SAFETY: the bytes are on the heap, and nothing changes them.
unsafe impl<T: Send + 'static> SendBuffer for Packed<T> {
    fn bytes(&self) -> NonNull<[u8]> {
        self.bytes.bytes()
    }
}

/// A value with room for its packed bytes, which any receive takes. The message is unpacked into the
/// value when the request gives its result, and so is the part that fits of a truncated one.
///
/// The value is finished exactly once, as in [`Packed`].
#[derive(Debug)]
pub struct Unpacking<T> {
    value: T,
    capacity: usize,
    room: Vec<u8>,
}

impl<T: Unpack> Unpacking<T> {
    /// Makes room for as many bytes as `value` can take.
    ///
    /// # Errors
    /// If there is no memory.
    pub fn new(value: T) -> Result<Self, Failed<T>> {
        let (capacity, mut room) = (value.capacity(), Vec::new());
        if room.try_reserve_exact(capacity).is_err() {
            let error = Error::new(ErrorKind::Limit, "there is no memory to unpack the message");
            return Err(Failed { error, buffer: value });
        }
        Ok(Self { value, capacity, room })
    }

    /// The value.
    pub fn into_inner(self) -> T {
        self.value
    }
}

// SAFETY: the room is on the heap, and only the vector leads to it.
unsafe impl<T: Unpack + Send + 'static> RecvBuffer for Unpacking<T> {
    fn room(&mut self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.room.room().cast(), self.capacity)
    }

    unsafe fn set_received(&mut self, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.room.set_len(len) };
        ucp_core::unpack(&mut self.value, 0, &self.room)
    }
}
