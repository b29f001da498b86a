//! Sending and receiving packets.

use std::mem::MaybeUninit;

use uct_api::{Busy, Error, Header, Sink, Slot};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use super::credit::MAX_NEED;
use super::ledger::Work;
use super::posting::{Request, Wants};
use super::{Link, Links, Queues, Reliable};
use crate::Mishap;
use crate::carrier::{Frame, Hub, LinkKey};
use crate::verbs::{Completion, LocalKey, Operation, Segment, Verbs};

/// The size of every buffer, on both sides.
pub(super) const BUFFER: usize = 8 << 10;
pub(super) const MAX_PACKET: usize = BUFFER - FRONT;
const FRONT: usize = size_of::<Front>();
/// The longest packet that is put together on the stack, to be sent inline.
const INLINE: usize = 128;

const NO_CREDIT: Error = Error::protocol("the peer has sent a packet without credit");

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Front {
    key: U64,
    word: U64,
    kind: u8,
    /// Not zero if the payload is a bundle of messages.
    bundled: u8,
}

impl<V: Verbs, Q: Queues<V>> Reliable<V, Q> {
    /// Checks all that so many packets take: credit, the send queue, the ledger, buffers and a QP.
    pub(super) fn reserve_packets(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        packets: usize,
    ) -> Result<(), Busy> {
        if packets > MAX_NEED.into() {
            return Ok(());
        }
        self.requester.check(hub, link, packets as u16)?;
        self.admit_packets(hub, link, packets)
    }

    #[inline(always)]
    pub(super) fn send_packet(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        frame: Frame,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.requester.check(hub, link, 1)?;
        if !self.admit(hub, link, 1, Wants::WRITABLE) {
            return Err(Busy);
        }
        link.state.tx.available -= 1;
        link.state.tx.sent = link.state.tx.sent.wrapping_add(1);
        let front = Front {
            key: link.peer.as_ref().map_or(0, |peer| peer.key.to_bits()).into(),
            word: frame.header.word.into(),
            kind: frame.header.kind,
            bundled: frame.bundled.into(),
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
        Ok(())
    }

    #[inline]
    pub(super) fn on_packet(
        &mut self,
        hub: &mut Hub<V>,
        links: &mut Links<V, Q::Seat>,
        index: u64,
        completion: &Completion,
        sink: &mut dyn Sink,
    ) {
        // SAFETY: the SRQ is next called by the refill, after the packet was delivered.
        let packet = unsafe { self.granter.srq.on_completion(index, completion) };
        // If the receive has failed so has the send, and the sender ends the link.
        let Some(mut payload) = packet else { return };
        let Some(front) = payload.take::<FRONT>() else {
            return hub.device.note(Mishap::Malformed);
        };
        let front: Front = transmute!(front);
        let Some(link) = links.receiver(LinkKey::from_bits(front.key.get())) else {
            return hub.device.note(Mishap::Stray);
        };
        if !self.granter.on_packet(&mut link.state.rx) {
            return hub.fail(link, NO_CREDIT);
        }
        let header = Header::new(front.kind, front.word.get());
        hub.deliver(link, Frame { header, bundled: front.bundled != 0 }, payload, sink);
        self.granter.refill(hub, link);
    }
}
