//! The two sides of a credit account.

use uct_api::Error;

use super::Budget;
use super::tally::{Meter, cost};
use crate::ProtocolId;

/// The longest message that goes without an RTS, in bytes. A sender with any credit at all may
/// send one this long.
pub const MAX_EAGER: usize = 256 << 10;

/// The credit that an account starts with, and the smallest allowance.
const BASE_ALLOWANCE: i64 = 64 << 10;
const MAX_ALLOWANCE: i64 = 4 << 20;
/// An account that holds less than this is not the one that has spent the budget.
const LITTLE: i64 = 32 << 10;

/// How many protocols have an account.
pub(super) const ACCOUNTS: u8 = 3;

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
        Self { meter: Meter::new(BASE_ALLOWANCE), throttled: false }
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

/// The receiver's side of an account. Its size is what the sender's credit is topped up to.
#[derive(Debug)]
pub(crate) struct Allowance {
    /// By how much the sender's credit is above half the size, as of the last message that arrived.
    pub(crate) meter: Meter,
    /// Narrow, since each idle endpoint has one.
    size: u32,
    held: i64,
    throttled: bool,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            meter: Meter::new(BASE_ALLOWANCE / 2),
            size: BASE_ALLOWANCE as u32,
            held: 0,
            throttled: false,
        }
    }
}

impl Allowance {
    /// Counts a message, and says whether the allowance is due for [`review`](Self::review).
    #[inline]
    pub(crate) fn arrived(&mut self, len: usize) -> bool {
        self.meter.count_eager(len);
        self.is_low()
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
            size += budget.reserve(size.min(MAX_ALLOWANCE - size));
            self.size = size as u32;
        } else if !self.holds_little() {
            let was_throttled = std::mem::replace(&mut self.throttled, true);
            return Ok(if was_throttled { Verdict::StillThrottled } else { Verdict::Throttle });
        }
        self.throttled = false;
        self.meter.set_balance(size - size / 2);
        Ok(Verdict::Grant((size - credit) as u64))
    }

    /// Gives the allowance back when its endpoint ends.
    pub(crate) fn close(&mut self, budget: &mut Budget) {
        budget.take_back(i64::from(self.size) - BASE_ALLOWANCE);
        self.size = BASE_ALLOWANCE as u32;
        self.throttled = false;
    }
}

/// One protocol's traffic on an endpoint, both ways.
#[derive(Debug, Default)]
pub(crate) struct Account {
    pub(crate) credit: Credit,
    pub(crate) allowance: Allowance,
}

/// An endpoint's accounts. Most endpoints of a large job use only the first, so the others are made on first use.
#[derive(Debug, Default)]
pub(crate) struct Accounts {
    first: Account,
    others: Option<Box<[Account; ACCOUNTS as usize - 1]>>,
}

impl Accounts {
    /// # Panics
    /// If the protocol has no account.
    #[inline(always)]
    pub(crate) fn of(&mut self, protocol: ProtocolId) -> &mut Account {
        match usize::from(protocol.0) {
            0 => &mut self.first,
            other => &mut self.others.get_or_insert_with(new_accounts)[other - 1],
        }
    }

    /// The protocol's account, if that has been made.
    #[inline(always)]
    pub(crate) fn existing(&mut self, protocol: ProtocolId) -> Option<&mut Account> {
        match usize::from(protocol.0) {
            0 => Some(&mut self.first),
            other => self.others.as_mut()?.get_mut(other - 1),
        }
    }

    /// Those that exist.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (ProtocolId, &Account)> {
        let others = self.others.iter().flat_map(|others| others.iter());
        ProtocolId::all().zip([&self.first].into_iter().chain(others))
    }

    pub(crate) fn held(&self) -> i64 {
        self.iter().map(|(_, account)| account.allowance.held()).sum()
    }

    /// Their endpoint has ended, so nobody can be throttled for what they hold.
    pub(crate) fn close(&mut self, budget: &mut Budget) {
        let others = self.others.iter_mut().flat_map(|others| others.iter_mut());
        for account in [&mut self.first].into_iter().chain(others) {
            account.allowance.close(budget);
            budget.left_behind += account.allowance.held();
        }
    }
}

#[cold]
fn new_accounts() -> Box<[Account; ACCOUNTS as usize - 1]> {
    Box::default()
}

#[cfg(test)]
mod tests;
