//! Which errors the faults so far account for.
//!
//! | Fault | Accounts for |
//! |---|---|
//! | a rank that has died or left, or whose device or port has failed for good | all endpoints from and to it |
//! | a permanent cut | the two endpoints across it |
//! | a forced close | that endpoint |
//! | an error completion, or a failing call that a link depends on | one endpoint from or to that rank |
//! | an outage or a failed device, where another path is left | nothing |
//!
//! The library cannot tell a receiver that only the *sender's* endpoint has failed, or a sender that its
//! receiver has given up. So in those two cases, and no others, the ranks hear of it from here.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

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

/// What a workload's messages go over, and in which direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    /// The endpoint that was connected by address for the all-to-all.
    Connected(Way),
    /// One between a client and a server, with an id that is unique in the job.
    Dialled(Way, u16),
}

impl Link {
    pub(crate) fn way(self) -> Way {
        let (Self::Connected(way) | Self::Dialled(way, _)) = self;
        way
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = if matches!(self, Self::Dialled(..)) { "dialled " } else { "" };
        write!(f, "{how}from rank {} to rank {}", self.way().from, self.way().to)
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
    /// The ids of the dialled links that have ended between two ranks that can still reach each other.
    dropped_calls: BTreeSet<u16>,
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

    /// Whether both ends of the link have been told to give it up.
    pub(crate) fn is_damaged(&self, link: Link) -> bool {
        match link {
            Link::Connected(way) => self.damage.contains_key(&way),
            Link::Dialled(_, id) => self.dropped_calls.contains(&id),
        }
    }

    pub(crate) fn damage(&mut self, link: Link) {
        match link {
            Link::Connected(way) => self.mark(way, Damage::Broken),
            Link::Dialled(way, id) => {
                self.dropped_calls.insert(id);
                self.to_tell.extend([way.from, way.to]);
            }
        }
    }

    pub(crate) fn is_link_sound(&self, link: Link) -> bool {
        !self.is_severed(link.way()) && !self.is_damaged(link)
    }

    /// About how many links faults have ended.
    pub(crate) fn broken_links(&self) -> usize {
        self.lost.len() + self.cuts.len() + self.damage.len() + self.dropped_calls.len()
    }

    /// Whether no fault so far accounts for any error.
    pub(crate) fn is_spotless(&self) -> bool {
        self.broken_links() == 0 && self.allowances.is_empty()
    }

    /// Whether no fault has hit the rank's own device.
    pub(crate) fn has_sound_device(&self, rank: usize) -> bool {
        !self.is_lost(rank) && !self.allowances.contains_key(&rank)
    }

    /// Has a rank woken.
    pub(crate) fn tell(&mut self, rank: usize) {
        self.to_tell.push(rank);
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
        let link = Link::Connected(way);
        self.judge_link(link, || format!("{what} {link}"), error)
    }

    /// The same for any link.
    pub(crate) fn judge_link(
        &mut self,
        link: Link,
        what: impl Fn() -> String,
        error: Error,
    ) -> Verdict {
        use ErrorKind::{Incompatible, InvalidInput, Protocol, Truncated};
        let (way, describe) = (link.way(), || format!("{}: {error}", what()));
        // No fault corrupts data.
        let garbled = matches!(error.kind(), Incompatible | InvalidInput | Protocol | Truncated);
        Oracle::Payload.demand(!garbled, describe)?;
        if self.is_link_sound(link) {
            Oracle::Blame.demand(self.charge(way.from) || self.charge(way.to), describe)?;
            self.damage(link);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
