//! What goes into the [`Wireup`](crate::Wireup), and what comes out.
//!
//! Unless an endpoint is multipath, it has at most one lane on each transport, so the two name a lane.

use std::net::SocketAddr;
use std::time::Instant;

use uct_api::{
    CallId, EndpointId, Error, Identity, LinkId, PairId, Remote, Ticket, Transport, TransportId,
    WorkerId,
};

use crate::PathCommand;

/// Names a connection request that a transport's connection manager has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId {
    /// The transport.
    pub manager: TransportId,
    /// Its name for the request.
    pub id: CallId,
}

/// Where a lane is to lead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// The worker.
    pub identity: Identity,
    /// Its address on the lane's transport.
    pub address: Vec<u8>,
    /// What tells it whose lane this is.
    pub ticket: Ticket,
}

impl Target {
    /// Has a transport open `link` there.
    ///
    /// # Errors
    /// If it is clear at once that the peer cannot be reached, or a resource is lacking.
    pub fn connect(&self, transport: &mut dyn Transport, link: LinkId) -> Result<(), Error> {
        transport.connect(link, Remote::new(self.identity, &self.address), self.ticket)
    }
}

/// What happens to an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// The program closes it gracefully, by this deadline.
    Close(Option<Instant>),
    /// The program closes it by force.
    Force,
    /// The program has dropped its handle, which closes it gracefully too.
    Dropped,
    /// The peer broke a protocol, or the worker gives the endpoint up.
    Failed(Error),
    /// The peer's FIN has come.
    Fin,
    /// The time of [`Command::SetDeadline`] has passed.
    Deadline,
    /// The result of [`Command::Connect`], `Dial` or `Accept`. After an error the lane does not exist.
    Opened(TransportId, Result<(), Error>),
    /// The server has accepted our connection request. This is the first byte of its private data.
    Accepted(TransportId, Option<u8>),
    /// The lane's flush for [`Command::Confirm`] or `Flush` has succeeded.
    Flushed(TransportId),
    /// The lane is broken.
    LaneFailed(TransportId, Error),
    /// The transport is done with a lane that was aborted.
    LaneDrained(TransportId),
    /// [`Command::End`] is done.
    Ended {
        /// Whether any send had not been delivered.
        lost_sends: bool,
        /// What a reader of the peer's stream is to be told.
        cause: Error,
    },
}

/// What the worker must do, in the order given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Add a lane by connecting to a worker.
    Connect(EndpointId, TransportId, Target),
    /// Add a lane by sending a connection request, with this private data.
    Dial(EndpointId, TransportId, SocketAddr, Vec<u8>),
    /// Add a lane by accepting a connection request, with this byte of private data.
    Accept(EndpointId, RequestId, u8),
    /// Turn a connection request down.
    Reject(RequestId),
    /// Flush the lane, to learn that the peer has taken it.
    Confirm(EndpointId, TransportId),
    /// Make this the ordered lane, and start to send.
    LaneUp(EndpointId, TransportId),
    /// Abort the lane.
    LaneDown(EndpointId, TransportId),
    /// Have the transport check that the lane's peer is alive.
    Keepalive(EndpointId, TransportId),
    /// Take no more operations.
    Seal(EndpointId),
    /// Once all operations are over, send a FIN and flush the ordered lane.
    Flush(EndpointId),
    /// This is the error for whatever is left, and for whatever is asked from now on.
    Fail(EndpointId, Error),
    /// The endpoint has no lane left: fail its operations.
    End(EndpointId),
    /// Tell whoever waits for its end: its [outcome](crate::Connection::outcome) is final.
    Closed(EndpointId),
    /// Nothing more can come from the peer's endpoint of this pair.
    PairEnded(PairId, Error),
    /// Nothing more can come from this worker: no endpoint to it or from it is left.
    PeerGone(WorkerId, Error),
    /// Nobody can read what has come on this endpoint, or will.
    Abandon(EndpointId, PairId),
    /// Both endpoints of this pair are gone, and it will have no others.
    Forget(PairId),
    /// Start or stop polling a transport: it has got its first lane, or lost its last.
    Poll(TransportId, bool),
    /// Give [`Input::Deadline`] at this time, in place of any earlier one.
    SetDeadline(EndpointId, Option<Instant>),
    /// Call [`Wireup::keepalive`](crate::Wireup::keepalive) at this time.
    PlanKeepalive(Instant),
    /// Do this to the lanes of a multipath endpoint.
    Path(EndpointId, PathCommand),
    /// Give [`PathEvent::Tick`](crate::PathEvent::Tick) to the watched endpoints at this time.
    PlanTick(Instant),
}
