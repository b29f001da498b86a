//! The buffer descriptor: where an operation's bytes are, from the API down to the transports.
//!
//! Most buffers are contiguous. Any other is a range of an [`Sgl`], which the descriptor only points to, so that
//! cutting a message into fragments allocates nothing.

mod sgl;
#[cfg(test)]
mod tests;
mod views;

use std::ops::Range;
use std::ptr::{self, NonNull};

use self::sgl::Entry;
pub use self::sgl::{MemoryType, Registrations, Sgl};
pub use self::views::{Gather, Scatter};

/// Where a buffer's bytes are, in order. It says nothing about who may access them: [`Gather`] and [`Scatter`] do.
#[derive(Clone, Copy, Debug)]
#[doc(alias("uct_iov", "iovec"))]
pub struct BufferDesc {
    list: Option<NonNull<Sgl>>,
    /// An offset into the list, or else an address.
    start: usize,
    len: usize,
}

// SAFETY: it only reads its list, which does not change while it is used.
unsafe impl Send for BufferDesc {}

impl From<NonNull<[u8]>> for BufferDesc {
    #[inline]
    fn from(bytes: NonNull<[u8]>) -> Self {
        Self { list: None, start: bytes.as_ptr().expose_provenance(), len: bytes.len() }
    }
}

impl BufferDesc {
    /// All bytes of a list.
    ///
    /// # Safety
    /// The list must stay where it is, unchanged, for as long as the result or a part of it is used.
    pub unsafe fn of_list(list: &Sgl) -> Self {
        Self { list: Some(list.into()), start: 0, len: list.len() }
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

    /// Some of the bytes.
    ///
    /// # Panics
    /// If the range goes past the end.
    #[inline]
    #[must_use]
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.len,
            "the part is not within the buffer"
        );
        Self { start: self.start + range.start, len: range.len(), ..self }
    }

    /// Removes and returns the first `len` bytes, or all if there are fewer.
    #[inline]
    pub fn take_up_to(&mut self, len: usize) -> Self {
        let front = Self { len: len.min(self.len), ..*self };
        self.start += front.len;
        self.len -= front.len;
        front
    }

    /// The bytes, if they are in one piece.
    #[inline]
    pub fn contiguous(self) -> Option<NonNull<[u8]>> {
        Some(self.first_piece()).filter(|piece| piece.len() == self.len)
    }

    /// The first of the [pieces](Self::pieces). It is empty if there is none.
    #[inline]
    pub fn first_piece(self) -> NonNull<[u8]> {
        match self.list {
            None => piece_at(self.start, self.len),
            Some(_) => self.pieces().next().unwrap_or(NonNull::from(&[][..])),
        }
    }

    /// The length of the last piece.
    pub fn last_piece_len(self) -> usize {
        match self.list().filter(|_| self.len > 0) {
            Some(list) => self.len.min(list.seek(self.start + self.len - 1).2 + 1),
            None => self.len,
        }
    }

    /// About how long a piece is. Below some length, handing pieces to a kernel or a device costs more than a copy.
    #[inline]
    pub fn mean_piece_len(self) -> usize {
        self.list().map_or(self.len, |list| list.mean_block_len().min(self.len))
    }

    /// The contiguous pieces, in order. None is empty.
    #[inline]
    pub fn pieces(self) -> impl Iterator<Item = NonNull<[u8]>> {
        let (mut entry, rest, mut skip) = match self.list().filter(|_| self.len > 0) {
            Some(list) => list.seek(self.start),
            None => (Entry::block(self.start, self.len), &[][..], 0),
        };
        let (mut rest, mut left) = (rest.iter(), self.len);
        std::iter::from_fn(move || {
            if left == 0 {
                return None;
            }
            if entry.count == 0 {
                entry = *rest.next()?;
            }
            let piece = piece_at(entry.address + skip, (entry.len - skip).min(left));
            entry.skip_blocks(1);
            skip = 0;
            left -= piece.len();
            Some(piece)
        })
    }

    /// What the caller has registered. A transport uses one only if it is its own, and covers the bytes.
    pub fn registrations(&self) -> Option<&Registrations> {
        self.list()?.registrations.as_ref()
    }

    /// The kind of memory.
    pub fn memory_type(&self) -> MemoryType {
        self.list().map_or(MemoryType::Host, |list| list.memory_type)
    }

    #[inline]
    fn list<'a>(&self) -> Option<&'a Sgl> {
        // SAFETY: the promise made to `of_list`.
        self.list.map(|list| unsafe { list.as_ref() })
    }
}

#[inline]
fn piece_at(address: usize, len: usize) -> NonNull<[u8]> {
    let start = NonNull::new(ptr::with_exposed_provenance_mut(address));
    NonNull::slice_from_raw_parts(start.unwrap_or(NonNull::dangling()), len)
}
