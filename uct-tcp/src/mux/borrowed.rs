//! The source of a zero-copy send.

use std::ptr::NonNull;

/// Bytes that belong to the caller of [`send_zcopy`](uct_api::Transport::send_zcopy).
#[derive(Debug)]
pub(crate) struct Borrowed(NonNull<[u8]>);

// SAFETY: the bytes do not change while this exists, so it is as good as a `&[u8]`.
unsafe impl Send for Borrowed {}

impl Borrowed {
    /// # Safety
    /// `bytes` must stay readable and unchanged for as long as this, or a piece of it, is used.
    pub(crate) unsafe fn new(bytes: NonNull<[u8]>) -> Self {
        Self(bytes)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the promise made to `new`.
        unsafe { self.0.as_ref() }
    }

    /// Removes and returns the first `len` bytes, or all if there are fewer.
    pub(super) fn take_front(&mut self, len: usize) -> Self {
        let (front, rest) = self.bytes().split_at(len.min(self.len()));
        let front = Self(front.into());
        self.0 = rest.into();
        front
    }
}
