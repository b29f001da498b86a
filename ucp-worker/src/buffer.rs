//! Buffers that a request can own.

mod blocks;
mod held;
mod lists;
mod typed;

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use ucp_core::{Data, Pack, Unpack};

use ucp_rma::Memory;
use uct_api::Error;
use uct_api::Sgl;

pub use self::blocks::Blocks;
pub(crate) use self::held::Held;
pub use self::typed::{Registered, Typed};

/// What [`SendBuffer::bytes`] and [`RecvBuffer::room`] give for a buffer that lists its pieces instead.
pub(crate) const NO_BYTES: NonNull<[u8]> = NonNull::slice_from_raw_parts(NonNull::dangling(), 0);

/// An owner of bytes that can be sent.
///
/// # Safety
/// The bytes must stay where they are, readable and unchanged, until the owner is dropped or borrowed
/// mutably, even if it is forgotten. If it [`IS_FLAT`](Self::IS_FLAT), they must also stay when it is moved.
pub unsafe trait SendBuffer: Send + 'static {
    /// Whether [`bytes`](Self::bytes) is all that there is to it. If not, an operation keeps the owner in one place,
    /// and calls [`gather`](Self::gather).
    const IS_FLAT: bool = true;

    /// The bytes of a flat buffer.
    fn bytes(&self) -> NonNull<[u8]>;

    /// Appends the pieces to a list.
    ///
    /// # Errors
    /// It becomes that of the operation.
    fn gather(&self, list: &mut Sgl) -> Result<(), Error> {
        list.push(self.bytes())
    }

    /// The buffer of a flat owner, for the engine.
    #[doc(hidden)]
    #[inline(always)]
    fn source(&self) -> Data {
        self.bytes().into()
    }

    /// The value whose pack function gives the bytes, in place of any pieces.
    #[doc(hidden)]
    fn packer(&mut self) -> Option<&mut (dyn Pack + Send + 'static)> {
        None
    }
}

/// An owner of memory that a message can be received into.
///
/// # Safety
/// The room must stay where it is, writable and used by nothing else, until the owner is dropped or
/// used again, even if it is forgotten. If it [`HAS_FLAT_ROOM`](Self::HAS_FLAT_ROOM), that must also stay when it is
/// moved. It must be the same each time until a message is received.
pub unsafe trait RecvBuffer: Send + 'static {
    /// Whether [`room`](Self::room) is all that there is to it. If not, an operation keeps the owner in one place, and
    /// calls [`scatter`](Self::scatter).
    const HAS_FLAT_ROOM: bool = true;

    /// The size of an element. A read of a stream takes only whole ones.
    const ELEMENT: usize = 1;

    /// False if the room may be gone once the operation is over, although the owner is still there.
    #[doc(hidden)]
    const OWNS_ROOM: bool = true;

    /// The room of a flat buffer. It need not be initialised.
    fn room(&mut self) -> NonNull<[u8]>;

    /// Appends the pieces of the room to a list.
    ///
    /// # Errors
    /// It becomes that of the operation.
    fn scatter(&mut self, list: &mut Sgl) -> Result<(), Error> {
        list.push(self.room())
    }

    /// The buffer of a flat owner, for the engine.
    #[doc(hidden)]
    #[inline(always)]
    fn target(&mut self) -> Data {
        self.room().into()
    }

    /// The value whose unpack function takes the bytes, in place of any pieces.
    #[doc(hidden)]
    fn unpacker(&mut self) -> Option<&mut (dyn Unpack + Send + 'static)> {
        None
    }

    /// A message has been received. An error becomes that of the receive.
    ///
    /// # Errors
    /// If the buffer cannot take that length.
    ///
    /// # Safety
    /// The first `len` bytes of the room must be initialised.
    unsafe fn set_received(&mut self, _len: usize) -> Result<(), Error> {
        Ok(())
    }
}

macro_rules! send_buffers {
    ($($owner:ty),* $(,)?) => {$(
        // SAFETY: the bytes are static or on the heap, and changing them takes the owner itself.
        unsafe impl SendBuffer for $owner {
            #[inline]
            fn bytes(&self) -> NonNull<[u8]> {
                NonNull::from(AsRef::<[u8]>::as_ref(&**self))
            }
        }
    )*};
}

send_buffers!(Vec<u8>, Box<[u8]>, Arc<[u8]>, String, &'static [u8], &'static str);
send_buffers!(Buffer);
#[cfg(feature = "bytes")]
send_buffers!(bytes::Bytes, bytes::BytesMut);

// SAFETY: the bytes are static and shared, so they neither move nor change.
unsafe impl<const N: usize> SendBuffer for &'static [u8; N] {
    #[inline]
    fn bytes(&self) -> NonNull<[u8]> {
        NonNull::from(&self[..])
    }
}

// SAFETY: nobody can change what is behind an `Arc` that we hold, as the bytes of a send buffer would take.
unsafe impl<B: SendBuffer + Sync> SendBuffer for Arc<B> {
    const IS_FLAT: bool = B::IS_FLAT;

    fn bytes(&self) -> NonNull<[u8]> {
        B::bytes(self)
    }

    fn gather(&self, list: &mut Sgl) -> Result<(), Error> {
        B::gather(self, list)
    }
}

/// The room is the whole capacity. Afterwards the vector holds the message and nothing else.
// SAFETY: the capacity is on the heap, and only the vector leads to it.
unsafe impl RecvBuffer for Vec<u8> {
    #[inline]
    fn room(&mut self) -> NonNull<[u8]> {
        room_at(self.as_mut_ptr(), self.capacity())
    }

    #[inline]
    unsafe fn set_received(&mut self, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.set_len(len) };
        Ok(())
    }
}

/// As for a vector.
#[cfg(feature = "bytes")]
// SAFETY: the capacity is on the heap, and no other `BytesMut` or `Bytes` covers it.
unsafe impl RecvBuffer for bytes::BytesMut {
    #[inline]
    fn room(&mut self) -> NonNull<[u8]> {
        self.clear();
        room_at(self.spare_capacity_mut().as_mut_ptr().cast(), self.capacity())
    }

    #[inline]
    unsafe fn set_received(&mut self, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.set_len(len) };
        Ok(())
    }
}

/// The message is written to the front, and its envelope says how long it is.
// SAFETY: the bytes are on the heap, and only the box leads to them.
unsafe impl RecvBuffer for Box<[u8]> {
    #[inline]
    fn room(&mut self) -> NonNull<[u8]> {
        NonNull::from(&mut **self)
    }
}

/// Bytes from [`Context::allocate_buffer`](crate::Context::allocate_buffer). Peers on this host can
/// read them, and cannot write them.
#[derive(Debug)]
pub struct Buffer(pub(crate) Memory);

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the memory is initialised, and only this value leads to it for writing.
        unsafe { self.0.bytes().as_ref() }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above. What a peer reads meanwhile counts only while a send has the buffer.
        unsafe { self.0.bytes().as_mut() }
    }
}

/// As for a boxed slice.
// SAFETY: the memory never moves, and only the buffer leads to it for writing.
unsafe impl RecvBuffer for Buffer {
    #[inline]
    fn room(&mut self) -> NonNull<[u8]> {
        self.0.bytes()
    }
}

/// `len` bytes at `start`, which may be null only if there are none.
#[inline]
pub(crate) fn room_at(start: *mut u8, len: usize) -> NonNull<[u8]> {
    NonNull::slice_from_raw_parts(NonNull::new(start).unwrap_or(NonNull::dangling()), len)
}
