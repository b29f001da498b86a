//! Send admission: a connection takes more bytes if its outbox and its [credit](super::credit)
//! allow.

use std::os::fd::AsFd;

use uct_api::{Busy, LinkId, MAX_RESERVE};

use super::Mux;
use super::connection::{Connection, Output};
use super::link::{Deferred, Route};
use super::pool::Pool;
use crate::limits::{BUSY_BACKLOG, MAX_CHUNK, MAX_MESSAGE};
use crate::net::{ConnectionId, peer_rwnd};
use crate::wire::frame::{Control, OVERHEAD};

/// A zero-copy send waits for room rather than send a shorter chunk. Chunks that are cut to fit are
/// multiples of this, which keeps the rest of the source aligned.
const MIN_CHUNK: usize = 64 << 10;

impl Connection {
    /// Whether the outbox may grow at all.
    pub(super) fn can_queue(&self) -> bool {
        self.outbox.backlog() < BUSY_BACKLOG && !matches!(self.output, Output::Broken(_))
    }

    /// The credit. If `len` more bytes would leave little, this reads the peer's rwnd and may queue
    /// an ack request. If the credit is less than `len`, an ack is sure to come.
    fn room(&mut self, len: usize, pool: &mut Pool) -> usize {
        let end = self.outbox.end();
        if end + len as u64 > self.credit.check_at() {
            // In this order, an acknowledgement between the two calls only makes the edge too low.
            let edge = self.acknowledged() + peer_rwnd(self.socket.as_fd()).unwrap_or(0);
            if self.credit.update(edge, end, len) {
                self.outbox.push_control(Control::AckRequest(end), pool);
            }
        }
        self.credit.room(end)
    }

    /// Admits the next `len` bytes if there is room, and as many more as need no further check.
    fn make_room(&mut self, len: usize, pool: &mut Pool) -> bool {
        if !self.can_queue() || self.room(len, pool) < len {
            self.wanted = self.wanted.max(len);
            return false;
        }
        if len >= self.wanted {
            self.wanted = 0;
        }
        let end = self.outbox.end();
        let full = end + BUSY_BACKLOG.saturating_sub(self.outbox.backlog()) as u64;
        self.admitted = full.min(self.credit.check_at()).max(end + len as u64);
        true
    }

    /// The length of the next chunk of a send that has `rest` bytes left, if there is room for one.
    /// It leaves room for the other links' messages.
    pub(super) fn chunk_len(&mut self, rest: usize, pool: &mut Pool) -> Option<usize> {
        let kept = self.wanted.max(MIN_CHUNK + OVERHEAD) + OVERHEAD;
        let len = rest.min(MAX_CHUNK);
        let room = self.room(len + kept, pool).saturating_sub(kept);
        let len = if len <= room { len } else { room / MIN_CHUNK * MIN_CHUNK };
        (len > 0).then_some(len)
    }
}

impl Mux {
    pub(crate) fn reserve(&mut self, link: LinkId, len: usize) -> Result<(), Busy> {
        if len > MAX_RESERVE {
            return Ok(());
        }
        self.admit(link, len + (len / MAX_MESSAGE + 2) * OVERHEAD).map(drop)
    }

    /// The link's route, if it can take `len` bytes of frames now. If not, it will be told when to
    /// try again.
    #[inline]
    pub(super) fn admit(&mut self, id: LinkId, len: usize) -> Result<Route, Busy> {
        if let Some(route) = self.links.get(id).ok_or(Busy)?.clear_route()
            && let Some(connection) = self.connections.get(route.connection)
            && connection.outbox.end() + len as u64 <= connection.admitted
        {
            return Ok(route);
        }
        self.admit_slowly(id, len)
    }

    #[inline(never)]
    fn admit_slowly(&mut self, id: LinkId, len: usize) -> Result<Route, Busy> {
        let link = self.links.get_mut(id).ok_or(Busy)?;
        if let Some(route) = link.clear_route()
            && let Some(connection) = self.connections.get_mut(route.connection)
        {
            let has_room = connection.make_room(len, &mut self.pool);
            if !connection.outbox.is_empty() {
                // It may hold a new ack request.
                connection.mark_dirty(&mut self.dirty);
            }
            if has_room {
                return Ok(route);
            }
            if !link.was_busy {
                connection.waiting.push(id);
            }
        }
        link.was_busy = true;
        Err(Busy)
    }

    /// Tells the links that were busy if there is room again.
    pub(super) fn wake_waiting(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        let wanted = connection.wanted;
        if connection.waiting.is_empty()
            || !connection.can_queue()
            || connection.room(wanted, &mut self.pool) < wanted
        {
            return;
        }
        for id in connection.waiting.drain(..) {
            if self.links.get_mut(id).is_some_and(|link| std::mem::take(&mut link.was_busy)) {
                self.deferred.push_back(Deferred::Writable(id));
            }
        }
    }

    /// Handles an ack: the peer says that it has read our output up to `offset`.
    pub(super) fn on_ack(&mut self, id: ConnectionId, offset: u64) {
        if let Some(connection) = self.connections.get_mut(id) {
            let offset = offset.min(connection.outbox.written());
            connection.read_by_peer = connection.read_by_peer.max(offset);
            connection.credit.on_ack(offset);
            connection.mark_dirty(&mut self.dirty);
        }
        self.complete_flushes(id);
    }
}
