//! Counting the messages of a link.

/// Tagged and active messages, one way. One that is offered counts in full when it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// How many.
    pub messages: u64,
    /// The sum of their lengths. It wraps around, since a peer can offer any length.
    pub bytes: u64,
}

impl Tally {
    #[inline(always)]
    pub(crate) fn count(&mut self, len: usize) {
        self.messages += 1;
        self.bytes = self.bytes.wrapping_add(len as u64);
    }
}
