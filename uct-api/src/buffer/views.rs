//! Descriptors with the right to read or to write their bytes.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::BufferDesc;
use crate::copy::{copy_past_cache, copy_whole_lines, fence_past_cache, has_whole_lines};
use crate::{Payload, SharedBytes, Slot};

/// The pieces of a list of this length come from memory, which a loop of non-temporal stores would wait for.
const COLD: usize = 48 << 20;

/// One piece of a few KiB is copied fastest by vector moves, if it is in the first-level cache. One of many hardly is.
fn suits_whole_lines(desc: BufferDesc) -> bool {
    desc.contiguous().is_none() && desc.mean_piece_len() >= 2 << 10 && has_whole_lines()
}

/// Bytes to send, in any number of pieces: a `&[u8]` that need not be contiguous.
#[derive(Clone, Copy, Debug)]
pub struct Gather<'a>(BufferDesc, PhantomData<&'a [u8]>);

impl<'a> From<&'a [u8]> for Gather<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(NonNull::from(bytes).into(), PhantomData)
    }
}

impl<'a> Gather<'a> {
    /// The bytes that `desc` describes.
    ///
    /// # Safety
    /// For `'a` it must be usable, and its bytes initialised, readable and unchanged.
    #[inline]
    pub unsafe fn new(desc: BufferDesc) -> Self {
        Self(desc, PhantomData)
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes and returns the first `len` bytes, or all if there are fewer.
    #[inline]
    pub fn take_up_to(&mut self, len: usize) -> Self {
        Self(self.0.take_up_to(len), PhantomData)
    }

    /// The bytes, if they are in one piece.
    #[inline]
    pub fn contiguous(self) -> Option<&'a [u8]> {
        // SAFETY: the promise made to `new`.
        self.0.contiguous().map(|bytes| unsafe { bytes.as_ref() })
    }

    /// The contiguous pieces, in order.
    #[inline]
    pub fn pieces(self) -> impl Iterator<Item = &'a [u8]> {
        // SAFETY: the promise made to `new`.
        self.0.pieces().map(|piece| unsafe { piece.as_ref() })
    }

    /// Appends the bytes to `target`.
    pub fn append_to(self, target: &mut Vec<u8>) {
        Slot::append(target, self.len(), |slot| slot.gather(self));
    }
}

impl Slot<'_> {
    /// Like [`put`](Self::put), from any number of pieces.
    pub fn gather(&mut self, bytes: Gather<'_>) {
        // The processor's prefetcher starts anew with each piece.
        if bytes.0.mean_piece_len() >= 1 << 10 {
            bytes
                .pieces()
                .skip(1)
                .for_each(|piece| crate::CacheLine::at(piece.as_ptr()).prefetch_to_read(512));
        }
        let is_cold = bytes.0.list().is_some_and(|list| list.len() >= COLD);
        if suits_whole_lines(bytes.0) && (is_cold || self.has_plain_stores()) {
            self.overwrite_lines();
        }
        self.put_all(bytes.pieces().map(Payload::from));
    }
}

/// Room to receive into, in any number of pieces. They may overlap, and need not be initialised.
#[derive(Debug)]
pub struct Scatter<'a>(BufferDesc, PhantomData<&'a mut [u8]>);

impl<'a> From<&'a mut [MaybeUninit<u8>]> for Scatter<'a> {
    #[inline]
    fn from(room: &'a mut [MaybeUninit<u8>]) -> Self {
        let len = room.len();
        Self(
            NonNull::slice_from_raw_parts(NonNull::from(room).cast::<u8>(), len).into(),
            PhantomData,
        )
    }
}

impl Scatter<'_> {
    /// The room that `desc` describes.
    ///
    /// # Safety
    /// For the view's lifetime it must be usable, and its bytes writable and used by nothing else.
    #[inline]
    pub unsafe fn new(desc: BufferDesc) -> Self {
        Self(desc, PhantomData)
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is no room.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes and returns the first `len` bytes, or all if there are fewer.
    #[inline]
    pub fn take_up_to(&mut self, len: usize) -> Self {
        Self(self.0.take_up_to(len), PhantomData)
    }

    /// As [`BufferDesc::mean_piece_len`].
    pub fn mean_piece_len(&self) -> usize {
        self.0.mean_piece_len()
    }

    /// The contiguous pieces, in order, for a system call. Only initialised bytes may be written to them.
    #[inline]
    pub fn pieces(&self) -> impl Iterator<Item = NonNull<[u8]>> {
        self.0.pieces()
    }

    /// Copies as much of `bytes` as fits, and returns the length.
    pub fn fill(self, mut bytes: Payload<'_>) -> usize {
        if !suits_whole_lines(self.0) {
            return self
                .copy(bytes.len(), |piece| _ = bytes.take_up_to(piece.len()).copy_to(piece));
        }
        // SAFETY: it needs no more than `memcpy`.
        unsafe { self.fill_with(bytes, copy_whole_lines) }
    }

    /// The same with non-temporal stores, for room that no cache could hold.
    pub fn fill_past_cache(self, bytes: Payload<'_>) -> usize {
        // SAFETY: the fence follows.
        let len = unsafe { self.fill_with(bytes, copy_past_cache) };
        fence_past_cache();
        len
    }

    /// # Safety
    /// Whatever `copy` needs beyond what `memcpy` does.
    #[inline(always)]
    unsafe fn fill_with(
        self,
        mut bytes: Payload<'_>,
        copy: unsafe fn(*const u8, *mut u8, usize),
    ) -> usize {
        self.copy(bytes.len(), |piece| {
            let from = bytes.take_up_to(piece.len()).as_ptr();
            // SAFETY: the pieces together are no longer than the payload, and apart from it.
            unsafe { copy(from.cast::<u8>(), piece.as_mut_ptr().cast(), piece.len()) };
        })
    }

    /// Like [`fill`](Self::fill), from a window.
    pub fn fill_shared(self, mut bytes: SharedBytes<'_>) -> usize {
        self.copy(bytes.len(), |piece| _ = bytes.take_up_to(piece.len()).copy_to(piece))
    }

    #[inline(always)]
    fn copy(mut self, len: usize, mut fill: impl FnMut(&mut [MaybeUninit<u8>])) -> usize {
        let front = self.0.take_up_to(len);
        for piece in front.pieces() {
            // SAFETY: the promise made to `new`. One piece is borrowed at a time.
            fill(unsafe { &mut *(piece.as_ptr() as *mut [MaybeUninit<u8>]) });
        }
        front.len()
    }
}
