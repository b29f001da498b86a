//! Flow control: a bound on the memory that unexpected messages can take.
//!
//! A receiver never stops reading, since the message that it wants may lie behind those that it does
//! not. Instead each sender spends *credit* on eager messages, and the receiver tops it up as they
//! arrive. Once too much is held, the receiver *throttles* the senders whose messages it holds: they
//! fall back to offers, and keep their bytes.
//!
//! Telling a sender to pause would be simpler, but a sender that never polls would never hear it.
//! And falling back whenever credit runs out would deadlock two ranks that both send before they
//! receive, so a sender that was not throttled waits: its credit is on the way.

use uct_api::Error;

use crate::tally::{Meter, cost};
use crate::{Control, Kind};

/// The longest message that may be sent eagerly, in bytes. A sender with any credit at all may send
/// one this long.
pub const MAX_EAGER: usize = 256 << 10;

/// The credit that a link starts with, and the smallest window.
const BASE_WINDOW: i64 = 64 << 10;
const MAX_WINDOW: i64 = 4 << 20;

/// What a sender may do with a message that is short enough to be eager.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Send it.
    Eager,
    /// Wait for the receiver's answer to what was sent already.
    Wait,
    /// Offer it.
    Offer,
}

/// The sender's side of a link.
#[derive(Debug)]
pub(crate) struct Credit {
    pub(crate) meter: Meter,
    throttled: bool,
}

impl Default for Credit {
    fn default() -> Self {
        Self { meter: Meter::new(BASE_WINDOW), throttled: false }
    }
}

impl Credit {
    #[inline]
    pub(crate) fn admission(&self) -> Admission {
        if self.meter.balance() > 0 {
            Admission::Eager
        } else if self.throttled {
            Admission::Offer
        } else {
            Admission::Wait
        }
    }

    #[inline]
    pub(crate) fn spend(&mut self, len: usize) {
        self.meter.count_eager(len);
    }

    pub(crate) fn grant(&mut self, bytes: u64) {
        self.meter.set_balance(self.meter.balance().saturating_add_unsigned(bytes));
        self.throttled = false;
    }

    pub(crate) fn throttle(&mut self) {
        self.throttled = true;
    }
}

/// What a worker holds and has promised to hold, over all links.
///
/// Of the whole budget, five eighths may be held before anyone is throttled, and one eighth may be
/// out as windows beyond the base. The last quarter covers each sender's base window and last message.
#[derive(Debug)]
pub(crate) struct Budget {
    held: i64,
    held_limit: i64,
    spare_window: i64,
    /// The part of `held` that came on links which have ended, and so cannot be throttled.
    left_behind: i64,
    left_behind_limit: i64,
}

impl Budget {
    pub(crate) fn new(bytes: usize) -> Self {
        let eighth = ((bytes / 8) as i64).min(i64::MAX / 8);
        let left_behind_limit = eighth.saturating_mul(8 * 16).max(1 << 30);
        Self {
            held: 0,
            held_limit: 5 * eighth,
            spare_window: eighth,
            left_behind: 0,
            left_behind_limit,
        }
    }

    pub(crate) fn lend(&mut self, wanted: u64) -> u64 {
        let lent = wanted.min(self.spare_window as u64);
        self.spare_window -= lent as i64;
        lent
    }

    pub(crate) fn take_back(&mut self, lent: u64) {
        self.spare_window += lent as i64;
    }

    pub(crate) fn has_room_for_peers(&self) -> bool {
        self.left_behind < self.left_behind_limit
    }

    pub(crate) fn held(&self) -> usize {
        self.held as usize
    }

    /// Whether enough was freed to let throttled senders go on. The margin prevents flapping.
    pub(crate) fn has_recovered(&self) -> bool {
        self.held <= self.held_limit - self.held_limit / 4
    }
}

/// The receiver's side of a link.
#[derive(Debug)]
pub(crate) struct Window {
    /// By how much the sender's credit is above half the size, as of the last message that arrived.
    pub(crate) meter: Meter,
    size: i64,
    held: i64,
    throttled: bool,
    closed: bool,
}

impl Default for Window {
    fn default() -> Self {
        let (meter, size) = (Meter::new(BASE_WINDOW / 2), BASE_WINDOW);
        Self { meter, size, held: 0, throttled: false, closed: false }
    }
}

impl Window {
    /// Counts an eager message, and says whether the window is due for [`review`](Self::review).
    #[inline]
    pub(crate) fn arrived(&mut self, len: usize) -> bool {
        self.meter.count_eager(len);
        self.meter.balance() <= 0
    }

    #[inline]
    pub(crate) fn arrived_within_credit(&mut self, len: usize) -> bool {
        let within = self.meter.balance() > cost(len);
        if within {
            self.meter.count_eager(len);
        }
        within
    }

    pub(crate) fn hold(&mut self, budget: &mut Budget, len: usize) {
        self.count(budget, cost(len));
    }

    pub(crate) fn release(&mut self, budget: &mut Budget, len: usize) {
        self.count(budget, -cost(len));
    }

    fn count(&mut self, budget: &mut Budget, change: i64) {
        self.held += change;
        budget.held += change;
        if self.closed {
            budget.left_behind += change;
        }
    }

    pub(crate) fn holds_nothing(&self) -> bool {
        self.held == 0
    }

    pub(crate) fn is_throttled(&self) -> bool {
        self.throttled
    }

    /// Decides what to tell a sender whose credit is low.
    pub(crate) fn review(&mut self, budget: &mut Budget) -> Result<Option<Control>, Error> {
        let credit = self.meter.balance() + self.size / 2;
        if credit <= -cost(MAX_EAGER) {
            return Err(Error::protocol("the peer sent more than its credit"));
        }
        let full = budget.held >= budget.held_limit;
        // A sender whose messages are all being received is never punished for another's.
        if full && self.held > 0 {
            let was_throttled = std::mem::replace(&mut self.throttled, true);
            return Ok((!was_throttled).then_some(Control::new(Kind::Throttle, 0)));
        }
        if !full {
            let growth = self.size.min(MAX_WINDOW - self.size).min(budget.spare_window);
            budget.spare_window -= growth;
            self.size += growth;
        }
        self.throttled = false;
        self.meter.set_balance(self.size - self.size / 2);
        Ok(Some(Control::new(Kind::Credit, (self.size - credit) as u64)))
    }

    /// Gives the window back when its link ends.
    pub(crate) fn close(&mut self, budget: &mut Budget) {
        budget.spare_window += std::mem::replace(&mut self.size, BASE_WINDOW) - BASE_WINDOW;
        budget.left_behind += self.held;
        self.closed = true;
    }
}

#[cfg(test)]
mod tests;
