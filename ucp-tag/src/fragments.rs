//! Eager messages that come in several fragments.
//!
//! A lane sends one message at a time, so each link has at most one in pieces. If no receive wants
//! it when its first fragment comes, it is assembled aside and matched again when it is whole. The
//! link's later messages are behind it, so no order changes, and the unexpected queue never holds
//! half a message.

use ucp_core::{Class, Core, Envelope, MAX_EAGER, Op, Place};
use uct_api::{Error, Flow, LinkId, Payload};

use crate::Tags;
use crate::arrival::{Arrival, Claim, Content};

#[derive(Debug)]
enum Target {
    Receive(Op),
    Aside(Vec<u8>),
}

/// A message of which a part has come.
#[derive(Debug)]
pub(crate) struct Assembly {
    envelope: Envelope,
    arrived: usize,
    target: Target,
}

impl Tags {
    /// Handles [`Kind::EagerFirst`](ucp_core::Kind::EagerFirst).
    pub fn on_first(
        &mut self,
        core: &mut Core,
        link: LinkId,
        tag: u64,
        mut payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let len = payload.take_word().filter(|&len| len <= MAX_EAGER as u64);
        let len = len.ok_or(Error::protocol("an eager message has no valid length"))? as usize;
        if self.assembling.get(link).is_some() {
            return Err(Error::protocol("an eager message began inside another"));
        }
        let Some(lane) = core.lanes.live(link) else { return Ok(Flow::Continue) };
        let (envelope, low) =
            (Envelope::new(tag, len, lane.peer), lane.arrived(Class::Tagged, len));
        let target = if let Some(mut op) = self.posted.take(tag, envelope.source) {
            op.0.set_place(Place::Assembling(link));
            op.0.set_sequence(self.unexpected.next_sequence());
            op.0.set_envelope(envelope);
            Target::Receive(op.0)
        } else {
            core.lanes.hold(link, Class::Tagged, len);
            Target::Aside(self.buffers.take(len))
        };
        self.assembling.insert(link, Assembly { envelope, arrived: 0, target });
        if low {
            core.lanes.review(link, Class::Tagged);
        }
        self.on_more(core, link, payload)
    }

    /// Handles [`Kind::EagerMore`](ucp_core::Kind::EagerMore).
    pub fn on_more(
        &mut self,
        core: &mut Core,
        link: LinkId,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let assembly = self.assembling.get_mut(link);
        let assembly = assembly.filter(|a| payload.len() <= a.envelope.len - a.arrived);
        let assembly = assembly.ok_or(Error::protocol("a fragment belongs to no message"))?;
        match &mut assembly.target {
            // What lies beyond the end of a short buffer is dropped.
            Target::Receive(op) => _ = op.fill(payload),
            Target::Aside(bytes) => payload.append_to(bytes),
        }
        assembly.arrived += payload.len();
        if assembly.arrived < assembly.envelope.len {
            return Ok(Flow::Continue);
        }
        match self.assembling.remove(link) {
            Some(Assembly { envelope, target: Target::Receive(op), .. }) => {
                core.requests.received(op, envelope);
            }
            Some(Assembly { envelope, target: Target::Aside(bytes), .. }) => {
                let arrival = Arrival { link, content: Content::Long(bytes) };
                let Some(op) = self.posted.take(envelope.tag, envelope.source) else {
                    self.keep(core, envelope, arrival);
                    return Ok(Flow::Continue);
                };
                let claim = Claim { envelope, sequence: self.unexpected.next_sequence(), arrival };
                // Only an offer leads to a rendezvous.
                let _ = self.receive_claimed(core, claim, op.0);
            }
            None => {}
        }
        Ok(self.flow())
    }

    /// How many bytes of the link's unfinished message have come.
    pub fn assembled(&self, link: LinkId) -> usize {
        self.assembling.get(link).map_or(0, |assembly| assembly.arrived)
    }

    /// Gives up the unfinished message of a link that has ended.
    pub fn end_link(&mut self, core: &mut Core, link: LinkId, error: Error) {
        self.backlogs.remove(link);
        let Some(assembly) = self.assembling.remove(link) else { return };
        match assembly.target {
            Target::Receive(op) => core.requests.fail(op, error),
            Target::Aside(bytes) => {
                core.lanes.release(link, Class::Tagged, assembly.envelope.len);
                self.buffers.give(bytes);
            }
        }
    }
}
