//! A buffer while its operation has it.

use std::fmt;
use std::ptr::NonNull;

use ucp_core::{Data, Pipeline};
use uct_api::{Error, Sgl};

use super::{RecvBuffer, SendBuffer};

/// A flat buffer is kept as it is. Any other stays in one place on the heap, beside what the engine knows of it.
pub(crate) enum Held<B> {
    Flat(B),
    Pinned(Pinned<B>),
}

/// Owns a box. Unlike a `Box` it claims nothing when it is moved, while the engine points into it.
pub(crate) struct Pinned<B>(NonNull<Parts<B>>);

// SAFETY: it owns the parts, of which the others are `Send`.
unsafe impl<B: Send> Send for Pinned<B> {}
// SAFETY: a shared one gives no access.
unsafe impl<B: Sync> Sync for Pinned<B> {}

struct Parts<B> {
    // In this order, so that the registrations go before their memory.
    list: Sgl,
    pipeline: Option<Pipeline>,
    buffer: B,
}

impl<B> Pinned<B> {
    fn new(buffer: B) -> Self {
        Self(Box::leak(Box::new(Parts { list: Sgl::default(), pipeline: None, buffer })).into())
    }

    /// No operation may have the buffer.
    fn parts(&mut self) -> &mut Parts<B> {
        // SAFETY: the box is ours.
        unsafe { self.0.as_mut() }
    }

    fn into_buffer(self) -> B {
        // SAFETY: it came from a box, and `self` is not dropped.
        unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).0.as_ptr()) }.buffer
    }
}

impl<B> Drop for Pinned<B> {
    fn drop(&mut self) {
        // SAFETY: it came from a box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl<B> Held<B> {
    #[inline(always)]
    pub(crate) fn new(buffer: B, is_flat: bool) -> Self {
        if is_flat { Self::Flat(buffer) } else { Self::Pinned(Pinned::new(buffer)) }
    }

    #[inline(always)]
    pub(crate) fn into_buffer(self) -> B {
        match self {
            Self::Flat(buffer) => buffer,
            Self::Pinned(pinned) => pinned.into_buffer(),
        }
    }
}

impl<B: SendBuffer> Held<B> {
    /// The bytes, which stay valid until this is used again or dropped. A short value is packed here.
    #[inline(always)]
    pub(crate) fn source(&mut self) -> Result<Data, Error> {
        let Parts { list, pipeline, buffer } = match self {
            Self::Flat(buffer) => return Ok(buffer.source()),
            Self::Pinned(pinned) => pinned.parts(),
        };
        match buffer.packer() {
            // SAFETY: the buffer is not used again until the pipeline is done with.
            Some(value) => Ok(pipeline.insert(unsafe { Pipeline::packing(value.into()) }?).data()),
            None => buffer.gather(list).map(|()| Data::of_list(list)),
        }
    }
}

impl<B: RecvBuffer> Held<B> {
    /// The same for up to `most` bytes of the room.
    #[inline(always)]
    pub(crate) fn target(&mut self, most: usize) -> Result<Data, Error> {
        let Parts { list, pipeline, buffer } = match self {
            Self::Flat(buffer) => return Ok(buffer.target().prefix(most)),
            Self::Pinned(pinned) => pinned.parts(),
        };
        match buffer.unpacker() {
            Some(value) => {
                // SAFETY: the buffer is not used again until the pipeline is done with.
                Ok(pipeline.insert(unsafe { Pipeline::unpacking(value.into(), most) }?).data())
            }
            None => buffer.scatter(list).map(|()| Data::of_list(list).prefix(most)),
        }
    }

    /// Gives the buffer back, holding a message.
    ///
    /// # Safety
    /// The operation on its [`target`](Self::target) must be over, and have filled `len` bytes.
    #[inline(always)]
    pub(crate) unsafe fn received(mut self, len: usize) -> (B, Result<(), Error>) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Self::Pinned(pinned) = &mut self
                && let Some(pipeline) = &mut (*pinned.0.as_ptr()).pipeline
            {
                let unpacked = pipeline.finish(len);
                return (self.into_buffer(), unpacked);
            }
            let mut buffer = self.into_buffer();
            let result = buffer.set_received(len);
            (buffer, result)
        }
    }
}

impl<B> fmt::Debug for Held<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Held").finish_non_exhaustive()
    }
}
