//! Sending and receiving packets.

use std::mem::MaybeUninit;

use uct_api::{BufferDesc, Busy, Token};
use uct_api::{Error, Header, Sink, Slot};
use uct_ib::Mishap;
use uct_ib::ops::{Frame, Iface, LinkKey};
use uct_ib::verbs::Access;
use uct_ib::verbs::{Completion, LocalKey, Operation, Segment, Verbs};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use crate::credit::Granter;
use crate::ledger::Last;
use crate::ledger::Work;
use crate::posting::{SendQueues, max_inline};
use crate::{Link, Links};

/// The size of every buffer, on both sides.
pub(crate) const BUFFER: usize = 8 << 10;
pub(crate) const MAX_PACKET: usize = BUFFER - HEADER;
const HEADER: usize = size_of::<PacketHeader>();
/// The longest packet that is put together on the stack, to be sent inline.
const INLINE: usize = 128;

const NO_CREDIT: Error = Error::protocol("the peer has sent a packet without credit");

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct PacketHeader {
    key: U64,
    word: U64,
    kind: u8,
    /// Not zero if the payload is a bundle of messages.
    bundled: u8,
}

impl PacketHeader {
    #[inline(always)]
    fn new<V: Verbs, X>(link: &Link<V, X>, frame: Frame) -> Self {
        Self {
            key: link.peer.as_ref().map_or(0, |peer| peer.key().to_bits()).into(),
            word: frame.header.word.into(),
            kind: frame.header.kind,
            bundled: frame.bundled.into(),
        }
    }
}

/// Posts a packet for a link that was admitted, and has spent a credit.
#[inline(always)]
pub(crate) fn post<V: Verbs, X>(
    sends: &mut SendQueues<V>,
    iface: &mut Iface<V>,
    link: &mut Link<V, X>,
    frame: Frame,
    capacity: usize,
    fill: impl FnOnce(&mut Slot<'_>),
) {
    let head = PacketHeader::new(link, frame);
    if HEADER + capacity <= max_inline(iface, link).min(INLINE) {
        let mut packet = [MaybeUninit::<u8>::uninit(); INLINE];
        let start = packet.as_mut_ptr().cast::<u8>();
        // SAFETY: the array is ours, and nothing refers to it.
        let mut slot = unsafe { Slot::from_raw(start, INLINE) };
        write(&mut slot, &head, capacity, fill);
        let (address, len) = (start.expose_provenance() as u64, slot.filled() as u32);
        let segments = [Segment { address, len, key: LocalKey(0) }];
        // SAFETY: it is inline.
        unsafe { sends.post(iface, link, (Operation::Send, &segments), true, Work::Nothing) };
    } else if let Some(mut buffer) = sends.pool.take() {
        let len = buffer.fill(0, HEADER + capacity, |slot| write(slot, &head, capacity, fill));
        let segments = [buffer.segment(len)];
        // SAFETY: the work has the buffer.
        unsafe {
            sends.post(iface, link, (Operation::Send, &segments), false, Work::Packet(buffer))
        };
    }
}

/// The same for the first `len` bytes of a zero-copy send's `rest`. They are copied if they cannot be registered.
///
/// # Safety
/// `rest` must stay readable until the link has drained, or a WR for its last bytes has completed `token`.
pub(crate) unsafe fn post_in_place<V: Verbs, X>(
    sends: &mut SendQueues<V>,
    iface: &mut Iface<V>,
    link: &mut Link<V, X>,
    (header, len): (Header, usize),
    (rest, token): (BufferDesc, Token),
) -> Result<(), Busy> {
    sends.admit(iface, link, 1)?;
    let mut buffer = sends.pool.take().ok_or(Busy)?;
    link.state.tx.spend();
    let head = PacketHeader::new(link, Frame::single(header));
    // SAFETY: the caller's promise.
    let (piece, pinned) = unsafe {
        (rest.first_piece().as_ref(), iface.device().pin_buffer(rest, Access::empty()).ok())
    };
    let copied = if pinned.is_some() { &[] } else { &piece[..len] };
    let filled = buffer.fill(0, HEADER + copied.len(), |slot| {
        write(slot, &head, copied.len(), |slot| slot.put(copied))
    });
    let key = pinned.as_ref().map_or(LocalKey(0), |pinned| pinned.keys().local);
    let in_place =
        Segment { address: piece.as_ptr().expose_provenance() as u64, len: len as u32, key };
    let segments = &[buffer.segment(filled), in_place][..1 + usize::from(pinned.is_some())];
    let work = match len == rest.len() {
        true => Work::Access { token, pinned, buffer: Some(buffer), last: Last::Nothing },
        false => Work::InPlace { buffer, _pinned: pinned },
    };
    // SAFETY: the work has the buffer and the registration.
    unsafe { sends.post(iface, link, (Operation::Send, segments), false, work) };
    Ok(())
}

#[inline(always)]
fn write(
    slot: &mut Slot<'_>,
    head: &PacketHeader,
    capacity: usize,
    fill: impl FnOnce(&mut Slot<'_>),
) {
    slot.put(head.as_bytes());
    slot.nest(capacity, fill);
}

/// Handles the completion of the SRQ's receive `index`.
#[inline]
pub(crate) fn receive<V: Verbs, X>(
    granter: &mut Granter<V>,
    iface: &mut Iface<V>,
    links: &mut Links<V, X>,
    index: u64,
    completion: &Completion,
    sink: &mut dyn Sink,
) {
    // SAFETY: the SRQ is next called by the refill, after the packet was delivered.
    let packet = unsafe { granter.srq.on_completion(index, completion) };
    // If the receive has failed so has the send, and the sender ends the link.
    let Some(mut payload) = packet else { return };
    let Some(head) = payload.take::<HEADER>() else { return iface.note(Mishap::Malformed) };
    let head: PacketHeader = transmute!(head);
    let Some(link) = links.receiver(LinkKey::from_bits(head.key.get())) else {
        return iface.note(Mishap::Stray);
    };
    if !granter.on_packet(&mut link.state.rx) {
        return iface.fail(link, NO_CREDIT);
    }
    let header = Header::new(head.kind, head.word.get());
    iface.deliver(link, Frame { header, bundled: head.bundled != 0 }, payload, sink);
    granter.refill(iface, link);
}
