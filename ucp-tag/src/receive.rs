//! Matching the messages that arrive in one piece, and RTSs.

use ucp_core::{Answer, Core, Envelope, Id, Op, Rts};
use uct_api::{EndpointId, Error, Flow, LinkId, Payload};

use crate::Tags;
use crate::arrival::{Arrival, Content, SHORT};
use crate::matching::Selector;
use crate::tags::Waiting;

impl Tags {
    /// Handles an [eager](Self::EAGER) message in the commonest case, or else does nothing: it is for the oldest
    /// receive, with nothing more to do. For up to 64 bytes it calls no function.
    #[inline(always)]
    pub fn on_expected(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        payload: Payload<'_>,
    ) -> Option<Flow> {
        self.fill_oldest(core, link, tag, payload).map(|_| self.flow())
    }

    /// The same for a [synchronous](Self::SYNC) one, which it answers.
    #[inline(always)]
    pub fn on_expected_sync(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        mut payload: Payload<'_>,
    ) -> Option<Flow> {
        let id = Id::from_wire(payload.take_word()?);
        let ep = self.fill_oldest(core, link, tag, payload)?;
        core.answer(ep, id, Answer::Ats);
        Some(self.flow())
    }

    #[inline(always)]
    fn fill_oldest(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        payload: Payload<'_>,
    ) -> Option<EndpointId> {
        let endpoint = core.endpoints.live_owner(link)?;
        let (ep, envelope) = (endpoint.id(), Envelope::new(tag, payload.len(), endpoint.peer()));
        let Waiting(op) = self.posted.take_oldest_if(
            tag,
            envelope.source,
            #[inline(always)]
            |Waiting(op)| {
                op.try_take(
                    payload,
                    envelope,
                    Self::ID,
                    #[inline(always)]
                    || {
                        endpoint
                            .arrived_within_credit(Self::ID, envelope.len)
                            .then(|| self.unexpected.next_sequence())
                    },
                )
            },
        )?;
        core.requests.succeed_unwatched(op);
        Some(ep)
    }

    /// Handles an [eager](Self::EAGER) message of a few bytes that nothing waits for, or else does nothing.
    #[inline(always)]
    pub fn on_unexpected(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        payload: Payload<'_>,
    ) -> Option<Flow> {
        if payload.len() > SHORT || !self.posted.surely_rejects(tag) || !self.probes.is_empty() {
            return None;
        }
        let arrival = self.unexpected.try_push(
            #[inline(always)]
            || {
                let endpoint = core.endpoints.hold_within_credit(link, Self::ID, payload.len())?;
                Some((tag, endpoint.peer(), Arrival { ep: endpoint.id(), content: Content::EMPTY }))
            },
        )?;
        // In place: moving bytes that were just copied in pieces would stall the processor.
        arrival.content.fill_short(payload);
        Some(Flow::Continue)
    }

    /// Handles any [eager](Self::EAGER) message.
    #[inline(always)]
    pub fn on_eager(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        payload: Payload<'_>,
    ) -> Flow {
        match core.endpoints.owner(link).map(|endpoint| endpoint.id()) {
            Some(ep) => self.on_whole(core, ep, tag, payload, None),
            None => Flow::Continue,
        }
    }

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
        let envelope = Envelope::new(tag, payload.len(), endpoint.peer());
        let is_low = endpoint.arrived(Self::ID, payload.len());
        let flow = if let Some(mut op) = self.take_posted(envelope) {
            op.fill_anew(payload);
            core.requests.received(op, envelope);
            if let Some(id) = sync {
                core.answer(ep, id, Answer::Ats);
            }
            self.flow()
        } else {
            core.endpoints.hold(ep, Self::ID, payload.len());
            if sync.is_none() && self.probes.is_empty() {
                let arrival = Arrival { ep, content: Content::EMPTY };
                self.unexpected
                    .push(tag, envelope.source, arrival)
                    .content
                    .fill(payload, &mut self.buffers);
            } else {
                let content = Content::copy(payload, sync, &mut self.buffers);
                self.keep(core, envelope, Arrival { ep, content });
            }
            Flow::Continue
        };
        if is_low {
            core.endpoints.review(ep, Self::ID);
        }
        flow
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
