//! Receives that have matched an RTS.

use ucp_core::PIPELINE_WINDOW;
use ucp_core::SHORTEST_IN_PLACE;
use ucp_core::{Answer, Control, Core, Envelope, Id, Op, Order, Task};
use uct_api::ErrorKind;
use uct_api::Flow;
use uct_api::Scatter;
use uct_api::{EndpointId, Error, Header, Payload, Rkey};

use crate::{Kept, Rendezvous, Transfers, kind, task};

/// A message of this length would not stay in the cache, so fetching its buffer's old lines is wasted.
const PAST_CACHE: usize = 12 << 20;

/// A buffer with shorter pieces has its bytes pushed, since each piece would take a get of its own.
const SHORTEST_GET: usize = 32 << 10;

/// Of the `len` bytes that fit, the op is filled with those that were pushed, and we have read `back..` ourselves.
#[derive(Debug)]
pub(crate) struct Inbound {
    pub(crate) op: Op,
    envelope: Envelope,
    send: Id,
    pub(crate) rkey: Option<Rkey>,
    len: usize,

    pub(crate) back: usize,
    /// How many bytes our RTR has asked for, once there is one.
    pub(crate) asked: Option<usize>,
    /// Up to where the sender may go, if the op is pipelined.
    horizon: usize,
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

    pub(crate) fn front(&self) -> usize {
        self.op.filled()
    }

    /// How many more bytes the sender may push.
    fn expected(&self) -> usize {
        let horizon = if self.op.is_pipelined() { self.horizon } else { usize::MAX };
        self.asked.map_or(0, |asked| asked.min(horizon) - self.front())
    }

    /// Lets the sender of a pipelined receive go further, if the unpack function has made enough room.
    #[inline]
    fn ask_for_more(&mut self, core: &mut Core, ep: EndpointId) {
        let horizon = if self.op.is_pipelined() { self.op.horizon().min(self.len) } else { return };
        if horizon >= self.horizon + PIPELINE_WINDOW / 4
            || horizon == self.len && horizon > self.horizon
        {
            self.horizon = horizon;
            core.endpoints
                .reply(ep, Control::new(kind::MORE, self.send.to_wire()).and(horizon as u64));
        }
    }

    /// Copies pushed bytes, which are expected.
    fn store(&mut self, bytes: Payload<'_>) {
        if self.len < PAST_CACHE || self.op.is_pipelined() {
            self.op.fill_or_unpack(bytes);
        } else {
            let len = self.op.room().fill_past_cache(bytes);
            // SAFETY: they were just written.
            unsafe { self.op.note_filled(len) };
        }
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
        let receives = &mut self.endpoints.get_or_default(ep).receives;
        let (id, send) = (receives.next_id(), rts.id);
        let rkey = rts.rkey.filter(|_| op.mean_piece_len() >= SHORTEST_GET.min(len));
        let rtr = match has_matched {
            true if op.is_pipelined() => kind::PACED_RTR,
            true => kind::RTR,
            false => kind::FETCH,
        };
        op.set_state(Kept::Receive(id));
        let receive = Inbound {
            op,
            envelope,
            send,
            rkey,
            len,
            horizon: PIPELINE_WINDOW,
            back: len,
            asked: None,
            getting: None,
        };
        let receive = receives.insert_with(|_| receive);
        match rkey {
            Some(_) => core.endpoints.run_soon(ep, Task { kind: task::CHOOSE, id }),
            None => receive.ask(core, ep, id, rtr),
        }
    }

    /// Data may come after we have read the rest ourselves, so a stale id is no error.
    pub(crate) fn on_data(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        id: Id,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let Some(transfers) = self.endpoints.get_mut(ep) else { return Ok(Flow::Continue) };
        if let Some(receive) = transfers.receives.get_mut(id) {
            if payload.len() > receive.expected() {
                return Err(Error::protocol("the peer sent bytes that were not asked for"));
            }
            receive.store(payload);
            receive.ask_for_more(core, ep);
        }
        Ok(transfers.count_pushed(core, ep, id, payload.len()))
    }

    /// The unpack function has made room.
    pub(crate) fn ask_for_more(&mut self, core: &mut Core, ep: EndpointId, id: Id) {
        if let Some(receive) = self.endpoints.get_mut(ep).and_then(|it| it.receives.get_mut(id)) {
            receive.ask_for_more(core, ep);
        }
    }

    /// Only a send with no rkey aborts, so no get is under way unless the peer is wrong.
    pub(crate) fn on_abort(&mut self, core: &mut Core, ep: EndpointId, id: Id) {
        let Some(transfers) = self
            .endpoints
            .get_mut(ep)
            .filter(|it| it.receives.get(id).is_some_and(|it| it.getting.is_none()))
        else {
            return;
        };
        transfers.forget_gettable(id);
        if let Some(receive) = transfers.receives.remove(id) {
            let error =
                Error::new(ErrorKind::InvalidInput, "the sender's pack function has failed");
            core.requests.fail(receive.op, error.with_peer(receive.envelope.source));
            core.endpoints.nudge(ep);
        }
    }

    /// Where the payload of a message with this header belongs, if it is rendezvous data.
    pub fn recv_in_place(&mut self, ep: EndpointId, header: Header) -> Option<Scatter<'_>> {
        let receive = self.endpoints.get_mut(ep)?.receives.get_mut(Id::from_wire(header.word))?;
        let len = Some(receive.expected()).filter(|&len| header.kind == kind::DATA && len > 0)?;
        Some(receive.op.room().take_up_to(len))
            .filter(|room| room.mean_piece_len() >= SHORTEST_IN_PLACE.min(room.len()))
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
    ) -> Flow {
        let (Some(transfers), id) = (self.endpoints.get_mut(ep), Id::from_wire(header.word)) else {
            return Flow::Continue;
        };
        if let Some(receive) = transfers.receives.get_mut(id) {
            // SAFETY: the caller's promise.
            unsafe { receive.op.note_filled(len) };
        }
        transfers.count_pushed(core, ep, id, len)
    }
}

impl Transfers {
    fn count_pushed(&mut self, core: &mut Core, ep: EndpointId, id: Id, len: usize) -> Flow {
        // Stale bytes too show that the sender is back. Reading on would only make more of them.
        self.note_data();
        let Some(Inbound { op, .. }) = self.receives.get_mut(id) else { return Flow::Continue };
        let flow = if op.has_chunk() {
            core.requests.convert(op);
            Flow::Pause
        } else {
            Flow::Continue
        };
        self.moved += len as u64;
        self.finish_if_full(core, ep, id);
        flow
    }

    pub(crate) fn finish_if_full(&mut self, core: &mut Core, ep: EndpointId, id: Id) {
        if self.receives.get(id).is_none_or(|it| it.front() < it.back || it.getting.is_some()) {
            return;
        }
        let Some(mut receive) = self.receives.remove(id) else { return };
        self.forget_gettable(id);
        if receive.asked != Some(receive.front()) {
            core.answer(ep, receive.send, Answer::Ats);
        }
        // SAFETY: what was pushed has met what we have read.
        unsafe { receive.op.set_filled(receive.len) };
        core.requests.received(receive.op, receive.envelope);
        // A close may wait for it.
        core.endpoints.nudge(ep);
    }
}
