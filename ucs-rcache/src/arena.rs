//! Storage that never moves or shrinks, so that a reader needs no lock to keep an element valid.

use std::sync::OnceLock;

const FIRST_CHUNK: usize = 16;

/// The place of an element in an [`Arena`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SlotId(pub(crate) u32);

impl SlotId {
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }

    /// The chunk and the offset in it. Each chunk is twice the size of the one before.
    #[inline]
    fn locate(self) -> (usize, usize) {
        let shifted = self.index() + FIRST_CHUNK;
        let bits = shifted.ilog2();
        ((bits - FIRST_CHUNK.ilog2()) as usize, shifted - (1 << bits))
    }
}

pub(crate) struct Arena<T> {
    chunks: [OnceLock<Box<[T]>>; 24],
}

impl<T: Default> Arena<T> {
    pub(crate) fn new() -> Self {
        Self { chunks: std::array::from_fn(|_| OnceLock::new()) }
    }

    #[inline]
    pub(crate) fn get(&self, id: SlotId) -> Option<&T> {
        let (chunk, offset) = id.locate();
        self.chunks.get(chunk)?.get()?.get(offset)
    }

    pub(crate) fn get_or_grow(&self, id: SlotId) -> &T {
        let (chunk, offset) = id.locate();
        let fill = || (0..FIRST_CHUNK << chunk).map(|_| T::default()).collect();
        &self.chunks[chunk].get_or_init(fill)[offset]
    }
}
