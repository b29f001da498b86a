//! The receiving side: where messages and receives meet.

use ucp_core::{Buffers, Class, Control, Core, Envelope, Id, Kind, Offer, Op, Place};
use ucp_core::{Rendezvous, Table, Work};
use uct_api::{Error, Flow, LinkId, LinkMap, Payload, WorkerId};

use crate::arrival::{Arrival, Claim, Content, SHORT};
use crate::deferred::Backlog;
use crate::fragments::Assembly;
use crate::matching::{Posted, Receive, Selector, Unexpected};
use crate::transit::Transit;

/// A receive or a probe in its queue.
#[derive(Debug)]
pub(crate) struct Waiting<const PROBE: bool>(pub(crate) Op);

impl<const PROBE: bool> Receive for Waiting<PROBE> {
    #[inline]
    fn set_key(&mut self, key: u64) {
        self.0.set_place(if PROBE { Place::Probing(key) } else { Place::Posted(key) });
    }
}

/// One worker's tag matching.
///
/// The `on_*` methods each handle one kind of message. An error from them is the peer's breach of
/// the protocol, for which the caller fails the lane.
#[derive(Debug)]
pub struct Tags {
    pub(crate) posted: Posted<Waiting<false>>,
    pub(crate) probes: Posted<Waiting<true>>,
    pub(crate) unexpected: Unexpected<Arrival>,
    pub(crate) assembling: LinkMap<Assembly>,
    pub(crate) backlogs: LinkMap<Backlog>,
    pub(crate) transits: Table<Transit>,
    pub(crate) buffers: Buffers,
}

/// What the application asks for.
impl Tags {
    /// Empty queues that hash with `seed`.
    pub fn new(seed: u64) -> Self {
        Self {
            posted: Posted::new(seed),
            probes: Posted::new(seed),
            unexpected: Unexpected::new(seed),
            assembling: LinkMap::default(),
            backlogs: LinkMap::default(),
            transits: Table::default(),
            buffers: Buffers::default(),
        }
    }

    /// Whether any message waits for a receive.
    #[inline]
    pub fn has_unexpected(&self) -> bool {
        !self.unexpected.is_empty()
    }

    /// The oldest unexpected message that `selector` accepts. It stays in the queue.
    pub fn probe(&mut self, selector: Selector) -> Option<Envelope> {
        let found = self.unexpected.find(selector)?;
        let entry = self.unexpected.get(found);
        Some(Envelope::new(entry.tag, entry.message.content.len(), entry.source))
    }

    /// Takes the oldest unexpected message that `selector` accepts.
    #[inline]
    pub fn claim(&mut self, selector: Selector) -> Option<Claim> {
        let found = self.unexpected.find(selector)?;
        Some(Claim::of(self.unexpected.remove(found)))
    }

    /// Posts a receive for which [`claim`](Self::claim) has just found nothing.
    #[inline(always)]
    pub fn post(&mut self, selector: Selector, op: Op) {
        debug_assert_eq!(op.work(), Work::Receive);
        self.posted.push(selector, Waiting(op));
    }

    /// Has `op` completed when a message that `selector` accepts becomes unexpected.
    pub fn post_probe(&mut self, selector: Selector, op: Op) {
        self.probes.push(selector, Waiting(op));
    }

    /// Withdraws the receive or probe that is kept at `place`, if no byte has come to it.
    pub fn withdraw(&mut self, core: &mut Core, place: Place) -> Option<Op> {
        match place {
            Place::Awaiting(key) => self.withdraw_from_transit(core, key),
            Place::Posted(key) => self.posted.remove(key).map(|waiting| waiting.0),
            Place::Probing(key) => self.probes.remove(key).map(|waiting| waiting.0),
            _ => None,
        }
    }

    /// Fails the receives and probes that wait for `source` alone or, with `None`, all of them.
    pub fn fail_waiting(&mut self, core: &mut Core, source: Option<WorkerId>, error: Error) {
        let doomed = |selector: Selector| source.is_none() || selector.source() == source;
        let receives = self.posted.remove_where(doomed).into_iter().map(|waiting| waiting.0);
        let probes = self.probes.remove_where(doomed).into_iter().map(|waiting| waiting.0);
        receives.chain(probes).for_each(|op| core.requests.fail(op, error));
    }
}

/// What peers send.
impl Tags {
    /// Handles [`Kind::Eager`] in the commonest case, or else does nothing: a few bytes, for the
    /// oldest receive, with nothing more to do. It calls no function, and so saves no registers.
    #[inline(always)]
    pub fn on_expected(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        payload: Payload<'_>,
    ) -> Option<Flow> {
        let len = Some(payload.len()).filter(|&len| len <= 64)?;
        let lane = core.lanes.live(link)?;
        let source = lane.peer;
        let Waiting(op) = self.posted.take_oldest_if(
            tag,
            source,
            #[inline(always)]
            |Waiting(op)| {
                // Asking for the work spares `room` its own, longer test.
                if op.work() != Work::Receive || op.is_watched() {
                    return false;
                }
                // The lane is written last, since that could change the op for all the compiler knows.
                let suits = len <= op.capacity() && lane.is_within_credit(Class::Tagged, len);
                if suits {
                    let envelope = Envelope::new(tag, len, source);
                    op.take_message(payload, envelope, self.unexpected.next_sequence());
                    let _ = lane.arrived(Class::Tagged, len);
                }
                suits
            },
        )?;
        core.requests.succeed_unwatched(op);
        Some(self.flow())
    }

    /// Handles [`Kind::Eager`].
    #[inline(never)]
    pub fn on_eager(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        payload: Payload<'_>,
    ) -> Flow {
        if payload.len() <= SHORT
            && !self.is_awaited()
            && let Some(source) = core.lanes.hold_within_credit(link, Class::Tagged, payload.len())
        {
            self.keep_short(link, (tag, source), payload);
            return Flow::Continue;
        }
        self.on_any_eager(core, link, tag, payload)
    }

    #[inline(never)]
    fn on_any_eager(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        payload: Payload<'_>,
    ) -> Flow {
        self.on_whole(core, link, tag, payload, None)
    }

    /// Handles [`Kind::EagerSync`].
    pub fn on_sync(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        mut payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let id = payload.take_word().ok_or(Error::protocol("a synchronous send has no id"))?;
        Ok(self.on_whole(core, link, tag, payload, Some(Id::from_wire(id))))
    }

    #[inline(always)]
    fn on_whole(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        payload: Payload<'_>,
        sync: Option<Id>,
    ) -> Flow {
        let Some(lane) = core.lanes.live(link) else { return Flow::Continue };
        let envelope = Envelope::new(tag, payload.len(), lane.peer);
        let low = lane.arrived(Class::Tagged, payload.len());
        let flow = if let Some(Waiting(mut op)) = self.posted.take(tag, envelope.source) {
            op.fill_anew(payload);
            op.set_sequence(self.unexpected.next_sequence());
            core.requests.received(op, envelope);
            if let Some(id) = sync {
                core.lanes.reply(link, Control::new(Kind::Done, id.to_wire()));
            }
            self.flow()
        } else {
            self.keep_copy(core, link, (tag, envelope.source), payload, sync);
            Flow::Continue
        };
        if low {
            core.lanes.review(link, Class::Tagged);
        }
        flow
    }

    /// Handles [`Kind::Offer`].
    pub fn on_offer(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        payload: Payload<'_>,
    ) -> Result<Option<Rendezvous>, Error> {
        self.on_announcement(core, link, tag, payload, Content::Offer)
    }

    pub(crate) fn on_announcement(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        mut payload: Payload<'_>,
        content: impl FnOnce(Offer) -> Content,
    ) -> Result<Option<Rendezvous>, Error> {
        let offer = Offer::take(&mut payload)?;
        let Some(lane) = core.lanes.live(link) else { return Ok(None) };
        lane.offer_arrived(Class::Tagged, offer.len);
        let envelope = Envelope::new(tag, offer.len, lane.peer);
        if let Some(Waiting(mut op)) = self.posted.take(tag, envelope.source) {
            op.set_sequence(self.unexpected.next_sequence());
            return Ok(Some(Rendezvous { link, offer, envelope, op }));
        }
        core.lanes.hold_offer(link)?;
        self.keep(core, envelope, Arrival { link, content: content(offer) });
        Ok(None)
    }

    /// Handles [`Kind::Retract`]. A send that was matched or claimed already goes its normal way.
    pub fn on_retract(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let id = payload.take_word().ok_or(Error::protocol("a retraction has no id"))?;
        let Some(lane) = core.lanes.live(link) else { return Ok(()) };
        let selector = Selector::masked(tag, u64::MAX).sent_by(lane.peer);
        let wanted = |arrival: &Arrival| {
            arrival.link == link && arrival.content.send_id() == Some(Id::from_wire(id))
        };
        if let Some(found) = self.unexpected.find_where(selector, wanted) {
            let withdrawn = self.unexpected.remove(found).message;
            self.release(core, withdrawn);
            core.lanes.reply(link, Control::new(Kind::Retracted, id));
        }
        Ok(())
    }

    /// Once the last posted receive is used up, the next message would have to be copied twice. The
    /// application is likely to post another as soon as it gets control, so let it.
    #[inline]
    pub(crate) fn flow(&self) -> Flow {
        if self.posted.is_empty() { Flow::Pause } else { Flow::Continue }
    }

    #[inline(always)]
    fn keep_copy(
        &mut self,
        core: &mut Core,
        link: LinkId,
        (tag, source): (u64, WorkerId),
        payload: Payload<'_>,
        sync: Option<Id>,
    ) {
        core.lanes.hold(link, Class::Tagged, payload.len());
        if sync.is_none() && payload.len() <= SHORT && self.probes.is_empty() {
            return self.keep_short(link, (tag, source), payload);
        }
        let envelope = Envelope::new(tag, payload.len(), source);
        let content = Content::copy(payload, sync, &mut self.buffers);
        self.keep(core, envelope, Arrival { link, content });
    }

    /// In place: moving bytes that were just copied in pieces would stall the processor.
    #[inline(always)]
    fn keep_short(&mut self, link: LinkId, (tag, source): (u64, WorkerId), payload: Payload<'_>) {
        let arrival = || Arrival { link, content: Content::EMPTY };
        self.unexpected.push_with(tag, source, arrival).content.fill_short(payload);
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
