//! What has been read but not delivered.
//!
//! All connections read into one buffer. Whoever read last owns it, and leaves its incomplete frame
//! there. That is copied out only if another connection needs the buffer first.

use super::connection::Connections;
use super::pool::Pool;
use crate::net::{ConnectionId, Received, Socket};
use crate::wire::frame::Chunk;

/// The buffer's size. It holds the longest frame, and more.
const CAPACITY: usize = 2 * crate::limits::MAX_MESSAGE;
const PAGE: usize = 4 << 10;
/// How much to read when a chunk may come next. What is read with its head must be copied.
const MIN_READ: usize = 4 << 10;

/// One connection's receive state.
pub(super) struct Inbox {
    /// An incomplete frame, saved while another connection has the buffer.
    partial: Vec<u8>,
    /// The chunk whose body is arriving.
    pub(super) chunk: Option<Chunk>,
    /// How much the next read asks for. It grows while reads fill it.
    read_len: usize,
}

impl Default for Inbox {
    fn default() -> Self {
        Self { partial: Vec::new(), chunk: None, read_len: MIN_READ }
    }
}

impl Inbox {
    pub(super) fn begin_chunk(&mut self, chunk: Chunk) {
        self.chunk = Some(chunk);
        self.read_len = MIN_READ;
    }

    /// Notes that `len` bytes of the chunk's body have been delivered.
    pub(super) fn advance_chunk(&mut self, len: usize) {
        let rest = self.chunk.map(|chunk| Chunk { len: chunk.len - len, ..chunk });
        self.chunk = rest.filter(|chunk| chunk.len > 0);
    }
}

#[derive(Default)]
pub(super) struct ReadBuffer {
    /// Empty until it is first needed.
    bytes: Vec<u8>,
    /// Where the buffer begins among them: in the middle of a page, for the reason given at
    /// [`Padding`](crate::wire::frame::Control::Padding).
    floor: usize,
    start: usize,
    end: usize,
    owner: Option<ConnectionId>,
    /// Whether the sink has paused the owner. Nobody reads until its frames have been delivered.
    is_paused: bool,
}

impl ReadBuffer {
    #[inline]
    pub(super) fn unread(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    #[inline]
    pub(super) fn consume(&mut self, len: usize) {
        self.start += len;
    }

    pub(super) fn pause(&mut self) {
        self.is_paused = self.start < self.end;
    }

    #[inline]
    pub(super) fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// Ends the pause, if there is one, and returns the connection that must go on.
    #[inline]
    pub(super) fn resume(&mut self) -> Option<ConnectionId> {
        self.owner.filter(|_| std::mem::take(&mut self.is_paused))
    }

    /// Makes the buffer hold what `id` has read and not delivered.
    #[inline]
    pub(super) fn acquire(
        &mut self,
        id: ConnectionId,
        connections: &mut Connections,
        pool: &mut Pool,
    ) {
        if self.owner == Some(id) {
            return;
        }
        if let Some(owner) = self.owner.and_then(|owner| connections.get_mut(owner))
            && self.start < self.end
        {
            pool.supply(&mut owner.inbox.partial);
            owner.inbox.partial.extend_from_slice(self.unread());
        }
        self.bytes.resize(PAGE + CAPACITY, 0);
        self.floor = (PAGE / 2).wrapping_sub(self.bytes.as_ptr().addr()) % PAGE;
        self.owner = Some(id);
        self.start = self.floor;
        self.end = self.floor;
        if let Some(partial) = connections.get_mut(id).map(|owner| &mut owner.inbox.partial) {
            self.end += partial.len();
            self.bytes[self.start..self.end].copy_from_slice(partial);
            pool.recycle(partial);
        }
    }

    /// Forgets whatever belongs to a connection that reads no more.
    pub(super) fn release(&mut self, id: ConnectionId) {
        if self.owner == Some(id) {
            *self = Self { bytes: std::mem::take(&mut self.bytes), ..Self::default() };
        }
    }

    /// Reads more for the owner, which has less than one frame in the buffer.
    #[inline]
    pub(super) fn fill(&mut self, socket: &Socket, inbox: &mut Inbox) -> Received {
        if self.start > self.floor {
            self.bytes.copy_within(self.start..self.end, self.floor);
            self.end -= self.start - self.floor;
            self.start = self.floor;
        }
        let wanted = inbox.read_len.max(inbox.chunk.map_or(0, |chunk| chunk.len));
        let limit = (self.floor + CAPACITY).min(self.end + wanted);
        let received = socket.read(&mut self.bytes[self.end..limit]);
        if let Received::Bytes(len) = received {
            self.end += len;
            if len == inbox.read_len {
                inbox.read_len = CAPACITY.min(len * 8);
            }
        }
        received
    }
}
