//! The receiving side of active messages.

use std::num::NonZeroI32;

use ucp_core::{Answer, Core, Envelope, Id, Op, Rts};
use uct_api::{EndpointId, Error, Flow, LinkId, Payload};

use super::delivery::{Contents, SPARE_ROOM};
use super::{ActiveMessages, AmHeader, Batch, Delivery};

const STRAY: Error = Error::protocol("a part of an active message belongs to none");

/// How many messages one poll takes in before their handlers get to run.
const BATCH: usize = 64;

impl ActiveMessages {
    /// Handles a message of the kind [`FIRST`](Self::FIRST) in the commonest case, or else does nothing: a whole
    /// message, with nothing more to do. For up to 64 bytes it calls no function.
    #[inline(always)]
    pub fn on_short(
        &mut self,
        core: &mut Core,
        link: LinkId,
        word: u64,
        payload: Payload<'_>,
    ) -> Option<Flow> {
        let (head, len) = (AmHeader(word), payload.len());
        if !self.may_batch(head, len) || !self.waiters.is_empty() {
            return None;
        }
        let endpoint =
            core.endpoints.live_owner(link).filter(|it| self.assembling.get(it.id()).is_none())?;
        let is_last = self.batch.push(
            len,
            #[inline(always)]
            |slot| {
                slot.as_mut().is_some_and(
                    #[inline(always)]
                    |spare| {
                        spare.suits(len) && {
                            spare.refill(endpoint.id(), endpoint.pair(), head, payload);
                            endpoint.arrived_within_credit(Self::ID, len)
                        }
                    },
                )
            },
        )?;
        Some(self.flow(is_last))
    }

    /// Whether a message is whole, and no other is between it and the batch.
    #[inline(always)]
    fn may_batch(&self, head: AmHeader, len: usize) -> bool {
        !head.is_rndv()
            && head.len() == len
            && self.inbox.is_empty()
            && self.fetches.holds_none_up()
    }

    pub(super) fn on_first(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        word: u64,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let head = Some(AmHeader(word)).filter(|head| head.is_valid());
        let head = head.ok_or(Error::protocol("an active message has no valid length"))?;
        if self.assembling.get(ep).is_some() || payload.len() > head.len() {
            return Err(STRAY);
        }
        let Some(endpoint) = core.endpoints.live(ep) else { return Ok(Flow::Continue) };
        let pair = endpoint.pair();
        let is_low = match head.is_rndv() {
            true => endpoint.header_arrived(Self::ID, head.len()),
            false => endpoint.arrived(Self::ID, head.len()),
        };
        // Before this message counts as held: a sender whose messages are all being handled is never
        // throttled.
        if is_low {
            core.endpoints.review(ep, Self::ID);
        }
        if core.endpoints.live(ep).is_none() {
            return Ok(Flow::Continue);
        }
        let may_batch = self.may_batch(head, payload.len());
        let fill = |slot: &mut Option<Delivery>| {
            *slot =
                Some(self.spares.make(slot.take(), &mut self.buffers, (ep, pair, head), payload));
            true
        };
        if may_batch && let Some(is_last) = self.batch.push(payload.len(), fill) {
            self.tell_waiters(core);
            return Ok(self.flow(is_last));
        }
        core.endpoints.hold(ep, Self::ID, head.len());
        let delivery = self.spares.make(None, &mut self.buffers, (ep, pair, head), payload);
        if head.is_rndv() || delivery.missing() > 0 {
            self.assembling.insert(ep, delivery);
            return Ok(Flow::Continue);
        }
        Ok(self.deliver(core, delivery))
    }

    pub(super) fn on_more(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let delivery = self.assembling.get_mut(ep).filter(|d| payload.len() <= d.missing());
        let delivery = delivery.ok_or(STRAY)?;
        payload.append_to(&mut delivery.0.bytes);
        if delivery.0.head.is_rndv() || delivery.missing() > 0 {
            return Ok(Flow::Continue);
        }
        let delivery = self.assembling.remove(ep).ok_or(STRAY)?;
        Ok(self.deliver(core, delivery))
    }

    /// Data that is expected with its message is fetched.
    pub(super) fn on_rts(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let rts = Rts::take(&mut payload)?;
        core.endpoints.rts_arrived(ep, rts.len);
        self.assembling
            .get(ep)
            .filter(|it| it.0.head.is_rndv() && it.missing() == 0)
            .ok_or(STRAY)?;
        let mut delivery = self.assembling.remove(ep).ok_or(STRAY)?;
        delivery.0.rts = Some(rts);
        self.fetch_if_room(core, &mut delivery);
        self.deliver(core, delivery);
        Ok(())
    }

    /// A message that its handler has seen goes its normal way.
    pub(super) fn on_retract(&mut self, core: &mut Core, ep: EndpointId, mut payload: Payload<'_>) {
        let Some(id) = payload.take_word().map(Id::from_wire) else { return };
        let wanted = |it: &Delivery| it.ep() == ep && it.rts().is_some_and(|rts| rts.id == id);
        if let Some(delivery) =
            self.inbox.iter().position(wanted).and_then(|at| self.inbox.remove(at))
        {
            self.answer_and_release(core, delivery, Answer::Retracted);
        }
    }

    fn deliver(&mut self, core: &mut Core, delivery: Delivery) -> Flow {
        let is_long = delivery.0.bytes.len() > SPARE_ROOM;
        self.inbox.push_back(delivery);
        self.tell_waiters(core);
        self.flow(is_long || self.inbox.len().is_multiple_of(BATCH))
    }

    /// Handlers run only once the poll is over. In a dialogue that should be at once; a flood is
    /// handled faster in batches.
    #[inline(always)]
    fn flow(&mut self, is_enough: bool) -> Flow {
        if std::mem::take(&mut self.has_sent) | is_enough { Flow::Pause } else { Flow::Continue }
    }

    /// How many messages wait for their handlers.
    #[inline]
    pub fn waiting(&self) -> usize {
        self.batch.len() + self.inbox.len()
    }

    /// Whether any of them is behind the batch.
    #[inline]
    pub fn has_more(&self) -> bool {
        !self.inbox.is_empty()
    }

    /// What the messages in the batch would count for, if they were held.
    pub fn batched_bytes(&self) -> usize {
        self.batch.bytes() + self.batch.len() * ucp_core::MESSAGE_COST
    }

    /// Takes the oldest messages, in exchange for an empty batch.
    #[inline]
    pub fn swap_batch(&mut self, empty: &mut Batch) {
        std::mem::swap(&mut self.batch, empty);
    }

    /// Counts a message from a batch, which has this endpoint and [length](Delivery::held_len), until it is released.
    pub fn keep(&mut self, core: &mut Core, ep: EndpointId, len: usize) {
        core.endpoints.hold(ep, Self::ID, len);
    }

    /// Takes the oldest message, and counts it. Unless it [is ready](Self::is_ready), it must be
    /// [prepared](Self::prepare).
    pub fn take(&mut self, core: &mut Core) -> Option<Delivery> {
        for delivery in self.batch.drain().rev().filter_map(Option::take) {
            core.endpoints.hold(delivery.ep(), Self::ID, delivery.held_len());
            self.inbox.push_front(delivery);
        }
        self.inbox.pop_front()
    }

    /// Frees a message that is not wanted. If its data is still with the sender, the send fails.
    #[cold]
    pub fn reject(&mut self, core: &mut Core, delivery: Delivery, code: Option<NonZeroI32>) {
        self.answer_and_release(core, delivery, Answer::Rejected(code));
    }

    fn answer_and_release(&mut self, core: &mut Core, mut delivery: Delivery, answer: Answer) {
        if let Some(rts) = delivery.take_rts() {
            core.answer(delivery.ep(), rts.id, answer);
        }
        self.release(core, delivery);
    }

    /// Receives a message's data into `op`, and frees the rest of it. The envelope's tag is the id.
    pub fn receive(&mut self, core: &mut Core, mut delivery: Delivery, mut op: Op) {
        let (ep, rts, data) = (delivery.ep(), delivery.take_rts(), delivery.parts().1);
        let len = rts.map_or(data.len(), |rts| rts.len);
        let envelope = Envelope::new(delivery.id().into(), len, delivery.pair().peer);
        match rts {
            Some(rts) if core.endpoints.live(ep).is_some() => core.order(ep, rts, envelope, op),
            Some(_) => core.requests.fail(op, core.endpoints.refusal(ep)),
            None => {
                op.fill_anew(data.into());
                core.requests.received(op, envelope);
            }
        }
        self.release(core, delivery);
    }

    /// Frees a message. If its data is still with the sender, the send succeeds.
    #[inline(always)]
    pub fn release(&mut self, core: &mut Core, mut delivery: Delivery) {
        let contents = &mut *delivery.0;
        if contents.head.is_rndv() || contents.bytes.capacity() > SPARE_ROOM {
            self.release_long(core, contents);
        } else {
            core.endpoints.release(contents.ep, Self::ID, contents.head.len());
        }
        self.spares.give(delivery);
    }

    #[inline(never)]
    fn release_long(&mut self, core: &mut Core, contents: &mut Contents) {
        let Contents { ep, head, .. } = *contents;
        if let Some(rts) = contents.rts.take() {
            core.answer(ep, rts.id, Answer::Ats);
        }
        if let Some(fetched) = contents.fetched.take() {
            self.release_fetched(core, ep, fetched);
        }
        core.endpoints.release(ep, Self::ID, head.len());
        if contents.bytes.capacity() > SPARE_ROOM {
            self.buffers.give(std::mem::take(&mut contents.bytes));
        }
    }
}
