//! Receives that have matched an offer.

use std::mem::MaybeUninit;

use ucp_core::{Bulk, Control, Core, Envelope, Id, Kind, Offer, Op, Place};
use uct_api::{Error, LinkId, Loan, Payload, Pull};

use crate::pull::{PATIENCE, PATIENCE_AT_FIRST};
use crate::{Transfers, note_end};

/// How many of a link's receives are kept ready for pulling. Any others are only pushed.
const MAX_PULLABLE: usize = 1024;

/// Of the `wanted` bytes, `..front` were pushed and `back..` were pulled.
#[derive(Debug)]
pub(crate) struct Inbound {
    pub(crate) op: Op,
    envelope: Envelope,
    send: Id,
    pub(crate) loan: Option<Loan>,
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
    pub(crate) fn clear(&mut self, core: &mut Core, link: LinkId, id: Id) {
        (self.cleared, self.wanted) = (true, self.back);
        let clear = Control::new(Kind::Clear, self.send.to_wire());
        core.lanes.reply(link, clear.and(id.to_wire()).and(self.wanted as u64));
    }

    fn gap(&mut self) -> &mut [MaybeUninit<u8>] {
        let end = if self.cleared { self.wanted } else { self.front };
        &mut self.op.room()[self.front..end]
    }
}

impl Transfers {
    /// Starts to fill `op` with as much of an offered message as fits.
    pub fn accept(
        &mut self,
        core: &mut Core,
        link: LinkId,
        pull: Pull,
        offer: Offer,
        envelope: Envelope,
        mut op: Op,
    ) {
        let wanted = offer.len.min(op.room().len());
        if wanted == 0 {
            core.requests.received(op, envelope);
            return core.lanes.reply(link, Control::new(Kind::Done, offer.id.to_wire()));
        }
        let state = self.link(link);
        let id = state.receives.next_id();
        op.set_place(Place::Receiving(link, id));
        let (send, loan) = (offer.id, offer.loan.filter(|_| pull != Pull::Never));
        let (front, back, cleared, pulling) = (0, wanted, false, None);
        let mut receive =
            Inbound { op, envelope, send, loan, wanted, front, back, cleared, pulling };
        if loan.is_some_and(|loan| loan.pull_at_once || pull == Pull::Always) {
            core.lanes.errand(link, Bulk::Pull(id));
        } else {
            receive.clear(core, link, id);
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
        self.on_landed(core, link, id, payload.len());
        Ok(())
    }

    /// Where the next [`Kind::Data`] for this receive belongs.
    pub fn landing(&mut self, link: LinkId, id: u64) -> Option<&mut [MaybeUninit<u8>]> {
        Some(self.receive(link, Id::from_wire(id))?.gap()).filter(|gap| !gap.is_empty())
    }

    /// `len` bytes were written to the receive's [`landing`](Self::landing).
    pub fn on_landed(&mut self, core: &mut Core, link: LinkId, id: u64, len: usize) {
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
        let Some(receive) = state.receives.remove(id) else { return };
        state.forget_pullable(id);
        if receive.front < receive.wanted {
            core.lanes.reply(link, Control::new(Kind::Done, receive.send.to_wire()));
        }
        core.requests.received(receive.op, receive.envelope);
        note_end(core, link);
    }

    pub(crate) fn receive(&mut self, link: LinkId, id: Id) -> Option<&mut Inbound> {
        self.links.get_mut(link)?.receives.get_mut(id)
    }
}
