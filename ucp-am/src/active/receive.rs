//! The receiving side of active messages.

use ucp_core::{Core, Handle, Offer, Op, Place};
use uct_api::{Error, Flow, LinkId, Payload, WorkerId};

use super::{Actives, Head};

const STRAY: Error = Error::protocol("a part of an active message belongs to none");

/// A message that has come. It counts against its lane's limits until it is
/// [released](Actives::release).
#[derive(Debug)]
#[must_use]
pub struct Delivery {
    /// The link that it came on.
    pub link: LinkId,
    /// The worker that sent it.
    pub source: WorkerId,
    /// The data, if it is still with the sender.
    pub offer: Option<Offer>,
    word: u64,
    /// The header, and then any eager data.
    bytes: Vec<u8>,
}

impl Delivery {
    /// Which handler it is for.
    #[inline]
    pub fn id(&self) -> u16 {
        self.word as u16
    }

    /// The header, and the data that came with it.
    #[inline]
    pub fn parts(&self) -> (&[u8], &[u8]) {
        self.bytes.split_at(usize::from((self.word >> 16) as u16))
    }
}

/// A message of which a part has come.
#[derive(Debug)]
pub(super) struct Assembly {
    head: Head,
    pub(super) delivery: Delivery,
}

impl Actives {
    /// Handles [`Kind::Active`](ucp_core::Kind::Active).
    #[inline]
    pub fn on_first(
        &mut self,
        core: &mut Core,
        link: LinkId,
        word: u64,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let head = Head::from_wire(word)?;
        if self.assembling.get(link).is_some() || payload.len() > head.len() {
            return Err(STRAY);
        }
        let Some(lane) = core.lanes.live(link) else { return Ok(Flow::Continue) };
        let source = lane.peer;
        if head.offered {
            core.lanes.hold_offer(link, head.len())?;
        } else {
            // Before this message counts as held: a sender whose messages are all being handled is
            // never throttled.
            if lane.arrived(head.len()) {
                core.lanes.review(link);
            }
            core.lanes.hold(link, head.len());
        }
        let mut bytes = self.buffers.take(head.len());
        payload.append_to(&mut bytes);
        if head.offered || bytes.len() < head.len() {
            let delivery = Delivery { link, source, offer: None, word, bytes };
            self.assembling.insert(link, Assembly { head, delivery });
            return Ok(Flow::Continue);
        }
        Ok(self.deliver(core, Delivery { link, source, offer: None, word, bytes }))
    }

    /// Handles [`Kind::ActiveMore`](ucp_core::Kind::ActiveMore).
    pub fn on_more(
        &mut self,
        core: &mut Core,
        link: LinkId,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let Assembly { head, delivery } = self.assembling.get_mut(link).ok_or(STRAY)?;
        if payload.len() > head.len() - delivery.bytes.len() {
            return Err(STRAY);
        }
        payload.append_to(&mut delivery.bytes);
        if head.offered || delivery.bytes.len() < head.len() {
            return Ok(Flow::Continue);
        }
        let delivery = self.assembling.remove(link).ok_or(STRAY)?.delivery;
        Ok(self.deliver(core, delivery))
    }

    /// Handles [`Kind::ActiveOffer`](ucp_core::Kind::ActiveOffer).
    pub fn on_offer(
        &mut self,
        core: &mut Core,
        link: LinkId,
        mut payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let offer = Some(Offer::take(&mut payload)?);
        let ready = |a: &&Assembly| a.head.offered && a.delivery.bytes.len() == a.head.len();
        self.assembling.get(link).filter(ready).ok_or(STRAY)?;
        let delivery = self.assembling.remove(link).ok_or(STRAY)?.delivery;
        Ok(self.deliver(core, Delivery { offer, ..delivery }))
    }

    /// The handler runs only once the poll is over, so the first message ends it.
    #[inline(always)]
    fn deliver(&mut self, core: &mut Core, delivery: Delivery) -> Flow {
        self.inbox.push_back(delivery);
        while let Some(op) = self.attending.pop() {
            core.requests.succeed(op);
        }
        if self.inbox.len() == 1 { Flow::Pause } else { Flow::Continue }
    }

    /// How many messages wait for their handlers.
    #[inline]
    pub fn waiting(&self) -> usize {
        self.inbox.len()
    }

    /// Takes the oldest message.
    #[inline]
    pub fn take(&mut self) -> Option<Delivery> {
        self.inbox.pop_front()
    }

    /// Frees a message. Its offer, if it has one, must have been accepted.
    #[inline]
    pub fn release(&mut self, core: &mut Core, delivery: Delivery) {
        match Head::from_wire(delivery.word) {
            Ok(head) if head.offered => core.lanes.release_offer(delivery.link, head.len()),
            Ok(head) => core.lanes.release(delivery.link, head.len()),
            Err(_) => unreachable!("the word was checked when it came"),
        }
        self.buffers.give(delivery.bytes);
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
