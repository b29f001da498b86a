//! The kernel's side: interfaces, sockets and what they know about a peer.

mod host;
mod liveness;
mod reactor;
mod socket;
#[allow(unsafe_code)]
mod sys;

pub(crate) use host::Host;
pub(crate) use liveness::Watchdog;
pub(crate) use reactor::{ConnectionId, DialId, PortId, Reactor, Source, VisitorId};
pub(crate) use socket::{Binding, Received, Socket};
pub(crate) use sys::interfaces;

#[cfg(test)]
mod tests;
