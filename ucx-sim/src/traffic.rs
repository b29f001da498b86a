//! What one rank sends to another. Both work it out from the seed, so nothing is stored.

use fastrand::Rng;

/// Above two packets of any transport, and low enough for rendezvous to be cheap.
pub(crate) const EAGER_LIMIT: usize = 10 << 10;

/// Hashes two words into one.
pub(crate) fn mix(a: u64, b: u64) -> u64 {
    let word = (a.rotate_left(23) ^ b).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ word >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    word ^ word >> 29
}

/// Bytes in which no word repeats, so that a piece in the wrong place shows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Payload {
    key: u64,
    pub(crate) len: usize,
}

impl Payload {
    pub(crate) fn new(key: u64, len: usize) -> Self {
        Self { key, len }
    }

    fn word(self, index: usize) -> [u8; 8] {
        self.key.wrapping_add((index as u64).wrapping_mul(0x0123_4567_89ab_cdef)).to_le_bytes()
    }

    pub(crate) fn to_vec(self) -> Vec<u8> {
        let words: Vec<_> = (0..self.len.div_ceil(8)).map(|index| self.word(index)).collect();
        let mut bytes = words.into_flattened();
        bytes.truncate(self.len);
        bytes
    }

    pub(crate) fn is(self, bytes: &[u8]) -> bool {
        let (words, rest) = bytes.as_chunks::<8>();
        // With no early exit, the loop is vectorised.
        let same = |all, (index, word): (usize, &[u8; 8])| all & (*word == self.word(index));
        bytes.len() == self.len
            && words.iter().enumerate().fold(true, same)
            && self.word(words.len()).starts_with(rest)
    }
}

/// All that goes through one endpoint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Traffic {
    key: u64,
    pub(crate) messages: u8,
    /// Whether the receives are posted only once the first message is there.
    pub(crate) received_late: bool,
    /// Whether the put is read back behind a fence, and not after the flush.
    pub(crate) fenced: bool,
    pub(crate) put: Payload,
}

impl Traffic {
    /// `slot` is the room that each rank has in each window.
    pub(crate) fn between(seed: u64, from: usize, to: usize, slot: usize) -> Self {
        let key = mix(mix(seed, from as u64), to as u64);
        let mut rng = Rng::with_seed(key);
        let longest = if rng.u8(..4) == 0 { slot } else { slot.min(64) };
        Self {
            key,
            messages: rng.u8(1..=4),
            received_late: rng.bool(),
            fenced: rng.bool(),
            put: Payload { key: rng.u64(..), len: rng.usize(1..=longest) },
        }
    }

    pub(crate) fn message(self, index: u8) -> Payload {
        let key = mix(self.key, index.into());
        let mut rng = Rng::with_seed(key);
        let len = match rng.u8(..128) {
            0..16 => 0,
            16..72 => rng.usize(1..=256),
            72..88 => rng.usize(257..=8 << 10),
            88..104 => rng.usize(8 << 10..=EAGER_LIMIT),
            104..127 => rng.usize(EAGER_LIMIT + 1..=16 << 10),
            // Long enough for UD to send it without a copy.
            127.. => rng.usize(64 << 10..=80 << 10),
        };
        Payload { key, len }
    }

    /// Whether this message's send waits for its receive, whatever its length.
    pub(crate) fn is_synchronous(self, index: u8) -> bool {
        mix(!self.key, index.into()).is_multiple_of(8)
    }
}
