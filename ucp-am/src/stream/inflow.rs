//! One pair's unread bytes, and the reads that wait for more.

use std::collections::VecDeque;

use ucp_core::{Buffers, Core, Direction, Envelope, Op, OpState, ProtocolId};
use uct_api::Payload;
use uct_api::{EndpointId, Error, PairId};

use super::Streams;
use super::marks::Marks;
use super::seams::{Seam, Seams};

/// The state of a read.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub(super) pair: PairId,
    /// With so many bytes it is over.
    pub(super) needed: usize,
}

impl OpState for Reading {
    const PROTOCOL: ProtocolId = Streams::ID;
    const IS_PASSIVE: bool = true;
}

/// Whether a read has the bytes that it needs. One with no buffer only waits for there to be some.
#[inline]
pub(super) fn has_enough(op: &Op) -> bool {
    op.direction() == Direction::In
        && op.state().is_some_and(|it: &Reading| op.filled() >= it.needed)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// They count against this endpoint.
    Endpoint(EndpointId),
    /// The read with this sequence has given them back.
    Read(u64),
}

#[derive(Debug)]
pub(super) enum Item {
    /// The bytes from `start` on are unread.
    Bytes { origin: Origin, bytes: Vec<u8>, start: usize },
    /// The writer has stopped. It stays for as long as nothing lies behind it.
    End(Result<(), Error>),
}

/// While reads wait there are no items, unless the first read waits for its unpack function.
#[derive(Debug, Default)]
pub(super) struct Inflow {
    pub(super) items: VecDeque<Item>,
    pub(super) marks: Marks,
    pub(super) seams: Seams,
    pub(super) reads: VecDeque<Op>,
    /// Whether the writer's endpoint has ended. The worker then knows how the stream ended.
    pub(super) orphaned: bool,
}

impl Inflow {
    /// Shows the bytes at the front to `take`, which says how many it took, until it leaves some.
    #[inline]
    pub(super) fn consume(
        &mut self,
        core: &mut Core,
        buffers: &mut Buffers,
        mut take: impl FnMut(&[u8]) -> usize,
    ) {
        while let Some(Item::Bytes { origin, bytes, start }) = self.items.front_mut() {
            *start += take(&bytes[*start..]);
            if *start < bytes.len() {
                return;
            }
            if let Origin::Endpoint(ep) = *origin {
                core.endpoints.release(ep, Streams::ID, bytes.capacity());
                buffers.give(std::mem::take(bytes));
            }
            self.items.pop_front();
        }
    }

    /// Puts the bytes of the read with this sequence back, among those of other such reads and before all others.
    pub(super) fn put_back(&mut self, sequence: u64, mut bytes: Vec<u8>) {
        while let Some(seam) = self.seams.take_last(sequence) {
            self.insert_returned(seam.sequence, bytes.split_off(seam.offset.min(bytes.len())));
        }
        self.insert_returned(sequence, bytes);
    }

    /// The same for the bytes that a read holds. If they cannot be copied, the next read fails in their place.
    pub(super) fn take_back(&mut self, read: &mut Op) {
        let sequence = read.sequence();
        match read.take_filled() {
            Ok(bytes) => self.put_back(sequence + read.filled() as u64, bytes),
            Err(error) => self.items.push_front(Item::End(Err(error))),
        }
    }

    fn insert_returned(&mut self, sequence: u64, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            let is_earlier =
                |&at: &usize| self.returned_sequence(at).is_some_and(|its| its < sequence);
            let position = (0..self.items.len()).take_while(is_earlier).count();
            self.items
                .insert(position, Item::Bytes { origin: Origin::Read(sequence), bytes, start: 0 });
        }
    }

    /// The sequence of an item's first unread byte, if a read has given it back.
    fn returned_sequence(&self, position: usize) -> Option<u64> {
        match *self.items.get(position)? {
            Item::Bytes { origin: Origin::Read(sequence), start, .. } => {
                Some(sequence + start as u64)
            }
            _ => None,
        }
    }

    /// Numbers an empty read that is about to take returned bytes by the first of them, and notes its seams.
    #[cold]
    fn renumber(&mut self, op: &mut Op, read: u64) {
        let own = op.sequence();
        op.set_match(Streams::ID, read);
        let mut offset = 0;
        for position in 0..self.items.len() {
            let Item::Bytes { origin: Origin::Read(_), bytes, start } = &self.items[position]
            else {
                break;
            };
            offset += bytes.len() - start;
            if offset >= op.capacity() {
                break;
            }
            let sequence = self.returned_sequence(position + 1).unwrap_or(own + offset as u64);
            self.seams.note(Seam { read, offset, sequence });
        }
    }

    /// How the stream has ended, if that comes next.
    pub(super) fn take_end(&mut self) -> Option<Result<(), Error>> {
        let &Item::End(end) = self.items.front()? else { return None };
        if self.items.len() > 1 {
            self.items.pop_front();
        }
        Some(end)
    }

    /// Completes the reads that the items are enough for.
    pub(super) fn serve(&mut self, core: &mut Core, buffers: &mut Buffers, pair: PairId) {
        while let Some(mut op) = self.reads.pop_front() {
            if op.direction() == Direction::In {
                if let Some(sequence) = self.returned_sequence(0).filter(|_| op.filled() == 0) {
                    self.renumber(&mut op, sequence);
                }
                self.consume(core, buffers, |bytes| {
                    op.fill(Payload::from(bytes).take_up_to(op.wanted()))
                });
            }
            let len = op.filled();
            let enough = has_enough(&op);
            if !enough && (self.items.is_empty() || op.is_pipelined() && op.wanted() == 0) {
                core.requests.convert(&mut op);
                return self.reads.push_front(op);
            }
            let at_end = op.direction() == Direction::In && !enough && len == 0;
            match at_end.then(|| self.take_end()).flatten() {
                Some(Err(error)) => core.requests.fail(op, error),
                _ => core.requests.received(op, Envelope::new(0, len, pair.peer)),
            }
        }
    }

    pub(super) fn unread(&self, most: usize) -> usize {
        let mut sum = 0;
        for item in &self.items {
            match item {
                Item::Bytes { bytes, start, .. } if sum < most => sum += bytes.len() - start,
                _ => break,
            }
        }
        sum.min(most)
    }

    pub(super) fn is_spent(&self) -> bool {
        self.orphaned
            && self.reads.is_empty()
            && self.items.iter().all(|item| matches!(item, Item::End(_)))
    }
}
