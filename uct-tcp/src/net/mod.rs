//! The kernel's side: interfaces, sockets and what they know about a peer.

mod host;
mod liveness;
mod nic;
mod paths;
mod reactor;
mod socket;
#[allow(unsafe_code)]
mod sys;

pub(crate) use host::Host;
pub(crate) use liveness::Watchdog;
pub(crate) use paths::source_for;
pub(crate) use reactor::{ConnectionId, DialId, IncomingId, PortId, Reactor, Source};
pub(crate) use socket::{Binding, Received, Socket};
pub(crate) use sys::{ack_state, interfaces, peer_rwnd, unacknowledged};

#[cfg(test)]
mod tests;
