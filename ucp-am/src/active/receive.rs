//! The receiving side of active messages.

use std::num::NonZeroI32;

use ucp_core::{Answer, Core, Envelope, Id, Op, Rts};
use uct_api::{CacheLine, EndpointId, Error, Flow, Leasable, PairId, Payload, out_of_line};

use super::delivery::{Contents, SPARE_ROOM};
use super::{ActiveMessages, AmHeader, Batch, Delivery};

const STRAY: Error = Error::protocol("a part of an active message belongs to none");

/// How many messages one poll takes in before their handlers get to run.
const BATCH: usize = 64;
/// Outside a dialogue, shorter messages are copied: their rate is then higher between separate caches.
const ALWAYS_LEASED: usize = 2 << 10;
/// In a dialogue, so much of a leased message is fetched while it is on its way to the handler.
const PREFETCHED: usize = 1 << 10;

/// Says whether the endpoint goes on. This comes before the message counts as held: a sender whose messages are all
/// being handled is never throttled.
fn review(core: &mut Core, ep: EndpointId) -> bool {
    core.endpoints.review(ep, ActiveMessages::ID);
    core.endpoints.live(ep).is_some()
}

impl ActiveMessages {
    #[inline(always)]
    pub(super) fn on_first(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        word: u64,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let head = AmHeader(word);
        if !self.is_whole(ep, head, payload.len()) {
            return self.on_part(core, ep, head, payload).map(|()| Flow::Continue);
        }
        let Some(endpoint) = core.endpoints.live(ep) else { return Ok(Flow::Continue) };
        let (pair, is_low) = (endpoint.pair(), endpoint.arrived(Self::ID, head.len()));
        if is_low || payload.len() > SPARE_ROOM {
            return Ok(self.on_long_or_low(core, (ep, pair, head), payload, is_low));
        }
        Ok(self.on_whole(core, (ep, pair, head), payload))
    }

    /// Puts a message of the kind [`FIRST`](Self::FIRST) into the batch without a copy, if it is whole and that pays. If not,
    /// it must be delivered as usual.
    #[inline(always)]
    pub fn on_leasable(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        word: u64,
        bytes: Leasable<'_>,
    ) -> Option<Flow> {
        let (head, len) = (AmHeader(word), bytes.payload().len());
        let pays = self.has_sent || len >= ALWAYS_LEASED;
        if !(pays && self.is_whole(ep, head, len) && self.is_batch_next()) || self.batch.is_full() {
            return None;
        }
        if self.has_sent {
            CacheLine::at(bytes.payload().as_ptr().cast()).prefetch_to_read(len.min(PREFETCHED));
        }
        let endpoint = core.endpoints.live(ep)?;
        let pair = endpoint.pair();
        if endpoint.arrived(Self::ID, len) && !review(core, ep) {
            return Some(Flow::Continue);
        }
        let is_last = self.batch.push_leased(len, |spare| spare.lease(ep, pair, head, bytes));
        Some(self.on_batched(core, is_last))
    }

    /// Whether these first `len` bytes are all of a message.
    #[inline(always)]
    fn is_whole(&self, ep: EndpointId, head: AmHeader, len: usize) -> bool {
        !head.is_rndv() && head.len() == len && self.assembling.get(ep).is_none()
    }

    /// Whether a message that joins the batch passes no other.
    #[inline(always)]
    fn is_batch_next(&self) -> bool {
        self.inbox.is_empty() && self.fetches.holds_none_up()
    }

    #[inline(always)]
    fn on_batched(&mut self, core: &mut Core, is_last: bool) -> Flow {
        if !self.waiters.is_empty() {
            self.tell_waiters(core);
        }
        self.flow(is_last)
    }

    /// Keeps all that a long message or low credit needs out of the short messages' code.
    #[inline(never)]
    fn on_long_or_low(
        &mut self,
        core: &mut Core,
        (ep, pair, head): (EndpointId, PairId, AmHeader),
        payload: Payload<'_>,
        is_low: bool,
    ) -> Flow {
        if is_low && !review(core, ep) {
            return Flow::Continue;
        }
        self.on_whole(core, (ep, pair, head), payload)
    }

    #[inline(always)]
    fn on_whole(
        &mut self,
        core: &mut Core,
        (ep, pair, head): (EndpointId, PairId, AmHeader),
        payload: Payload<'_>,
    ) -> Flow {
        let is_next = self.is_batch_next();
        let Some(slot) = self.batch.next_slot(payload.len()).filter(|_| is_next) else {
            return out_of_line(move || {
                let delivery = self.hold(core, (ep, pair, head), payload);
                self.deliver(core, delivery)
            });
        };
        let Some(spare) = slot.as_mut().filter(|spare| spare.suits(payload.len())) else {
            return out_of_line(move || self.on_whole_anew(core, (ep, pair, head), payload));
        };
        spare.refill(ep, pair, head, payload);
        let is_last = self.batch.advance(payload.len());
        self.on_batched(core, is_last)
    }

    /// The same once the batch's next slot has storage that suits the message.
    #[inline(never)]
    fn on_whole_anew(
        &mut self,
        core: &mut Core,
        message: (EndpointId, PairId, AmHeader),
        payload: Payload<'_>,
    ) -> Flow {
        if let Some(slot) = self.batch.next_slot(payload.len()) {
            *slot = Some(self.spares.take(slot.take(), &mut self.buffers, payload.len()));
        }
        self.on_whole(core, message, payload)
    }

    /// Handles the start of a message of which more is to come.
    #[inline(never)]
    fn on_part(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        head: AmHeader,
        payload: Payload<'_>,
    ) -> Result<(), Error> {
        if !head.is_valid() {
            return Err(Error::protocol("an active message has no valid length"));
        } else if self.assembling.get(ep).is_some() || payload.len() > head.len() {
            return Err(STRAY);
        }
        let Some(endpoint) = core.endpoints.live(ep) else { return Ok(()) };
        let is_low = match head.is_rndv() {
            true => endpoint.header_arrived(Self::ID, head.len()),
            false => endpoint.arrived(Self::ID, head.len()),
        };
        let pair = endpoint.pair();
        if !is_low || review(core, ep) {
            let delivery = self.hold(core, (ep, pair, head), payload);
            self.assembling.insert(ep, delivery);
        }
        Ok(())
    }

    /// Makes a message that counts against the budget.
    #[inline(never)]
    fn hold(
        &mut self,
        core: &mut Core,
        (ep, pair, head): (EndpointId, PairId, AmHeader),
        first: Payload<'_>,
    ) -> Delivery {
        core.endpoints.hold(ep, Self::ID, head.len());
        let mut delivery = self.spares.take(None, &mut self.buffers, head.len());
        delivery.refill(ep, pair, head, first);
        delivery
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
        for mut delivery in self.batch.drain().rev().filter_map(Option::take) {
            delivery.copy_lease();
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
        contents.lease.end();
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
