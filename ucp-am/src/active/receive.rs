//! The receiving side of active messages.

use std::num::NonZeroI32;

use ucp_core::{Answer, Core, Envelope, Id, Op, Rts};
use uct_api::{EndpointId, Error, Flow, LinkId, PairId, Payload};

use super::fetch::Fetched;
use super::{ActiveMessages, AmFlags, AmHeader};

const STRAY: Error = Error::protocol("a part of an active message belongs to none");

/// How many messages one poll takes in before their handlers get to run.
const BATCH: usize = 64;
/// How many freed deliveries are kept, and the most room that each keeps.
const SPARES: usize = 256;
const SPARE_ROOM: usize = 1 << 10;

/// A message that has come. It counts against its endpoint's limits until it is
/// [released](ActiveMessages::release).
///
/// It is one pointer, because it is moved several times on its way to the handler.
#[derive(Debug)]
#[must_use]
pub struct Delivery(pub(super) Box<Contents>);

#[derive(Debug)]
pub(super) struct Contents {
    ep: EndpointId,
    pair: PairId,
    pub(super) head: AmHeader,
    pub(super) rts: Option<Rts>,
    pub(super) fetched: Option<Fetched>,
    /// The header, and then any data that is here.
    pub(super) bytes: Vec<u8>,
}

impl Delivery {
    /// Which handler it is for.
    #[inline]
    pub fn id(&self) -> u16 {
        self.0.head.id()
    }

    /// What its sender has said of it.
    #[inline]
    pub fn flags(&self) -> AmFlags {
        self.0.head.flags()
    }

    /// The endpoint that it came on.
    #[inline]
    pub fn ep(&self) -> EndpointId {
        self.0.ep
    }

    /// The pair of that endpoint, which names the sender.
    #[inline]
    pub fn pair(&self) -> PairId {
        self.0.pair
    }

    /// The header, and the data that came with it.
    #[inline]
    pub fn parts(&self) -> (&[u8], &[u8]) {
        self.0.bytes.split_at(self.0.head.header_len())
    }

    /// The RTS of the data, if that is still with the sender.
    #[inline]
    pub fn rts(&self) -> Option<&Rts> {
        self.0.rts.as_ref()
    }

    /// Whoever takes the RTS has to answer it.
    fn take_rts(&mut self) -> Option<Rts> {
        self.0.rts.take()
    }

    /// How many bytes of the header and of eager data are still to come.
    #[inline]
    fn missing(&self) -> usize {
        self.0.head.len() - self.0.bytes.len()
    }
}

impl ActiveMessages {
    /// Handles a message of the kind [`FIRST`](Self::FIRST) in the commonest case, or else does nothing: a whole short message,
    /// with nothing more to do.
    #[inline(always)]
    pub fn on_short(
        &mut self,
        core: &mut Core,
        link: LinkId,
        word: u64,
        payload: Payload<'_>,
    ) -> Option<Flow> {
        let (head, len) = (AmHeader(word), payload.len());
        let ep = core.endpoints.owner(link)?.id();
        if head.is_rndv()
            || head.len() != len
            || len > SPARE_ROOM
            || self.assembling.get(ep).is_some()
        {
            return None;
        }
        let pair = core.endpoints.hold_within_credit(link, Self::ID, len)?.pair();
        let delivery = self.begin(ep, pair, head, payload);
        Some(self.deliver(core, delivery))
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
        core.endpoints.hold(ep, Self::ID, head.len());
        let delivery = self.begin(ep, pair, head, payload);
        if head.is_rndv() || delivery.missing() > 0 {
            self.assembling.insert(ep, delivery);
            return Ok(Flow::Continue);
        }
        Ok(self.deliver(core, delivery))
    }

    #[inline(always)]
    fn begin(
        &mut self,
        ep: EndpointId,
        pair: PairId,
        head: AmHeader,
        first: Payload<'_>,
    ) -> Delivery {
        let new = || {
            Delivery(Box::new(Contents {
                ep,
                pair,
                head,
                rts: None,
                fetched: None,
                bytes: Vec::new(),
            }))
        };
        let mut delivery = self.spares.pop().unwrap_or_else(new);
        let contents = &mut *delivery.0;
        contents.ep = ep;
        contents.pair = pair;
        contents.head = head;
        if contents.bytes.capacity() < head.len() {
            self.grow(&mut contents.bytes, head.len());
        }
        first.append_to(&mut contents.bytes);
        delivery
    }

    #[inline(never)]
    fn grow(&mut self, bytes: &mut Vec<u8>, len: usize) {
        let smaller = std::mem::replace(bytes, self.buffers.take(len));
        if smaller.capacity() > 0 {
            self.buffers.give(smaller);
        }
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

    /// Handlers run only once the poll is over. In a dialogue that should be at once; a flood is
    /// handled faster in batches.
    #[inline(always)]
    fn deliver(&mut self, core: &mut Core, delivery: Delivery) -> Flow {
        let long = delivery.0.bytes.len() > SPARE_ROOM;
        self.inbox.push_back(delivery);
        self.tell_waiters(core);
        let urgent = std::mem::take(&mut self.has_sent) | long;
        if urgent || self.inbox.len().is_multiple_of(BATCH) { Flow::Pause } else { Flow::Continue }
    }

    /// How many messages wait for their handlers.
    #[inline]
    pub fn waiting(&self) -> usize {
        self.inbox.len()
    }

    /// Takes the oldest message. Unless it [is ready](Self::is_ready), it must be [prepared](Self::prepare).
    #[inline]
    pub fn take(&mut self) -> Option<Delivery> {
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
        contents.bytes.clear();
        if self.spares.len() < SPARES {
            self.spares.push(delivery);
        }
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
