//! From the caller to the socket.
//!
//! The first message of a burst is written at once, for latency. The others are gathered until the
//! next poll, or until there are enough to be worth a system call.

use std::net::Shutdown;

use rustix::io::Errno;
use uct_api::{Busy, Error, Header, LinkId, Slot, Token};

use super::connection::{Connection, Output, Phase};
use super::link::{Deferred, Link, Route, ZcopySend};
use super::pool::Pool;
use super::{Borrowed, Mux};
use crate::limits::MAX_CHUNK;
use crate::limits::MAX_MESSAGE;
use crate::net::ConnectionId;
use crate::wire::frame::{self, Chunk, Control, OVERHEAD};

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

    /// Replies to the peer's last ack request. A full outbox delays that, which bounds the acks
    /// that a peer can pile up by not reading.
    #[inline]
    fn send_ack(&mut self, pool: &mut Pool) {
        if let Some(offset) = self.ack_due
            && self.can_queue()
            && self.phase != Phase::Closing
        {
            self.ack_due = None;
            self.outbox.push_control(Control::Ack(offset), pool);
        }
    }

    /// Records the result of a write. A partial write means that the socket is full.
    fn after_write(&mut self, error: Option<Errno>) {
        match error {
            Some(errno) => self.fail(Error::os("sending", errno)),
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
        let route = self.admit(link, OVERHEAD + payload.len())?;
        let connection = self.connections.get_mut(route.connection).ok_or(Busy)?;
        let head = frame::message_head(route.channel, header, payload.len());
        let is_due = connection.is_due(self.burst, payload.len());
        if is_due && payload.len() >= WRITE_THROUGH && !connection.outbox.is_borrowing() {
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
        let route = self.admit(link, OVERHEAD + capacity)?;
        let connection = self.connections.get_mut(route.connection).ok_or(Busy)?;
        connection.outbox.push_filled((route.channel, header), capacity, fill, &mut self.pool);
        if connection.is_due(self.burst, 0) {
            self.write_now(route.connection);
        } else {
            connection.mark_dirty(&mut self.dirty);
        }
        Ok(())
    }

    pub(crate) fn send_zcopy(
        &mut self,
        id: LinkId,
        header: Header,
        source: Borrowed,
        token: Token,
    ) -> Result<(), Busy> {
        assert!(!source.is_empty(), "a zero-copy send is never empty");
        let route = self.admit(id, OVERHEAD)?;
        let connection = self.connections.get_mut(route.connection).ok_or(Busy)?;
        self.links.get_mut(id).ok_or(Busy)?.zcopy = Some(ZcopySend { token, header, rest: source });
        connection.zcopy_queue.push_back(id);
        self.write_now(route.connection);
        Ok(())
    }

    pub(super) fn send_control(&mut self, id: ConnectionId, control: Control) {
        if let Some(connection) = self.connections.get_mut(id) {
            connection.outbox.push_control(control, &mut self.pool);
            connection.mark_dirty(&mut self.dirty);
        }
    }

    fn write_now(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.get_mut(id) {
            if self.gathers {
                connection.burst = self.burst;
            }
            self.hot.expect_reply(id);
            self.write_out(id);
        }
    }

    /// Writes what the connection has, for as long as the socket takes it and its turn lasts.
    pub(super) fn write_out(&mut self, id: ConnectionId) {
        let mut turn_is_over = true;
        for _ in 0..WRITES_PER_TURN {
            self.queue_chunk(id);
            let Some(connection) = self.connections.get_mut(id) else { return };
            connection.send_ack(&mut self.pool);
            if !connection.is_flowing() || connection.outbox.is_empty() {
                turn_is_over = false;
                break;
            }
            let result = connection.outbox.write(&connection.socket, &mut self.pool);
            connection.after_write(result.err());
            if let Ok(Some(link)) = result {
                self.after_chunk(id, link);
            }
        }
        self.wake_waiting(id);
        let Some(connection) = self.connections.get_mut(id) else { return };
        // A remaining zero-copy send waits for credit, unless its turn has run out.
        if connection.is_flowing() && (turn_is_over || !connection.outbox.is_empty()) {
            connection.mark_dirty(&mut self.dirty);
        }
        if connection.phase == Phase::Closing && connection.outbox.is_empty() {
            connection.socket.shut_down(Shutdown::Write);
        }
        self.watch(id);
    }

    /// Gives the outbox a chunk of the send whose turn it is, if it has none and there is room.
    fn queue_chunk(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        while connection.is_flowing()
            && !connection.outbox.is_borrowing()
            && let Some(&link) = connection.zcopy_queue.front()
        {
            if let Some(state) = self.links.get_mut(link)
                && let (Some(Route { channel, .. }), Some(zcopy)) =
                    (state.route(), &mut state.zcopy)
            {
                let Some(len) =
                    connection.chunk_len(zcopy.rest.writable_len(MAX_CHUNK), &mut self.pool)
                else {
                    return;
                };
                let body = zcopy.rest.take_front(len);
                let chunk = Chunk { channel, header: zcopy.header, len };
                connection.outbox.push_chunk(link, chunk, body, &mut self.pool);
            }
            connection.zcopy_queue.pop_front();
        }
    }

    /// Completes the link's zero-copy send, or moves it to the back of the queue.
    fn after_chunk(&mut self, connection: ConnectionId, id: LinkId) {
        let Some(Link { zcopy, .. }) = self.links.get_mut(id) else { return };
        if let Some(zcopy) = zcopy.take_if(|zcopy| zcopy.rest.is_empty()) {
            self.deferred.push_back(Deferred::Completed(id, zcopy.token, Ok(())));
            self.unblock(id);
        } else if let Some(connection) = self.connections.get_mut(connection) {
            connection.zcopy_queue.push_back(id);
        }
    }

    /// Resumes the sends and flushes that waited for the link to open or its zero-copy send to end.
    pub(super) fn unblock(&mut self, id: LinkId) {
        if self.links.get_mut(id).is_some_and(|link| std::mem::take(&mut link.was_busy)) {
            self.deferred.push_back(Deferred::Writable(id));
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
