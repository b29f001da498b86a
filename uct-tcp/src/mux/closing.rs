//! How links and connections end.

use std::time::{Duration, Instant};

use uct_api::{Error, ErrorKind, LinkId};

use super::Mux;
use super::connection::Phase;
use super::flush::Flushes;
use super::link::{Link, Notice, State};
use crate::limits::{LINGER, MAX_RETRIES};
use crate::net::{ConnectionId, DialId};
use crate::wire::frame::Control;

const CANCELLED: Error = Error::new(ErrorKind::Cancelled, "the link was aborted");
const SILENT: Error = Error::new(ErrorKind::TimedOut, "the peer's host does not answer");

impl Mux {
    /// Aborts a link, and returns the dial that it was waiting for, if any.
    pub(crate) fn abort(&mut self, id: LinkId) -> Option<DialId> {
        let link = self.links.remove(id)?;
        let (state, route) = (link.state, link.route());
        self.wind_up(id, link, CANCELLED);
        if let Some(route) = route {
            self.send_control(route.connection, Control::Close(route.channel));
        }
        self.notices.push_back(Notice::Drained(id));
        if let State::Dialling(dial) = state { Some(dial) } else { None }
    }

    /// Fails a link. It stays, as `Failed`, until it is aborted.
    pub(crate) fn fail(&mut self, id: LinkId, error: Error) {
        if let Some(link) = self.links.get_mut(id).map(std::mem::take) {
            self.wind_up(id, link, error);
            self.notices.push_back(Notice::Failed(id, error));
        }
    }

    /// Takes a link off its connection, and ends its operations with `error`.
    fn wind_up(&mut self, id: LinkId, link: Link, error: Error) {
        if let Some(route) = link.route()
            && let Some(connection) = self.connections.get_mut(route.connection)
        {
            connection.channels.remove(&route.channel);
            // This must come before the stream's token completes, which frees its source.
            connection.outbox.end_loan(id);
            connection.phase = Phase::Thinned;
            self.mark_dirty(route.connection);
        }
        let tokens = link.stream.map(|stream| stream.token).into_iter().chain(link.flushes);
        self.notices.extend(tokens.map(|token| Notice::Completed(id, token, Err(error))));
    }

    /// Starts to close a connection that has lost its last link.
    pub(super) fn close_if_unused(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        if connection.phase != Phase::Thinned {
            return;
        }
        if !connection.channels.is_empty() {
            connection.phase = Phase::Open;
            return;
        }
        (connection.phase, connection.flushes) = (Phase::Closing, Flushes::default());
        connection.outbox.push_control(Control::Goodbye, &mut self.pool);
        connection.is_detached = false;
        connection.waiting.clear();
        self.by_worker.remove(&(connection.peer.id, id));
        self.hot.release(id);
        self.buffer.release(id);
        self.timeouts.set(id, LINGER);
    }

    /// Takes the links that the peer has not accepted off a connection that it has left in order.
    pub(super) fn rescue_unaccepted(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        connection.channels.retain(|_, &mut id| {
            let Some(link) = self.links.get_mut(id) else { return true };
            let Some(mut intent) = link.intent.take_if(|intent| intent.retries < MAX_RETRIES)
            else {
                return true;
            };
            intent.retries += 1;
            link.state = State::Failed;
            self.orphans.push((id, *intent));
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
            _ => self.look_again(id),
        }
    }

    /// Breaks the link's connection off if the peer's kernel has stopped answering.
    pub(crate) fn keepalive(&mut self, id: LinkId, now: Instant, keepalive: Duration) {
        if let Some(route) = self.links.get(id).and_then(Link::route)
            && let Some(connection) = self.connections.get_mut(route.connection)
            && let Ok(vitals) = connection.socket.vitals()
            && connection.watchdog.is_dead(vitals, now, keepalive)
        {
            connection.break_off(SILENT);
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
        self.pump(id);
        let Some(connection) = self.connections.get(id) else { return };
        connection.socket.prepare_to_close(!connection.outbox.is_empty());
        self.on_writable(id);
        self.pump(id);
    }
}
