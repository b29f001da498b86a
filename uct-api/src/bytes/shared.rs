//! A view of a window's bytes.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::{Payload, Slot};
use crate::copy::shared;

/// Bytes that other threads, peers and devices may be writing, as those of a window are.
///
/// Unlike a copy of a [`Payload`], a copy of these is no data race, is made anew each time, and has
/// acquire order. It may see any mixture of old and new bytes, except within an aligned word of 2, 4 or 8
/// bytes that is copied alone.
#[derive(Clone, Copy, Debug)]
pub struct SharedBytes<'a> {
    start: *const u8,
    len: usize,
    memory: PhantomData<&'a [u8]>,
}

impl SharedBytes<'_> {
    /// A view of `len` bytes at `start`.
    ///
    /// # Safety
    /// For the view's lifetime the bytes must be initialised and mapped, and this process must hold no
    /// mutable reference to them.
    #[inline]
    pub unsafe fn from_raw(start: *const u8, len: usize) -> Self {
        Self { start, len, memory: PhantomData }
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Removes and returns the first `len` bytes, or all if there are fewer.
    #[inline]
    pub fn take_up_to(&mut self, len: usize) -> Self {
        let front = Self { len: len.min(self.len), ..*self };
        self.start = self.start.wrapping_add(front.len);
        self.len -= front.len;
        front
    }

    /// Copies as much as fits into `target`, and returns the length.
    #[inline(always)]
    pub fn copy_to(&self, target: &mut [MaybeUninit<u8>]) -> usize {
        let len = self.len.min(target.len());
        // SAFETY: both sides hold `len` bytes, and `target` is exclusive, so they do not overlap.
        unsafe { shared::load(self.start, target.as_mut_ptr().cast(), len) };
        len
    }

    /// Copies as much as fits into `target`, and returns the length.
    #[inline(always)]
    pub fn copy_to_slice(&self, target: &mut [u8]) -> usize {
        let len = self.len.min(target.len());
        // SAFETY: as in `copy_to`, and only initialised bytes are written.
        unsafe { shared::load(self.start, target.as_mut_ptr(), len) };
        len
    }

    /// A copy of the bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        Slot::append(&mut bytes, self.len, |slot| slot.put_shared(*self));
        bytes
    }
}

impl Payload<'_> {
    /// Copies the bytes to memory that others may be accessing, with release order. This is the
    /// counterpart of [`SharedBytes`]. A word of 1, 2, 4 or 8 bytes is stored once, and whole if it is
    /// aligned.
    ///
    /// # Safety
    /// As many bytes must be writable at `target`, apart from the payload's own. This process must hold
    /// no references to them but those of atomics.
    #[inline(always)]
    pub unsafe fn copy_to_shared(&self, target: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { shared::store(self.start, target, self.len) };
    }
}

impl Slot<'_> {
    /// Like [`put`](Self::put), from a window.
    #[inline]
    pub fn put_shared(&mut self, bytes: SharedBytes<'_>) {
        assert!(bytes.len <= self.capacity - self.filled, "the message overflows its slot");
        // SAFETY: the bytes fit, and a slot is its holder's alone, so it is no part of them.
        unsafe {
            let to = self.start.add(self.filled);
            if self.stores == super::Stores::PastCache {
                shared::load_past_cache(bytes.start, to, bytes.len);
            } else {
                shared::load(bytes.start, to, bytes.len);
            }
        }
        self.filled += bytes.len;
    }
}
