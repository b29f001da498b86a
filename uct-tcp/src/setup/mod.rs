//! From a socket address to an established connection, on both sides.

mod acceptor;
mod attempt;
mod dialler;
mod exchange;
mod handover;
mod incoming;
mod port;

pub(crate) use acceptor::{AcceptEvent, Acceptor};
pub(crate) use attempt::Target;
pub(crate) use dialler::{Dialled, Dialler};
pub(crate) use handover::{Handover, NO_REQUEST};
pub(crate) use port::BoundPort;

use crate::net::Socket;
use crate::session::Peer;

/// A connection whose handshake is over.
pub(crate) struct Established {
    pub(crate) socket: Socket,
    pub(crate) peer: Peer,
    /// The end of our side of the handshake, which must go out before any frame.
    pub(crate) unsent: Vec<u8>,
}

#[cfg(test)]
mod tests;
