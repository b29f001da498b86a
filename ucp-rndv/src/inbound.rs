//! Receives that have matched an offer.

use std::mem::MaybeUninit;

use ucp_core::{Bulk, Control, Core, Envelope, Id, Kind, Offer, Op, Place, Rendezvous};
use uct_api::{Error, LinkId, Payload, Rkey, RndvGet};

use crate::pull::{PATIENCE, PATIENCE_AT_FIRST};
use crate::{Transfers, note_end};

/// How many of a link's receives are kept ready for pulling. Any others are only pushed.
const MAX_PULLABLE: usize = 1024;

/// Of the `len` bytes that fit, `..front` were pushed and `back..` were pulled.
#[derive(Debug)]
pub(crate) struct Inbound {
    pub(crate) op: Op,
    envelope: Envelope,
    send: Id,
    pub(crate) loan: Option<Rkey>,
    len: usize,
    /// How many the sender is to push at most.
    wanted: usize,
    pub(crate) front: usize,
    pub(crate) back: usize,
    /// Whether the sender was asked to push.
    pub(crate) cleared: bool,
    /// Where the pull starts that the transport is working on. It ends at `back`.
    pub(crate) pulling: Option<usize>,
}

impl Inbound {
    /// Asks the sender to push whatever was not pulled.
    pub(crate) fn clear(&mut self, core: &mut Core, link: LinkId, id: Id, kind: Kind) {
        (self.cleared, self.wanted) = (true, self.back);
        let clear = Control::new(kind, self.send.to_wire());
        core.lanes.reply(link, clear.and(id.to_wire()).and(self.wanted as u64));
    }

    fn gap(&mut self) -> &mut [MaybeUninit<u8>] {
        let end = if self.cleared { self.wanted } else { self.front };
        // SAFETY: only payloads and what a transport has received are written to it.
        let room = unsafe { self.op.room() };
        &mut room[self.front..end]
    }
}

impl Transfers {
    /// Starts to fill `op` with as much of an offered message as fits.
    pub fn accept(
        &mut self,
        core: &mut Core,
        link: LinkId,
        pull: RndvGet,
        offer: Offer,
        envelope: Envelope,
        op: Op,
    ) {
        self.begin(core, Rendezvous { link, offer, envelope, op }, pull, Kind::Clear);
    }

    /// Starts to fill `op` with a whole deferred message that no receive has matched.
    pub fn fetch(&mut self, core: &mut Core, rendezvous: Rendezvous) {
        self.begin(core, rendezvous, RndvGet::Never, Kind::Fetch);
    }

    fn begin(&mut self, core: &mut Core, rendezvous: Rendezvous, pull: RndvGet, answer: Kind) {
        let Rendezvous { link, offer, envelope, mut op } = rendezvous;
        op.set_envelope(envelope);
        let wanted = offer.len.min(op.capacity());
        if wanted == 0 {
            core.requests.received(op, envelope);
            let id = offer.id.to_wire();
            // `Done` would tell a synchronous send that it has matched.
            let is_fetch = answer == Kind::Fetch;
            let answer = if is_fetch {
                Control::new(answer, id).and(0).and(0)
            } else {
                Control::new(Kind::Done, id)
            };
            return core.lanes.reply(link, answer);
        }
        let state = self.link(link);
        let id = state.receives.next_id();
        op.set_place(Place::Receiving(link, id));
        let (send, loan) = (offer.id, offer.loan.filter(|_| pull != RndvGet::Never));
        let (front, back, cleared, pulling) = (0, wanted, false, None);
        let mut receive = Inbound {
            op,
            envelope,
            send,
            loan,
            len: wanted,
            wanted,
            front,
            back,
            cleared,
            pulling,
        };
        if loan.is_some_and(|loan| loan.prefer_get || pull == RndvGet::Always) {
            core.lanes.errand(link, Bulk::Pull(id));
        } else {
            receive.clear(core, link, id, answer);
        }
        let pullable = receive.cleared && loan.is_some() && state.pullable.len() < MAX_PULLABLE;
        state.receives.insert(receive);
        if pullable {
            state.pullable.push(id);
            if !std::mem::replace(&mut state.watched, true) {
                state.patience = PATIENCE_AT_FIRST;
                self.watched.push(link);
            }
        }
    }

    /// Handles [`Kind::Data`]. It may come after the rest was pulled, so a stale id is no error.
    pub fn on_data(
        &mut self,
        core: &mut Core,
        link: LinkId,
        id: u64,
        payload: Payload<'_>,
    ) -> Result<(), Error> {
        let Some(state) = self.links.get_mut(link) else { return Ok(()) };
        // Stale bytes too show that the sender is back. Pulling on would only make more of them.
        (state.patience, state.stalled) = (PATIENCE, false);
        let Some(receive) = state.receives.get_mut(Id::from_wire(id)) else { return Ok(()) };
        if payload.copy_to(receive.gap()) < payload.len() {
            return Err(Error::protocol("the peer sent bytes that were not asked for"));
        }
        // SAFETY: they were just copied.
        unsafe { self.on_landed(core, link, id, payload.len()) };
        Ok(())
    }

    /// Where the next [`Kind::Data`] for this receive belongs.
    ///
    /// # Safety
    /// Only initialised bytes may be written there.
    pub unsafe fn recv_in_place(
        &mut self,
        link: LinkId,
        id: u64,
    ) -> Option<&mut [MaybeUninit<u8>]> {
        Some(self.receive(link, Id::from_wire(id))?.gap()).filter(|gap| !gap.is_empty())
    }

    /// `len` bytes were written to the receive's [`recv_in_place`](Self::recv_in_place).
    ///
    /// # Safety
    /// They must have been.
    pub unsafe fn on_landed(&mut self, core: &mut Core, link: LinkId, id: u64, len: usize) {
        let id = Id::from_wire(id);
        let Some(state) = self.links.get_mut(link) else { return };
        let Some(receive) = state.receives.get_mut(id) else { return };
        receive.front += len;
        state.moved += len as u64;
        (state.patience, state.stalled) = (PATIENCE, false);
        self.finish_if_full(core, link, id);
    }

    pub(crate) fn finish_if_full(&mut self, core: &mut Core, link: LinkId, id: Id) {
        let Some(state) = self.links.get_mut(link) else { return };
        if state.receives.get_mut(id).is_none_or(|r| r.front < r.back || r.pulling.is_some()) {
            return;
        }
        let Some(mut receive) = state.receives.remove(id) else { return };
        state.forget_pullable(id);
        if receive.front < receive.wanted {
            core.lanes.reply(link, Control::new(Kind::Done, receive.send.to_wire()));
        }
        // SAFETY: what was pushed has met what was pulled.
        unsafe { receive.op.set_filled(receive.len) };
        core.requests.received(receive.op, receive.envelope);
        note_end(core, link);
    }

    /// Handles [`Kind::Flush`]. The sender has heard of every match but those that are being pulled.
    pub fn on_flush(&mut self, core: &mut Core, link: LinkId, epoch: u64) {
        let receives = self.links.get(link).into_iter().flat_map(|state| state.receives.values());
        for receive in receives.filter(|receive| !receive.cleared) {
            core.lanes.reply(link, Control::new(Kind::Pulling, receive.send.to_wire()));
        }
        core.lanes.reply(link, Control::new(Kind::Flushed, epoch));
    }

    pub(crate) fn receive(&mut self, link: LinkId, id: Id) -> Option<&mut Inbound> {
        self.links.get_mut(link)?.receives.get_mut(id)
    }
}
