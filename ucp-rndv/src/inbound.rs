//! Receives that have matched an RTS.

use std::mem::MaybeUninit;

use ucp_core::{Answer, Control, Core, Envelope, Id, Op, Order, Task};
use uct_api::{EndpointId, Error, Header, Payload, Rkey};

use crate::{Kept, Rendezvous, Transfers, kind, task};

/// A message of this length would not stay in the cache, so fetching its buffer's old lines is wasted.
const PAST_CACHE: usize = 12 << 20;

/// Of the `len` bytes that fit, `..front` were pushed, and we have read `back..` ourselves.
#[derive(Debug)]
pub(crate) struct Inbound {
    pub(crate) op: Op,
    envelope: Envelope,
    send: Id,
    pub(crate) rkey: Option<Rkey>,
    len: usize,
    pub(crate) front: usize,
    pub(crate) back: usize,
    /// How many bytes our RTR has asked for, once there is one.
    pub(crate) asked: Option<usize>,
    /// Where the get starts that the transport is working on. It ends at `back`.
    pub(crate) getting: Option<usize>,
}

impl Inbound {
    /// Asks the sender to push whatever we have not read.
    pub(crate) fn ask(&mut self, core: &mut Core, ep: EndpointId, id: Id, kind: u8) {
        self.asked = Some(self.back);
        let rtr = Control::new(kind, self.send.to_wire()).and(id.to_wire()).and(self.back as u64);
        core.endpoints.reply(ep, rtr);
    }

    /// Tells the sender of the match, unless an RTR has.
    pub(crate) fn tell_match(&self, core: &mut Core, ep: EndpointId) {
        if self.asked.is_none() {
            core.endpoints.reply(ep, Control::new(kind::MATCHED, self.send.to_wire()));
        }
    }

    /// Copies pushed bytes, and says how many fit.
    fn store(&mut self, bytes: Payload<'_>) -> usize {
        match self.len {
            ..PAST_CACHE => bytes.copy_to(self.gap()),
            _ => bytes.copy_past_cache_to(self.gap()),
        }
    }

    /// Where the bytes belong that the sender has yet to push.
    fn gap(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: only payloads and what a transport has received are written to it.
        let room = unsafe { self.op.room() };
        &mut room[self.front..self.asked.unwrap_or(self.front)]
    }
}

impl Rendezvous {
    /// Starts to fill the op with as much of the message as fits.
    pub(crate) fn begin_receive(&mut self, core: &mut Core, order: Order) {
        let Order { ep, rts, envelope, mut op, has_matched } = order;
        let len = rts.len.min(op.capacity());
        if core.endpoints.live(ep).is_none() {
            return core.requests.fail(op, core.endpoints.refusal(ep));
        } else if len == 0 {
            core.requests.received(op, envelope);
            return match has_matched {
                true => core.answer(ep, rts.id, Answer::Ats),
                // An ATS would tell a synchronous send that it has matched.
                false => core
                    .endpoints
                    .reply(ep, Control::new(kind::FETCH, rts.id.to_wire()).and(0).and(0)),
            };
        }
        op.set_ep(ep);
        op.set_state(Kept::Receive);
        let receives = &mut self.endpoints.get_or_default(ep).receives;
        let (id, send, rkey) = (receives.next_id(), rts.id, rts.rkey);
        let receive = Inbound {
            op,
            envelope,
            send,
            rkey,
            len,
            front: 0,
            back: len,
            asked: None,
            getting: None,
        };
        let receive = receives.insert_and_get(receive);
        match rkey {
            Some(_) => core.endpoints.run_soon(ep, Task { kind: task::CHOOSE, id }),
            None => receive.ask(core, ep, id, if has_matched { kind::RTR } else { kind::FETCH }),
        }
    }

    /// Data may come after we have read the rest ourselves, so a stale id is no error.
    pub(crate) fn on_data(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        id: Id,
        payload: Payload<'_>,
    ) -> Result<(), Error> {
        let Some(transfers) = self.endpoints.get_mut(ep) else { return Ok(()) };
        if let Some(receive) = transfers.receives.get_mut(id)
            && receive.store(payload) < payload.len()
        {
            return Err(Error::protocol("the peer sent bytes that were not asked for"));
        }
        transfers.count_pushed(core, ep, id, payload.len());
        Ok(())
    }

    /// Where the payload of a message with this header belongs, if it is rendezvous data.
    ///
    /// # Safety
    /// Only initialised bytes may be written there.
    pub unsafe fn recv_in_place(
        &mut self,
        ep: EndpointId,
        header: Header,
    ) -> Option<&mut [MaybeUninit<u8>]> {
        let receive = self.endpoints.get_mut(ep)?.receives.get_mut(Id::from_wire(header.word))?;
        Some(receive.gap()).filter(|gap| header.kind == kind::DATA && !gap.is_empty())
    }

    /// `len` bytes were written to what [`recv_in_place`](Self::recv_in_place) has given for this header.
    ///
    /// # Safety
    /// They must have been.
    pub unsafe fn received_in_place(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        header: Header,
        len: usize,
    ) {
        if let Some(transfers) = self.endpoints.get_mut(ep) {
            transfers.count_pushed(core, ep, Id::from_wire(header.word), len);
        }
    }
}

impl Transfers {
    fn count_pushed(&mut self, core: &mut Core, ep: EndpointId, id: Id, len: usize) {
        // Stale bytes too show that the sender is back. Reading on would only make more of them.
        self.note_data();
        if let Some(receive) = self.receives.get_mut(id) {
            receive.front += len;
            self.moved += len as u64;
            self.finish_if_full(core, ep, id);
        }
    }

    pub(crate) fn finish_if_full(&mut self, core: &mut Core, ep: EndpointId, id: Id) {
        if self.receives.get(id).is_none_or(|it| it.front < it.back || it.getting.is_some()) {
            return;
        }
        let Some(mut receive) = self.receives.remove(id) else { return };
        self.forget_gettable(id);
        if receive.asked != Some(receive.front) {
            core.answer(ep, receive.send, Answer::Ats);
        }
        // SAFETY: what was pushed has met what we have read.
        unsafe { receive.op.set_filled(receive.len) };
        core.requests.received(receive.op, receive.envelope);
        // A close may wait for it.
        core.endpoints.nudge(ep);
    }
}
