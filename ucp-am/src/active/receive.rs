//! The receiving side of active messages.

use std::num::NonZeroI32;

use ucp_core::{Class, Control, Core, Fetch, Handle, Kind, Offer, Op, Place};
use uct_api::{Error, Flow, LinkId, Payload, WorkerId};

use super::whole::Fetched;
use super::{Actives, Head, Manner};

const STRAY: Error = Error::protocol("a part of an active message belongs to none");

/// How many messages one poll takes in before their handlers get to run.
const BATCH: usize = 64;
/// How many freed deliveries are kept, and the most room that each keeps.
const SPARES: usize = 256;
const SPARE_ROOM: usize = 1 << 10;

/// A message that has come. It counts against its lane's limits until it is
/// [released](Actives::release).
///
/// It is one pointer, because it is moved several times on its way to the handler.
#[derive(Debug)]
#[must_use]
pub struct Delivery(pub(super) Box<Contents>);

#[derive(Debug)]
pub(super) struct Contents {
    link: LinkId,
    source: WorkerId,
    pub(super) head: Head,
    pub(super) offer: Option<Offer>,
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
    pub fn manner(&self) -> Manner {
        self.0.head.manner()
    }

    /// The link that it came on.
    #[inline]
    pub fn link(&self) -> LinkId {
        self.0.link
    }

    /// The worker that sent it.
    #[inline]
    pub fn source(&self) -> WorkerId {
        self.0.source
    }

    /// The header, and the data that came with it.
    #[inline]
    pub fn parts(&self) -> (&[u8], &[u8]) {
        self.0.bytes.split_at(self.0.head.header_len())
    }

    /// The data, if it is still with the sender.
    #[inline]
    pub fn offer(&self) -> Option<&Offer> {
        self.0.offer.as_ref()
    }

    /// Takes over the duty to answer the offer.
    pub fn take_offer(&mut self) -> Option<Offer> {
        self.0.offer.take()
    }

    /// How many bytes of the header and of eager data are still to come.
    #[inline]
    fn missing(&self) -> usize {
        self.0.head.len() - self.0.bytes.len()
    }
}

impl Actives {
    /// Handles [`Kind::Active`] in the commonest case, or else does nothing: a whole short message,
    /// with nothing more to do.
    #[inline(always)]
    pub fn on_short(
        &mut self,
        core: &mut Core,
        link: LinkId,
        word: u64,
        payload: Payload<'_>,
    ) -> Option<Flow> {
        let head = Head(word);
        let len = payload.len();
        if head.offered()
            || head.len() != len
            || len > SPARE_ROOM
            || self.assembling.get(link).is_some()
        {
            return None;
        }
        let source = core.lanes.hold_within_credit(link, Class::Active, len)?;
        let delivery = self.begin(link, source, head, payload);
        Some(self.deliver(core, delivery))
    }

    /// Handles [`Kind::Active`].
    pub fn on_first(
        &mut self,
        core: &mut Core,
        link: LinkId,
        word: u64,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let head = Some(Head(word)).filter(|head| head.is_valid());
        let head = head.ok_or(Error::protocol("an active message has no valid length"))?;
        if self.assembling.get(link).is_some() || payload.len() > head.len() {
            return Err(STRAY);
        }
        let Some(lane) = core.lanes.live(link) else { return Ok(Flow::Continue) };
        let source = lane.peer;
        let is_low = match head.offered() {
            true => lane.header_arrived(Class::Active, head.len()),
            false => lane.arrived(Class::Active, head.len()),
        };
        // Before this message counts as held: a sender whose messages are all being handled is never
        // throttled.
        if is_low {
            core.lanes.review(link, Class::Active);
        }
        if core.lanes.live(link).is_none() {
            return Ok(Flow::Continue);
        }
        core.lanes.hold(link, Class::Active, head.len());
        let delivery = self.begin(link, source, head, payload);
        if head.offered() || delivery.missing() > 0 {
            self.assembling.insert(link, delivery);
            return Ok(Flow::Continue);
        }
        Ok(self.deliver(core, delivery))
    }

    #[inline(always)]
    fn begin(
        &mut self,
        link: LinkId,
        source: WorkerId,
        head: Head,
        first: Payload<'_>,
    ) -> Delivery {
        let new = || {
            Delivery(Box::new(Contents {
                link,
                source,
                head,
                offer: None,
                fetched: None,
                bytes: Vec::new(),
            }))
        };
        let mut delivery = self.spares.pop().unwrap_or_else(new);
        let contents = &mut *delivery.0;
        (contents.link, contents.source, contents.head) = (link, source, head);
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

    /// Handles [`Kind::ActiveMore`].
    pub fn on_more(
        &mut self,
        core: &mut Core,
        link: LinkId,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let delivery = self.assembling.get_mut(link).filter(|d| payload.len() <= d.missing());
        let delivery = delivery.ok_or(STRAY)?;
        payload.append_to(&mut delivery.0.bytes);
        if delivery.0.head.offered() || delivery.missing() > 0 {
            return Ok(Flow::Continue);
        }
        let delivery = self.assembling.remove(link).ok_or(STRAY)?;
        Ok(self.deliver(core, delivery))
    }

    /// Handles [`Kind::ActiveOffer`]. Data that is expected with its message is to be fetched.
    pub fn on_offer(
        &mut self,
        core: &mut Core,
        link: LinkId,
        mut payload: Payload<'_>,
    ) -> Result<Option<Fetch>, Error> {
        let offer = Offer::take(&mut payload)?;
        if let Some(lane) = core.lanes.get(link) {
            lane.offer_arrived(Class::Active, offer.len);
        }
        self.assembling
            .get(link)
            .filter(|d| d.0.head.offered() && d.missing() == 0)
            .ok_or(STRAY)?;
        let mut delivery = self.assembling.remove(link).ok_or(STRAY)?;
        delivery.0.offer = Some(offer);
        let fetch = self.fetch_if_room(core, &mut delivery);
        self.deliver(core, delivery);
        Ok(fetch)
    }

    /// Handles [`Kind::Retract`]. A message that its handler has seen goes its normal way.
    pub fn on_retract(&mut self, core: &mut Core, link: LinkId, mut payload: Payload<'_>) {
        let Some(id) = payload.take_word() else { return };
        let wanted =
            |d: &Delivery| d.link() == link && d.offer().is_some_and(|o| o.id.to_wire() == id);
        if let Some(mut delivery) =
            self.inbox.iter().position(wanted).and_then(|at| self.inbox.remove(at))
        {
            delivery.take_offer();
            self.release(core, delivery);
            core.lanes.reply(link, Control::new(Kind::Retracted, id));
        }
    }

    /// Handlers run only once the poll is over. In a dialogue that should be at once; a flood is
    /// handled faster in batches.
    #[inline(always)]
    fn deliver(&mut self, core: &mut Core, delivery: Delivery) -> Flow {
        let long = delivery.0.bytes.len() > SPARE_ROOM;
        self.inbox.push_back(delivery);
        self.tell_attending(core);
        let urgent = std::mem::take(&mut self.has_spoken) | long;
        if urgent || self.inbox.len().is_multiple_of(BATCH) { Flow::Pause } else { Flow::Continue }
    }

    #[inline(always)]
    pub(super) fn tell_attending(&mut self, core: &mut Core) {
        while let Some(op) = self.attending.pop() {
            core.requests.succeed(op);
        }
    }

    /// Whether the program waits for a message.
    pub fn is_awaited(&self) -> bool {
        !self.attending.is_empty()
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
    pub fn reject(&mut self, core: &mut Core, mut delivery: Delivery, code: Option<NonZeroI32>) {
        if let Some(offer) = delivery.take_offer() {
            let rejected = Control::new(Kind::Rejected, offer.id.to_wire());
            core.lanes.reply(delivery.link(), rejected.and(code.map_or(0, NonZeroI32::get) as u64));
        }
        self.release(core, delivery);
    }

    /// Frees a message. If its data is still with the sender, the send succeeds.
    #[inline(always)]
    pub fn release(&mut self, core: &mut Core, mut delivery: Delivery) {
        let contents = &mut *delivery.0;
        if contents.head.offered() || contents.bytes.capacity() > SPARE_ROOM {
            self.release_long(core, contents);
        } else {
            core.lanes.release(contents.link, Class::Active, contents.head.len());
        }
        contents.bytes.clear();
        if self.spares.len() < SPARES {
            self.spares.push(delivery);
        }
    }

    #[inline(never)]
    fn release_long(&mut self, core: &mut Core, contents: &mut Contents) {
        let Contents { link, head, .. } = *contents;
        if let Some(offer) = contents.offer.take() {
            core.lanes.reply(link, Control::new(Kind::Done, offer.id.to_wire()));
        }
        if let Some(fetched) = contents.fetched.take() {
            self.release_fetched(core, link, fetched);
        }
        core.lanes.release(link, Class::Active, head.len());
        if contents.bytes.capacity() > SPARE_ROOM {
            self.buffers.give(std::mem::take(&mut contents.bytes));
        }
    }

    /// Has `op` completed as soon as a message waits for its handler.
    pub fn attend(&mut self, core: &mut Core, mut op: Op) {
        op.set_place(Place::Attending);
        if self.inbox.is_empty() { self.attending.push(op) } else { core.requests.succeed(op) }
    }

    /// Undoes [`attend`](Self::attend).
    pub fn withdraw(&mut self, handle: &Handle) -> Option<Op> {
        let position = self.attending.iter().position(|op| op.is(handle))?;
        Some(self.attending.swap_remove(position))
    }

    /// Fails all that [`attend`](Self::attend).
    pub fn fail_attending(&mut self, core: &mut Core, error: Error) {
        self.attending.drain(..).for_each(|op| core.requests.fail(op, error));
    }
}
