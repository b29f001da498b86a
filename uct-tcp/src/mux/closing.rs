//! How links and connections end.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use uct_api::{Error, ErrorKind, LinkId};

use super::Mux;
use super::connection::Phase;
use super::flush::Flushes;
use super::link::{Deferred, Link, State};
use crate::limits::{LINGER, MAX_RETRIES};
use crate::net::{ConnectionId, DialId, ack_state};
use crate::wire::frame::Control;

const CANCELLED: Error = Error::new(ErrorKind::Cancelled, "the link was aborted");
const SILENT: Error = Error::new(ErrorKind::TimedOut, "the peer's host does not answer");

impl Mux {
    /// Aborts a link, and returns the dial that it was waiting for, if any.
    pub(crate) fn abort(&mut self, id: LinkId) -> Option<DialId> {
        let link = self.links.remove(id)?;
        let (state, route) = (link.state, link.route());
        self.detach_link(id, link, CANCELLED);
        if let Some(route) = route {
            self.send_control(route.connection, Control::Close(route.channel));
        }
        self.deferred.push_back(Deferred::Drained(id));
        if let State::Dialling(dial) = state { Some(dial) } else { None }
    }

    /// Fails a link. It stays, as `Failed`, until it is aborted.
    pub(crate) fn fail(&mut self, id: LinkId, error: Error) {
        if let Some(link) = self.links.get_mut(id).map(std::mem::take) {
            self.detach_link(id, link, error);
            self.deferred.push_back(Deferred::Failed(id, error));
        }
    }

    /// Takes a link off its connection, and ends its operations with `error`.
    fn detach_link(&mut self, id: LinkId, link: Link, error: Error) {
        if let Some(route) = link.route()
            && let Some(connection) = self.connections.get_mut(route.connection)
        {
            connection.channels.remove(&route.channel);
            // This must come before the send's token completes and frees its source.
            connection.outbox.copy_borrowed(id);
            connection.phase = Phase::LinkEnded;
            self.mark_dirty(route.connection);
        }
        let tokens = link.zcopy.map(|zcopy| zcopy.token).into_iter().chain(link.flushes);
        self.deferred.extend(tokens.map(|token| Deferred::Completed(id, token, Err(error))));
    }

    /// Starts to close a connection that has lost its last link.
    pub(super) fn close_if_unused(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        if connection.phase != Phase::LinkEnded {
            return;
        }
        if !connection.channels.is_empty() {
            connection.phase = Phase::Open;
            return;
        }
        connection.phase = Phase::Closing;
        connection.flushes = Flushes::default();
        connection.outbox.push_control(Control::Fin, &mut self.pool);
        connection.is_detached = false;
        connection.waiting.clear();
        self.by_worker.remove(&(connection.peer.id, id));
        self.hot.release(id);
        self.buffer.release(id);
        self.timeouts.set(id, LINGER);
    }

    /// After the peer's FIN, moves the links that it has not accepted to those to be reopened.
    pub(super) fn reopen_unaccepted(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        connection.channels.retain(|_, &mut id| {
            let Some(link) = self.links.get_mut(id) else { return true };
            let Some(mut args) = link.args.take_if(|args| args.retries < MAX_RETRIES) else {
                return true;
            };
            args.retries += 1;
            link.state = State::Failed;
            self.to_reopen.push((id, *args));
            false
        });
    }

    /// Drops a connection, and fails its links.
    pub(super) fn end_connection(&mut self, id: ConnectionId, error: Error) {
        self.complete_flushes(id);
        let Some(connection) = self.connections.remove(id) else { return };
        self.by_worker.remove(&(connection.peer.id, id));
        self.hot.release(id);
        self.buffer.release(id);
        self.timeouts.cancel(id);
        for &link in connection.channels.values() {
            self.fail(link, error.with_peer(connection.peer.address));
        }
    }

    pub(crate) fn on_timeout(&mut self, id: ConnectionId) {
        match self.connections.get(id).map(|connection| connection.phase) {
            Some(Phase::Closing) => {
                self.write_last_of(id);
                self.end_connection(id, SILENT);
            }
            _ => self.poll_flushes(id),
        }
    }

    /// Fails the link if the peer's kernel has stopped acknowledging, and its connection too unless that is patient.
    pub(crate) fn keepalive(&mut self, id: LinkId, now: Instant, keepalive: Duration) {
        if let Some(route) = self.links.get(id).and_then(Link::route)
            && let Some(connection) = self.connections.get_mut(route.connection)
            && let Ok(info) = ack_state(connection.socket.as_fd())
            && connection.watchdog.is_dead(info, now, keepalive)
        {
            if !connection.is_patient {
                return connection.fail(SILENT);
            }
            let error = SILENT.with_peer(connection.peer.address);
            self.fail(id, error);
            self.send_control(route.connection, Control::Close(route.channel));
        }
    }

    pub(crate) fn be_patient(&mut self, id: LinkId) {
        if let Some(link) = self.links.get_mut(id) {
            link.is_patient = true;
        }
        self.pass_patience_on(id);
    }

    /// A connection that has had a patient link stays patient.
    pub(super) fn pass_patience_on(&mut self, id: LinkId) {
        if let Some(route) = self.links.get(id).filter(|link| link.is_patient).and_then(Link::route)
            && let Some(connection) = self.connections.get_mut(route.connection)
            && !std::mem::replace(&mut connection.is_patient, true)
        {
            connection.socket.be_patient();
        }
    }

    /// Gives the kernel all that was accepted, because no poll may follow. Later messages are written
    /// at once.
    pub(crate) fn write_last(&mut self) {
        self.gathers = false;
        self.burst += 1;
        let ids: Vec<_> = self.connections.iter_mut().map(|connection| connection.id).collect();
        for id in ids {
            self.write_last_of(id);
        }
    }

    fn write_last_of(&mut self, id: ConnectionId) {
        self.on_writable(id);
        self.write_out(id);
        let Some(connection) = self.connections.get(id) else { return };
        connection.socket.prepare_to_close(!connection.outbox.is_empty());
        self.on_writable(id);
        self.write_out(id);
    }
}
