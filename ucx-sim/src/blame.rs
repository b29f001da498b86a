//! Which errors the faults so far account for.
//!
//! | Fault | Accounts for |
//! |---|---|
//! | a rank that has died or left, or whose device or port has failed for good | all endpoints from and to it |
//! | a permanent cut | the two endpoints across it |
//! | a forced close | that endpoint |
//! | an error completion, or a failing call that a link depends on | one endpoint from or to that rank |
//!
//! The library cannot tell a receiver that only the *sender's* endpoint has failed, or a sender that its
//! receiver has given up. So in those two cases, and no others, the ranks hear of it from here.

use std::collections::{BTreeMap, BTreeSet};

use ucx_facade::{Error, ErrorKind};

use crate::Oracle;
use crate::failure::Verdict;

/// The endpoint of one rank to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Way {
    pub(crate) from: usize,
    pub(crate) to: usize,
}

impl Way {
    pub(crate) fn back(self) -> Self {
        Self { from: self.to, to: self.from }
    }
}

/// What has become of an endpoint between two ranks that can still reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Damage {
    /// It has ended, so its receiver should stop waiting.
    Broken,
    /// Its receiver has stopped waiting, so its sender should end it.
    Unheard,
}

#[derive(Debug, Default)]
pub(crate) struct Blame {
    lost: BTreeSet<usize>,
    cuts: BTreeSet<Way>,
    damage: BTreeMap<Way, Damage>,
    /// How many more endpoints each rank's passing faults may fail.
    allowances: BTreeMap<usize, u32>,
    /// The ranks that have news.
    to_tell: Vec<usize>,
}

impl Blame {
    pub(crate) fn lose(&mut self, rank: usize) {
        self.lost.insert(rank);
    }

    pub(crate) fn cut(&mut self, way: Way) {
        self.cuts.extend([way, way.back()]);
    }

    pub(crate) fn allow(&mut self, rank: usize, endpoints: u32) {
        *self.allowances.entry(rank).or_default() += endpoints;
    }

    pub(crate) fn mark(&mut self, way: Way, damage: Damage) {
        self.damage.entry(way).or_insert_with(|| {
            self.to_tell.extend([way.from, way.to]);
            damage
        });
    }

    pub(crate) fn is_lost(&self, rank: usize) -> bool {
        self.lost.contains(&rank)
    }

    pub(crate) fn is_severed(&self, way: Way) -> bool {
        self.is_lost(way.from) || self.is_lost(way.to) || self.cuts.contains(&way)
    }

    pub(crate) fn is_sound(&self, way: Way) -> bool {
        !self.is_severed(way) && !self.damage.contains_key(&way)
    }

    /// What the two ranks are told. If they are severed, the library has to find out by itself.
    pub(crate) fn news(&self, way: Way) -> Option<Damage> {
        self.damage.get(&way).copied()
    }

    pub(crate) fn next_to_tell(&mut self) -> Option<usize> {
        self.to_tell.pop()
    }

    /// Uses up one of the failures that the rank's faults allow, if there is one.
    pub(crate) fn charge(&mut self, rank: usize) -> bool {
        self.allowances.get_mut(&rank).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }

    /// Accepts the error of an operation on `way`, at either end, if a fault accounts for it.
    pub(crate) fn judge(&mut self, way: Way, what: &str, error: Error) -> Verdict {
        use ErrorKind::{Incompatible, InvalidInput, Protocol, Truncated};
        let describe = || format!("{what} from rank {} to rank {}: {error}", way.from, way.to);
        // No fault corrupts data.
        let garbled = matches!(error.kind(), Incompatible | InvalidInput | Protocol | Truncated);
        Oracle::Payload.demand(!garbled, describe)?;
        if self.is_sound(way) {
            Oracle::Blame.demand(self.charge(way.from) || self.charge(way.to), describe)?;
            self.mark(way, Damage::Broken);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
