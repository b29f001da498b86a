//! Checked access to memory that others use at the same time.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use uct_api::{AtomicUnit, Mapped, Payload, Rights, SharedBytes};

use crate::Update;
use crate::violation::Violation;

/// A window's bytes, here in this process. They are only ever copied, never borrowed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region<'a> {
    start: NonNull<u8>,
    len: usize,
    rights: Rights,
    window: std::marker::PhantomData<&'a ()>,
}

impl<'a> From<&'a Mapped> for Region<'a> {
    #[inline]
    fn from(mapped: &'a Mapped) -> Self {
        // SAFETY: that is what a `Mapped` promises.
        unsafe { Self::new(mapped.memory(), mapped.rights()) }
    }
}

impl<'a> Region<'a> {
    /// # Safety
    /// For `'a`, `memory` must be initialised, accessible as `rights` say, and not borrowed.
    #[inline]
    pub(crate) unsafe fn new(memory: NonNull<[u8]>, rights: Rights) -> Self {
        Self { start: memory.cast(), len: memory.len(), rights, window: std::marker::PhantomData }
    }

    #[inline]
    fn at(self, offset: u64, len: usize, needed: Rights) -> Result<*mut u8, Violation> {
        let offset = Violation::check((self.len as u64, self.rights), (offset, len), needed)?;
        Ok(self.start.as_ptr().wrapping_add(offset))
    }

    #[inline]
    pub(crate) fn read(self, offset: u64, len: usize) -> Result<SharedBytes<'a>, Violation> {
        let start = self.at(offset, len, Rights::Read)?;
        // SAFETY: the range is readable, and not borrowed.
        Ok(unsafe { SharedBytes::from_raw(start, len) })
    }

    pub(crate) fn check_write(self, offset: u64, len: usize) -> Result<(), Violation> {
        self.at(offset, len, Rights::Write).map(drop)
    }

    #[inline(always)]
    pub(crate) fn write(self, offset: u64, bytes: Payload<'_>) -> Result<(), Violation> {
        let start = self.at(offset, bytes.len(), Rights::Write)?;
        // SAFETY: the range is writable, and not borrowed, so the payload is no part of it.
        unsafe { bytes.copy_to_shared(start) };
        Ok(())
    }

    /// Returns the word's old value.
    #[inline(always)]
    pub(crate) fn update(self, offset: u64, update: Update) -> Result<u64, Violation> {
        Ok(match update.size() {
            8 => update.apply_64(self.word_64(offset)?),
            _ => update.apply_32(self.word_32(offset)?).into(),
        })
    }

    /// The same by compare-and-swaps of a device, on the 64-bit word around it. If that is not all in the window, no
    /// device can change it, and a processor's atomic will do.
    pub(crate) fn update_by(
        self,
        unit: &dyn AtomicUnit,
        offset: u64,
        update: Update,
    ) -> Result<u64, Violation> {
        let within = self.aligned(offset, update.size())?.addr() % 8;
        let Ok(word) = self.word_64(offset.wrapping_sub(within as u64)) else {
            return self.update(offset, update);
        };
        let mut expected = word.load(Ordering::Relaxed);
        loop {
            let mut copy = AtomicU64::new(expected);
            // SAFETY: the copy is ours, and is not borrowed while the region is used.
            let region = unsafe {
                Region::new(
                    NonNull::slice_from_raw_parts(NonNull::from(&mut copy).cast(), 8),
                    Rights::ReadWrite,
                )
            };
            let old = region.update(within as u64, update)?;
            let found = unit
                .compare_swap(word.as_ptr().addr() as u64, expected, copy.into_inner())
                .map_err(|_| Violation::Device)?;
            if std::mem::replace(&mut expected, found) == found {
                return Ok(old);
            }
        }
    }

    #[inline]
    pub(crate) fn word_32(self, offset: u64) -> Result<&'a AtomicU32, Violation> {
        // SAFETY: the word is aligned, readable and writable.
        self.aligned(offset, 4).map(|word| unsafe { AtomicU32::from_ptr(word.cast()) })
    }

    #[inline]
    pub(crate) fn word_64(self, offset: u64) -> Result<&'a AtomicU64, Violation> {
        // SAFETY: the word is aligned, readable and writable.
        self.aligned(offset, 8).map(|word| unsafe { AtomicU64::from_ptr(word.cast()) })
    }

    #[inline]
    fn aligned(self, offset: u64, size: usize) -> Result<*mut u8, Violation> {
        let word = self.at(offset, size, Rights::ReadWrite)?;
        if word.addr().is_multiple_of(size) { Ok(word) } else { Err(Violation::Misaligned) }
    }
}
