//! Counting the messages of an endpoint.

/// Messages, one way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// How many.
    pub messages: u64,
    /// The sum of their lengths. It wraps around, since a peer can announce any length.
    pub bytes: u64,
}

impl Tally {
    /// The sum of two.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        let bytes = self.bytes.wrapping_add(other.bytes);
        Self { messages: self.messages + other.messages, bytes }
    }
}

/// What a message counts for in flow control besides its bytes: empty ones take memory too.
pub const MESSAGE_COST: usize = 128;

#[inline]
pub(crate) const fn cost(len: usize) -> i64 {
    len as i64 + MESSAGE_COST as i64
}

/// A balance that eager messages draw on. Their bytes follow from it, so that a message changes only two words.
///
/// The layout keeps those two apart. Side by side they would be added as a vector, in four times the instructions.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Meter {
    balance: i64,
    /// All that was ever added to the balance. It wraps around.
    added: i64,
    eager: u64,
}

impl Meter {
    pub(crate) fn new(balance: i64) -> Self {
        Self { balance, added: balance, eager: 0 }
    }

    #[inline(always)]
    pub(crate) fn balance(&self) -> i64 {
        self.balance
    }

    pub(crate) fn set_balance(&mut self, balance: i64) {
        self.added = self.added.wrapping_add(balance.wrapping_sub(self.balance));
        self.balance = balance;
    }

    #[inline(always)]
    pub(crate) fn count_eager(&mut self, len: usize) {
        self.balance -= cost(len);
        self.eager += 1;
    }

    pub(crate) fn uncount_eager(&mut self, len: usize) {
        self.balance += cost(len);
        self.eager -= 1;
    }

    /// Draws as [`count_eager`](Self::count_eager) does, for bytes that are no message of their own.
    pub(crate) fn charge(&mut self, len: usize) {
        self.set_balance(self.balance - cost(len));
    }

    pub(crate) fn tally(&self) -> Tally {
        let drawn = self.added.wrapping_sub(self.balance) as u64;
        let eager_bytes = drawn.wrapping_sub(self.eager.wrapping_mul(cost(0) as u64));
        Tally { messages: self.eager, bytes: eager_bytes }
    }
}
