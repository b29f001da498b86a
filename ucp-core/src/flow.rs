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

use crate::{Control, Kind, Tally};

/// The longest message that may be sent eagerly, in bytes. A sender with any credit at all may send
/// one this long.
pub const MAX_EAGER: usize = 256 << 10;

/// The credit that a link starts with, and the smallest window.
const BASE_WINDOW: i64 = 64 << 10;
const MAX_WINDOW: i64 = 4 << 20;

/// What a message of this length counts for: empty ones take memory too.
#[inline]
const fn cost(len: usize) -> i64 {
    len as i64 + 128
}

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

/// The sender's side of a link. The layout is fixed, to keep the tally beside what a send changes anyway.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Credit {
    bytes: i64,
    pub(crate) tally: Tally,
    throttled: bool,
}

impl Default for Credit {
    fn default() -> Self {
        Self { bytes: BASE_WINDOW, tally: Tally::default(), throttled: false }
    }
}

impl Credit {
    #[inline]
    pub(crate) fn admission(&self) -> Admission {
        if self.bytes > 0 {
            Admission::Eager
        } else if self.throttled {
            Admission::Offer
        } else {
            Admission::Wait
        }
    }

    #[inline]
    pub(crate) fn spend(&mut self, len: usize) {
        self.bytes -= cost(len);
        self.tally.count(len);
    }

    pub(crate) fn grant(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_add_unsigned(bytes);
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

/// The receiver's side of a link, with a fixed layout for the same reason as [`Credit`].
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Window {
    /// The sender's credit, as of the last message that arrived.
    credit: i64,
    pub(crate) tally: Tally,
    size: i64,
    held: i64,
    throttled: bool,
    closed: bool,
}

impl Default for Window {
    fn default() -> Self {
        let (credit, tally, size) = (BASE_WINDOW, Tally::default(), BASE_WINDOW);
        Self { credit, tally, size, held: 0, throttled: false, closed: false }
    }
}

impl Window {
    /// Counts an eager message, and says whether the window is due for [`review`](Self::review).
    #[inline]
    pub(crate) fn arrived(&mut self, len: usize) -> bool {
        self.credit -= cost(len);
        self.tally.count(len);
        self.credit <= self.size >> 1
    }

    #[inline]
    pub(crate) fn arrived_within_credit(&mut self, len: usize) -> bool {
        let credit = self.credit - cost(len);
        let within = credit > self.size >> 1;
        if within {
            self.credit = credit;
            self.tally.count(len);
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
        if self.credit <= -cost(MAX_EAGER) {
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
        let granted = self.size - std::mem::replace(&mut self.credit, self.size);
        Ok(Some(Control::new(Kind::Credit, granted as u64)))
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
