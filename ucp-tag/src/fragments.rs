//! Eager messages that come in several fragments.
//!
//! An endpoint sends one message at a time, so each endpoint has at most one in pieces. If no receive wants
//! it when its first fragment comes, it is assembled aside and matched again when it is whole. The
//! endpoint's later messages are behind it, so no order changes, and the unexpected queue never holds
//! half a message.

use ucp_core::{Answer, Core, Envelope, Id, MAX_EAGER, Op};
use uct_api::{EndpointId, Error, Flow, Payload};

use crate::Tags;
use crate::arrival::{Arrival, Claim, Content};
use crate::tags::Stage;

#[derive(Debug)]
enum Target {
    Receive(Op),
    Aside(Vec<u8>),
}

/// A message of which a part has come.
#[derive(Debug)]
pub(crate) struct Assembly {
    envelope: Envelope,
    pub(crate) arrived: usize,
    target: Target,
}

impl Tags {
    pub(crate) fn on_first(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        tag: u64,
        mut payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let len = payload.take_last_word().filter(|&len| len <= MAX_EAGER as u64);
        let len = len.ok_or(Error::protocol("an eager message has no valid length"))? as usize;
        if self.assembling.get(ep).is_some() {
            return Err(Error::protocol("an eager message began inside another"));
        }
        let Some(endpoint) = core.endpoints.live(ep) else { return Ok(Flow::Continue) };
        let (envelope, low) =
            (Envelope::new(tag, len, endpoint.peer()), endpoint.arrived(Self::ID, len));
        let target = if let Some(mut op) = self.take_posted(envelope) {
            op.set_state(Stage::Assembling);
            op.set_ep(ep);
            Target::Receive(op)
        } else {
            core.endpoints.hold(ep, Self::ID, len);
            Target::Aside(self.buffers.take(len))
        };
        self.assembling.insert(ep, Assembly { envelope, arrived: 0, target });
        if low {
            core.endpoints.review(ep, Self::ID);
        }
        self.on_more(core, ep, payload, None)
    }

    /// The last fragment of a synchronous message comes with its send's id.
    pub(crate) fn on_more(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        payload: Payload<'_>,
        sync: Option<Id>,
    ) -> Result<Flow, Error> {
        let assembly = self.assembling.get_mut(ep);
        let assembly = assembly.filter(|a| payload.len() <= a.envelope.len - a.arrived);
        let assembly = assembly.ok_or(Error::protocol("a fragment belongs to no message"))?;
        match &mut assembly.target {
            // What lies beyond the end of a short buffer is dropped.
            Target::Receive(op) => op.fill_or_unpack(payload),
            Target::Aside(bytes) => payload.append_to(bytes),
        }
        assembly.arrived += payload.len();
        if assembly.arrived < assembly.envelope.len {
            return Ok(Flow::Continue);
        }
        match self.assembling.remove(ep) {
            Some(Assembly { envelope, target: Target::Receive(op), .. }) => {
                core.requests.received(op, envelope);
                if let Some(id) = sync {
                    core.answer(ep, id, Answer::Ats);
                }
            }
            Some(Assembly { envelope, target: Target::Aside(bytes), .. }) => {
                let arrival = Arrival { ep, content: Content::whole(bytes, sync) };
                let Some(op) = self.posted.take(envelope.tag, envelope.source) else {
                    self.keep(core, envelope, arrival);
                    return Ok(Flow::Continue);
                };
                let claim = Claim { envelope, sequence: self.unexpected.next_sequence(), arrival };
                self.receive_claimed(core, claim, op.0);
            }
            None => {}
        }
        Ok(self.flow())
    }

    /// Gives up the unfinished message of an endpoint that has ended.
    pub(crate) fn abandon_assembly(&mut self, core: &mut Core, ep: EndpointId, error: Error) {
        let Some(assembly) = self.assembling.remove(ep) else { return };
        match assembly.target {
            Target::Receive(op) => core.requests.fail(op, error),
            Target::Aside(bytes) => {
                core.endpoints.release(ep, Self::ID, assembly.envelope.len);
                self.buffers.give(bytes);
            }
        }
    }
}
