//! One link and everything that waits to go out on it.

mod traffic;

use std::collections::VecDeque;
use std::net::SocketAddr;

use uct_api::{Busy, Error, LinkId, PeerName, WorkerId};

use crate::epoch::Epochs;
use crate::flow::Accounts;
use crate::quota::{Cap, Quota};
use crate::{Control, Id, Kind, Op, Port, Table, TransportId};

/// How many further ids a `Done` carries at most: with its header they fill a cache line.
const DONE_BATCH: usize = 6;

/// A transfer that is ready to move bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bulk {
    /// A send, whose receiver has asked for its bytes.
    Push(Id),
    /// A receive that fetches the bytes itself.
    Pull(Id),
    /// The answers to the peer's gets.
    Serve,
    /// The writes to the lane's stream.
    Write,
    /// The peer's sends that were held back, for which there may be room now.
    Resume,
}

/// What a step of a transfer came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It has nothing more to do for now, and leaves the lane's queue.
    Finished,
    /// It has more to do, after other lanes had their turn.
    More,
    /// The transport is busy.
    Blocked,
}

/// What became of the operation at the front of a lane.
#[derive(Debug)]
#[must_use]
pub enum Started {
    /// It has left the queue.
    Yes,
    /// The transport is busy.
    NoRoom(Op),
    /// It waits for the peer, whose answer schedules the lane again.
    Waiting(Op),
}

/// Where a lane stands in the round-robin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    /// It has nothing that it could send.
    Idle,
    /// It is in the queue of lanes to serve.
    Due,
    /// Its transport is busy, and will say when that is over.
    Blocked,
    /// It is still connecting, and may yet move to another transport.
    Held,
}

#[derive(Debug, Default)]
pub(crate) struct Queues {
    pub(crate) replies: VecDeque<Control>,
    pub(crate) ordered: VecDeque<Op>,
    pub(crate) bulk: VecDeque<Bulk>,
    pub(crate) epochs: Epochs,
}

/// A link, as protocols see it.
///
/// Its three queues are served in this order: replies, so that a peer never waits behind our sends;
/// then sends and flushes, in the order posted; then the bytes of transfers.
#[derive(Debug)]
pub struct Lane {
    pub(crate) id: LinkId,
    /// The transport that carries the link.
    pub transport: TransportId,
    /// The worker at the far end.
    pub peer: WorkerId,
    /// Its address, if it was dialled or has dialled. Boxed, since a large job has few such lanes.
    socket: Option<Box<SocketAddr>>,
    /// How many accesses to windows and writes to its stream the lane has sent.
    pub sent: u64,
    /// Whether new operations are taken and none is queued, so that a send need not queue either.
    pub(crate) direct: bool,
    pub(crate) sealed: bool,
    pub(crate) error: Option<Box<Error>>,
    pub(crate) turn: Turn,
    pub(crate) accounts: Accounts,
    /// Our announcements, and the peer's. The peer's keep the lane's error around.
    pub(crate) cap: Cap,
    pub(crate) quota: Quota,
    /// Whether it is among the lanes whose senders wait for room.
    pub(crate) held_back: bool,
    pub(crate) epoch: u64,
    /// Others who keep the lane from being reused: its transport, and an endpoint handle.
    pub(crate) pins: u8,
    /// An idle lane does without them.
    pub(crate) queues: Option<Box<Queues>>,
    /// Flushes that the transport is working on.
    pub flushes: Table<Op>,
}

impl Lane {
    pub(crate) fn new(
        id: LinkId,
        transport: TransportId,
        peer: WorkerId,
        max_offers: usize,
    ) -> Self {
        Self {
            id,
            transport,
            peer,
            socket: None,
            sent: 0,
            direct: true,
            sealed: false,
            error: None,
            turn: Turn::Idle,
            accounts: Accounts::default(),
            cap: Cap::new(max_offers),
            quota: Quota::default(),
            held_back: false,
            epoch: 0,
            pins: 1,
            queues: None,
            flushes: Table::default(),
        }
    }

    /// The link's id.
    #[inline]
    pub fn id(&self) -> LinkId {
        self.id
    }

    /// Whether a new send may skip the queue.
    #[inline]
    pub fn is_direct(&self) -> bool {
        self.direct
    }

    /// Whether the lane takes no new operations, because it is closing or has ended.
    #[inline]
    pub fn is_sealed(&self) -> bool {
        self.sealed
    }

    /// Why the lane ended.
    #[inline]
    pub fn error(&self) -> Option<Error> {
        self.error.as_deref().copied()
    }

    /// How errors name the peer.
    pub fn name(&self) -> PeerName {
        self.socket.as_deref().map_or(self.peer.into(), |&socket| socket.into())
    }

    /// Has the peer named by its socket address.
    pub fn set_socket(&mut self, socket: SocketAddr) {
        self.socket = Some(Box::new(socket));
    }

    /// Queues everything, and gets no turn, until [`let_go`](crate::Lanes::let_go).
    pub fn hold_back(&mut self) {
        (self.turn, self.direct) = (Turn::Held, false);
    }

    /// Takes no more operations.
    pub fn seal(&mut self) {
        self.sealed = true;
        self.direct = false;
    }

    #[inline]
    pub(crate) fn queues(&mut self) -> &mut Queues {
        self.queues.get_or_insert_default()
    }

    /// Frees the room of its queues, if nothing is in them.
    pub fn trim(&mut self) {
        self.queues.take_if(|q| {
            q.replies.is_empty() && q.ordered.is_empty() && q.bulk.is_empty() && q.epochs.is_empty()
        });
        self.flushes.trim();
    }

    /// Whether a transfer is ready to move bytes.
    #[inline]
    pub fn has_bulk(&self) -> bool {
        self.queues.as_ref().is_some_and(|queues| !queues.bulk.is_empty())
    }

    /// Takes the transfer whose turn it is.
    #[inline]
    pub fn next_bulk(&mut self) -> Option<Bulk> {
        self.queues.as_mut()?.bulk.pop_front()
    }

    /// The transfers that are ready to move bytes.
    #[inline]
    pub fn bulk(&mut self) -> &mut VecDeque<Bulk> {
        &mut self.queues().bulk
    }

    /// The replies that wait.
    pub fn replies(&mut self) -> &mut VecDeque<Control> {
        &mut self.queues().replies
    }

    /// Sends the replies that wait. A run of [`Kind::Done`] goes as one message.
    pub fn send_replies(&mut self, port: &mut Port) -> Result<(), Busy> {
        let Some(Queues { replies, .. }) = self.queues.as_deref_mut() else { return Ok(()) };
        let is_done = |reply: &&Control| reply.header.kind == Kind::Done as u8;
        while let Some(reply) = replies.front() {
            let (mut ids, mut more) = ([[0; 8]; DONE_BATCH], 0);
            let payload = if is_done(&reply) {
                for (id, next) in ids.iter_mut().zip(replies.range(1..).take_while(is_done)) {
                    (*id, more) = (next.header.word.to_le_bytes(), more + 1);
                }
                ids[..more].as_flattened()
            } else {
                reply.payload()
            };
            port.transport.send(self.id, reply.header, payload)?;
            (0..=more).for_each(|_| _ = replies.pop_front());
        }
        Ok(())
    }

    /// Whether a send or a flush is queued.
    pub fn has_queued(&self) -> bool {
        self.queues.as_ref().is_some_and(|queues| !queues.ordered.is_empty())
    }

    /// How many are.
    pub fn queued(&self) -> usize {
        self.queues.as_ref().map_or(0, |queues| queues.ordered.len())
    }

    /// Takes the oldest queued operation.
    pub fn dequeue(&mut self) -> Option<Op> {
        self.take_queued(0)
    }

    /// Puts back an operation that could not be finished.
    pub fn requeue(&mut self, op: Op) {
        self.direct = false;
        self.queues().ordered.push_front(op);
    }

    /// The position of the queued operation that `wanted` picks. The search runs from both ends,
    /// because programs cancel oldest first or newest first.
    pub fn find_queued(&self, wanted: impl Fn(&Op) -> bool) -> Option<usize> {
        let ordered = &self.queues.as_ref()?.ordered;
        let len = ordered.len();
        let mut from_both_ends = (0..len.div_ceil(2)).flat_map(|step| [step, len - 1 - step]);
        from_both_ends.find(|&position| wanted(&ordered[position]))
    }

    /// The queued operation at this position.
    pub fn queued_mut(&mut self, position: usize) -> Option<&mut Op> {
        self.queues.as_mut()?.ordered.get_mut(position)
    }

    /// Removes the queued operation at this position.
    pub fn take_queued(&mut self, position: usize) -> Option<Op> {
        let op = self.queues.as_mut().and_then(|queues| queues.ordered.remove(position));
        self.direct = !self.has_queued() && !self.sealed && self.turn != Turn::Held;
        op
    }
}
