//! Handing packets to the device, for the first time and again.

use uct_api::{Busy, Slot};
use uct_ib::Mishap;
use uct_ib::ops::{Frame, Iface, LinkKey, Posting, UdQp};
use uct_ib::verbs::Verbs;
use zerocopy::IntoBytes;

use super::state::{Body, Marks, Packet, SHORT};
use super::wire::PacketHeader;
use super::{Link, Links, UdOps};
use crate::reliability::{AckDue, Serial, Transmission};

/// How many packets a link may have in flight while buffers are scarce.
const FAIR_SHARE: usize = 2;
/// How many starved links are served at once.
const WAKE: usize = 16;

/// Adds a packet to the UD QP's chain, which has room.
#[inline(always)]
pub(super) fn stage<V: Verbs>(
    ud_qp: &mut UdQp<V>,
    (key, delivered): (LinkKey, Serial),
    (transmission, packet): (Transmission, &mut Packet),
) -> Posting {
    let head = PacketHeader::of_packet(key, packet.frame, transmission, delivered);
    // SAFETY: a buffer is given back with its last posting. A borrowed piece belongs to a zero-copy send,
    // which the callers tell of the posting, and which does not complete before that is over.
    unsafe {
        match &mut packet.body {
            Body::Short { len, bytes } => {
                ud_qp.stage(head.as_bytes(), &bytes[..usize::from(*len)], None)
            }
            Body::Copied { buffer, len, posting } => {
                *posting = ud_qp.stage(head.as_bytes(), &[], Some(buffer.segment(*len)));
                *posting
            }
            Body::Borrowed(piece) => ud_qp.stage(head.as_bytes(), &[], Some(*piece)),
        }
    }
}

impl<V: Verbs> UdOps<V> {
    #[inline(always)]
    pub(crate) fn send_copy(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V>,
        frame: Frame,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        let needs_buffer = capacity > SHORT;
        if !link.state.sender.has_room() || link.state.source().is_some() {
            return Err(self.wait_for_peer(link));
        }
        if needs_buffer && iface.ud_qp.is_crowded() && link.state.sender.in_flight() >= FAIR_SHARE {
            return Err(self.wait_for_peer(link));
        }
        if iface.ud_qp.room() == 0 || needs_buffer && !iface.ud_qp.has_buffer() {
            link.state.marks |= Marks::BUSY;
            self.starve(link);
            return Err(Busy);
        }
        let body = if needs_buffer {
            let (buffer, len) = iface.ud_qp.fill_buffer(capacity, fill).ok_or(Busy)?;
            Body::Copied { buffer, len, posting: Posting::default() }
        } else {
            let mut bytes = [0; SHORT];
            // SAFETY: the array is ours, and is not used while the slot lives.
            let mut slot = unsafe { Slot::from_raw(bytes.as_mut_ptr(), SHORT) };
            slot.nest(capacity, fill);
            Body::Short { len: slot.filled() as u8, bytes }
        };
        self.touch(link);
        let (id, state, Some(peer)) = (link.id(), &mut link.state, &link.peer) else {
            return Ok(());
        };
        let sent = state.sender.push(Packet { frame, body }, false, iface.now().as_nanos());
        stage(&mut iface.ud_qp, (peer.key(), state.receiver.piggyback_ack()), sent);
        iface.ud_qp.post(peer, Some(id), false);
        Ok(())
    }

    /// The link has packets in flight, whose acknowledgement will make room.
    #[cold]
    pub(super) fn wait_for_peer(&mut self, link: &mut Link<V>) -> Busy {
        link.state.marks |= Marks::BUSY;
        if link.state.source().is_none() && link.state.sender.needs_ack_request() {
            link.state.marks |= Marks::ACK_REQUEST;
            self.ack_now(link);
        }
        Busy
    }

    #[cold]
    fn starve(&mut self, link: &mut Link<V>) {
        if link.state.marks.add(Marks::STARVED) {
            self.starved.push_back(link.id());
        }
    }

    /// Sends what the link may now: lost packets, then those of its zero-copy send, then its caller's.
    pub(crate) fn advance(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) {
        while link.state.sender.has_lost()
            || link.state.source().is_some() && link.state.sender.has_room()
        {
            if iface.ud_qp.room() == 0 {
                return self.starve(link);
            }
            if link.state.sender.has_lost() {
                resend(iface, link);
            } else {
                self.touch(link);
                self.send_pieces(iface, link);
            }
        }
        let has_room = link.state.sender.has_room() && link.state.source().is_none();
        if has_room && link.state.marks.take(Marks::BUSY) {
            iface.writable(link.id());
        }
    }

    /// Queues an acknowledgement, to be sent at the end of this poll, or by the next.
    #[inline]
    pub(crate) fn ack_now(&mut self, link: &mut Link<V>) {
        if link.state.marks.add(Marks::ACK_QUEUED) {
            self.acks_due.push_back(link.id());
        }
    }

    /// Uses the room that the device has made.
    #[inline(never)]
    pub(crate) fn serve_links(&mut self, iface: &mut Iface<V>, links: &mut Links<V>) {
        while iface.ud_qp.room() > 0
            && let Some(id) = self.acks_due.pop_front()
        {
            links.alive(id).into_iter().for_each(|link| send_ack(iface, link));
        }
        for _ in 0..self.starved.len().min(WAKE) {
            // Without a buffer it may be woken in vain, but it may also be what frees some.
            let next = (iface.ud_qp.room() > 0).then(|| self.starved.pop_front()).flatten();
            if let Some(link) = next.and_then(|id| links.alive(id)) {
                link.state.marks -= Marks::STARVED;
                self.advance(iface, link);
            }
        }
        for id in std::mem::take(&mut self.draining) {
            if let Some(link) = links.get(id) {
                link.state.marks -= Marks::DRAINING;
                self.finish_waits(iface, link);
            }
        }
    }
}

fn resend<V: Verbs>(iface: &mut Iface<V>, link: &mut Link<V>) {
    let (id, state, Some(peer)) = (link.id(), &mut link.state, &link.peer) else { return };
    let Some(sent) = state.sender.resend(iface.now().as_nanos()) else { return };
    let (number, is_borrowed) = (sent.0.number, matches!(sent.1.body, Body::Borrowed(_)));
    let posting = stage(&mut iface.ud_qp, (peer.key(), state.receiver.piggyback_ack()), sent);
    iface.ud_qp.post(peer, Some(id), is_borrowed);
    if is_borrowed {
        state.note_posting(number, posting);
    }
    iface.note(Mishap::Resent);
}

/// The UD QP has room.
fn send_ack<V: Verbs>(iface: &mut Iface<V>, link: &mut Link<V>) {
    let (state, Some(peer)) = (&mut link.state, &link.peer) else { return };
    state.marks -= Marks::ACK_QUEUED;
    let ack_request = state.marks.take(Marks::ACK_REQUEST);
    if ack_request || state.receiver.ack_due() != AckDue::No {
        let ack = state.receiver.ack();
        let head = PacketHeader::of_ack(peer.key(), ack.next, ack.echo, ack_request);
        // SAFETY: there is room, and all of it is copied.
        unsafe { iface.ud_qp.stage(head.as_bytes(), &ack.sack, None) };
        iface.ud_qp.post(peer, None, false);
    }
}
