//! Counting a lane's messages against its credit.

use super::Lane;
use crate::flow::Account;
use crate::tally::cost;
use crate::{Admission, Class, Tally};

/// What we send.
impl Lane {
    /// What our credit allows now.
    #[inline(always)]
    pub fn admission(&mut self, class: Class) -> Admission {
        self.accounts.of(class).credit.admission()
    }

    /// Counts a message of `len` bytes that the transport has accepted.
    #[inline(always)]
    pub fn spend(&mut self, class: Class, len: usize) {
        self.accounts.of(class).credit.meter.count_eager(len);
    }

    /// Pays for `len` bytes that the peer has to hold for a message that is offered.
    pub fn spend_on_header(&mut self, class: Class, len: usize) {
        self.accounts.of(class).credit.meter.charge(len);
    }

    /// Counts a message of `len` bytes whose offer the transport has accepted. That of a tagged one
    /// counts against the cap until [`offer_answered`](crate::Lanes::offer_answered).
    pub fn count_offer(&mut self, class: Class, len: usize) {
        self.accounts.of(class).credit.meter.count_offer(len);
        self.cap.open += u32::from(class == Class::Tagged);
    }

    /// Whether it has sent anything for its own operations.
    pub fn has_sent(&self) -> bool {
        self.sent + self.tallies().0.messages > 0
    }

    /// Whether the peer has said that it has no room for some class, or we may announce no more.
    pub fn is_throttled(&self) -> bool {
        let mut accounts = self.accounts.iter();
        self.cap.is_reached() || accounts.any(|(_, a)| a.credit.admission() == Admission::Throttled)
    }
}

/// What arrives.
impl Lane {
    /// Counts a message from the peer. After `true`, call [`review`](crate::Lanes::review) once the
    /// message is received or held.
    #[inline(always)]
    #[must_use]
    pub fn arrived(&mut self, class: Class, len: usize) -> bool {
        self.accounts.of(class).window.arrived(len)
    }

    /// Whether a message of `len` bytes would make no review due.
    #[inline(always)]
    pub fn is_within_credit(&mut self, class: Class, len: usize) -> bool {
        self.accounts.of(class).window.meter.balance() > cost(len)
    }

    /// Like [`arrived`](Self::arrived) if no review would be due. Otherwise it counts nothing.
    #[inline(always)]
    #[must_use]
    pub fn arrived_within_credit(&mut self, class: Class, len: usize) -> bool {
        self.accounts.of(class).window.arrived_within_credit(len)
    }

    /// Like [`arrived`](Self::arrived), for what the peer has [spent on a header](Self::spend_on_header).
    #[must_use]
    pub fn header_arrived(&mut self, class: Class, len: usize) -> bool {
        let window = &mut self.accounts.of(class).window;
        window.meter.charge(len);
        window.is_low()
    }

    /// Counts a message of `len` bytes that the peer has offered.
    pub fn offer_arrived(&mut self, class: Class, len: usize) {
        self.accounts.of(class).window.meter.count_offer(len);
    }

    /// Whether the peer was told that there is no room for this class.
    pub fn is_throttling(&self, class: Class) -> bool {
        self.accounts.iter().any(|(its, account)| its == class && account.window.is_throttled())
    }

    /// How many messages, announcements and pieces of a stream have arrived.
    pub fn arrivals(&self) -> u64 {
        self.accounts.iter().map(|(_, account)| account.window.meter.tally().messages).sum()
    }

    /// The tagged and active messages that the lane has sent, and those that have arrived on it.
    pub fn tallies(&self) -> (Tally, Tally) {
        let sum = |of: fn(&Account) -> Tally| {
            let messages = self.accounts.iter().filter(|&(class, _)| class != Class::Stream);
            messages.map(|(_, account)| of(account)).fold(Tally::default(), Tally::plus)
        };
        (sum(|account| account.credit.meter.tally()), sum(|account| account.window.meter.tally()))
    }
}
