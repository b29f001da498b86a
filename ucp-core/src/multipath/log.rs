//! What an end has to send, or may have to send again.

use std::collections::VecDeque;

use uct_api::BufferDesc;
use uct_api::{Header, Slot, Token};

use super::wire::OVERHEAD;
use super::wire::YOUNG;

#[derive(Clone, Copy, Debug)]
enum Entry {
    Message { header: Header, len: usize },
    Bulk { header: Header, source: BufferDesc, token: Token },
}

impl Entry {
    fn extent(&self) -> u64 {
        match *self {
            Self::Message { len, .. } => len as u64 + OVERHEAD,
            Self::Bulk { source, .. } => source.len() as u64,
        }
    }
}

/// Where an entry starts.
#[derive(Clone, Copy, Debug, Default)]
struct Mark {
    position: u64,
    /// Among the bytes of the messages.
    offset: usize,
}

impl Mark {
    fn pass(&mut self, entry: &Entry) {
        self.position += entry.extent();
        if let Entry::Message { len, .. } = entry {
            self.offset += len;
        }
    }
}

/// What is to be sent next.
#[derive(Clone, Copy, Debug)]
pub(super) enum Unsent<'a> {
    Message(Header, &'a [u8]),
    /// All of the source, and its position.
    Bulk(Header, BufferDesc, u64),
}

/// The sequence from the oldest entry that is not acknowledged on. Messages are copied, and bulk data is not.
#[derive(Debug, Default)]
pub(super) struct Log {
    entries: VecDeque<Entry>,
    bytes: Vec<u8>,
    front: Mark,
    /// The first entry that has not been sent whole, and its index.
    cursor: Mark,
    index: usize,
    pub(super) acked: u64,
    pub(super) sent: u64,
    pub(super) end: u64,
}

impl Log {
    pub(super) fn is_sent(&self) -> bool {
        self.sent == self.end
    }

    /// Appends the message that `fill` makes, and returns its payload.
    pub(super) fn push(
        &mut self,
        header: Header,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> &[u8] {
        let len = Slot::append(&mut self.bytes, capacity, fill);
        self.push_entry(Entry::Message { header, len });
        &self.bytes[self.bytes.len() - len..]
    }

    pub(super) fn push_bulk(&mut self, header: Header, source: BufferDesc, token: Token) {
        self.push_entry(Entry::Bulk { header, source, token });
    }

    fn push_entry(&mut self, entry: Entry) {
        self.end += entry.extent();
        self.entries.push_back(entry);
    }

    pub(super) fn unsent(&self) -> Option<Unsent<'_>> {
        Some(match *self.entries.get(self.index)? {
            Entry::Message { header, len } => {
                Unsent::Message(header, &self.bytes[self.cursor.offset..][..len])
            }
            Entry::Bulk { header, source, .. } => {
                Unsent::Bulk(header, source, self.cursor.position)
            }
        })
    }

    /// Notes that all before `position` has been sent. That is no further than the end of the [next](Self::unsent).
    pub(super) fn advance(&mut self, position: u64) {
        self.sent = position;
        if let Some(entry) = self
            .entries
            .get(self.index)
            .filter(|entry| self.cursor.position + entry.extent() == position)
        {
            self.cursor.pass(entry);
            self.index += 1;
        }
    }

    /// Makes all that is not acknowledged unsent.
    pub(super) fn rewind(&mut self) {
        self.cursor = self.front;
        self.index = 0;
        self.sent = self.acked;
    }

    /// Forgets what the peer has. `on_bulk` gets the position and the token of each bulk data among that.
    pub(super) fn acknowledge(&mut self, position: u64, mut on_bulk: impl FnMut(u64, Token)) {
        while let Some(entry) = self
            .entries
            .front()
            .copied()
            .filter(|entry| self.front.position + entry.extent() <= position)
        {
            if let Entry::Bulk { token, .. } = entry {
                on_bulk(self.front.position, token);
            }
            self.entries.pop_front();
            self.front.pass(&entry);
            self.index = self.index.saturating_sub(1);
        }
        let is_within_bulk = matches!(self.entries.front(), Some(Entry::Bulk { .. }));
        self.acked =
            self.acked.max(self.front.position).max(if is_within_bulk { position } else { 0 });
        if self.sent <= self.acked {
            self.rewind();
        }
        // Moving the rest only once it is the smaller part keeps the cost of that linear.
        if 2 * self.front.offset >= self.bytes.len() {
            self.bytes.drain(..self.front.offset);
            self.cursor.offset -= std::mem::take(&mut self.front.offset);
        }
        if self.acked < YOUNG {
            self.bytes.shrink_to_fit();
            self.entries.shrink_to_fit();
        }
    }

    /// Frees its room, if it is empty.
    pub(super) fn trim(&mut self) {
        if self.entries.is_empty() {
            self.entries = VecDeque::new();
            self.bytes = Vec::new();
        }
    }
}
