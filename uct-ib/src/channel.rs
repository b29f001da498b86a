//! A worker's datagram queue pair, which all its links share.
//!
//! An error is cured in place, by a reset: that ends every request, and keeps the number that peers
//! know. Datagrams may be lost anyway, so nobody has to hear of those that it discards.

use std::collections::VecDeque;
use std::fmt;

use smallvec::SmallVec;
use uct_api::{Error, LinkId, Payload, Slot};

use crate::pool::{Block, Pool};
use crate::request_id::Queue;
use crate::verbs::{Access, Completion, GRH, Operation, Psn, QpNumber, QpSpec, RecvRequest};
use crate::verbs::{Segment, SendRequest, Status, Target, Transition, Verbs};
use crate::{Backlog, Buffer, Device, Mishap, Peer};

/// The depth of the send queue.
pub(crate) const SENDS: usize = 256;
/// The most bytes that are copied for one datagram by [`Channel::stage`].
pub const FRONT: usize = 128;
/// The most datagrams of one chain.
pub const CHAIN: usize = 16;
/// At least one in so many sends is signalled.
const SIGNAL_EVERY: u64 = 32;
/// Receives are posted again in batches of this size.
const REPOST: usize = 16;

/// After so many posts in a row have failed, each followed by a reset, another will not help.
const MAX_REFUSALS: u8 = 16;

/// Counts the datagrams that were handed to the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Posting(u64);

/// The queue pair, its buffers, and the ledger of its sends.
pub struct Channel<V: Verbs> {
    /// First, so that it is dropped before its buffers. There is none after a fatal error.
    qp: Option<V::Qp>,
    device: Device<V>,
    number: QpNumber,
    inline: usize,
    broken: bool,
    /// How many posts of sends have failed in a row, and why the last did.
    refusals: Option<(u8, Error)>,
    /// After a reset, the completions from before it.
    stale: Option<Backlog>,
    /// Sends up to `retired` are over. Those after `posted` are staged.
    posted: u64,
    signalled: u64,
    retired: u64,
    staged: SmallVec<[[Segment; 2]; CHAIN]>,
    /// For each place in the send queue, the copied front of its datagram, and whose it is.
    fronts: Block<V>,
    owners: Vec<Option<LinkId>>,
    pool: Pool<V>,
    /// Buffers that come back to the pool with a send.
    in_use: VecDeque<(Posting, Buffer)>,
    receives: Block<V>,
    receive_count: u32,
    receive_size: usize,
    spent: Vec<RecvRequest>,
    /// Counts resets, so that a completion from before one is not taken for a receive posted since.
    epoch: u32,
}

impl<V: Verbs> Channel<V> {
    /// A channel for datagrams of up to `size` bytes.
    pub(crate) fn new(
        device: &Device<V>,
        cq: &V::Cq,
        size: usize,
        receives: u32,
    ) -> Result<Self, Error> {
        let verbs = device.verbs();
        let qp = verbs.create_qp(cq, QpSpec::Datagram { sends: SENDS as u32, receives })?;
        let receive_size = (GRH + size).next_multiple_of(64);
        let mut channel = Self {
            number: verbs.qp_number(&qp),
            inline: verbs.max_inline(&qp),
            qp: Some(qp),
            device: device.clone(),
            broken: true,
            refusals: None,
            stale: None,
            posted: 0,
            signalled: 0,
            retired: 0,
            staged: SmallVec::new(),
            fronts: Block::new(device, SENDS * FRONT, Access::empty())?,
            owners: vec![None; SENDS],
            pool: Pool::new(size),
            in_use: VecDeque::new(),
            receives: Block::new(device, receives as usize * receive_size, Access::LOCAL_WRITE)?,
            receive_count: receives,
            receive_size,
            spent: Vec::new(),
            epoch: 0,
        };
        channel.pool.grow(device)?;
        channel.start()?;
        Ok(channel)
    }

    /// Takes a queue pair in the reset state to work.
    fn start(&mut self) -> Result<(), Error> {
        let all: Vec<_> = (0..self.receive_count).map(|index| self.receive(index)).collect();
        let (verbs, Some(qp)) = (self.device.verbs(), &mut self.qp) else { return Ok(()) };
        verbs.modify(qp, Transition::Init)?;
        // SAFETY: the buffers outlive the queue pair, and the reset has ended all requests for them.
        unsafe { verbs.post_recv(qp, &all) }?;
        verbs.modify(qp, Transition::ReadyToReceive(None))?;
        verbs.modify(qp, Transition::ReadyToSend(Psn(0), None))?;
        self.broken = false;
        Ok(())
    }

    pub(crate) fn number(&self) -> QpNumber {
        self.number
    }

    /// How many receives are posted at least, between two polls.
    pub fn depth(&self) -> usize {
        self.receive_count as usize - REPOST
    }

    /// Whether it needs a [`reset`](Self::reset) and a [`restart`](Self::restart).
    #[inline]
    pub(crate) fn is_broken(&self) -> bool {
        self.broken && self.qp.is_some()
    }

    /// Why it cannot send, if resets do not cure that.
    pub(crate) fn incurable(&self) -> Option<Error> {
        self.refusals.filter(|&(count, _)| count >= MAX_REFUSALS).map(|(_, error)| error)
    }

    /// Has the queue pair reset soon, which ends all sends, whatever the device was doing.
    pub fn break_off(&mut self) {
        self.broken = true;
    }

    /// Resets the queue pair, unless that has been done. A device may leave its old completions in the
    /// queue, which has no room for new ones besides. So this returns what must be polled before
    /// [`restart`](Self::restart): the `backlog` of the call that did the reset.
    #[cold]
    pub(crate) fn reset(&mut self, backlog: Backlog) -> Result<Backlog, Error> {
        if let (Some(qp), None) = (&mut self.qp, self.stale) {
            self.device.verbs().modify(qp, Transition::Reset)?;
            self.forget_requests();
        }
        Ok(*self.stale.get_or_insert(backlog))
    }

    /// After an error it needs another reset.
    pub(crate) fn restart(&mut self) -> Result<(), Error> {
        self.stale = None;
        self.start()
    }

    /// Destroys the queue pair, which ends all sends.
    pub(crate) fn close(&mut self) {
        (self.qp, self.broken) = (None, true);
        self.forget_requests();
    }

    fn forget_requests(&mut self) {
        self.epoch = self.epoch.wrapping_add(1) & 0x3fff_ffff;
        self.spent.clear();
        self.signalled = self.posted;
        self.retire(self.posted);
    }

    pub(crate) fn tick(&mut self) {
        self.pool.tick();
    }
}

/// Sending.
impl<V: Verbs> Channel<V> {
    /// How many more datagrams can be staged.
    #[inline]
    pub fn room(&self) -> usize {
        let free = if self.broken { 0 } else { SENDS - (self.posted - self.retired) as usize };
        free.min(CHAIN) - self.staged.len()
    }

    /// Adds a datagram to the chain that [`post`](Self::post) sends: a copy of `head` and `tail`, of up
    /// to [`FRONT`] bytes together and not empty, and then `body`.
    ///
    /// # Safety
    /// There must be [room](Self::room), and `body` must stay registered and unchanged until the
    /// posting [is over](Self::is_over).
    #[inline(always)]
    pub unsafe fn stage(&mut self, head: &[u8], tail: &[u8], body: Option<Segment>) -> Posting {
        let number = self.posted + self.staged.len() as u64 + 1;
        let mut front = self.fronts.piece(number as usize % SENDS, FRONT);
        let len = front.fill(0, FRONT, |slot| {
            slot.put(head);
            slot.put(tail);
        });
        self.staged.push([front.segment(len), body.unwrap_or_default()]);
        Posting(number)
    }

    /// Sends what was staged. A failure of the device is blamed on `owner`. With `awaited`, a completion
    /// will tell when the chain is over; without, that may take until more is sent.
    #[inline]
    pub fn post(&mut self, to: &Peer<V>, owner: Option<LinkId>, awaited: bool) {
        let (first, last) = (self.posted + 1, self.posted + self.staged.len() as u64);
        let Some(qp) = self.qp.as_mut().filter(|_| first <= last) else { return };
        // The last few buffers must not all wait for a completion that nothing will cause.
        let signal = awaited || last - self.signalled >= SIGNAL_EVERY || self.pool.free() < 4;
        let mut requests = SmallVec::<[_; CHAIN]>::new();
        for (number, segments) in (first..).zip(&self.staged) {
            self.owners[number as usize % SENDS] = owner;
            let copied_whole = segments[1].len == 0;
            requests.push(SendRequest {
                id: Queue::DatagramSend.id(number),
                operation: Operation::Send,
                target: Target::Datagram(to.ah(), to.qp),
                segments: if copied_whole { &segments[..1] } else { segments },
                signalled: signal && number == last,
                inline: copied_whole && segments[0].len as usize <= self.inline,
                fenced: false,
            });
        }
        // SAFETY: a front is not reused before its send is over, and `stage` demands the same of a body.
        // Routes are swept only while the queue is empty.
        let refusal = unsafe { self.device.verbs().post_send(qp, &requests) }.err();
        self.broken |= refusal.is_some();
        self.refusals = refusal.map(|error| (self.refusals.map_or(1, |last| last.0 + 1), error));
        drop(requests);
        self.staged.clear();
        self.posted = last;
        if signal {
            self.signalled = last;
        }
    }

    /// Whether the device is done with that datagram's memory.
    #[inline]
    pub fn is_over(&self, posting: Posting) -> bool {
        posting.0 <= self.retired
    }

    /// Whether no completion is to come.
    pub(crate) fn is_settled(&self) -> bool {
        self.broken || self.retired >= self.signalled
    }

    /// Whether the send queue is empty.
    pub(crate) fn is_idle(&self) -> bool {
        self.retired == self.posted
    }

    /// Handles a send's completion. If that was the first to fail, it returns whose it was, and why.
    pub(crate) fn on_sent(&mut self, number: u64, status: Status) -> Option<(LinkId, Error)> {
        if number <= self.retired || number > self.posted {
            return None;
        }
        self.retire(number);
        let error = status.result().err()?;
        if !std::mem::replace(&mut self.broken, true) {
            tracing::warn!(%error, "a datagram could not be sent, so its queue pair is reset");
        }
        let owner = self.owners[number as usize % SENDS].filter(|_| status != Status::FLUSHED);
        owner.map(|owner| (owner, error))
    }

    fn retire(&mut self, number: u64) {
        self.retired = number;
        while self.in_use.front().is_some_and(|(posting, _)| posting.0 <= number) {
            self.in_use.pop_front().into_iter().for_each(|(_, buffer)| self.pool.give(buffer));
        }
    }

    /// Whether a buffer is free.
    #[inline]
    pub fn has_buffer(&mut self) -> bool {
        self.pool.has_room(&self.device)
    }

    /// Whether the buffers that are left should go to links which have few.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.pool.is_crowded()
    }

    /// Takes a buffer if [there is one](Self::has_buffer), and has `fill` write up to `capacity` bytes,
    /// no more than a datagram has. Returns it with their number.
    #[inline]
    pub fn fill_buffer(
        &mut self,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Option<(Buffer, usize)> {
        let mut buffer = self.pool.take()?;
        let len = buffer.fill(0, capacity, fill);
        Some((buffer, len))
    }

    /// Gives a buffer back, for use once its last posting is over.
    #[inline]
    pub fn give_back(&mut self, buffer: Buffer, last: Posting) {
        if self.is_over(last) {
            self.pool.give(buffer);
        } else {
            self.in_use.push_back((last, buffer));
        }
    }
}

/// Receiving.
impl<V: Verbs> Channel<V> {
    fn receive(&self, index: u32) -> RecvRequest {
        let id = Queue::DatagramReceive.id(u64::from(self.epoch) << 32 | u64::from(index));
        let buffer = self.receives.piece(index as usize, self.receive_size);
        RecvRequest { id, segment: buffer.segment(self.receive_size) }
    }

    /// Handles a receive's completion, and returns the datagram.
    ///
    /// # Safety
    /// It must not be used after the next [`repost`](Self::repost) or [`restart`](Self::restart).
    #[inline]
    pub(crate) unsafe fn on_received<'a>(
        &mut self,
        number: u64,
        completion: &Completion,
    ) -> Option<Payload<'a>> {
        let index = number as u32;
        if number >> 32 != u64::from(self.epoch) || index >= self.receive_count {
            return None;
        }
        if completion.status != Status::SUCCESS {
            if completion.status == Status::LOCAL_LENGTH {
                self.device.note(Mishap::Malformed);
            }
            self.broken = true;
            return None;
        }
        self.spent.push(self.receive(index));
        let buffer = self.receives.piece(index as usize, self.receive_size);
        // SAFETY: the device has written that much, and the caller keeps to the rest.
        Some(unsafe { buffer.payload(GRH, completion.len as usize) })
    }

    #[inline]
    pub(crate) fn repost(&mut self) {
        if self.spent.len() >= REPOST
            && let Some(qp) = &mut self.qp
        {
            // SAFETY: the buffers outlive the queue pair, and their datagrams have been handled.
            self.broken |= unsafe { self.device.verbs().post_recv(qp, &self.spent) }.is_err();
            self.spent.clear();
        }
    }
}

impl<V: Verbs> fmt::Debug for Channel<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel").field("number", &self.number).finish_non_exhaustive()
    }
}
