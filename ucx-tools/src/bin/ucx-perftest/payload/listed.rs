//! `-D iov`: another payload's buffers, as lists of their pieces.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use anyhow::Result;
use ucx_facade::transport::Sgl;
use ucx_facade::{Error, RecvBuffer, SendBuffer};

use super::Payload;
use crate::layout::Layout;

type Ranges = Arc<[Range<usize>]>;

pub(super) struct Listed<'a, P> {
    whole: &'a mut P,
    outgoing: Ranges,
    incoming: Ranges,
}

impl<'a, P> Listed<'a, P> {
    pub(super) fn new(whole: &'a mut P, layout: Layout) -> Self {
        let [outgoing, incoming] = [layout.datatypes.sends_iov, layout.datatypes.receives_iov]
            .map(|is_iov| layout.pieces(is_iov).into());
        Self { whole, outgoing, incoming }
    }
}

impl<P: Payload> Payload for Listed<'_, P> {
    type Buffer = Pieces<P::Buffer>;

    const CHECKS: bool = P::CHECKS;

    fn outgoing(&mut self) -> Self::Buffer {
        Pieces(self.whole.outgoing(), self.outgoing.clone())
    }

    fn sent(&mut self, pieces: Self::Buffer) {
        self.whole.sent(pieces.0);
    }

    fn incoming(&mut self) -> Self::Buffer {
        Pieces(self.whole.incoming(), self.incoming.clone())
    }

    fn received(&mut self, pieces: Self::Buffer) -> Result<()> {
        self.whole.received(pieces.0)
    }
}

/// Ranges of a flat buffer whose bytes are all initialised.
pub(super) struct Pieces<B>(B, Ranges);

fn list(all: NonNull<[u8]>, ranges: &[Range<usize>], list: &mut Sgl) -> Result<(), Error> {
    ranges.iter().try_for_each(|range| {
        assert!(range.end <= all.len(), "a buffer has its layout's span");
        // SAFETY: the range is within the buffer.
        list.push(NonNull::slice_from_raw_parts(
            unsafe { all.cast().add(range.start) },
            range.len(),
        ))
    })
}

// SAFETY: the pieces are the buffer's.
unsafe impl<B: SendBuffer> SendBuffer for Pieces<B> {
    const IS_FLAT: bool = false;

    fn bytes(&self) -> NonNull<[u8]> {
        self.0.bytes()
    }

    fn gather(&self, pieces: &mut Sgl) -> Result<(), Error> {
        list(self.bytes(), &self.1, pieces)
    }
}

// SAFETY: as above.
unsafe impl<B: RecvBuffer> RecvBuffer for Pieces<B> {
    const HAS_FLAT_ROOM: bool = false;

    fn room(&mut self) -> NonNull<[u8]> {
        self.0.room()
    }

    fn scatter(&mut self, pieces: &mut Sgl) -> Result<(), Error> {
        list(self.room(), &self.1, pieces)
    }

    unsafe fn set_received(&mut self, len: usize) -> Result<(), Error> {
        // SAFETY: all its bytes are initialised.
        unsafe { self.0.set_received(len) }
    }
}
