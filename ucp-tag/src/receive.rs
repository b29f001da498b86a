//! Matching the messages that arrive in one piece, and RTSs.

use ucp_core::{Answer, Core, Envelope, Id, Op, Rts};
use uct_api::{EndpointId, Error, Flow, Payload, WorkerId, out_of_line, specialise};

use crate::Tags;
use crate::arrival::{Arrival, Content};
use crate::matching::Selector;
use crate::tags::Waiting;

/// An eager message that has come in one piece.
#[derive(Clone, Copy)]
struct Whole<'a> {
    ep: EndpointId,
    tag: u64,
    source: WorkerId,
    payload: Payload<'a>,
    /// The send to answer at the match.
    sync: Option<Id>,
}

impl Tags {
    #[inline(always)]
    pub(crate) fn on_whole(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        tag: u64,
        payload: Payload<'_>,
        sync: Option<Id>,
    ) -> Flow {
        let Some(endpoint) = core.endpoints.live(ep) else { return Flow::Continue };
        let message = Whole { ep, tag, source: endpoint.peer(), payload, sync };
        let is_low = endpoint.arrived(Self::ID, payload.len());
        if !is_low && let Some(receive) = self.posted.take_near_front(tag, message.source) {
            return self.hand_over(core, message, receive);
        }
        out_of_line(move || {
            let receive = self.posted.take(tag, message.source);
            let flow = self.hand_over(core, message, receive);
            if is_low {
                core.endpoints.review(ep, Self::ID);
            }
            flow
        })
    }

    /// Gives a message to the receive that it has matched, or else to the unexpected queue.
    #[inline(always)]
    fn hand_over(
        &mut self,
        core: &mut Core,
        message: Whole<'_>,
        receive: Option<Waiting<false>>,
    ) -> Flow {
        let Whole { ep, tag, source, payload, sync } = message;
        let Some(Waiting(mut op)) = receive else {
            core.endpoints.hold(ep, Self::ID, payload.len());
            specialise(
                self.probes.is_empty() && !self.unexpected.is_full(),
                #[inline(always)]
                move || {
                    let is_awaited = !self.probes.is_empty();
                    // In place: moving bytes that were just copied in pieces would stall the processor.
                    let arrival = self
                        .unexpected
                        .push_with(tag, source, || Arrival { ep, content: Content::EMPTY });
                    arrival.content.fill(payload, sync, &mut self.buffers);
                    if is_awaited {
                        self.tell_probes(core, Envelope::new(tag, payload.len(), source));
                    }
                },
            );
            return Flow::Continue;
        };
        op.set_envelope(Envelope::new(tag, payload.len(), source));
        op.set_match(Self::ID, self.unexpected.next_sequence());
        if let Some(id) = sync {
            core.answer(ep, id, Answer::Ats);
        }
        core.requests.receive_whole(op, payload);
        self.flow()
    }

    /// Takes the receive that a new message matches.
    #[inline(always)]
    pub(crate) fn take_posted(&mut self, envelope: Envelope) -> Option<Op> {
        let Waiting(mut op) = self.posted.take(envelope.tag, envelope.source)?;
        op.set_envelope(envelope);
        op.set_match(Self::ID, self.unexpected.next_sequence());
        Some(op)
    }

    /// Says whether the message is unexpected.
    pub(crate) fn on_rts(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        tag: u64,
        mut payload: Payload<'_>,
        content: impl FnOnce(Rts) -> Content,
    ) -> Result<bool, Error> {
        let rts = Rts::take(&mut payload)?;
        let Some(endpoint) = core.endpoints.live(ep) else { return Ok(false) };
        let envelope = Envelope::new(tag, rts.len, endpoint.peer());
        core.endpoints.rts_arrived(ep, rts.len);
        if let Some(op) = self.take_posted(envelope) {
            core.order(ep, rts, envelope, op);
            return Ok(false);
        }
        core.endpoints.hold_rts(ep)?;
        self.keep(core, envelope, Arrival { ep, content: content(rts) });
        Ok(true)
    }

    /// A send that was matched or claimed already goes its normal way.
    pub(crate) fn on_retract(&mut self, core: &mut Core, ep: EndpointId, tag: u64, id: Id) {
        let Some(endpoint) = core.endpoints.live(ep) else { return };
        let selector = Selector::masked(tag, u64::MAX).sent_by(endpoint.peer());
        let wanted = |arrival: &Arrival| arrival.ep == ep && arrival.content.send_id() == Some(id);
        if let Some(found) = self.unexpected.find_where(selector, wanted) {
            let withdrawn = self.unexpected.remove(found).message;
            self.release(core, withdrawn);
            core.answer(ep, id, Answer::Retracted);
        }
    }

    /// Once the last posted receive is used up, the next message would have to be copied twice. The
    /// program is likely to post another as soon as it gets control, so let it.
    #[inline]
    pub(crate) fn flow(&self) -> Flow {
        if self.posted.is_empty() { Flow::Pause } else { Flow::Continue }
    }

    /// Puts a message into the unexpected queue, and tells the probes that wait for it.
    #[inline(never)]
    pub(crate) fn keep(&mut self, core: &mut Core, envelope: Envelope, arrival: Arrival) {
        self.unexpected.push(envelope.tag, envelope.source, arrival);
        self.tell_probes(core, envelope);
    }

    pub(crate) fn tell_probes(&mut self, core: &mut Core, envelope: Envelope) {
        while let Some(Waiting(probe)) = self.probes.take(envelope.tag, envelope.source) {
            core.requests.received(probe, envelope);
        }
    }
}
