//! What a connection has yet to write.
//!
//! ```text
//!          written │ before the loan │ after the loan
//! bytes:  ─────────┼─────────────────┬────────────────
//!                start               └── at most one chunk's body, still in its stream's source
//! ```

use rustix::io::Errno;
use uct_api::{Header, LinkId, Slot};

use super::Borrowed;
use super::pool::Pool;
use crate::net::Socket;
use crate::wire::Channel;
use crate::wire::frame::{self, Chunk, Control, HEAD};

/// The unwritten part of a chunk's body.
struct Loan {
    link: LinkId,
    body: Borrowed,
    /// Where among the outbox's own bytes it belongs.
    at: usize,
}

pub(super) struct Outbox {
    bytes: Vec<u8>,
    start: usize,
    loan: Option<Loan>,
    written: u64,
}

impl Outbox {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, start: 0, loan: None, written: 0 }
    }

    /// How many bytes of its own the outbox holds.
    #[inline]
    pub(super) fn backlog(&self) -> usize {
        self.bytes.len() - self.start
    }

    pub(super) fn has_loan(&self) -> bool {
        self.loan.is_some()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.backlog() == 0 && !self.has_loan()
    }

    /// How many bytes the kernel has ever taken.
    pub(super) fn written(&self) -> u64 {
        self.written
    }

    /// What [`written`](Self::written) will be once the outbox is empty.
    #[inline]
    pub(super) fn end(&self) -> u64 {
        self.written
            + (self.backlog() + self.loan.as_ref().map_or(0, |loan| loan.body.len())) as u64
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
        let mut draft = Draft { keep: self.bytes.len(), bytes: &mut self.bytes };
        draft.bytes.extend_from_slice(&[0; HEAD]);
        let len = Slot::append(draft.bytes, capacity, fill);
        draft.bytes[draft.keep..][..HEAD]
            .copy_from_slice(&frame::message_head(channel, header, len));
        draft.keep = draft.bytes.len();
    }

    /// Adds the head of a frame whose body the kernel will copy from the caller's memory.
    fn push_padded(&mut self, head: [u8; HEAD], pool: &mut Pool) {
        self.push_control(Control::Padding, pool);
        self.bytes.extend_from_slice(&head);
    }

    /// Adds a chunk without copying its body. There must be no other loan.
    pub(super) fn push_chunk(
        &mut self,
        link: LinkId,
        chunk: Chunk,
        body: Borrowed,
        pool: &mut Pool,
    ) {
        debug_assert!(!self.has_loan() && chunk.len == body.len());
        self.push_padded(chunk.head(), pool);
        self.loan = Some(Loan { link, body, at: self.bytes.len() });
    }

    /// Stops using `link`'s memory. The peer expects the rest of the chunk, so that is copied.
    pub(super) fn end_loan(&mut self, link: LinkId) {
        if let Some(loan) = self.loan.take_if(|loan| loan.link == link) {
            let after = self.bytes.split_off(loan.at);
            self.bytes.extend_from_slice(loan.body.bytes());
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
        let Some(loan) = &mut self.loan else {
            let len = socket.write(&self.bytes[self.start..])?;
            self.written += len as u64;
            self.advance(len, pool);
            return Ok(None);
        };
        let (before, after) = (&self.bytes[self.start..loan.at], &self.bytes[loan.at..]);
        let len = socket.write_parts([before, loan.body.bytes(), after])?;
        let lent = loan.body.take_front(len.saturating_sub(before.len())).len();
        let finished = self.loan.take_if(|loan| loan.body.is_empty());
        self.written += len as u64;
        self.advance(len - lent, pool);
        Ok(finished.map(|loan| loan.link))
    }

    /// Writes the backlog and then a message, and copies only what the socket does not take. There
    /// must be no loan.
    pub(super) fn write_through(
        &mut self,
        socket: &Socket,
        head: [u8; HEAD],
        payload: &[u8],
        pool: &mut Pool,
    ) -> Result<(), Errno> {
        debug_assert!(!self.has_loan());
        self.push_padded(head, pool);
        let len = socket.write_parts([&self.bytes[self.start..], payload, &[]])?;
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
        if let Some(loan) = &mut self.loan {
            loan.at -= self.start;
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
struct Draft<'a> {
    bytes: &'a mut Vec<u8>,
    keep: usize,
}

impl Drop for Draft<'_> {
    #[inline]
    fn drop(&mut self) {
        self.bytes.truncate(self.keep);
    }
}
