//! The scatter-gather list.

use std::ptr::NonNull;
use std::sync::Arc;

use crate::{Error, ErrorKind, Registration};

const TOO_LONG: Error =
    Error::new(ErrorKind::InvalidInput, "the pieces of a buffer are longer than all memory");
const NO_MEMORY: Error =
    Error::new(ErrorKind::Limit, "there is no memory to list the pieces of a buffer");

/// The registrations of some memory, one for each domain.
pub type Registrations = Arc<[Arc<dyn Registration>]>;

/// Where a buffer lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "ucs_memory_type_t")]
pub enum MemoryType {
    /// In memory that the processor can access.
    #[default]
    Host,
}

/// `count` blocks of `len` bytes, whose starts are `stride` apart. The stride wraps around.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub(super) address: usize,
    pub(super) len: usize,
    pub(super) count: usize,
    stride: usize,
    /// How many bytes of the list lie before it.
    offset: usize,
}

impl Entry {
    #[inline]
    pub(super) fn block(address: usize, len: usize) -> Self {
        Self { address, len, count: 1, stride: 0, offset: 0 }
    }

    #[inline]
    pub(super) fn skip_blocks(&mut self, count: usize) {
        self.address = self.address.wrapping_add(count.wrapping_mul(self.stride));
        self.count -= count;
    }

    /// Takes in the next block if that is adjacent, or goes on with the stride. Says how many blocks that adds.
    fn absorb(&mut self, address: usize, len: usize) -> Option<usize> {
        let distance = address.wrapping_sub(self.address);
        if self.count == 1 && distance == self.len {
            self.len += len;
            return Some(0);
        }
        if len != self.len || self.count > 1 && distance != self.count.wrapping_mul(self.stride) {
            return None;
        }
        if self.count == 1 {
            self.stride = distance;
        }
        self.count += 1;
        Some(1)
    }
}

/// The pieces of a buffer, in order: an iov, strided blocks, or any mixture. It owns none of the bytes.
///
/// Adjacent pieces become one, and evenly spaced ones take one entry.
#[derive(Clone, Debug, Default)]
#[doc(alias("iov", "scatter-gather list"))]
pub struct Sgl {
    entries: Vec<Entry>,
    len: usize,
    blocks: usize,

    pub(super) registrations: Option<Registrations>,
    /// The kind of memory of all pieces.
    pub memory_type: MemoryType,
}

impl Sgl {
    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Appends a piece, which may be empty.
    ///
    /// # Errors
    /// If the list would have more than `isize::MAX` bytes, or there is no memory for it.
    #[inline]
    pub fn push(&mut self, piece: NonNull<[u8]>) -> Result<(), Error> {
        self.push_strided(piece, 1, 0)
    }

    /// Appends `count` blocks as long as the `first`, whose starts are `stride` bytes apart.
    ///
    /// # Errors
    /// As [`push`](Self::push).
    #[inline]
    pub fn push_strided(
        &mut self,
        first: NonNull<[u8]>,
        count: usize,
        stride: usize,
    ) -> Result<(), Error> {
        let bytes = first.len().checked_mul(count).ok_or(TOO_LONG)?;
        let end = self
            .len
            .checked_add(bytes)
            .filter(|&end| end <= isize::MAX as usize)
            .ok_or(TOO_LONG)?;
        if bytes == 0 {
            return Ok(());
        }
        let address = first.as_ptr().expose_provenance();
        let (len, count) = if stride == first.len() { (bytes, 1) } else { (first.len(), count) };
        match self
            .entries
            .last_mut()
            .filter(|_| count == 1)
            .and_then(|last| last.absorb(address, len))
        {
            Some(added) => self.blocks += added,
            None => {
                self.entries.try_reserve(1).map_err(|_| NO_MEMORY)?;
                self.entries.push(Entry { address, len, count, stride, offset: self.len });
                self.blocks += count;
            }
        }
        self.len = end;
        Ok(())
    }

    /// Has transports use what the caller has registered, in place of any earlier registrations.
    ///
    /// # Safety
    /// The list must be dropped before the registered memory is freed. If not, a later buffer at that address would be
    /// taken for it.
    pub unsafe fn set_registrations(&mut self, registrations: Registrations) {
        self.registrations = Some(registrations);
    }

    /// Those that were set.
    pub fn registrations(&self) -> Option<&Registrations> {
        self.registrations.as_ref()
    }

    pub(super) fn mean_block_len(&self) -> usize {
        self.len / self.blocks.max(1)
    }

    /// The blocks from the one that holds the byte at `offset`: the rest of its entry, the later entries, and where
    /// in the block that byte is.
    pub(super) fn seek(&self, offset: usize) -> (Entry, &[Entry], usize) {
        let next = self.entries.partition_point(|entry| entry.offset <= offset);
        let mut entry = self.entries[next - 1];
        let within = offset - entry.offset;
        entry.skip_blocks(within / entry.len);
        (entry, &self.entries[next..], within % entry.len)
    }
}
