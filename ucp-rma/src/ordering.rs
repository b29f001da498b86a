//! Fence, flush and close: knowing when earlier accesses are done.
//!
//! Messages are carried out in the order sent, so a fence between two puts by message costs nothing.
//! An access that takes another way has to wait for a *sync*: a round trip behind those messages. Accesses that
//! are still open hold the fence itself up, and with it all that the endpoint has queued.

use std::sync::atomic::{Ordering, fence};

use ucp_core::Op;
use ucp_core::Started;
use ucp_core::{Confirmation, Core, Id, Lane, OpState, ProtocolId};
use uct_api::Gather;
use uct_api::{Busy, EndpointId, Error, Payload};

use crate::key::Name;
use crate::violation::Violation;
use crate::{Accesses, NO_ID, Rma, kind};

/// The state with which a fence is [submitted](Core::submit). It keeps the endpoint's later accesses and
/// messages behind the earlier accesses. The caller [raises](ucp_core::Endpoints::raise_fence) it first.
#[derive(Clone, Copy, Debug)]
pub struct Fence;

impl OpState for Fence {
    const PROTOCOL: ProtocolId = Rma::ID;
}

/// Counts of the accesses that went as messages.
#[derive(Debug, Default)]
pub(crate) struct Order {
    pub(crate) sent: u64,
    /// How many there were with the latest that has no answer of its own: a put or a posted atomic.
    unanswered: u64,
    /// How many the latest sync covers, and how many are known to be done.
    asked: u64,
    done: u64,
    /// How many lie before the latest fence.
    fenced: u64,
}

impl Order {
    /// Notes that the latest access is one that only a sync can confirm.
    pub(crate) fn note_unanswered(&mut self) {
        self.unanswered = self.sent;
    }

    /// Whether an access has completed that may not have happened.
    pub(crate) fn is_in_doubt(&self) -> bool {
        self.done < self.unanswered
    }

    /// Sends a request that names a window and an offset.
    pub(crate) fn request(
        &mut self,
        lane: &mut Lane<'_>,
        (kind, offset): (u8, u64),
        name: Name,
        words: &[u64],
    ) -> Result<(), Busy> {
        lane.send_with(kind, offset, Name::SIZE + size_of_val(words), |slot| {
            name.put(slot);
            words.iter().for_each(|&word| slot.put_word(word));
        })?;
        self.sent += 1;
        Ok(())
    }

    /// Sends a put that fits one message.
    #[inline]
    pub(crate) fn put(
        &mut self,
        lane: &mut Lane<'_>,
        name: Name,
        offset: u64,
        data: Gather<'_>,
    ) -> Result<(), Busy> {
        lane.send_with(kind::PUT, offset, Name::SIZE + data.len(), |slot| {
            name.put(slot);
            slot.gather(data);
        })?;
        self.sent += 1;
        self.note_unanswered();
        Ok(())
    }

    fn sync(&mut self, lane: &mut Lane<'_>, flush: u64) -> Result<(), Busy> {
        lane.send(kind::SYNC, flush, &self.sent.to_le_bytes())?;
        self.asked = self.sent;
        Ok(())
    }

    /// Whether the first `count` are done. If not, a sync is on its way.
    pub(crate) fn has_done(&mut self, count: u64, lane: &mut Lane<'_>) -> Result<bool, Busy> {
        if self.asked < count {
            self.sync(lane, NO_ID)?;
        }
        Ok(self.done >= count)
    }
}

impl Accesses {
    /// Whether an access may still take effect by other means than the messages sent so far.
    pub(crate) fn has_open(&self) -> bool {
        !self.open.is_empty() || !self.transfers.is_empty()
    }

    /// Whether the latest fence holds nothing back any more.
    #[inline]
    pub(crate) fn is_unfenced(&self) -> bool {
        self.order.fenced <= self.order.done
    }

    /// Whether an access may start. If not, the endpoint is scheduled when that may have changed.
    pub(crate) fn passes_fence(
        &mut self,
        lane: &mut Lane<'_>,
        by_message: bool,
    ) -> Result<bool, Busy> {
        Ok(by_message || self.order.has_done(self.order.fenced, lane)?)
    }
}

impl Rma {
    /// A fence stays at the front of the queue while earlier accesses are open.
    pub(crate) fn start_fence(&mut self, core: &mut Core, ep: EndpointId, op: Op) -> Started {
        if let Some(state) = self.endpoints.get_mut(ep) {
            if state.has_open() {
                return Started::Waiting(op);
            }
            state.order.fenced = state.order.sent;
        }
        fence(Ordering::SeqCst);
        core.endpoints.lower_fence(ep);
        core.requests.succeed(op);
        Started::Yes
    }

    /// Does a fence that has nothing to wait for on a direct endpoint, and says whether it has.
    pub fn try_fence(&mut self, ep: EndpointId) -> bool {
        fence(Ordering::SeqCst);
        self.endpoints.get_mut(ep).is_none_or(|state| {
            state.order.fenced = state.order.sent;
            !state.has_open() && !state.has_gathered()
        })
    }

    pub(crate) fn sync_for_flush(
        &mut self,
        lane: &mut Lane<'_>,
        flush: Id,
    ) -> Result<Confirmation, Busy> {
        fence(Ordering::SeqCst);
        match self.endpoints.get_mut(lane.ep) {
            Some(state)
                if state.on_device > 0 || !state.transfers.is_empty() || state.has_gathered() =>
            {
                Ok(Confirmation::Wait)
            }
            Some(state) if state.order.done < state.order.sent => {
                state.order.sync(lane, flush.to_wire()).map(|()| Confirmation::Asked)
            }
            _ => Ok(Confirmation::NotNeeded),
        }
    }

    pub(crate) fn on_synced(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        flush: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let invalid = Error::protocol("the peer answered a sync that was not sent");
        let (count, violation) = payload.take_word().zip(payload.take_word()).ok_or(invalid)?;
        let state = self.endpoints.get_mut(ep).filter(|state| count <= state.order.asked);
        let (state, endpoint) = state.zip(core.endpoints.get(ep)).ok_or(invalid)?;
        state.order.done = state.order.done.max(count);
        if let Some(violation) = Violation::from_wire(violation) {
            endpoint.note_late_error(violation.into());
        }
        core.confirm_flush(ep, Id::from_wire(flush));
        core.endpoints.nudge(ep);
        Ok(())
    }
}
