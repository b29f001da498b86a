//! Zero-copy sends, and when their memory comes back.
//!
//! The send queue is shared, so the WRs of a link that has ended cannot be taken out of it. If their memory
//! were deregistered meanwhile, the device would raise a local protection error. So each send keeps its
//! registration, and the last posting of any of its packets, retransmissions included. It completes, as
//! delivered or as cancelled, only once that posting is over.

use uct_api::BufferDesc;
use uct_api::{Header, Refusal, Token};
use uct_ib::ops::{Frame, Iface, LINK_ENDED, Posting};
use uct_ib::verbs::{Access, Segment, Verbs};

use super::sending::stage;
use super::state::{Body, Goal, Marks, Packet, Source, Wait};
use super::{Link, UdOps};

/// The longest zero-copy send: the numbers of its packets must stay comparable.
const MAX_ZCOPY: usize = 1 << 38;

impl<V: Verbs> UdOps<V> {
    /// # Safety
    /// As [`Transport::send_zcopy`](uct_api::Transport::send_zcopy).
    pub(crate) unsafe fn start_zcopy(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V>,
        header: Header,
        source: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        if link.state.source().is_some() {
            return Err(self.wait_for_peer(link).into());
        }
        if source.len() > MAX_ZCOPY {
            return Err(Refusal::Unsupported);
        }
        // SAFETY: the caller keeps the memory until the token completes.
        let pinned = unsafe { iface.device().pin_buffer(source, Access::empty()) };
        let pinned = pinned.map_err(|_| Refusal::Unsupported)?;
        let (address, key) =
            (source.first_piece().as_ptr().expose_provenance() as u64, pinned.keys().local);
        let end = link.state.sender.next().plus(source.len().div_ceil(self.max_payload));
        let goal = Goal::Zcopy { _pinned: pinned, posting: Posting::default() };
        let bulk = link.state.bulk.get_or_insert_default();
        bulk.waits.push_back(Wait { token, end, goal, failure: None });
        bulk.source = Some(Source { header, address, len: source.len(), key });
        self.advance(iface, link);
        Ok(())
    }

    /// Sends one chain of the zero-copy send's packets.
    pub(super) fn send_pieces(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) {
        let (id, state, Some(peer)) = (link.id(), &mut link.state, &link.peer) else { return };
        let Some(bulk) = &mut state.bulk else { return };
        let (first, mut last) = (state.sender.next(), Posting::default());
        while iface.ud_qp.room() > 0
            && state.sender.has_room()
            && let Some(source) = &mut bulk.source
        {
            let len = source.len.min(self.max_payload);
            let body = Body::Borrowed(Segment {
                address: source.address,
                len: len as u32,
                key: source.key,
            });
            let packet = Packet { frame: Frame::single(source.header), body };
            (source.address, source.len) = (source.address + len as u64, source.len - len);
            let is_last = bulk.source.take_if(|source| source.len == 0).is_some();
            let sent = state.sender.push(packet, is_last, iface.now().as_nanos());
            last = stage(&mut iface.ud_qp, (peer.key(), state.receiver.piggyback_ack()), sent);
        }
        iface.ud_qp.post(peer, Some(id), true);
        state.note_posting(first, last);
    }

    /// Gives up all that the link was sending. It has stopped once the device is done with that.
    pub(super) fn cancel_sends(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) {
        let state = &mut link.state;
        if let Some(bulk) = &mut state.bulk {
            bulk.source = None;
            // Before the packets go, which makes them look delivered.
            for wait in &mut bulk.waits {
                wait.failure = (!state.sender.has_delivered(wait.end)).then_some(LINK_ENDED);
            }
        }
        state.sender.abandon(|packet| packet.free(&mut iface.ud_qp));
        state.marks |= Marks::STOPPING;
        self.finish_waits(iface, link);
    }

    /// The device does not get to them, so the QP is reset, which ends every posting.
    pub(super) fn cancel_by_force(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) {
        if link.state.marks.contains(Marks::STOPPING) {
            iface.ud_qp.request_reset();
            self.finish_waits(iface, link);
        }
    }

    /// Completes the zero-copy sends and flushes that are over.
    pub(crate) fn finish_waits(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) {
        let (id, state) = (link.id(), &mut link.state);
        while let Some(bulk) = &mut state.bulk {
            let Some(wait) = bulk.waits.front() else {
                state.bulk = None;
                break;
            };
            if wait.failure.is_none() && !state.sender.has_delivered(wait.end) {
                return;
            }
            if matches!(wait.goal, Goal::Zcopy { posting, .. } if !iface.ud_qp.is_over(posting)) {
                if state.marks.add(Marks::DRAINING) {
                    self.draining.push(id);
                }
                return;
            }
            let (token, result) = (wait.token, wait.failure.map_or(Ok(()), Err));
            bulk.waits.pop_front();
            iface.complete(id, token, result);
        }
        if state.marks.take(Marks::STOPPING) {
            iface.stopped(id);
        }
    }
}
