//! The passive side: the worker's ports and listeners, and the sockets that they accept.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ucs_async::Interest;
use uct_api::{CallId, Error, ErrorKind, Identity, ListenerId};

use super::exchange::Exchange;
use super::incoming::{Incoming, Progress, Stage};
use super::port::{BoundPort, Port};
use super::{Established, Handover};
use crate::limits::{CALL_TIMEOUT, HELLO_GRACE, MAX_STRANGERS, SILENT_GRACE, STRANGER_TIMEOUT};
use crate::net::{Binding, IncomingId, PortId, Reactor, Socket, Source};
use crate::session::Peer;
use crate::timeouts::Timeouts;
use crate::wire::handshake::Reason;

/// The most sockets to accept for one event.
const BATCH: usize = 64;
/// How long a port that cannot accept stays out of the epoll set, where it would spin.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(25);

/// What the transport must act on.
pub(crate) enum AcceptEvent {
    /// A worker has proved our secret, and waits to be accepted or refused.
    Worker(IncomingId, Peer),
    Request(ListenerId, CallId, SocketAddr, Vec<u8>),
    Disconnected(ListenerId, CallId),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timeout {
    Port(PortId),
    Incoming(IncomingId),
}

pub(crate) struct Acceptor {
    identity: Identity,
    reactor: Arc<Reactor>,
    ports: BTreeMap<PortId, Port>,
    incoming: BTreeMap<IncomingId, Incoming>,
    pub(crate) timeouts: Timeouts<Timeout>,
    serial: u64,
}

impl Acceptor {
    pub(crate) fn new(identity: Identity, reactor: Arc<Reactor>, now: Instant) -> Self {
        let (ports, incoming) = Default::default();
        Self { identity, reactor, ports, incoming, timeouts: Timeouts::new(now), serial: 0 }
    }

    /// Starts to take workers' connections at one of the worker's own ports.
    pub(crate) fn open_port(&mut self, port: BoundPort) -> Result<(), Error> {
        self.add_port(port.listen()?, None)
    }

    pub(crate) fn listen(&mut self, id: ListenerId, at: SocketAddr) -> Result<SocketAddr, Error> {
        if self.ports.values().any(|port| port.listener == Some(id)) {
            return Err(Error::new(ErrorKind::InvalidInput, "the listener's id is in use"));
        }
        let failed = |error| Error::os("listening", error);
        let (socket, bound) = Socket::bind(&self.reactor, at, Binding::Listener).map_err(failed)?;
        socket.listen().map_err(failed)?;
        self.add_port(socket, Some(id)).map(|()| bound)
    }

    fn add_port(&mut self, mut socket: Socket, listener: Option<ListenerId>) -> Result<(), Error> {
        self.serial += 1;
        let id = PortId(self.serial);
        socket.watch(Source::Port(id), Some(Interest::READ))?;
        let (handshakes, overdue) = Default::default();
        self.ports.insert(id, Port { socket, listener, handshakes, overdue, starved: false });
        Ok(())
    }

    /// Closes a listener's port and its unfinished handshakes. Reported requests stay pending.
    pub(crate) fn stop(&mut self, listener: ListenerId) {
        let found = self.ports.iter().find(|(_, port)| port.listener == Some(listener));
        let Some((&id, _)) = found else { return };
        self.timeouts.cancel(Timeout::Port(id));
        for incoming in self.ports.remove(&id).into_iter().flat_map(|port| port.handshakes) {
            self.refuse(incoming, Reason::Closing);
        }
    }

    /// Closes every port, and refuses every incoming socket.
    pub(crate) fn close(&mut self) {
        self.ports.clear();
        while let Some(&id) = self.incoming.keys().next() {
            self.refuse(id, if self.is_pending(id) { Reason::Rejected } else { Reason::Closing });
        }
    }

    /// Whether the socket is a connection request that waits to be accepted or rejected.
    fn is_pending(&self, id: IncomingId) -> bool {
        self.incoming.get(&id).and_then(Incoming::pending_listener).is_some()
    }

    pub(crate) fn pending(&self, request: CallId) -> Option<IncomingId> {
        Some(IncomingId(request.0)).filter(|&id| self.is_pending(id))
    }

    pub(crate) fn accept(&mut self, id: IncomingId, data: &[u8]) -> Option<Established> {
        self.remove(id)?.accept(data)
    }

    pub(crate) fn refuse(&mut self, id: IncomingId, reason: Reason) {
        if let Some(incoming) = self.remove(id) {
            incoming.exchange.refuse(reason);
        }
    }

    /// Takes a request out, for any worker to [`attach`](Self::attach).
    pub(crate) fn detach(&mut self, request: CallId) -> Option<Handover> {
        self.remove(self.pending(request)?).map(Handover::new)
    }

    pub(crate) fn attach(&mut self, request: Handover) -> Result<CallId, Error> {
        self.serial += 1;
        let id = IncomingId(self.serial);
        self.incoming.insert(id, request.finish(id, self.identity, &self.reactor)?);
        self.timeouts.set(Timeout::Incoming(id), CALL_TIMEOUT);
        Ok(CallId(id.0))
    }

    /// Accepts the clients that wait at a port, as far as there is room for them.
    pub(crate) fn on_port(&mut self, id: PortId) {
        for _ in 0..BATCH {
            let Some(port) = self.ports.get_mut(&id) else { return };
            let full = port.handshakes.len() >= MAX_STRANGERS;
            let overdue = port.overdue.first().copied();
            if full && overdue.is_none() {
                return self.back_off(id);
            }
            let needs_room = match port.socket.accept() {
                Ok((socket, from)) => {
                    self.admit(id, socket, from);
                    full
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => false,
                Err(_) if overdue.is_some() => true,
                Err(error) => {
                    if !std::mem::replace(&mut port.starved, true) {
                        ucs_log::warn!("clients must wait: {}", Error::os("accepting", error));
                    }
                    return self.back_off(id);
                }
            };
            if let Some(oldest) = overdue.filter(|_| needs_room) {
                self.refuse(oldest, Reason::Retry);
            }
        }
    }

    fn admit(&mut self, port_id: PortId, socket: Socket, from: SocketAddr) {
        self.serial += 1;
        let id = IncomingId(self.serial);
        let mut exchange = Exchange::new(socket, Source::Incoming(id));
        let (Some(port), Ok(())) = (self.ports.get_mut(&port_id), exchange.resume()) else {
            return exchange.refuse(Reason::Retry);
        };
        port.starved = false;
        port.handshakes.insert(id);
        let (listener, stage) = (port.listener, Stage::Silent);
        self.incoming.insert(id, Incoming { exchange, from, port: Some(port_id), listener, stage });
        self.timeouts.set(Timeout::Incoming(id), SILENT_GRACE);
    }

    pub(crate) fn on_incoming(&mut self, id: IncomingId) -> Option<AcceptEvent> {
        let incoming = self.incoming.get_mut(&id)?;
        match incoming.advance(id, self.identity) {
            Ok(Progress::Waiting) => None,
            Ok(Progress::Challenged) => {
                self.ports.get_mut(&incoming.port?)?.overdue.remove(&id);
                self.timeouts.set(Timeout::Incoming(id), HELLO_GRACE);
                None
            }
            Ok(Progress::Requested { peer, data }) => {
                let Some(listener) = incoming.listener else {
                    return Some(AcceptEvent::Worker(id, peer));
                };
                let port = incoming.port?;
                self.release(port, id);
                self.timeouts.set(Timeout::Incoming(id), CALL_TIMEOUT);
                Some(AcceptEvent::Request(listener, CallId(id.0), peer.address, data))
            }
            Err(reason) => self.disconnect(id, reason),
        }
    }

    pub(crate) fn on_timeout(&mut self, timeout: Timeout) -> Option<AcceptEvent> {
        match timeout {
            Timeout::Port(id) => self.resume(id),
            Timeout::Incoming(id) if self.is_pending(id) => {
                return self.disconnect(id, Reason::TimedOut);
            }
            Timeout::Incoming(id) => {
                if self.ports.get_mut(&self.incoming.get(&id)?.port?)?.overdue.insert(id) {
                    self.timeouts.set(timeout, STRANGER_TIMEOUT);
                } else {
                    self.refuse(id, Reason::Retry);
                }
            }
        }
        None
    }

    /// Refuses a socket on our own account. If its request was reported, so is the disconnect.
    fn disconnect(&mut self, id: IncomingId, reason: Reason) -> Option<AcceptEvent> {
        let incoming = self.incoming.get(&id)?;
        let listener = incoming.port.and(incoming.pending_listener());
        self.refuse(id, reason);
        Some(AcceptEvent::Disconnected(listener?, CallId(id.0)))
    }

    fn remove(&mut self, id: IncomingId) -> Option<Incoming> {
        let incoming = self.incoming.remove(&id)?;
        self.timeouts.cancel(Timeout::Incoming(id));
        if let Some(port) = incoming.port {
            self.release(port, id);
        }
        Some(incoming)
    }

    /// Stops counting a socket against its port's limit, which makes room for the next.
    fn release(&mut self, port_id: PortId, id: IncomingId) {
        if let Some(port) = self.ports.get_mut(&port_id) {
            port.handshakes.remove(&id);
            port.overdue.remove(&id);
            self.resume(port_id);
        }
    }

    fn back_off(&mut self, id: PortId) {
        if let Some(port) = self.ports.get_mut(&id) {
            port.socket.unwatch();
            self.timeouts.set(Timeout::Port(id), ACCEPT_BACKOFF);
        }
    }

    fn resume(&mut self, id: PortId) {
        let Some(port) = self.ports.get_mut(&id) else { return };
        match port.socket.watch(Source::Port(id), Some(Interest::READ)) {
            Ok(()) => self.timeouts.cancel(Timeout::Port(id)),
            Err(_) => self.back_off(id),
        }
    }
}
