//! What a worker is waiting for, in words.

use std::fmt;

use ucp_wireup::State;
use uct_api::{LinkId, PeerName, WorkerId};

use super::Engine;
use super::ends::Role;

/// How many links are described. A rank of a large job may wait on thousands.
const SHOWN: usize = 100;

/// What a worker was waiting for at one moment. Display it; the wording is for people, and may change.
#[derive(Clone, Debug)]
pub struct Dump {
    worker: WorkerId,
    requests: usize,
    unexpected_bytes: usize,
    links: usize,
    closing: usize,
    /// The links that are not just open and idle.
    busy: Vec<BusyLink>,
}

#[derive(Clone, Debug)]
struct BusyLink {
    peer: PeerName,
    is_ours: bool,
    transport: &'static str,
    state: State,
    /// Counts that are not zero, each with its noun and what follows that.
    awaited: Vec<(usize, &'static str, &'static str)>,
}

impl Engine {
    pub(crate) fn dump(&mut self) -> Dump {
        let ends = self.plane.router.ends.table.iter_mut();
        let ends = ends.map(|(link, end)| (link, end.role, end.machine.state()));
        let ends: Vec<_> = ends.filter(|end| end.2 != State::Closed).collect();
        let is_closing = |state| matches!(state, State::Flushing | State::Draining);
        Dump {
            worker: self.params.identity.id,
            requests: self.requests().in_use(),
            unexpected_bytes: self.held_bytes(),
            links: ends.len(),
            closing: ends.iter().filter(|end| is_closing(end.2)).count(),
            busy: ends.into_iter().filter_map(|end| self.describe_link(end)).collect(),
        }
    }

    fn describe_link(&mut self, (link, role, state): (LinkId, Role, State)) -> Option<BusyLink> {
        let router = &mut self.plane.router;
        let (lane, transfers) = (router.core.lanes.get(link)?, router.transfers.census(link));
        let mut awaited = vec![
            (lane.queued(), "operation", "queued for room or credit"),
            (transfers.unmatched, "send", "that no receive has matched"),
            (transfers.sending, "send", "under way"),
            (transfers.receiving, "receive", "under way"),
            (router.rma.open_accesses(link), "remote operation", "with no answer yet"),
            (lane.flushes.len(), "flush request", "with no answer yet"),
            (router.streams.is_busy(link).into(), "stream", "with bytes to send"),
        ];
        awaited.retain(|item| item.0 > 0);
        let (transport, is_ours) =
            (self.plane.ports.get(lane.transport.index())?.name, role != Role::Passive);
        let is_busy = state != State::Open || !awaited.is_empty();
        is_busy.then_some(BusyLink { peer: lane.name, is_ours, transport, state, awaited })
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { worker, requests, unexpected_bytes, links, closing, busy } = self;
        write!(f, "worker {worker}: requests {requests}, unexpected bytes {unexpected_bytes}, ")?;
        write!(f, "links {links}, closing {closing}")?;
        for BusyLink { peer, is_ours, transport, state, awaited } in busy.iter().take(SHOWN) {
            let state = match state {
                State::Connecting => "connecting",
                State::Open => "open",
                State::Flushing => "closing, once the peer has everything",
                State::Draining | State::Closed => "closing, once the transport has let go",
            };
            write!(
                f,
                "\n  {} {peer} over {transport}: {state}",
                if *is_ours { "to" } else { "from" }
            )?;
            for &(count, noun, rest) in awaited {
                write!(f, "; {count} {noun}{} {rest}", if count == 1 { "" } else { "s" })?;
            }
        }
        match busy.len().checked_sub(SHOWN) {
            Some(more @ 1..) => write!(f, "\n  and {more} more"),
            _ => Ok(()),
        }
    }
}
