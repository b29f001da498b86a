//! Handing packets to the device, for the first time and again.

use std::ptr::NonNull;

use uct_api::{Busy, Header, Refusal, Slot, Token};
use uct_ib::Mishap;
use uct_ib::carrier::{Channel, Frame, Hub, LinkKey, Posting};
use uct_ib::verbs::{Access, Segment, Verbs};
use zerocopy::IntoBytes;

use crate::machine::{Owed, Serial, Transmission};
use crate::state::{Body, Goal, Marks, Packet, SHORT, Source, Wait};
use crate::wire::Front;
use crate::{Datagrams, Link, Links};

/// How many packets a link may have under way while buffers are scarce.
const FAIR_SHARE: usize = 2;
/// The longest stream: the numbers of its packets must stay comparable.
const MAX_STREAM: usize = 1 << 38;
/// How many starved links are served at once.
const WAKE: usize = 16;

/// Adds a packet to the channel's chain, which has room.
#[inline(always)]
fn stage<V: Verbs>(
    channel: &mut Channel<V>,
    (key, delivered): (LinkKey, Serial),
    (transmission, packet): (Transmission, &mut Packet),
) -> Posting {
    let front = Front::of_packet(key, packet.frame, transmission, delivered);
    // SAFETY: a buffer is given back with its last posting. A borrowed piece belongs to a stream, which
    // the callers tell of the posting, and which does not complete before that is over.
    unsafe {
        match &mut packet.body {
            Body::Short { len, bytes } => {
                channel.stage(front.as_bytes(), &bytes[..usize::from(*len)], None)
            }
            Body::Copied { buffer, len, posting } => {
                *posting = channel.stage(front.as_bytes(), &[], Some(buffer.segment(*len)));
                *posting
            }
            Body::Borrowed(piece) => channel.stage(front.as_bytes(), &[], Some(*piece)),
        }
    }
}

impl<V: Verbs> Datagrams<V> {
    #[inline(always)]
    pub(crate) fn send_copy(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V>,
        frame: Frame,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        let needs_buffer = capacity > SHORT;
        if !link.state.sender.has_room() || link.state.source().is_some() {
            return Err(self.wait_for_peer(link));
        }
        if needs_buffer && hub.channel.is_crowded() && link.state.sender.flight.len() >= FAIR_SHARE
        {
            return Err(self.wait_for_peer(link));
        }
        if hub.channel.room() == 0 || needs_buffer && !hub.channel.has_buffer() {
            link.state.marks |= Marks::BUSY;
            self.starve(link);
            return Err(Busy);
        }
        let body = if needs_buffer {
            let (buffer, len) = hub.channel.fill_buffer(capacity, fill).ok_or(Busy)?;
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
        let sent = state.sender.push(Packet { frame, body }, false, hub.now());
        stage(&mut hub.channel, (peer.key(), state.receiver.ride_along()), sent);
        hub.channel.post(peer, Some(id), false);
        Ok(())
    }

    /// The link has packets under way, whose acknowledgement will make room.
    #[cold]
    fn wait_for_peer(&mut self, link: &mut Link<V>) -> Busy {
        link.state.marks |= Marks::BUSY;
        if link.state.source().is_none() && link.state.sender.hurry() {
            link.state.marks |= Marks::ASKS;
            self.answer_soon(link);
        }
        Busy
    }

    #[cold]
    fn starve(&mut self, link: &mut Link<V>) {
        if link.state.marks.add(Marks::STARVED) {
            self.starved.push_back(link.id());
        }
    }

    /// # Safety
    /// As [`Transport::send_zcopy`](uct_api::Transport::send_zcopy).
    pub(crate) unsafe fn start_stream(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V>,
        header: Header,
        source: NonNull<[u8]>,
        token: Token,
    ) -> Result<(), Refusal> {
        if link.state.source().is_some() {
            return Err(self.wait_for_peer(link).into());
        }
        if source.len() > MAX_STREAM {
            return Err(Refusal::Unsupported);
        }
        // SAFETY: the caller keeps the memory until the token completes.
        let pinned = unsafe { hub.device().pin(source, Access::empty()) };
        let pinned = pinned.map_err(|_| Refusal::Unsupported)?;
        let (address, key) = (source.as_ptr().expose_provenance() as u64, pinned.keys().local);
        let end = link.state.sender.next().plus(source.len().div_ceil(self.max_payload));
        let goal = Goal::Stream { _pinned: pinned, posting: Posting::default() };
        let bulk = link.state.bulk.get_or_insert_default();
        bulk.waits.push_back(Wait { token, end, goal, failure: None });
        bulk.source = Some(Source { header, address, len: source.len(), key });
        self.advance(hub, link);
        Ok(())
    }

    /// Sends what the link may now: lost packets, then those of its stream, then its caller's.
    pub(crate) fn advance(&mut self, hub: &mut Hub<V>, link: &mut Link<V>) {
        while link.state.sender.has_lost()
            || link.state.source().is_some() && link.state.sender.has_room()
        {
            if hub.channel.room() == 0 {
                return self.starve(link);
            }
            if link.state.sender.has_lost() {
                resend(hub, link);
            } else {
                self.touch(link);
                self.send_pieces(hub, link);
            }
        }
        let has_room = link.state.sender.has_room() && link.state.source().is_none();
        if has_room && link.state.marks.take(Marks::BUSY) {
            hub.writable(link.id());
        }
    }

    /// Sends one chain of the stream's packets.
    fn send_pieces(&mut self, hub: &mut Hub<V>, link: &mut Link<V>) {
        let (id, state, Some(peer)) = (link.id(), &mut link.state, &link.peer) else { return };
        let Some(bulk) = &mut state.bulk else { return };
        let (first, mut last) = (state.sender.next(), Posting::default());
        while hub.channel.room() > 0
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
            let sent = state.sender.push(packet, is_last, hub.now());
            last = stage(&mut hub.channel, (peer.key(), state.receiver.ride_along()), sent);
        }
        hub.channel.post(peer, Some(id), true);
        state.note_posting(first, last);
    }

    /// Has an acknowledgement sent at the end of this poll, or by the next.
    #[inline]
    pub(crate) fn answer_soon(&mut self, link: &mut Link<V>) {
        if link.state.marks.add(Marks::ANSWERING) {
            self.answering.push_back(link.id());
        }
    }

    /// Uses the room that the device has made.
    #[inline(never)]
    pub(crate) fn serve_links(&mut self, hub: &mut Hub<V>, links: &mut Links<V>) {
        while hub.channel.room() > 0
            && let Some(id) = self.answering.pop_front()
        {
            links.alive(id).into_iter().for_each(|link| send_ack(hub, link));
        }
        for _ in 0..self.starved.len().min(WAKE) {
            // Without a buffer it may be woken in vain, but it may also be what frees some.
            let next = (hub.channel.room() > 0).then(|| self.starved.pop_front()).flatten();
            if let Some(link) = next.and_then(|id| links.alive(id)) {
                link.state.marks -= Marks::STARVED;
                self.advance(hub, link);
            }
        }
        for id in std::mem::take(&mut self.draining) {
            if let Some(link) = links.get(id) {
                link.state.marks -= Marks::DRAINING;
                self.finish_waits(hub, link);
            }
        }
    }

    /// Completes the streams and flushes that are over.
    pub(crate) fn finish_waits(&mut self, hub: &mut Hub<V>, link: &mut Link<V>) {
        let (id, state) = (link.id(), &mut link.state);
        while let Some(bulk) = &mut state.bulk {
            let Some(wait) = bulk.waits.front() else {
                state.bulk = None;
                break;
            };
            if wait.failure.is_none() && !state.sender.has_delivered(wait.end) {
                return;
            }
            if matches!(wait.goal, Goal::Stream { posting, .. } if !hub.channel.is_over(posting)) {
                if state.marks.add(Marks::DRAINING) {
                    self.draining.push(id);
                }
                return;
            }
            let (token, result) = (wait.token, wait.failure.map_or(Ok(()), Err));
            bulk.waits.pop_front();
            hub.complete(id, token, result);
        }
        if state.marks.take(Marks::STOPPING) {
            hub.stopped(id);
        }
    }
}

fn resend<V: Verbs>(hub: &mut Hub<V>, link: &mut Link<V>) {
    let (id, state, Some(peer)) = (link.id(), &mut link.state, &link.peer) else { return };
    let Some(sent) = state.sender.resend(hub.now()) else { return };
    let (number, is_borrowed) = (sent.0.number, matches!(sent.1.body, Body::Borrowed(_)));
    let posting = stage(&mut hub.channel, (peer.key(), state.receiver.ride_along()), sent);
    hub.channel.post(peer, Some(id), is_borrowed);
    if is_borrowed {
        state.note_posting(number, posting);
    }
    hub.note(Mishap::Resent);
}

/// The channel has room.
fn send_ack<V: Verbs>(hub: &mut Hub<V>, link: &mut Link<V>) {
    let (state, Some(peer)) = (&mut link.state, &link.peer) else { return };
    state.marks -= Marks::ANSWERING;
    let asks = state.marks.take(Marks::ASKS);
    if asks || state.receiver.owed() != Owed::Nothing {
        let ack = state.receiver.ack();
        let front = Front::of_ack(peer.key(), ack.next, ack.echo, asks);
        // SAFETY: there is room, and all of it is copied.
        unsafe { hub.channel.stage(front.as_bytes(), &ack.beyond, None) };
        hub.channel.post(peer, None, false);
    }
}
