//! The SRQ and its buffers.

use std::time::Duration;

use uct_api::{Error, ErrorKind, Payload};

use crate::packets::BUFFER;
use uct_ib::ops::{Block, Buffer, Iface, Queue, Time};
use uct_ib::verbs::{Access, Completion, RecvRequest, Status, Verbs};

/// Receives are reposted in batches of this size.
const REPOST: usize = 16;
/// The fewest buffers that are registered at once.
const GROWTH: usize = 32;
/// How often a failed repost is tried again, and how many times before the device is given up.
const RETRY_PERIOD: Duration = Duration::from_millis(1);
const MAX_FAILURES: u32 = 1000;

const REFUSED: Error = Error::new(ErrorKind::System, "the shared receive queue takes no receives");

#[derive(Debug)]
pub(crate) struct Srq<V: Verbs> {
    pub(crate) queue: V::Srq,
    blocks: Vec<Block<V>>,
    buffers: Vec<Buffer>,
    /// The receives that are neither posted nor waiting in the CQ.
    unposted: Vec<RecvRequest>,
    /// False from a failed registration until the next tick.
    can_grow: bool,
    /// While reposts fail: when to try again, and how many have failed.
    retry_at: Time,
    failures: u32,
}

impl<V: Verbs> Srq<V> {
    /// A queue with room for `capacity` receives, of which `count` are posted.
    pub(crate) fn new(iface: &Iface<V>, count: u32, capacity: u32) -> Result<Self, Error> {
        let mut srq = Self {
            queue: iface.verbs().create_srq(iface.cq(), capacity)?,
            blocks: Vec::new(),
            buffers: Vec::new(),
            unposted: Vec::new(),
            can_grow: true,
            retry_at: Time::NEVER,
            failures: 0,
        };
        srq.grow(iface, count as usize)?;
        if srq.unposted.is_empty() { Ok(srq) } else { Err(REFUSED) }
    }

    fn grow(&mut self, iface: &Iface<V>, count: usize) -> Result<(), Error> {
        // SAFETY: the block is dropped after the queue, and each piece is made once.
        let block = unsafe { Block::new(iface.device(), count * BUFFER, Access::LOCAL_WRITE) }?;
        for index in 0..count {
            let buffer = block.piece(index, BUFFER);
            let id = Queue::ReliableReceive.id(self.buffers.len() as u64);
            self.unposted.push(RecvRequest { id, segment: buffer.segment(BUFFER) });
            self.buffers.push(buffer);
        }
        self.blocks.push(block);
        self.post(iface);
        Ok(())
    }

    /// How many receives are posted, counting those whose completions have not been polled.
    pub(crate) fn posted(&self) -> usize {
        self.buffers.len() - self.unposted.len()
    }

    /// Tries to have `wanted` receives posted, growing to at most `limit` buffers. Returns how many are.
    pub(crate) fn provide(&mut self, iface: &Iface<V>, wanted: usize, limit: usize) -> usize {
        if self.posted() < wanted && !self.unposted.is_empty() {
            self.post(iface);
        }
        let owned = self.buffers.len();
        if owned < wanted.min(limit) && self.can_grow {
            self.can_grow =
                self.grow(iface, (wanted - owned).max(GROWTH).min(limit - owned)).is_ok();
        }
        self.posted()
    }

    /// Handles a receive's completion, and returns the packet unless the receive has failed.
    ///
    /// # Safety
    /// The packet must not be used after the next call on the queue, which may repost its buffer.
    #[inline]
    pub(crate) unsafe fn on_completion<'a>(
        &mut self,
        index: u64,
        completion: &Completion,
    ) -> Option<Payload<'a>> {
        let buffer = self.buffers.get(index as usize)?;
        self.unposted.push(RecvRequest { id: completion.id, segment: buffer.segment(BUFFER) });
        // SAFETY: the device has written that much, and the rest is the caller's promise.
        (completion.status == Status::SUCCESS)
            .then(|| unsafe { buffer.payload(0, completion.len as usize) })
    }

    #[inline]
    pub(crate) fn repost(&mut self, iface: &Iface<V>) {
        if self.unposted.len() >= REPOST {
            self.post(iface);
        }
    }

    fn post(&mut self, iface: &Iface<V>) {
        // SAFETY: the buffers outlive the SRQ and its QPs, and their packets have been handled.
        let taken = unsafe { iface.verbs().post_shared_recv(&mut self.queue, &self.unposted) };
        self.unposted.drain(..taken.min(self.unposted.len()));
    }

    pub(crate) fn tick(&mut self, iface: &mut Iface<V>) {
        self.can_grow = true;
        self.repost(iface);
        if self.unposted.len() < REPOST {
            self.failures = 0;
        } else if self.deadline() <= iface.now() {
            self.retry_at = iface.now() + RETRY_PERIOD;
            self.failures += 1;
            if self.failures == MAX_FAILURES {
                iface.give_up(REFUSED);
            }
        }
    }

    /// After a failed repost there may be no completion to cause another, so a timer does.
    pub(crate) fn deadline(&self) -> Time {
        match self.failures {
            0 if self.unposted.len() >= REPOST => Time::START,
            1..MAX_FAILURES => self.retry_at,
            _ => Time::NEVER,
        }
    }
}
