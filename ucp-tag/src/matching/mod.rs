//! The posted and the unexpected queue.
//!
//! Most programs receive in the order in which messages come, so both queues first look at their
//! few oldest entries and hash nothing. When that fails they index their entries by a hash for each
//! mask in use. The cost of a match then depends on the number of *masks*, never of entries.
//!
//! A single hash on the full tag, with wildcards in a list beside it, is simpler. But each wildcard
//! receive then costs a scan of all unexpected messages, and each message a scan of all wildcards.

mod fifo;
mod index;
mod posted;
mod unexpected;

pub use posted::{Posted, Receive};
use uct_api::WorkerId;
pub use unexpected::{Bookmark, Entry, Found, Unexpected};

/// How many of the oldest entries are compared one by one before an index is built.
const SCAN: usize = 32;

/// Which messages a receive accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector {
    /// Has no bits outside the mask.
    tag: u64,
    mask: u64,
    source: Option<WorkerId>,
}

impl Selector {
    /// Tags that equal `tag` in the bits of `mask`, from anyone.
    #[inline]
    pub const fn masked(tag: u64, mask: u64) -> Self {
        Self { tag: tag & mask, mask, source: None }
    }

    /// The same tags, from one worker only.
    #[inline]
    #[must_use]
    pub const fn sent_by(self, source: WorkerId) -> Self {
        Self { source: Some(source), ..self }
    }

    /// The one worker that is accepted, if there is one.
    #[inline]
    pub const fn source(&self) -> Option<WorkerId> {
        self.source
    }

    /// The tag, the mask and the source.
    #[inline]
    pub const fn parts(self) -> (u64, u64, Option<WorkerId>) {
        (self.tag, self.mask, self.source)
    }

    /// Whether a message is accepted.
    #[inline]
    pub fn accepts(&self, tag: u64, source: WorkerId) -> bool {
        tag & self.mask == self.tag && self.source.is_none_or(|wanted| wanted == source)
    }
}

#[cfg(test)]
mod tests;
