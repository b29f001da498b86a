//! From the caller to the socket.
//!
//! The first message of a burst is written at once, for latency. The others are gathered until the
//! next poll, or until there are enough to be worth a system call.

use std::net::Shutdown;

use rustix::io::Errno;
use uct_api::{Busy, Error, Header, LinkId, Slot, Token};

use super::connection::{Connection, Output, Phase};
use super::link::{Link, Notice, Route, Stream};
use super::{Borrowed, Mux};
use crate::limits::{MAX_CHUNK, MAX_MESSAGE};
use crate::net::ConnectionId;
use crate::wire::frame::{self, Chunk, Control};

/// Gathered messages are written once they come to this many bytes.
const GATHER: usize = 128 << 10;
/// From this length, a payload that is due to be written is not copied first.
const WRITE_THROUGH: usize = 4 << 10;
/// The most writes for one connection in one poll. A fast peer could otherwise keep us for ever.
const WRITES_PER_TURN: usize = 4;

impl Connection {
    /// Whether the outbox should be written now, if it grew by `extra` bytes.
    #[inline]
    fn is_due(&self, burst: u64, extra: usize) -> bool {
        (self.burst != burst || self.outbox.backlog() + extra >= GATHER) && self.is_flowing()
    }

    /// Takes note of how a write ended. One that left something behind has filled the socket.
    fn after_write(&mut self, error: Option<Errno>) {
        match error {
            Some(errno) => self.break_off(Error::os("sending", errno)),
            None if self.outbox.is_empty() => {}
            None => self.output = Output::Stalled,
        }
    }
}

impl Mux {
    #[inline]
    pub(crate) fn send(
        &mut self,
        link: LinkId,
        header: Header,
        payload: &[u8],
    ) -> Result<(), Busy> {
        assert!(payload.len() <= MAX_MESSAGE, "the message is longer than max_message");
        let route = self.admit(link)?;
        let connection = self.connections.get_mut(route.connection).ok_or(Busy)?;
        let head = frame::message_head(route.channel, header, payload.len());
        let is_due = connection.is_due(self.burst, payload.len());
        if is_due && payload.len() >= WRITE_THROUGH && !connection.outbox.has_loan() {
            let result =
                connection.outbox.write_through(&connection.socket, head, payload, &mut self.pool);
            connection.after_write(result.err());
        } else {
            connection.outbox.push_message(head, payload, &mut self.pool);
        }
        if is_due {
            self.write_now(route.connection);
        } else {
            connection.mark_dirty(&mut self.dirty);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn send_with(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        assert!(capacity <= MAX_MESSAGE, "the slot is longer than max_message");
        let route = self.admit(link)?;
        let connection = self.connections.get_mut(route.connection).ok_or(Busy)?;
        connection.outbox.push_filled((route.channel, header), capacity, fill, &mut self.pool);
        if connection.is_due(self.burst, 0) {
            self.write_now(route.connection);
        } else {
            connection.mark_dirty(&mut self.dirty);
        }
        Ok(())
    }

    pub(crate) fn stream(
        &mut self,
        id: LinkId,
        header: Header,
        source: Borrowed,
        token: Token,
    ) -> Result<(), Busy> {
        assert!(!source.is_empty(), "a stream is never empty");
        let route = self.admit(id)?;
        let connection = self.connections.get_mut(route.connection).ok_or(Busy)?;
        self.links.get_mut(id).ok_or(Busy)?.stream = Some(Stream { token, header, rest: source });
        connection.streams.push_back(id);
        self.write_now(route.connection);
        Ok(())
    }

    /// The link's route, if it can take a frame now. If not, it will be told when to try again.
    #[inline]
    fn admit(&mut self, id: LinkId) -> Result<Route, Busy> {
        let link = self.links.get_mut(id).ok_or(Busy)?;
        if let Some(route) = link.clear_route()
            && let Some(connection) = self.connections.get_mut(route.connection)
        {
            if connection.has_room() {
                return Ok(route);
            }
            if !link.was_busy {
                connection.waiting.push(id);
            }
        }
        link.was_busy = true;
        Err(Busy)
    }

    pub(super) fn send_control(&mut self, id: ConnectionId, control: Control) {
        if let Some(connection) = self.connections.get_mut(id) {
            connection.outbox.push_control(control, &mut self.pool);
            connection.mark_dirty(&mut self.dirty);
        }
    }

    fn write_now(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.get_mut(id) {
            connection.burst = self.burst;
            self.hot.expect_reply(id);
            self.pump(id);
        }
    }

    /// Writes what the connection has, for as long as the socket takes it and its turn lasts.
    pub(super) fn pump(&mut self, id: ConnectionId) {
        for _ in 0..WRITES_PER_TURN {
            self.queue_chunk(id);
            let Some(connection) = self.connections.get_mut(id) else { return };
            if !connection.is_flowing() || connection.outbox.is_empty() {
                break;
            }
            let result = connection.outbox.write(&connection.socket, &mut self.pool);
            connection.after_write(result.err());
            if let Ok(Some(link)) = result {
                self.after_chunk(id, link);
            }
        }
        let Some(connection) = self.connections.get_mut(id) else { return };
        if connection.is_flowing()
            && !(connection.streams.is_empty() && connection.outbox.is_empty())
        {
            connection.mark_dirty(&mut self.dirty);
        }
        if connection.phase == Phase::Closing && connection.outbox.is_empty() {
            connection.socket.shut_down(Shutdown::Write);
        }
        if connection.has_room() {
            for id in connection.waiting.drain(..) {
                if self.links.get_mut(id).is_some_and(|link| std::mem::take(&mut link.was_busy)) {
                    self.notices.push_back(Notice::Writable(id));
                }
            }
        }
        self.watch(id);
    }

    /// Gives the outbox a chunk of the stream whose turn it is, if it has none and can write.
    fn queue_chunk(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        while connection.is_flowing()
            && !connection.outbox.has_loan()
            && let Some(link) = connection.streams.pop_front()
        {
            if let Some(state) = self.links.get_mut(link)
                && let (Some(Route { channel, .. }), Some(stream)) =
                    (state.route(), &mut state.stream)
            {
                let body = stream.rest.take_front(MAX_CHUNK);
                let chunk = Chunk { channel, header: stream.header, len: body.len() };
                connection.outbox.push_chunk(link, chunk, body, &mut self.pool);
            }
        }
    }

    /// Completes the link's stream, or sends it to the back of the queue.
    fn after_chunk(&mut self, connection: ConnectionId, id: LinkId) {
        let Some(Link { stream, .. }) = self.links.get_mut(id) else { return };
        if let Some(stream) = stream.take_if(|stream| stream.rest.is_empty()) {
            self.notices.push_back(Notice::Completed(id, stream.token, Ok(())));
            self.unblock(id);
        } else if let Some(connection) = self.connections.get_mut(connection) {
            connection.streams.push_back(id);
        }
    }

    /// Lets go on what waited for the link to open, or for its stream to end.
    pub(super) fn unblock(&mut self, id: LinkId) {
        if self.links.get_mut(id).is_some_and(|link| std::mem::take(&mut link.was_busy)) {
            self.notices.push_back(Notice::Writable(id));
        }
        self.mark_flushes(id);
    }

    /// Epoll has found room in a socket.
    pub(crate) fn on_writable(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.get_mut(id)
            && connection.output == Output::Stalled
        {
            connection.output = Output::Flowing;
            connection.mark_dirty(&mut self.dirty);
        }
    }
}
