//! The receiving side: where messages and receives meet.

use ucp_core::{Buffers, Control, Core, Envelope, Id, Kind, Offer, Op, Place, Work};
use uct_api::{Error, Flow, LinkId, LinkMap, Payload, WorkerId};

use crate::arrival::{Arrival, Claim, Content, Rendezvous, SHORT};
use crate::fragments::Assembly;
use crate::matching::{Posted, Receive, Selector, Unexpected};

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
        let entry = self.unexpected.remove(found);
        let envelope = Envelope::new(entry.tag, entry.message.content.len(), entry.source);
        Some(Claim { envelope, arrival: entry.message })
    }

    /// Receives a claimed message into `op`.
    pub fn receive_claimed(&mut self, core: &mut Core, claim: Claim, op: Op) -> Option<Rendezvous> {
        claim.deliver(core, &mut self.buffers, op)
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

    /// Withdraws the unmatched receive or probe that is kept at `place`.
    pub fn withdraw(&mut self, place: Place) -> Option<Op> {
        match place {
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
                let Some(room) = op.room().get_mut(..len) else { return false };
                let suits = lane.arrived_within_credit(len);
                if suits {
                    payload.copy_to(room);
                }
                suits
            },
        )?;
        core.requests.received_unwatched(op, Envelope::new(tag, len, source));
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
        let low = lane.arrived(payload.len());
        let flow = if let Some(Waiting(mut op)) = self.posted.take(tag, envelope.source) {
            payload.copy_to(op.room());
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
            core.lanes.review(link);
        }
        flow
    }

    /// Handles [`Kind::Offer`].
    pub fn on_offer(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        mut payload: Payload<'_>,
    ) -> Result<Option<Rendezvous>, Error> {
        let offer = Offer::take(&mut payload)?;
        let Some(lane) = core.lanes.live(link) else { return Ok(None) };
        lane.was_offered(offer.len);
        let envelope = Envelope::new(tag, offer.len, lane.peer);
        if let Some(Waiting(op)) = self.posted.take(tag, envelope.source) {
            return Ok(Some(Rendezvous { link, offer, envelope, op }));
        }
        core.lanes.hold_offer(link, 0)?;
        self.keep(
            core,
            Claim { envelope, arrival: Arrival { link, content: Content::Offer(offer) } },
        );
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
            self.unexpected.remove(found).message.release(&mut core.lanes, &mut self.buffers);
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
        core.lanes.hold(link, payload.len());
        if sync.is_none() && payload.len() <= SHORT && self.probes.is_empty() {
            // In place: moving bytes that were just copied in pieces would stall the processor.
            let arrival = Arrival { link, content: Content::EMPTY };
            return self.unexpected.push(tag, source, arrival).content.fill_short(payload);
        }
        let envelope = Envelope::new(tag, payload.len(), source);
        let content = Content::copy(payload, sync, &mut self.buffers);
        self.keep(core, Claim { envelope, arrival: Arrival { link, content } });
    }

    /// Puts a message into the unexpected queue, and tells the probes that wait for it.
    #[inline(never)]
    pub(crate) fn keep(&mut self, core: &mut Core, Claim { envelope, arrival }: Claim) {
        self.unexpected.push(envelope.tag, envelope.source, arrival);
        while let Some(Waiting(probe)) = self.probes.take(envelope.tag, envelope.source) {
            core.requests.received(probe, envelope);
        }
    }
}
