//! The worker's ports and listeners, and those who connect to them.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ucs_async::Interest;
use uct_api::{CallId, Error, ErrorKind, Identity, ListenerId};

use super::exchange::Exchange;
use super::port::{BoundPort, Port};
use super::visitor::{Progress, Stage, Visitor};
use super::{Established, Handover};
use crate::limits::{CALL_TIMEOUT, HELLO_GRACE, SILENT_GRACE, STRANGER_TIMEOUT};
use crate::net::{Binding, PortId, Reactor, Socket, Source, VisitorId};
use crate::session::Peer;
use crate::timeouts::Timeouts;
use crate::wire::handshake::Reason;

/// The most sockets to accept for one event.
const BATCH: usize = 64;
/// How long a port that cannot take a client is left alone. It stays readable, so it would spin.
const REST: Duration = Duration::from_millis(25);

/// What the transport must act on.
pub(crate) enum Arrival {
    /// A worker has shown our secret, and waits to be welcomed or refused.
    Worker(VisitorId, Peer),
    Call(ListenerId, CallId, SocketAddr, Vec<u8>),
    HungUp(ListenerId, CallId),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timeout {
    Port(PortId),
    Visitor(VisitorId),
}

pub(crate) struct Acceptor {
    identity: Identity,
    reactor: Arc<Reactor>,
    ports: BTreeMap<PortId, Port>,
    visitors: BTreeMap<VisitorId, Visitor>,
    pub(crate) timeouts: Timeouts<Timeout>,
    serial: u64,
}

impl Acceptor {
    pub(crate) fn new(identity: Identity, reactor: Arc<Reactor>, now: Instant) -> Self {
        let (ports, visitors) = Default::default();
        Self { identity, reactor, ports, visitors, timeouts: Timeouts::new(now), serial: 0 }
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
        self.ports.insert(id, Port::new(socket, listener));
        Ok(())
    }

    /// Closes a listener's port and turns its strangers away. Its calls still wait for an answer.
    pub(crate) fn stop(&mut self, listener: ListenerId) {
        let found = self.ports.iter().find(|(_, port)| port.listener == Some(listener));
        let Some((id, port)) = found.map(|(&id, _)| id).and_then(|id| self.ports.remove_entry(&id))
        else {
            return;
        };
        self.timeouts.cancel(Timeout::Port(id));
        port.strangers.into_iter().for_each(|stranger| self.refuse(stranger, Reason::Closing));
    }

    /// Closes every port, and turns every visitor away.
    pub(crate) fn close(&mut self) {
        self.ports.clear();
        while let Some(&id) = self.visitors.keys().next() {
            self.refuse(id, if self.is_call(id) { Reason::Rejected } else { Reason::Closing });
        }
    }

    /// Whether the visitor is a call that waits for its answer.
    pub(crate) fn is_call(&self, id: VisitorId) -> bool {
        self.visitors.get(&id).and_then(Visitor::called).is_some()
    }

    pub(crate) fn welcome(&mut self, id: VisitorId, answer: &[u8]) -> Option<Established> {
        self.remove(id)?.welcome(answer)
    }

    pub(crate) fn refuse(&mut self, id: VisitorId, reason: Reason) {
        if let Some(visitor) = self.remove(id) {
            visitor.exchange.refuse(reason);
        }
    }

    /// Takes a call out, for any worker to [`attach`](Self::attach).
    pub(crate) fn detach(&mut self, id: VisitorId) -> Option<Handover> {
        self.is_call(id).then(|| self.remove(id))?.map(Handover::new)
    }

    pub(crate) fn attach(&mut self, call: Handover) -> Result<CallId, Error> {
        self.serial += 1;
        let id = VisitorId(self.serial);
        self.visitors.insert(id, call.finish(id, self.identity, &self.reactor)?);
        self.timeouts.set(Timeout::Visitor(id), CALL_TIMEOUT);
        Ok(CallId(id.0))
    }

    /// Accepts the clients that wait at a port, as far as there is room for them.
    pub(crate) fn on_port(&mut self, id: PortId) {
        for _ in 0..BATCH {
            let Some(port) = self.ports.get_mut(&id) else { return };
            let (full, overdue) = (port.is_full(), port.overdue.first().copied());
            if full && overdue.is_none() {
                return self.rest(id);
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
                    return self.rest(id);
                }
            };
            if let Some(stranger) = overdue.filter(|_| needs_room) {
                self.refuse(stranger, Reason::Retry);
            }
        }
    }

    fn admit(&mut self, port_id: PortId, socket: Socket, from: SocketAddr) {
        self.serial += 1;
        let id = VisitorId(self.serial);
        let mut exchange = Exchange::new(socket, Source::Visitor(id));
        let (Some(port), Ok(())) = (self.ports.get_mut(&port_id), exchange.resume()) else {
            return exchange.refuse(Reason::Retry);
        };
        port.starved = false;
        port.strangers.insert(id);
        let (listener, stage) = (port.listener, Stage::Silent);
        self.visitors.insert(id, Visitor { exchange, from, port: Some(port_id), listener, stage });
        self.timeouts.set(Timeout::Visitor(id), SILENT_GRACE);
    }

    pub(crate) fn on_visitor(&mut self, id: VisitorId) -> Option<Arrival> {
        let visitor = self.visitors.get_mut(&id)?;
        match visitor.advance(id, self.identity) {
            Ok(Progress::Waiting) => None,
            Ok(Progress::Challenged) => {
                self.ports.get_mut(&visitor.port?)?.overdue.remove(&id);
                self.timeouts.set(Timeout::Visitor(id), HELLO_GRACE);
                None
            }
            Ok(Progress::Requested { peer, greeting }) => {
                let Some(listener) = visitor.listener else {
                    return Some(Arrival::Worker(id, peer));
                };
                let port = visitor.port?;
                self.release(port, id);
                self.timeouts.set(Timeout::Visitor(id), CALL_TIMEOUT);
                Some(Arrival::Call(listener, CallId(id.0), peer.address, greeting))
            }
            Err(reason) => self.dismiss(id, reason),
        }
    }

    pub(crate) fn on_timeout(&mut self, timeout: Timeout) -> Option<Arrival> {
        match timeout {
            Timeout::Port(id) => self.resume(id),
            Timeout::Visitor(id) if self.is_call(id) => {
                return self.dismiss(id, Reason::Unanswered);
            }
            Timeout::Visitor(id) => {
                if self.ports.get_mut(&self.visitors.get(&id)?.port?)?.overdue.insert(id) {
                    self.timeouts.set(timeout, STRANGER_TIMEOUT);
                } else {
                    self.refuse(id, Reason::Retry);
                }
            }
        }
        None
    }

    /// Turns a visitor away unasked, which the sink must hear of if it knows the visitor.
    fn dismiss(&mut self, id: VisitorId, reason: Reason) -> Option<Arrival> {
        let visitor = self.visitors.get(&id)?;
        let called = visitor.port.and(visitor.called());
        self.refuse(id, reason);
        Some(Arrival::HungUp(called?, CallId(id.0)))
    }

    fn remove(&mut self, id: VisitorId) -> Option<Visitor> {
        let visitor = self.visitors.remove(&id)?;
        self.timeouts.cancel(Timeout::Visitor(id));
        if let Some(port) = visitor.port {
            self.release(port, id);
        }
        Some(visitor)
    }

    /// Stops counting a visitor as a stranger, which makes room for the next.
    fn release(&mut self, port_id: PortId, id: VisitorId) {
        if let Some(port) = self.ports.get_mut(&port_id) {
            port.strangers.remove(&id);
            port.overdue.remove(&id);
            self.resume(port_id);
        }
    }

    fn rest(&mut self, id: PortId) {
        if let Some(port) = self.ports.get_mut(&id) {
            port.socket.unwatch();
            self.timeouts.set(Timeout::Port(id), REST);
        }
    }

    fn resume(&mut self, id: PortId) {
        let Some(port) = self.ports.get_mut(&id) else { return };
        match port.socket.watch(Source::Port(id), Some(Interest::READ)) {
            Ok(()) => self.timeouts.cancel(Timeout::Port(id)),
            Err(_) => self.rest(id),
        }
    }
}
