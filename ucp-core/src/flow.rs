//! Flow control: one credit mechanism that bounds what a worker holds for its program.
//!
//! A receiver never stops reading, since the message that it wants may lie behind those that it does
//! not. Instead each sender spends *credit*, and the receiver tops it up as messages arrive. Once the
//! [`Budget`] is spent, the receiver *throttles* the senders whose messages it holds. Active messages and
//! stream writes then wait. Tagged sends are announced and keep their bytes, so that a later one can
//! still be matched.
//!
//! Telling a sender to pause would be simpler, but a sender that never polls would never hear it. One
//! account for the whole link would be simpler too, but an unread stream would then stop its
//! active messages.

use uct_api::Error;

use crate::budget::Budget;
use crate::tally::{Meter, cost};

/// The longest message that goes without an announcement, in bytes. A sender with any credit at all may
/// send one this long.
pub const MAX_EAGER: usize = 256 << 10;

/// The credit that an account starts with, and the smallest window.
const BASE_WINDOW: i64 = 64 << 10;
const MAX_WINDOW: i64 = 4 << 20;
/// An account that holds less than this is not the one that has spent the budget.
const LITTLE: i64 = 32 << 10;

/// The kinds of traffic that have a credit account each. The numbers are part of the wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Tagged messages.
    Tagged = 0,
    /// Active messages.
    Active = 1,
    /// The bytes of a stream.
    Stream = 2,
}

impl Class {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Tagged, Self::Active, Self::Stream];

    /// The class with this number.
    pub fn from_wire(number: u64) -> Option<Self> {
        Self::ALL.into_iter().find(|&class| class as u64 == number)
    }
}

/// What a sender's credit allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Send.
    Eager,
    /// Wait for the receiver's answer to what was sent already.
    Wait,
    /// No credit will come until the receiver has room.
    Throttled,
}

/// The sender's side of an account.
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
            Admission::Throttled
        } else {
            Admission::Wait
        }
    }

    pub(crate) fn grant(&mut self, bytes: u64) {
        self.meter.set_balance(self.meter.balance().saturating_add_unsigned(bytes));
        self.throttled = false;
    }

    pub(crate) fn throttle(&mut self) {
        self.throttled = true;
    }
}

/// What a receiver tells a sender whose credit is low.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Grant(u64),
    Throttle,
    /// Nothing: it has been told already.
    StillThrottled,
}

/// The receiver's side of an account.
#[derive(Debug)]
pub(crate) struct Window {
    /// By how much the sender's credit is above half the size, as of the last message that arrived.
    pub(crate) meter: Meter,
    /// Narrow, since each idle link has one.
    size: u32,
    held: i64,
    throttled: bool,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            meter: Meter::new(BASE_WINDOW / 2),
            size: BASE_WINDOW as u32,
            held: 0,
            throttled: false,
        }
    }
}

impl Window {
    /// Counts a message, and says whether the window is due for [`review`](Self::review).
    #[inline]
    pub(crate) fn arrived(&mut self, len: usize) -> bool {
        self.meter.count_eager(len);
        self.is_low()
    }

    #[inline]
    pub(crate) fn arrived_within_credit(&mut self, len: usize) -> bool {
        let within = self.meter.balance() > cost(len);
        if within {
            self.meter.count_eager(len);
        }
        within
    }

    #[inline]
    pub(crate) fn is_low(&self) -> bool {
        self.meter.balance() <= 0
    }

    #[inline]
    pub(crate) fn hold(&mut self, budget: &mut Budget, len: usize) {
        self.held += cost(len);
        budget.held += cost(len);
    }

    #[inline]
    pub(crate) fn release(&mut self, budget: &mut Budget, len: usize) {
        self.held -= cost(len);
        budget.held -= cost(len);
    }

    pub(crate) fn held(&self) -> i64 {
        self.held
    }

    pub(crate) fn holds_little(&self) -> bool {
        self.held < LITTLE
    }

    pub(crate) fn has_just_come_to_hold_little(&self, released: usize) -> bool {
        self.holds_little() && self.held + cost(released) >= LITTLE
    }

    #[inline]
    pub(crate) fn is_throttled(&self) -> bool {
        self.throttled
    }

    pub(crate) fn review(&mut self, budget: &mut Budget) -> Result<Verdict, Error> {
        let mut size = i64::from(self.size);
        let credit = self.meter.balance() + size / 2;
        if credit <= -cost(MAX_EAGER) {
            return Err(Error::protocol("the peer sent more than its credit"));
        }
        if !budget.is_full() {
            size += budget.lend(size.min(MAX_WINDOW - size));
            self.size = size as u32;
        } else if !self.holds_little() {
            let was_throttled = std::mem::replace(&mut self.throttled, true);
            return Ok(if was_throttled { Verdict::StillThrottled } else { Verdict::Throttle });
        }
        self.throttled = false;
        self.meter.set_balance(size - size / 2);
        Ok(Verdict::Grant((size - credit) as u64))
    }

    /// Gives the window back when its link ends.
    pub(crate) fn close(&mut self, budget: &mut Budget) {
        budget.take_back(i64::from(self.size) - BASE_WINDOW);
        self.size = BASE_WINDOW as u32;
        self.throttled = false;
    }
}

/// One class of a lane's traffic, both ways.
#[derive(Debug, Default)]
pub(crate) struct Account {
    pub(crate) credit: Credit,
    pub(crate) window: Window,
}

/// A lane's accounts. Most lanes of a large job carry only tags, so the others are made on first use.
#[derive(Debug, Default)]
pub(crate) struct Accounts {
    tagged: Account,
    others: Option<Box<[Account; 2]>>,
}

impl Accounts {
    #[inline(always)]
    pub(crate) fn of(&mut self, class: Class) -> &mut Account {
        match class {
            Class::Tagged => &mut self.tagged,
            other => &mut self.others.get_or_insert_with(new_accounts)[other as usize - 1],
        }
    }

    /// Those that exist, in the order of their classes.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Class, &Account)> {
        let others = self.others.iter().flat_map(|others| others.iter());
        Class::ALL.into_iter().zip([&self.tagged].into_iter().chain(others))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Account> {
        let others = self.others.iter_mut().flat_map(|others| others.iter_mut());
        [&mut self.tagged].into_iter().chain(others)
    }

    pub(crate) fn held(&self) -> i64 {
        self.iter().map(|(_, account)| account.window.held()).sum()
    }
}

#[cold]
fn new_accounts() -> Box<[Account; 2]> {
    Box::default()
}

#[cfg(test)]
mod tests;
