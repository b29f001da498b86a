//! What a connection has yet to write.
//!
//! ```text
//!          written │ before the body │ after the body
//! bytes:  ─────────┼─────────────────┬────────────────
//!                start               └── at most one chunk's body, still in the sender's buffer
//! ```

use rustix::io::Errno;
use uct_api::{Header, LinkId, Slot};

use super::Borrowed;
use super::pool::Pool;
use crate::net::Socket;
use crate::wire::Channel;
use crate::wire::frame::{self, Chunk, Control, HEAD};

/// The unwritten part of a chunk's body.
struct BorrowedChunk {
    link: LinkId,
    body: Borrowed,
    /// Where among the outbox's own bytes it belongs.
    at: usize,
}

pub(super) struct Outbox {
    bytes: Vec<u8>,
    start: usize,
    borrowed: Option<BorrowedChunk>,
    written: u64,
}

impl Outbox {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, start: 0, borrowed: None, written: 0 }
    }

    /// How many bytes of its own the outbox holds.
    #[inline]
    pub(super) fn backlog(&self) -> usize {
        self.bytes.len() - self.start
    }

    pub(super) fn is_borrowing(&self) -> bool {
        self.borrowed.is_some()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.backlog() == 0 && !self.is_borrowing()
    }

    /// How many bytes the kernel has ever taken.
    pub(super) fn written(&self) -> u64 {
        self.written
    }

    /// What [`written`](Self::written) will be once the outbox is empty.
    #[inline]
    pub(super) fn end(&self) -> u64 {
        let body = self.borrowed.as_ref().map_or(0, |borrowed| borrowed.body.len());
        self.written + (self.backlog() + body) as u64
    }

    pub(super) fn push_control(&mut self, control: Control, pool: &mut Pool) {
        pool.supply(&mut self.bytes);
        control.encode(&mut self.bytes);
    }

    #[inline]
    pub(super) fn push_message(&mut self, head: [u8; HEAD], payload: &[u8], pool: &mut Pool) {
        pool.supply(&mut self.bytes);
        self.bytes.reserve(HEAD + payload.len());
        self.bytes.extend_from_slice(&head);
        self.bytes.extend_from_slice(payload);
    }

    /// Adds the message that `fill` makes. If that panics, the outbox is as it was.
    #[inline]
    pub(super) fn push_filled(
        &mut self,
        (channel, header): (Channel, Header),
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
        pool: &mut Pool,
    ) {
        pool.supply(&mut self.bytes);
        let mut guard = Rollback { keep: self.bytes.len(), bytes: &mut self.bytes };
        guard.bytes.extend_from_slice(&[0; HEAD]);
        let len = Slot::append(guard.bytes, capacity, fill);
        guard.bytes[guard.keep..][..HEAD]
            .copy_from_slice(&frame::message_head(channel, header, len));
        guard.keep = guard.bytes.len();
    }

    /// Adds the head of a frame whose body the kernel will copy from the caller's memory.
    fn push_padded(&mut self, head: [u8; HEAD], pool: &mut Pool) {
        self.push_control(Control::Padding, pool);
        self.bytes.extend_from_slice(&head);
    }

    /// Adds a chunk without copying its body. No other chunk may be borrowed.
    pub(super) fn push_chunk(
        &mut self,
        link: LinkId,
        chunk: Chunk,
        body: Borrowed,
        pool: &mut Pool,
    ) {
        debug_assert!(!self.is_borrowing() && chunk.len == body.len());
        self.push_padded(chunk.head(), pool);
        self.borrowed = Some(BorrowedChunk { link, body, at: self.bytes.len() });
    }

    /// Stops using `link`'s memory. The peer expects the rest of the chunk, so that is copied.
    pub(super) fn copy_borrowed(&mut self, link: LinkId) {
        if let Some(borrowed) = self.borrowed.take_if(|borrowed| borrowed.link == link) {
            let after = self.bytes.split_off(borrowed.at);
            borrowed.body.bytes().append_to(&mut self.bytes);
            self.bytes.extend_from_slice(&after);
        }
    }

    /// Writes as much as the socket takes. If that finishes a chunk, returns its link.
    #[inline]
    pub(super) fn write(
        &mut self,
        socket: &Socket,
        pool: &mut Pool,
    ) -> Result<Option<LinkId>, Errno> {
        let Some(borrowed) = &mut self.borrowed else {
            let len = socket.write(&self.bytes[self.start..])?;
            self.written += len as u64;
            self.advance(len, pool);
            return Ok(None);
        };
        let (before, after) = (&self.bytes[self.start..borrowed.at], &self.bytes[borrowed.at..]);
        let len = socket.write_parts(before, borrowed.body.bytes(), after)?;
        let taken = borrowed.body.take_front(len.saturating_sub(before.len())).len();
        let finished = self.borrowed.take_if(|borrowed| borrowed.body.is_empty());
        self.written += len as u64;
        self.advance(len - taken, pool);
        Ok(finished.map(|borrowed| borrowed.link))
    }

    /// Writes the backlog and then a message, and copies only what the socket does not take. No
    /// chunk may be borrowed.
    pub(super) fn write_through(
        &mut self,
        socket: &Socket,
        head: [u8; HEAD],
        payload: &[u8],
        pool: &mut Pool,
    ) -> Result<(), Errno> {
        debug_assert!(!self.is_borrowing());
        self.push_padded(head, pool);
        let len = socket.write_parts(&self.bytes[self.start..], payload.into(), &[])?;
        let own = len.min(self.backlog());
        self.bytes.extend_from_slice(&payload[len - own..]);
        self.written += len as u64;
        self.advance(own, pool);
        Ok(())
    }

    #[inline]
    fn advance(&mut self, len: usize, pool: &mut Pool) {
        self.start += len;
        // Moving the rest only once it is the smaller part keeps the cost of that linear.
        if self.start < self.backlog() {
            return;
        }
        if let Some(borrowed) = &mut self.borrowed {
            borrowed.at -= self.start;
        }
        if self.backlog() == 0 {
            pool.recycle(&mut self.bytes);
        } else {
            self.bytes.drain(..self.start);
        }
        self.start = 0;
    }
}

/// Cuts a buffer back to `keep` bytes when it is dropped.
struct Rollback<'a> {
    bytes: &'a mut Vec<u8>,
    keep: usize,
}

impl Drop for Rollback<'_> {
    #[inline]
    fn drop(&mut self) {
        self.bytes.truncate(self.keep);
    }
}
