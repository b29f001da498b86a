//! Short messages that carry no user data.

use uct_api::Header;

/// A message of up to three words. It needs no credit, and overtakes queued sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control {
    /// The kind and the first word.
    pub header: Header,
    words: [[u8; 8]; 2],
    count: u8,
    pub(crate) is_batched: bool,
}

impl Control {
    /// A message with no payload.
    pub const fn new(kind: u8, word: u64) -> Self {
        Self { header: Header::new(kind, word), words: [[0; 8]; 2], count: 0, is_batched: false }
    }

    /// The same, but a run of them goes as one message, with the later ones' words as its payload.
    pub const fn batched(kind: u8, word: u64) -> Self {
        Self { is_batched: true, ..Self::new(kind, word) }
    }

    /// Appends a little-endian word to the payload, which has room for two.
    #[must_use]
    pub const fn and(mut self, word: u64) -> Self {
        self.words[self.count as usize] = word.to_le_bytes();
        self.count += 1;
        self
    }

    /// The payload.
    #[inline(always)]
    pub fn payload(&self) -> &[u8] {
        self.words[..usize::from(self.count)].as_flattened()
    }
}
