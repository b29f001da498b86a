//! A range of addresses.

use std::fmt;

/// A range of addresses that is not empty and does not wrap. The cache never reads or writes the
/// memory, so it may be a device's, or not exist at all.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Span {
    start: usize,
    end: usize,
}

/// Why an address and a length are not a [`Span`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpanError {
    /// The length is zero.
    #[error("the range is empty, so there is nothing to register")]
    Empty,
    /// The end does not fit a `usize`.
    #[error("{size} bytes at {start:#x} run past the end of the address space")]
    Wraps {
        /// The first address.
        start: usize,
        /// The length in bytes.
        size: usize,
    },
}

impl Span {
    /// The `size` bytes from the address `start`.
    ///
    /// # Errors
    /// If it is empty, or does not fit the address space.
    #[inline]
    pub fn new(start: usize, size: usize) -> Result<Self, SpanError> {
        match start.checked_add(size) {
            _ if size == 0 => Err(SpanError::Empty),
            Some(end) => Ok(Self { start, end }),
            None => Err(SpanError::Wraps { start, size }),
        }
    }

    /// The bytes of a slice. Its provenance is exposed, so a registrar may make a pointer of it.
    ///
    /// # Errors
    /// If it is empty, or does not fit the address space.
    #[inline]
    pub fn of<T>(slice: &[T]) -> Result<Self, SpanError> {
        Self::new(slice.as_ptr().expose_provenance(), size_of_val(slice))
    }

    /// The first address.
    #[inline]
    pub fn start(self) -> usize {
        self.start
    }

    /// The address after the last.
    #[inline]
    pub fn end(self) -> usize {
        self.end
    }

    /// The length in bytes.
    #[inline]
    pub fn size(self) -> usize {
        self.end - self.start
    }

    /// Whether every byte of `other` is in this span.
    #[inline]
    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// Whether the two have a byte in common.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    #[inline]
    pub(crate) fn between(start: usize, end: usize) -> Option<Self> {
        (start < end).then_some(Self { start, end })
    }

    /// The smallest span that contains both.
    pub(crate) fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// Rounds outwards, as far as the address space allows.
    pub(crate) fn aligned(self, alignment: usize) -> Self {
        let end = self.end.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
        Self { start: self.start - self.start % alignment, end }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}..{:#x}", self.start, self.end)
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
