//! Where the bytes of a read do not follow each other in the stream.
//!
//! A read that takes the bytes of a dropped one goes on with later bytes, past those that a third read
//! holds. If both are dropped too, the third's bytes belong between the two parts.

use std::collections::VecDeque;

/// Nothing tells the stream when a read has given its result, so the oldest seams are forgotten.
const MAX_SEAMS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct Seam {
    /// The sequence of the read's first byte.
    pub(super) read: u64,
    pub(super) offset: usize,
    /// The sequence of its byte at that offset.
    pub(super) sequence: u64,
}

#[derive(Debug, Default)]
pub(super) struct Seams(VecDeque<Seam>);

impl Seams {
    pub(super) fn note(&mut self, seam: Seam) {
        if self.0.len() == MAX_SEAMS {
            self.0.pop_front();
        }
        self.0.push_back(seam);
    }

    /// The sequence that a read which waits for more was started with, before it took returned bytes.
    pub(super) fn own_sequence(&self, read: u64) -> u64 {
        let last = self.0.iter().rfind(|seam| seam.read == read);
        last.map_or(read, |seam| seam.sequence.wrapping_sub(seam.offset as u64))
    }

    pub(super) fn take_last(&mut self, read: u64) -> Option<Seam> {
        self.0.remove(self.0.iter().rposition(|seam| seam.read == read)?)
    }
}
