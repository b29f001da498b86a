//! Views of memory that a peer or a device may be able to write.
//!
//! A `&[u8]` promises that its bytes do not change, which a ring shared with another process cannot
//! promise. So these views only copy. A misbehaving peer can garble its own message, and no more.

mod shared;

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr;

pub use self::shared::SharedBytes;
use crate::copy::{
    copy, copy_for_reading, copy_past_cache, copy_whole_lines, fence_past_cache, has_whole_lines,
    read_once,
};

/// The payload of a received message, valid during one [`Sink`](crate::Sink) call.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    start: *const u8,
    len: usize,
    memory: PhantomData<&'a [u8]>,
}

impl<'a> Payload<'a> {
    /// A view of `len` bytes at `start`.
    ///
    /// # Safety
    /// The bytes must be initialised and stay mapped for `'a`. Only a misbehaving peer may write them
    /// meanwhile: for a window there is [`SharedBytes`].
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

    /// Removes the first `N` bytes and returns a copy of them, if there are that many.
    #[inline]
    pub fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.len = self.len.checked_sub(N)?;
        // SAFETY: `N` bytes were in the view.
        unsafe {
            let bytes = read_once(self.start);
            self.start = self.start.add(N);
            Some(bytes)
        }
    }

    /// Removes and returns a little-endian word.
    #[inline]
    pub fn take_word(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    /// The same from the end. Bytes with a word behind them stay aligned, and so are copied faster.
    #[inline]
    pub fn take_last_word(&mut self) -> Option<u64> {
        let front = self.take_up_to(self.len.checked_sub(8)?);
        std::mem::replace(self, front).take_word()
    }

    /// Takes up to `len` bytes from the front.
    #[inline]
    pub fn take_up_to(&mut self, len: usize) -> Self {
        let front = Self { len: len.min(self.len), ..*self };
        self.start = self.start.wrapping_add(front.len);
        self.len -= front.len;
        front
    }

    /// Copies as much as fits into `target`, and returns the length.
    #[inline]
    pub fn copy_to(&self, target: &mut [MaybeUninit<u8>]) -> usize {
        let len = self.len.min(target.len());
        // SAFETY: both sides hold `len` bytes, and `target` is exclusive, so they do not overlap.
        unsafe { copy(self.start, target.as_mut_ptr().cast(), len) };
        len
    }

    /// Copies as much as fits into `target`, and returns the length.
    #[inline]
    pub fn copy_to_slice(&self, target: &mut [u8]) -> usize {
        // SAFETY: the layouts are the same, and `copy_to` writes only initialised bytes.
        self.copy_to(unsafe { &mut *(ptr::from_mut(target) as *mut [MaybeUninit<u8>]) })
    }

    /// Appends the bytes to `target`.
    #[inline]
    pub fn append_to(&self, target: &mut Vec<u8>) {
        target.reserve(self.len);
        let copied = self.copy_to(target.spare_capacity_mut());
        // SAFETY: `copy_to` initialised that many bytes of spare capacity.
        unsafe { target.set_len(target.len() + copied) };
    }

    /// The same for bytes that this core reads next, so that they should stay in its first-level cache.
    #[inline]
    pub fn append_for_reading(&self, target: &mut Vec<u8>) {
        target.reserve(self.len);
        // SAFETY: the vector has that much spare capacity, which the copy initialises.
        unsafe {
            copy_for_reading(self.start, target.as_mut_ptr().add(target.len()), self.len);
            target.set_len(target.len() + self.len);
        }
    }

    /// Makes the bytes those of `target`, if it has the capacity, and says whether it has.
    #[inline(always)]
    pub fn overwrite(&self, target: &mut Vec<u8>) -> bool {
        let fits = self.len <= target.capacity();
        if fits {
            // SAFETY: the vector has room for the bytes, which the copy initialises.
            unsafe {
                let start = target.as_mut_ptr();
                target.set_len(0);
                copy(self.start, start, self.len);
                target.set_len(self.len);
            }
        }
        fits
    }

    /// A copy of the bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes);
        bytes
    }

    /// Where the bytes are. A peer may change them at any time.
    pub fn as_ptr(&self) -> *const [u8] {
        std::ptr::slice_from_raw_parts(self.start, self.len())
    }
}

impl<'a> From<&'a [u8]> for Payload<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), memory: PhantomData }
    }
}

/// The transport's bounce buffer for one bcopy send, filled from the front.
#[derive(Debug)]
#[doc(alias("bcopy", "pack_cb"))]
pub struct Slot<'a> {
    start: *mut u8,
    capacity: usize,
    filled: usize,
    stores: Stores,
    memory: PhantomData<&'a mut [u8]>,
}

/// How a slot's bytes are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stores {
    Plain,
    WholeLines,
    PastCache,
}

impl<'a> Slot<'a> {
    /// An empty slot of `capacity` bytes at `start`.
    ///
    /// # Safety
    /// The bytes must be writable for `'a`, and this process must hold no reference to them.
    #[inline]
    pub unsafe fn from_raw(start: *mut u8, capacity: usize) -> Self {
        Self { start, capacity, filled: 0, stores: Stores::Plain, memory: PhantomData }
    }

    /// Makes long copies use non-temporal stores, where the processor has them. That is faster if
    /// the reader shares no cache with us, and slower if it does.
    #[inline]
    pub fn bypass_cache(&mut self) {
        self.stores = Stores::PastCache;
    }

    /// Makes long copies overwrite whole lines without reading them first, and says whether the processor can. That is the
    /// fastest way to a reader that still has those lines.
    #[inline]
    pub fn overwrite_lines(&mut self) -> bool {
        let can = has_whole_lines();
        if can {
            self.stores = Stores::WholeLines;
        }
        can
    }

    pub(crate) fn has_plain_stores(&self) -> bool {
        self.stores == Stores::Plain
    }

    /// Appends to `target` what `fill` puts into a slot of `capacity` bytes, and returns the
    /// length.
    #[inline(always)]
    pub fn append(
        target: &mut Vec<u8>,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> usize {
        target.reserve(capacity);
        let start = target.spare_capacity_mut().as_mut_ptr().cast();
        // SAFETY: the reservation made `capacity` spare bytes, which nothing else refers to.
        let mut slot = unsafe { Slot::from_raw(start, capacity) };
        fill(&mut slot);
        assert!(slot.start == start && slot.filled <= capacity, "the slot was replaced");
        // SAFETY: it is the same slot, and it counts only the bytes that were written.
        unsafe { target.set_len(target.len() + slot.filled) };
        slot.filled
    }

    /// Appends `bytes`.
    ///
    /// # Panics
    /// If they do not fit in the capacity that the sender asked for.
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.put_payload(bytes.into());
    }

    /// Like [`put`](Self::put), from a message that has arrived.
    #[inline]
    pub fn put_payload(&mut self, bytes: Payload<'_>) {
        self.put_all([bytes]);
    }

    #[inline(always)]
    pub(crate) fn put_all<'b>(&mut self, pieces: impl IntoIterator<Item = Payload<'b>>) {
        for bytes in pieces {
            assert!(bytes.len() <= self.capacity - self.filled, "the message overflows its slot");
            // SAFETY: the bytes fit, and no reference, so not `bytes` either, points into the slot.
            unsafe {
                let to = self.start.add(self.filled);
                match self.stores {
                    Stores::Plain => copy(bytes.start, to, bytes.len()),
                    Stores::WholeLines => copy_whole_lines(bytes.start, to, bytes.len()),
                    Stores::PastCache => copy_past_cache(bytes.start, to, bytes.len()),
                }
            }
            self.filled += bytes.len();
        }
        if self.stores == Stores::PastCache {
            fence_past_cache();
        }
    }

    /// Appends what `fill` puts into a slot of its own, of `capacity` bytes. This is how a transport
    /// puts a header in front of a message.
    ///
    /// # Panics
    /// If that many bytes do not fit.
    #[inline(always)]
    pub fn nest(&mut self, capacity: usize, fill: impl FnOnce(&mut Slot<'_>)) {
        assert!(capacity <= self.capacity - self.filled, "the message overflows its slot");
        let start = self.start.wrapping_add(self.filled);
        // SAFETY: those bytes are part of this slot, which is borrowed meanwhile.
        let mut inner = unsafe { Slot::from_raw(start, capacity) };
        fill(&mut inner);
        assert!(inner.start == start, "the slot was replaced");
        self.filled += inner.filled.min(capacity);
    }

    /// Appends a little-endian word, as [`put`](Self::put) does.
    #[inline]
    pub fn put_word(&mut self, word: u64) {
        self.put(&word.to_le_bytes());
    }

    /// The number of bytes put so far: the length of the message.
    #[inline]
    pub fn filled(&self) -> usize {
        self.filled
    }

    /// Has `write` fill the start of the room that is left, and say how much of it.
    ///
    /// # Safety
    /// It must initialise that many bytes, and write to no others outside the room.
    pub unsafe fn put_raw(&mut self, write: impl FnOnce(*mut [u8]) -> usize) {
        let left = self.capacity - self.filled;
        self.filled +=
            write(std::ptr::slice_from_raw_parts_mut(self.start.wrapping_add(self.filled), left))
                .min(left);
    }
}

#[cfg(test)]
mod tests;
