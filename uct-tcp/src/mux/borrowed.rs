//! The source of a zero-copy send.

use uct_api::{BufferDesc, Gather};

/// The most pieces in one chunk. With the bytes before and after it, that is `IOV_MAX`.
const MAX_PIECES: usize = 1022;

/// Bytes that belong to the caller of [`send_zcopy`](uct_api::Transport::send_zcopy).
#[derive(Debug)]
pub(crate) struct Borrowed(BufferDesc);

impl Borrowed {
    /// # Safety
    /// `bytes` must stay readable and unchanged for as long as this, or a piece of it, is used.
    pub(crate) unsafe fn new(bytes: BufferDesc) -> Self {
        Self(bytes)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many bytes, up to `most`, one system call can take.
    pub(super) fn writable_len(&self, most: usize) -> usize {
        self.0
            .part(0..most.min(self.len()))
            .pieces()
            .take(MAX_PIECES)
            .map(|piece| piece.len())
            .sum()
    }

    pub(super) fn bytes(&self) -> Gather<'_> {
        // SAFETY: the promise made to `new`.
        unsafe { Gather::new(self.0) }
    }

    /// Removes and returns the first `len` bytes, or all if there are fewer.
    pub(super) fn take_front(&mut self, len: usize) -> Self {
        Self(self.0.take_up_to(len))
    }
}
