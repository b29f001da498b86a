//! The trait of a protocol.

mod set;

use uct_api::{Busy, EndpointId, Error, ErrorKind, Flow, Header, Payload, Token};

use crate::{Announcement, Completion, Core, Drained, Handle, Id, Kept, Lane, Op, Order};

/// A protocol's number, which is the high half of the kind of each of its messages and tasks. So it
/// names its own 16 kinds, and nobody lists them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProtocolId(pub(crate) u8);

impl ProtocolId {
    /// The protocol that [announces](Protocol::announce) the others' sends, and takes their [`Order`]s.
    pub const RENDEZVOUS: Self = Self(13);
    pub(crate) const MULTIPATH: Self = Self(12);
    pub(crate) const FLUSH: Self = Self(14);
    pub(crate) const CREDIT: Self = Self(15);

    /// What a protocol says to a message that is none of its own.
    pub const UNKNOWN_KIND: Error = Error::protocol("a message is of no known kind");

    /// The id with a number below 12. Numbers 0, 1 and 2 have a credit account on each endpoint, of which
    /// the first is the quickest.
    pub const fn new(number: u8) -> Self {
        assert!(number < Self::MULTIPATH.0);
        Self(number)
    }

    /// All that there can be.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..16).map(Self)
    }

    /// The protocol's kind with a code below 16.
    pub const fn kind(self, code: u8) -> u8 {
        assert!(code < 16);
        self.0 << 4 | code
    }

    /// The protocol that a kind belongs to.
    #[inline]
    pub const fn of(kind: u8) -> Self {
        Self(kind >> 4)
    }
}

/// Work that a protocol has left for later, or has handed to a transport as a [`Token`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    /// One of the protocol's [kinds](ProtocolId::kind).
    pub kind: u8,
    /// What the protocol finds the work by.
    pub id: Id,
}

impl Task {
    /// A task of which an endpoint has only one.
    pub const fn only(kind: u8) -> Self {
        Self { kind, id: Id::from_wire(0) }
    }
}

impl From<Task> for Token {
    fn from(task: Task) -> Self {
        Self(u64::from(task.kind) << Id::BITS | task.id.to_wire())
    }
}

impl From<Token> for Task {
    fn from(Token(bits): Token) -> Self {
        Self { kind: (bits >> Id::BITS) as u8, id: Id::from_wire(bits & ((1 << Id::BITS) - 1)) }
    }
}

/// What became of the operation at the front of an endpoint's queue.
#[derive(Debug)]
#[must_use]
pub enum Started {
    /// It has left the queue.
    Yes,
    /// The transport is busy.
    NoRoom(Op),
    /// It waits for the peer, whose answer schedules the endpoint again.
    Waiting(Op),
    /// It is for the rendezvous protocol to announce. If that has to wait, it is started again.
    Announce(Op, Announcement),
}

/// What a step of a task came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It has nothing more to do for now.
    Finished,
    /// It has more to do, after the other endpoints' turns.
    More,
    /// The same, but it may never run dry, so it goes behind the endpoint's other tasks too.
    Yield,
    /// The transport is busy.
    Blocked,
}

/// What came of [`Protocol::cancel`].
#[derive(Debug)]
#[must_use]
pub enum Cancellation {
    /// The operation had no effect.
    Withdrawn(Op),
    /// The peer was asked to forget it.
    Pending,
    /// It goes on.
    TooLate,
}

impl From<Option<Op>> for Cancellation {
    fn from(withdrawn: Option<Op>) -> Self {
        withdrawn.map_or(Self::TooLate, Self::Withdrawn)
    }
}

/// A protocol's part in a flush.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirmation {
    /// It has none: arrival is all that its operations need.
    NotNeeded,
    /// The flush must wait. The protocol schedules the endpoint when that is over.
    Wait,
    /// It has asked the peer, and calls [`Core::confirm_flush`] at the answer.
    Asked,
}

/// A line of a worker's dump: so many things, what they are, and what they wait for.
pub type Awaited = (usize, &'static str, String);

/// One worker's part in a protocol. It owns its messages and keeps its state by endpoint.
///
/// [`protocols!`](crate::protocols) makes one protocol of several, which calls them statically.
#[allow(unused_variables)]
pub trait Protocol {
    /// Handles a message from a live endpoint. An error is the peer's breach, and fails that endpoint.
    ///
    /// # Errors
    /// If the message breaks the protocol.
    fn on_message(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        header: Header,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        Err(ProtocolId::UNKNOWN_KIND)
    }

    /// Starts an operation that was [submitted](Core::submit) with one of this protocol's
    /// [states](crate::OpState), and is now first in its endpoint's queue.
    fn start(&mut self, core: &mut Core, lane: &mut Lane<'_>, op: Op) -> Started {
        core.requests.fail(op, Error::new(ErrorKind::Unsupported, "no protocol does this"));
        Started::Yes
    }

    /// For [`ProtocolId::RENDEZVOUS`]: sends the RTS of another protocol's send.
    fn announce(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
        op: Op,
        how: Announcement,
    ) -> Started {
        core.requests.fail(op, Error::new(ErrorKind::Unsupported, "no protocol does rendezvous"));
        Started::Yes
    }

    /// For [`ProtocolId::RENDEZVOUS`]: gets the bytes of an RTS that another protocol has received.
    fn on_order(&mut self, core: &mut Core, order: Order) {
        core.requests
            .fail(order.op, Error::new(ErrorKind::Unsupported, "no protocol does rendezvous"));
    }

    /// Takes a step of a task that it has queued.
    fn run(&mut self, core: &mut Core, lane: &mut Lane<'_>, task: Task) -> Step {
        Step::Finished
    }

    /// A transport has finished one of its tasks.
    fn on_completion(&mut self, core: &mut Core, completion: Completion) {}

    /// An operation for which it is the [`Keeper`](crate::Keeper) has ended.
    fn on_kept(&mut self, core: &mut Core, kept: Kept) {}

    /// A [conversion](crate::Requests::convert) for an operation that it keeps is over.
    fn on_converted(&mut self, core: &mut Core, handle: &Handle) {}

    /// Tries to take back an operation that it keeps.
    fn cancel(&mut self, core: &mut Core, handle: &Handle) -> Cancellation {
        Cancellation::TooLate
    }

    /// Completes, if it can, an operation that it keeps on this lane and that is past its deadline. A send
    /// [goes on from a copy](crate::Requests::set_aside).
    fn set_aside(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
        handle: &Handle,
        has_stalled: bool,
    ) {
    }

    /// The peer has granted credit, or our budget has room again.
    fn on_room(&mut self, core: &mut Core, ep: EndpointId) {}

    /// The peer is flushing, and is about to be told that it has heard of every match.
    fn on_peer_flush(&mut self, core: &mut Core, ep: EndpointId) {}

    /// Whether it has sends of which only the peer knows if they have matched.
    fn has_announced(&self, ep: EndpointId) -> bool {
        false
    }

    /// Everything before this flush has gone to the transport.
    ///
    /// # Errors
    /// `Busy` if the lane has no room for what must be sent.
    fn confirm(&mut self, lane: &mut Lane<'_>, flush: Id) -> Result<Confirmation, Busy> {
        Ok(Confirmation::NotNeeded)
    }

    /// Whether a closing endpoint may send its FIN. If not, the protocol schedules it when that may have changed.
    ///
    /// # Errors
    /// `Busy` if the lane has no room for what must be sent.
    fn is_quiet(&mut self, lane: &mut Lane<'_>) -> Result<bool, Busy> {
        Ok(true)
    }

    /// Ends all that it has on an endpoint whose lanes have drained, and says whether a send was lost.
    fn on_endpoint_end(&mut self, core: &mut Core, drained: &Drained) -> bool {
        false
    }

    /// Fails the operations that wait for a peer to send, since the worker is closing.
    fn on_worker_close(&mut self, core: &mut Core, error: Error) {}

    /// Frees the room that an endpoint does not use now.
    fn trim(&mut self, ep: EndpointId) {}

    /// A count that grows as this protocol, which is `protocol`, moves bytes on the endpoint.
    fn moved(&self, protocol: ProtocolId, ep: EndpointId) -> u64 {
        0
    }

    /// Whether the program has an operation here that a peer's message could end.
    fn is_awaited(&self) -> bool {
        false
    }

    /// Lists what it waits for on an endpoint.
    fn list_awaited(&self, ep: EndpointId, list: &mut Vec<Awaited>) {}
}
