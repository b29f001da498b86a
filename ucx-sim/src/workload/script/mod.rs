//! One run of a workload: its flows, and what the ranks do beside them.

mod draw;
mod sizes;

use std::cell::Cell;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use super::Limits;
use super::flow::Flow;
use crate::blame::Blame;

/// Every listener has this port, so a later workload's takes over from an earlier one's.
const PORT: u16 = 7000;

/// What a flooded rank does until it receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pastime {
    /// It makes progress and sleeps, with no request.
    Idles,
    /// The same, with a receive that nothing matches.
    Waits,
    /// It has such a receive, and leaves the worker to the helper for this long.
    Computes(Duration),
}

/// How a rank leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Departure {
    /// It dies once its endpoints are flushed or closed.
    Kill,
    /// It flushes its worker for up to this linger, and dies.
    Exit(Duration),
    /// It closes its worker with this linger, and drops it.
    Drop(Duration),
}

#[derive(Debug)]
pub(crate) struct Script {
    pub(super) limits: Limits,
    pub(super) start: Instant,
    /// By rank.
    hosts: Vec<IpAddr>,
    pub(super) flows: Vec<Flow>,
    pub(super) flooded: Option<(usize, Pastime)>,
    pub(super) leaver: Option<(usize, Departure)>,
    /// When the leaver's linger is over, once that has begun.
    pub(super) linger_end: Cell<Option<Instant>>,
}

impl Script {
    pub(super) fn listener_of(&self, rank: usize) -> SocketAddr {
        SocketAddr::new(self.hosts[rank], PORT)
    }

    pub(crate) fn involves(&self, rank: usize) -> bool {
        self.flows.iter().map(|flow| flow.link.way()).any(|way| way.from == rank || way.to == rank)
    }

    /// Ends the parts of a rank that has gone.
    pub(crate) fn excuse(&self, rank: usize) {
        for flow in &self.flows {
            // A rejected flow is its client's alone.
            if flow.is_rejected() {
                if flow.call.as_ref().is_some_and(|call| call.client == rank) {
                    flow.record.sent.set(true);
                    flow.record.received.set(true);
                }
            } else if flow.link.way().from == rank {
                flow.record.sent.set(true);
            } else if flow.link.way().to == rank {
                flow.record.received.set(true);
            }
        }
    }

    /// A linger that has passed accounts for the same errors as a death.
    pub(super) fn check_linger(&self, now: Instant, blame: &mut Blame) {
        if let Some(((rank, _), end)) = self.leaver.zip(self.linger_end.get())
            && end <= now
        {
            blame.lose(rank);
        }
    }

    pub(crate) fn leaver(&self) -> Option<usize> {
        self.leaver.map(|leaver| leaver.0)
    }

    pub(crate) fn is_over(&self) -> bool {
        self.flows.iter().all(Flow::is_over)
    }
}
