//! Adopting connections, opening links, and handling control frames.

use std::net::IpAddr;

use uct_api::{Error, ErrorKind, Hello, Identity, LinkId, Sink, Ticket};

use super::Mux;
use super::link::{ConnectArgs, Link, Route, State};
use crate::limits::MAX_BACKLOG;
use crate::net::{ConnectionId, DialId};
use crate::session::{Proof, Statement};
use crate::setup::Established;
use crate::wire::Channel;
use crate::wire::frame::Control;

const DECLINED: Error = Error::new(ErrorKind::Rejected, "the worker declined the link");
const ABORTED: Error = Error::new(ErrorKind::Reset, "the peer ended the link");
const UNREAD: Error = Error::new(ErrorKind::Limit, "the peer opens links but does not read");

impl Mux {
    /// Adopts a connection. It has no link yet.
    pub(crate) fn adopt(&mut self, established: Established) -> ConnectionId {
        let connection = self.connections.insert(established);
        if let Err(error) = connection.socket.end_handshake() {
            connection.fail(Error::os("setting a socket up", error));
        }
        // Serving it sends the rest of the handshake, and has its events reported under its new id.
        connection.mark_dirty(&mut self.dirty);
        self.by_worker.insert((connection.peer.id, connection.id));
        connection.id
    }

    /// A connection whose peer has proved to be this worker, and has an IP address that is wanted.
    pub(crate) fn connection_to(
        &self,
        worker: Identity,
        is_wanted: impl Fn(IpAddr) -> bool,
    ) -> Option<ConnectionId> {
        let claimants = (worker.id, ConnectionId(0))..=(worker.id, ConnectionId(usize::MAX));
        self.by_worker.range(claimants).map(|&(_, id)| id).find(|&id| {
            self.connections.get(id).is_some_and(|connection| {
                is_wanted(connection.peer.address.ip()) && connection.peer.is(worker)
            })
        })
    }

    /// Has a link wait for a dial. A link to a listener has no `args`.
    pub(crate) fn await_dial(&mut self, id: LinkId, dial: DialId, args: Option<ConnectArgs>) {
        self.enter(id, State::Dialling(dial)).args = args.map(Box::new);
    }

    /// Opens a link that has waited for this connection.
    pub(crate) fn open_waiting(&mut self, id: LinkId, connection: ConnectionId) {
        if let Some(args) = self.links.get_mut(id).and_then(|link| link.args.take()) {
            self.open(id, connection, *args);
        }
    }

    /// Sends the `Open` frame of a link.
    pub(crate) fn open(&mut self, id: LinkId, connection_id: ConnectionId, args: ConnectArgs) {
        let Some(connection) = self.connections.get_mut(connection_id) else { return };
        let (channel, ticket) = (connection.new_channel(id), args.ticket);
        let proof =
            connection.peer.session.prove(args.worker.secret, Statement::Link(channel, ticket));
        self.send_control(connection_id, Control::Open(channel, ticket, proof));
        let route = Route { connection: connection_id, channel };
        self.enter(id, State::Opening(route)).args = Some(Box::new(args));
    }

    /// Opens the link of an accepted connection request, on either side.
    pub(crate) fn open_cm_link(&mut self, id: LinkId, connection: ConnectionId) {
        self.establish(id, Route { connection, channel: Channel::CM });
    }

    fn establish(&mut self, id: LinkId, route: Route) {
        if let Some(connection) = self.connections.get_mut(route.connection) {
            connection.channels.insert(route.channel, id);
            self.enter(id, State::Open(route)).args = None;
            self.pass_patience_on(id);
            self.unblock(id);
        }
    }

    /// Moves a link into a state, and makes it first if it is new.
    fn enter(&mut self, id: LinkId, state: State) -> &mut Link {
        // A zero-copy send that changed connection could complete while the old one still reads it.
        if let Some(link) = self.links.get(id).filter(|link| link.zcopy.is_some()) {
            let stays = matches!(state, State::Open(route) if link.route() == Some(route));
            assert!(stays, "the link's id is in use");
        }
        let link = self.links.remove(id).unwrap_or_default();
        self.links.insert(id, Link { state, ..link })
    }

    /// Handles a control frame. An error ends the connection.
    pub(super) fn on_control(
        &mut self,
        id: ConnectionId,
        control: Control,
        sink: &mut dyn Sink,
    ) -> Result<(), Error> {
        let Some(connection) = self.connections.get(id) else { return Ok(()) };
        // A channel that is not known is one that we have aborted.
        let link_on = |channel| connection.channels.get(&channel).copied();
        match control {
            Control::Open(channel, ticket, proof) => {
                return self.on_open(Route { connection: id, channel }, ticket, proof, sink);
            }
            Control::Accept(channel) => {
                if let Some(link) = link_on(channel) {
                    self.establish(link, Route { connection: id, channel });
                }
            }
            Control::Decline(channel) | Control::Close(channel) => {
                let error = if control == Control::Close(channel) { ABORTED } else { DECLINED };
                let error = error.with_peer(connection.peer.address);
                if let Some(link) = link_on(channel) {
                    self.complete_flushes(id);
                    self.fail(link, error);
                }
            }
            Control::AckRequest(offset) => {
                if let Some(connection) = self.connections.get_mut(id) {
                    connection.ack_due = Some(offset);
                    connection.mark_dirty(&mut self.dirty);
                }
            }
            Control::Ack(offset) => self.on_ack(id, offset),
            Control::Padding => {}
            Control::Fin => {
                self.reopen_unaccepted(id);
                return Err(ABORTED);
            }
        }
        Ok(())
    }

    fn on_open(
        &mut self,
        route: Route,
        ticket: Ticket,
        proof: Proof,
        sink: &mut dyn Sink,
    ) -> Result<(), Error> {
        let Some(connection) = self.connections.get(route.connection) else { return Ok(()) };
        let (peer, channel) = (&connection.peer, route.channel);
        if proof != peer.session.prove(self.identity.secret, Statement::Link(channel, ticket)) {
            return Err(Error::protocol("the peer opened a link without our secret"));
        }
        if channel.opener() != peer.role || connection.channels.contains_key(&channel) {
            return Err(Error::protocol("the peer opened a channel that is not free"));
        }
        if connection.outbox.backlog() > MAX_BACKLOG {
            return Err(UNREAD);
        }
        self.events += 1;
        match sink.incoming(Hello::new(peer.id, ticket)) {
            Some(link) => {
                self.send_control(route.connection, Control::Accept(channel));
                self.establish(link, route);
            }
            None => self.send_control(route.connection, Control::Decline(channel)),
        }
        Ok(())
    }
}
