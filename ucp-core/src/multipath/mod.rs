//! Endpoints with several paths: one reliable, ordered sequence over lanes that come and go.
//!
//! Messages take the ordered lane, and bulk data also the rails. The sender keeps both until the peer acknowledges
//! them. When a lane that was in use goes, the sender goes back to the last ack and names its position on the lanes
//! that are left. The receiver delivers each position once and in order, whichever lane brings it. So a change of
//! lane needs no agreement, and protocols see a single link that does not fail.
//!
//! Having each protocol stripe and repeat for itself would spare the copy of bulk data that comes early. But each
//! would need offsets, acks and a way to tell a repeat, and an atomic would have no way to happen just once.
//!
//! Nothing here decides which lanes to have: the worker passes [`News`] to its wireup, and carries out the answers.

mod lanes;
mod log;
mod member;
mod receive;
mod reorder;
mod rkeys;
mod send;
mod share;
mod sink;
mod transfers;
mod wire;

use std::collections::VecDeque;

use uct_api::{EndpointId, EndpointMap, Error, LaneId, LaneUse, LinkId, Sink, TransportId};

pub use self::lanes::{LaneState, NewLane};
use self::member::Member;
use self::reorder::Reorder;
use self::send::Outflow;
pub(crate) use self::send::Spread;
pub(crate) use self::sink::Demux;
use self::transfers::Transfers;
pub(crate) use self::transfers::Work;
use crate::Interface;

/// An endpoint that moves so many bytes between two samples is busy.
const BUSY: u64 = 256 << 10;

/// What has happened on a multipath endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// The peer has answered on this lane, for the first time since the last sample or probe.
    Heard(LaneId),
    /// The peer uses this lane like this from now on.
    Chosen(LaneId, LaneUse),
    /// We have begun to wait for the peer, which the last sample did not show.
    Waiting,
    /// It has moved enough since the last sample to be worth more lanes, or a better one.
    Busy,
    /// The peer has ended the endpoint, and all that it sent has come.
    Bye,
    /// The peer has broken the protocol.
    Breach(Error),
}

/// What the endpoints have left for later.
#[derive(Debug, Default)]
pub(crate) struct Pending {
    news: VecDeque<(EndpointId, News)>,
    due: VecDeque<EndpointId>,
}

/// One endpoint's lanes, and its two sequences.
#[derive(Debug)]
pub(crate) struct Multipath {
    ep: EndpointId,
    /// The link that stands for all lanes in the core: that of the first, whose id is kept until the end.
    link: LinkId,
    /// The transport of the ordered lane, or of the last that there was.
    pub(crate) transport: TransportId,
    members: Vec<Member>,
    /// The index of the ordered lane.
    ordered: Option<u8>,
    /// Whether there has ever been one, and so the peer has accepted the endpoint.
    was_used: bool,
    outflow: Outflow,
    reorder: Reorder,
    transfers: Option<Box<Transfers>>,
    /// Bytes since the last sample, either way.
    moved: u64,
    /// What the worker has been told since then.
    is_waiting: bool,
    is_busy: bool,
    is_due: bool,
}

impl Multipath {
    /// The index of a lane that has not been aborted.
    fn position(&self, lane: LaneId) -> Option<usize> {
        self.members.iter().position(|member| member.id == lane && !member.is_aborted)
    }

    /// The link and the transport of the ordered lane.
    pub(crate) fn ordered_link(&self) -> Option<(LinkId, TransportId)> {
        self.ordered
            .map(|index| &self.members[usize::from(index)])
            .map(|member| (member.link, member.transport))
    }

    #[inline]
    fn schedule(&mut self, pending: &mut Pending) {
        if !std::mem::replace(&mut self.is_due, true) {
            pending.due.push_back(self.ep);
        }
    }

    fn awaits_peer(&self) -> bool {
        self.outflow.is_waiting()
            || self.transfers.as_ref().is_some_and(|transfers| transfers.is_waiting())
    }

    /// Notes what a call by a protocol has left behind. After a refusal, the core is told when to try again.
    #[inline]
    pub(crate) fn after_call(&mut self, was_busy: bool, pending: &mut Pending) {
        self.outflow.was_busy |= was_busy;
        if !self.is_waiting && self.awaits_peer() {
            self.is_waiting = true;
            pending.news.push_back((self.ep, News::Waiting));
        }
        if self.moved >= BUSY && !std::mem::replace(&mut self.is_busy, true) {
            pending.news.push_back((self.ep, News::Busy));
        }
        if self.has_transfer_to_complete() {
            self.schedule(pending);
        }
    }

    /// Sends what is due, and reports what is over.
    fn serve(&mut self, all: &mut [Interface], pending: &mut Pending, sink: &mut dyn Sink) {
        self.is_due = false;
        for member in self.members.iter_mut().filter(|member| !member.is_aborted) {
            // A lane that is busy says when it has room.
            let _ = member.send_owed(all, self.reorder.delivered);
        }
        self.start_parts(all);
        self.push(all);
        self.complete_sends(sink);
        if let Some(transfers) = &mut self.transfers {
            transfers.complete(self.link, sink);
        }
        if self.ordered.is_some() && std::mem::take(&mut self.outflow.was_busy) {
            sink.writable(self.link);
        }
        self.after_call(false, pending);
    }
}

/// A worker's multipath endpoints.
#[derive(Debug, Default)]
pub(crate) struct Multipaths {
    all: EndpointMap<Multipath>,
    /// Whose each lane is, by the index of its link.
    owners: Vec<EndpointId>,
    count: usize,
    pending: Pending,
}

impl Multipaths {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub(crate) fn get(&self, ep: EndpointId) -> Option<&Multipath> {
        self.all.get(ep)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, ep: EndpointId) -> Option<(&mut Multipath, &mut Pending)> {
        Some((self.all.get_mut(ep)?, &mut self.pending))
    }

    /// With the index of the link's lane.
    #[inline]
    fn of_link(&mut self, link: LinkId) -> Option<(&mut Multipath, usize, &mut Pending)> {
        let multipath = self.all.get_mut(*self.owners.get(link.index())?)?;
        let lane = multipath.members.iter().position(|member| member.link == link)?;
        Some((multipath, lane, &mut self.pending))
    }

    /// Serves the endpoints that are due, and returns their number.
    #[inline]
    pub(crate) fn serve(&mut self, all: &mut [Interface], sink: &mut dyn Sink) -> usize {
        let count = self.pending.due.len();
        for _ in 0..count {
            if let Some(multipath) =
                self.pending.due.pop_front().and_then(|ep| self.all.get_mut(ep))
            {
                multipath.serve(all, &mut self.pending, sink);
            }
        }
        count
    }
}
