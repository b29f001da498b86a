//! Sending and receiving packets.

use std::mem::MaybeUninit;
use std::time::Duration;

use uct_api::{Busy, Error, ErrorKind, Header, Sink, Slot};
use zerocopy::little_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use super::ledger::Work;
use super::posting::{Request, USABLE_DEPTH, Wants};
use super::{Link, Queues, Reliable, State};
use crate::Mishap;
use crate::carrier::{Frame, Hub, LinkKey, Links, Time};
use crate::pool::Block;
use crate::request_id::Queue;
use crate::verbs::{Access, Completion, LocalKey, Operation, RecvRequest, Segment, Status, Verbs};

/// The size of every buffer, on both sides.
pub(super) const BUFFER: usize = 8 << 10;
pub(super) const MAX_PACKET: usize = BUFFER - FRONT;
const FRONT: usize = size_of::<Front>();
/// The longest packet that is put together on the stack, to be sent inline.
const INLINE: usize = 128;
/// Receives are posted again in batches of this size.
const REPOST: usize = 16;
/// How often receives that were refused are offered again, and how many times before giving up.
const RETRY_PERIOD: Duration = Duration::from_millis(1);
const MAX_REFUSALS: u32 = 1000;

const REFUSED: Error = Error::new(ErrorKind::System, "the shared receive queue takes no receives");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Content {
    Message = 1,
    Bundle = 2,
    /// Only the count of packets received. It needs no credit.
    Grant = 3,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Front {
    key: U64,
    word: U64,
    /// How many of the receiver's packets the sender has had.
    received: U16,
    kind: u8,
    content: u8,
}

/// Counts of a link's packets, modulo 2¹⁶.
#[derive(Debug, Default)]
pub(super) struct Credit {
    pub(super) sent: u16,
    /// How many of those the peer has had, and how many more it has room for.
    delivered: u16,
    pub(super) window: u16,
    pub(super) received: u16,
    /// How many of those the peer knows of.
    told: u16,
}

/// The shared receive queue, and its buffers.
pub(super) struct Receives<V: Verbs> {
    srq: V::Srq,
    buffers: Block<V>,
    count: u32,
    spent: Vec<RecvRequest>,
    /// While the queue refuses receives: when to try again, and how many tries have failed.
    retry_at: Time,
    refusals: u32,
}

impl<V: Verbs> Receives<V> {
    pub(super) fn new(hub: &Hub<V>, count: u32) -> Result<Self, Error> {
        let buffers = Block::new(hub.device(), count as usize * BUFFER, Access::LOCAL_WRITE)?;
        let srq = hub.verbs().create_srq(hub.cq(), count)?;
        let mut receives =
            Self { srq, buffers, count, spent: Vec::new(), retry_at: Time::NEVER, refusals: 0 };
        receives.spent = (0..count.into()).map(|index| receives.request(index)).collect();
        receives.repost(hub.verbs());
        if receives.spent.is_empty() { Ok(receives) } else { Err(REFUSED) }
    }

    pub(super) fn srq(&self) -> &V::Srq {
        &self.srq
    }

    /// How many packets one link may have under way.
    pub(super) fn window(&self) -> u16 {
        (self.count / 2) as u16
    }

    #[inline]
    fn request(&self, index: u64) -> RecvRequest {
        let segment = self.buffers.piece(index as usize, BUFFER).segment(BUFFER);
        RecvRequest { id: Queue::ReliableReceive.id(index), segment }
    }

    #[inline]
    pub(super) fn repost(&mut self, verbs: &V) {
        if self.spent.len() >= REPOST {
            // SAFETY: the buffers outlive the queue and its queue pairs, and their packets were handled.
            let taken = unsafe { verbs.post_shared_recv(&mut self.srq, &self.spent) };
            self.spent.drain(..taken.min(self.spent.len()));
        }
    }

    pub(super) fn tick(&mut self, hub: &mut Hub<V>) {
        self.repost(hub.verbs());
        if self.spent.len() < REPOST {
            (self.retry_at, self.refusals) = (Time::NEVER, 0);
        } else if self.deadline() <= hub.now() {
            (self.retry_at, self.refusals) = (hub.now() + RETRY_PERIOD, self.refusals + 1);
            if self.refusals == MAX_REFUSALS {
                hub.give_up(REFUSED);
            }
        }
    }

    /// A queue that has refused its receives may get no completion that would have them posted again.
    pub(super) fn deadline(&self) -> Time {
        match self.refusals {
            0 if self.spent.len() >= REPOST => Time::START,
            1..MAX_REFUSALS => self.retry_at,
            _ => Time::NEVER,
        }
    }
}

impl<Seat> State<Seat> {
    /// Checks that the peer has room for so many more packets.
    #[inline(always)]
    pub(super) fn check_credit(&mut self, packets: usize) -> Result<(), Busy> {
        let Credit { sent, delivered, window, .. } = self.credit;
        if usize::from(sent.wrapping_sub(delivered)) + packets > window.into() {
            self.wants |= Wants::WRITABLE;
            return Err(Busy);
        }
        Ok(())
    }
}

impl<V: Verbs, Q: Queues<V>> Reliable<V, Q> {
    /// Checks the link's credit and send queue. It cannot answer for what links share: buffers and DCIs.
    pub(super) fn reserve_packets(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q>,
        packets: usize,
    ) -> Result<(), Busy> {
        // A peer grants credit by half windows, so more than that might never be free.
        link.state.check_credit(packets.min(usize::from(link.state.credit.window / 2) + 1))?;
        if link.state.list.len() + packets.min(USABLE_DEPTH - 1) > USABLE_DEPTH {
            self.signal_tail(hub, link);
            link.state.wants |= Wants::WRITABLE;
            return Err(Busy);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn send_packet(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q>,
        frame: Frame,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        link.state.check_credit(1)?;
        if !self.admit(hub, link, 1, Wants::WRITABLE) {
            return Err(Busy);
        }
        link.state.credit.sent = link.state.credit.sent.wrapping_add(1);
        let content = if frame.bundled { Content::Bundle } else { Content::Message };
        self.post_packet(hub, link, (frame.header, content), capacity, fill);
        Ok(())
    }

    #[inline(never)]
    pub(super) fn send_grant(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q>) {
        if self.owes_grant(link) && self.admit(hub, link, 1, Wants::GRANT) {
            self.post_packet(hub, link, (Header::new(0, 0), Content::Grant), 0, |_| {});
        }
    }

    #[inline]
    fn owes_grant(&self, link: &Link<V, Q>) -> bool {
        let Credit { received, told, .. } = link.state.credit;
        received.wrapping_sub(told) >= self.receives.window() / 2
    }

    #[inline(always)]
    fn post_packet(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q>,
        (header, content): (Header, Content),
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) {
        let credit = &mut link.state.credit;
        credit.told = credit.received;
        let front = Front {
            key: link.peer.as_ref().map_or(0, |peer| peer.key.to_bits()).into(),
            word: header.word.into(),
            received: credit.received.into(),
            kind: header.kind,
            content: content as u8,
        };
        let write = |slot: &mut Slot<'_>| {
            slot.put(front.as_bytes());
            slot.nest(capacity, fill);
        };
        if FRONT + capacity <= self.max_inline(hub, link).min(INLINE) {
            let mut packet = [MaybeUninit::<u8>::uninit(); INLINE];
            let start = packet.as_mut_ptr().cast::<u8>();
            // SAFETY: the array is ours, and nothing refers to it.
            let mut slot = unsafe { Slot::from_raw(start, INLINE) };
            write(&mut slot);
            let (address, len) = (start.expose_provenance() as u64, slot.filled() as u32);
            let segments = [Segment { address, len, key: LocalKey(0) }];
            let request = Request { inline: true, ..Request::new(Operation::Send, &segments) };
            // SAFETY: it is inline.
            unsafe { self.post(hub, link, request, Work::Nothing) };
        } else if let Some(mut buffer) = self.pool.take() {
            let len = buffer.fill(0, FRONT + capacity, write);
            let segments = [buffer.segment(len)];
            let request = Request::new(Operation::Send, &segments);
            // SAFETY: the work has the buffer.
            unsafe { self.post(hub, link, request, Work::Packet(buffer)) };
        }
    }

    #[inline]
    pub(super) fn on_packet(
        &mut self,
        hub: &mut Hub<V>,
        links: &mut Links<V, State<Q::Seat>>,
        index: u64,
        completion: &Completion,
        sink: &mut dyn Sink,
    ) {
        if index >= self.receives.count.into() {
            return;
        }
        self.receives.spent.push(self.receives.request(index));
        // The sender's request has failed too, and its reset will say which link that was.
        if completion.status != Status::SUCCESS {
            return;
        }
        let buffer = self.receives.buffers.piece(index as usize, BUFFER);
        // SAFETY: the device has written that much, and the buffer is posted again after the batch.
        let mut payload = unsafe { buffer.payload(0, completion.len as usize) };
        let Some(front) = payload.take::<FRONT>() else {
            return hub.device.note(Mishap::Malformed);
        };
        let front: Front = transmute!(front);
        let Some(link) = links.receiver(LinkKey::from_bits(front.key.get())) else {
            return hub.device.note(Mishap::Stray);
        };
        let credit = &mut link.state.credit;
        let granted = std::mem::replace(&mut credit.delivered, front.received.get());
        let granted = granted != credit.delivered;
        if front.content != Content::Grant as u8 {
            credit.received = credit.received.wrapping_add(1);
            let header = Header::new(front.kind, front.word.get());
            let frame = Frame { header, bundled: front.content == Content::Bundle as u8 };
            hub.deliver(link, frame, payload, sink);
            if self.owes_grant(link) && link.is_alive() {
                self.send_grant(hub, link);
            }
        }
        if granted {
            self.wake(hub, link);
        }
    }
}
