//! One end of a connection: its lanes, and everything that waits to go out on them.

use std::collections::VecDeque;
use std::net::SocketAddr;

use uct_api::{Busy, EndpointId, Error, LinkId, PairId, PeerName, TransportId, WorkerId};

use crate::credit::{Accounts, RtsAccount};
use crate::direct::LaneWriter;
use crate::flush::{Close, Epochs};
use crate::{Control, Handle, Lane, Op, Task, Transports};

/// How many further words a batch of replies carries at most: with its header they fill a cache line.
const BATCH: usize = 6;

/// A lane, as its endpoint keeps it.
pub(crate) type LaneRef = (LinkId, TransportId);

/// Where an endpoint stands in the round-robin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    /// It has nothing that it could send.
    Idle,
    /// It is in the queue of endpoints to serve.
    Due,
    /// Its transport is busy, and will say when that is over.
    Blocked,
    /// It queues everything, as while it connects.
    Paused,
}

/// Served in this order: replies, so that a peer never waits behind our sends; then operations, in the
/// order submitted; then the tasks that move bulk data.
#[derive(Debug, Default)]
pub(crate) struct Queues {
    pub(crate) replies: VecDeque<Control>,
    pub(crate) ordered: VecDeque<Op>,
    pub(crate) bulk: VecDeque<Task>,
    pub(crate) epochs: Epochs,
    /// The flushes that wait for the transport, or for a protocol's confirmation.
    pub(crate) flushes: VecDeque<Op>,
}

/// What few endpoints of a large job have.
#[derive(Debug, Default)]
pub(crate) struct Extras {
    pub(crate) socket: Option<SocketAddr>,
    pub(crate) error: Option<Error>,
    pub(crate) late_error: Option<Error>,
    /// The lanes besides the ordered one.
    pub(crate) lanes: Vec<LaneRef>,
    /// How many fences wait in the queue. Stream writes, which bypass that, wait for them.
    pub(crate) fences: usize,
}

/// Our end of a connection, whichever side has made it.
///
/// Its *ordered lane* carries every header that is matched. While a client moves to another transport, it has a
/// second lane there. A multipath endpoint has any number, which [`Transports`] keeps.
#[doc(alias = "ucp_ep")]
#[derive(Debug)]
pub struct Endpoint {
    pub(crate) id: EndpointId,
    /// The ordered lane. The fields are apart so that they pack.
    pub(crate) link: LinkId,
    pub(crate) transport: TransportId,
    pub(crate) has_lane: bool,
    /// Whether that link stands for lanes which [`Transports`] has.
    pub(crate) is_multipath: bool,
    pub(crate) writer: Option<LaneWriter>,
    peer: WorkerId,
    number: u32,
    /// How many operations it has sent that spend no credit of their own, such as puts.
    pub operations: u64,
    /// Whether new operations are taken and none is queued, so that a send need not queue either.
    pub(crate) is_direct: bool,
    pub(crate) is_sealed: bool,
    pub(crate) has_ended: bool,
    pub(crate) close: Close,
    pub(crate) turn: Turn,
    /// Whether it is among the endpoints whose peers wait for room.
    pub(crate) is_held_back: bool,
    /// Whether the worker still refers to it. The messages that it holds also keep its id valid.
    pub(crate) is_in_use: bool,
    pub(crate) epoch: u64,
    pub(crate) accounts: Accounts,
    pub(crate) rts: Option<Box<RtsAccount>>,
    pub(crate) queues: Option<Box<Queues>>,
    pub(crate) extras: Option<Box<Extras>>,
}

impl Endpoint {
    pub(crate) fn new(id: EndpointId, PairId { peer, number }: PairId) -> Self {
        Self {
            id,
            link: LinkId::new(u32::MAX, 0),
            transport: TransportId(0),
            has_lane: false,
            is_multipath: false,
            writer: None,
            peer,
            number,
            operations: 0,
            is_direct: false,
            is_sealed: false,
            has_ended: false,
            close: Close::NotAsked,
            turn: Turn::Paused,
            is_held_back: false,
            is_in_use: true,
            epoch: 0,
            accounts: Accounts::default(),
            rts: None,
            queues: None,
            extras: None,
        }
    }

    /// Its id.
    #[inline]
    pub fn id(&self) -> EndpointId {
        self.id
    }

    /// The worker at the far end.
    #[inline]
    pub fn peer(&self) -> WorkerId {
        self.peer
    }

    /// The pair that it belongs to.
    #[inline]
    pub fn pair(&self) -> PairId {
        PairId { peer: self.peer, number: self.number }
    }

    /// How errors name the peer: by its socket address, if it has one.
    pub fn name(&self) -> PeerName {
        self.extras.as_ref().and_then(|extras| extras.socket).map_or(self.peer.into(), Into::into)
    }

    /// Has the peer named by its socket address.
    pub fn set_socket(&mut self, socket: SocketAddr) {
        self.extras().socket = Some(socket);
    }

    /// Its ordered lane, or the last that it had.
    #[inline(always)]
    pub fn lane<'i>(&self, interfaces: &'i mut Transports) -> Option<Lane<'i>> {
        if self.is_multipath {
            return Some(Lane::multipath(self.id, self.link, interfaces));
        }
        Some(Lane::single(self.id, self.link, interfaces.get_mut(self.transport.index())?))
    }

    /// Its lane on a transport.
    pub fn lane_on<'i>(
        &self,
        transport: TransportId,
        interfaces: &'i mut Transports,
    ) -> Option<Lane<'i>> {
        let (link, interface) =
            self.link_on(transport).zip(interfaces.get_mut(transport.index()))?;
        Some(Lane::single(self.id, link, interface))
    }

    pub(crate) fn link_on(&self, transport: TransportId) -> Option<LinkId> {
        self.links().find(|lane| lane.1 == transport).map(|lane| lane.0)
    }

    /// The link of its ordered lane, with the transport.
    pub fn first_lane(&self) -> Option<(LinkId, TransportId)> {
        self.has_lane.then_some((self.link, self.transport))
    }

    /// The same for all its lanes. Those of a multipath endpoint are [elsewhere](Transports::lanes).
    pub fn links(&self) -> impl Iterator<Item = (LinkId, TransportId)> {
        self.first_lane()
            .into_iter()
            .chain(self.extras.iter().flat_map(|extras| extras.lanes.iter().copied()))
    }

    /// Whether it has [several paths](Transports::begin_multipath).
    pub fn is_multipath(&self) -> bool {
        self.is_multipath
    }

    /// Whether a new send may skip the queue.
    #[inline]
    pub fn is_direct(&self) -> bool {
        self.is_direct
    }

    /// Whether it takes no new operations, because it is closing or has ended.
    #[inline]
    pub fn is_sealed(&self) -> bool {
        self.is_sealed
    }

    /// Takes no more operations.
    pub fn seal(&mut self) {
        self.is_sealed = true;
        self.is_direct = false;
    }

    /// Why it has ended.
    pub fn error(&self) -> Option<Error> {
        self.extras.as_ref()?.error
    }

    /// The result of an operation that is past its deadline, and cannot be taken back. Success would promise that it
    /// arrives, which needs both the peer and this worker to go on.
    pub fn undecided(&self) -> Error {
        Error::undecided("the peer is slow or stopped, and may yet get the operation")
            .with_peer(self.name())
    }

    /// Notes that an operation which had completed did not happen after all. The next flush or close
    /// gives the first such error.
    pub fn note_late_error(&mut self, error: Error) {
        let error = error.with_peer(self.name());
        self.extras().late_error.get_or_insert(error);
    }

    /// The late error that no flush has given.
    pub fn late_error(&self) -> Option<Error> {
        self.extras.as_ref()?.late_error
    }

    /// Whether a fence is [waiting](crate::Endpoints::raise_fence).
    #[inline]
    pub fn is_fenced(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.fences > 0)
    }

    /// How many operations are queued.
    pub fn queued(&self) -> usize {
        self.queues.as_ref().map_or(0, |queues| queues.ordered.len())
    }

    /// Frees the room of its queues, if nothing is in them.
    pub fn trim(&mut self) {
        self.queues.take_if(|q| {
            q.replies.is_empty()
                && q.ordered.is_empty()
                && q.bulk.is_empty()
                && q.epochs.is_empty()
                && q.flushes.is_empty()
        });
    }

    pub(crate) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline]
    pub(crate) fn queues(&mut self) -> &mut Queues {
        self.queues.get_or_insert_default()
    }

    /// Whether it takes new operations and has none queued.
    #[inline]
    pub fn is_unqueued(&self) -> bool {
        self.queued() == 0 && !self.is_sealed && self.turn != Turn::Paused
    }

    /// Has new sends go by way of the queue, and so behind the tasks that [run soon](crate::Endpoints::run_soon).
    pub fn suspend_direct(&mut self) {
        self.is_direct = false;
    }

    /// Undoes [`suspend_direct`](Self::suspend_direct), and takes note of a change to the queue.
    #[inline]
    pub fn update_direct(&mut self) {
        self.is_direct = self.is_unqueued();
    }

    pub(crate) fn send_replies(&mut self, lane: &mut Lane<'_>) -> Result<(), Busy> {
        let Some(Queues { replies, .. }) = self.queues.as_deref_mut() else { return Ok(()) };
        while let Some(reply) = replies.front() {
            let (mut words, mut more) = ([[0; 8]; BATCH], 0);
            let payload = if reply.is_batched {
                let run =
                    replies.range(1..).take_while(|next| next.header.kind == reply.header.kind);
                for (word, next) in words.iter_mut().zip(run) {
                    *word = next.header.word.to_le_bytes();
                    more += 1;
                }
                words[..more].as_flattened()
            } else {
                reply.payload()
            };
            lane.send(reply.header.kind, reply.header.word, payload)?;
            for _ in 0..=more {
                replies.pop_front();
            }
        }
        Ok(())
    }

    /// Puts an operation at the front of the queue, or back there.
    pub fn requeue(&mut self, mut op: Op) {
        op.set_queued(true);
        self.is_direct = false;
        self.queues().ordered.push_front(op);
    }

    /// Puts an operation before all in the queue that have not begun.
    pub fn queue_next(&mut self, mut op: Op) {
        op.set_queued(true);
        self.is_direct = false;
        let ordered = &mut self.queues().ordered;
        ordered.insert(ordered.iter().take_while(|op| op.has_begun()).count(), op);
    }

    /// The position of a queued operation. The search runs from both ends, because programs cancel
    /// oldest first or newest first.
    pub(crate) fn find_queued(&self, handle: &Handle) -> Option<usize> {
        let ordered = &self.queues.as_ref()?.ordered;
        let len = ordered.len();
        let mut from_both_ends = (0..len.div_ceil(2)).flat_map(|step| [step, len - 1 - step]);
        from_both_ends.find(|&position| ordered[position].is(handle))
    }

    pub(crate) fn take_queued(&mut self, position: usize) -> Option<Op> {
        let mut op = self.queues.as_mut()?.ordered.remove(position)?;
        op.set_queued(false);
        self.update_direct();
        Some(op)
    }
}
