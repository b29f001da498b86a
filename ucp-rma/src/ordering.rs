//! Fence, flush and close: knowing when earlier accesses are done.
//!
//! Messages are carried out in the order sent, so a fence between two puts by message costs nothing.
//! An access that takes another way has to wait for a *sync*: a round trip behind those messages.

use std::sync::atomic::{Ordering, fence};

use ucp_core::{Core, Id, Kind, Op, Place, Port, Purpose, Started};
use uct_api::{Busy, Error, LinkId, Payload};

use crate::denial::Denial;
use crate::{Link, NO_ID, Rma};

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
    /// Whether open accesses lie before the latest fence.
    draining: bool,
}

impl Order {
    pub(crate) fn is_synced(&self) -> bool {
        self.done == self.sent
    }

    /// Notes that the latest access is one that only a sync can confirm.
    pub(crate) fn note_unanswered(&mut self) {
        self.unanswered = self.sent;
    }

    /// Whether an access has completed that may not have happened.
    pub(crate) fn is_in_doubt(&self) -> bool {
        self.done < self.unanswered
    }

    fn sync(&mut self, port: &mut Port, link: LinkId, flush: u64) -> Result<(), Busy> {
        port.transport.send(link, Kind::Sync.header(flush), &self.sent.to_le_bytes())?;
        self.asked = self.sent;
        Ok(())
    }

    /// Whether the first `count` are done. If not, a sync is on its way.
    fn has_done(&mut self, count: u64, port: &mut Port, link: LinkId) -> Result<bool, Busy> {
        if self.asked < count {
            self.sync(port, link, NO_ID)?;
        }
        Ok(self.done >= count)
    }
}

impl Link {
    /// Whether the latest fence holds nothing back any more.
    #[inline]
    pub(crate) fn is_unfenced(&self) -> bool {
        !self.order.draining && self.order.fenced <= self.order.done
    }

    /// Whether an access may start. If not, the lane is scheduled when that may have changed.
    pub(crate) fn passes_fence(
        &mut self,
        port: &mut Port,
        link: LinkId,
        by_message: bool,
    ) -> Result<bool, Busy> {
        self.order.draining &= !self.open.is_empty();
        let passes = by_message || self.order.has_done(self.order.fenced, port, link)?;
        Ok(passes && !self.order.draining)
    }
}

impl Rma {
    /// Keeps the link's later accesses behind those that have started.
    pub fn fence(&mut self, link: LinkId) {
        fence(Ordering::SeqCst);
        if let Some(state) = self.links.get_mut(link) {
            (state.order.fenced, state.order.draining) = (state.order.sent, !state.open.is_empty());
        }
    }

    /// Starts the flush at the front of a lane: by a sync if accesses need one, and otherwise by the
    /// transport.
    pub fn flush(&mut self, core: &mut Core, port: &mut Port, link: LinkId, mut op: Op) -> Started {
        let Some(lane) = core.lanes.live(link) else { return Started::NoRoom(op) };
        fence(Ordering::SeqCst);
        let id = lane.flushes.next_id();
        match self.links.get_mut(link) {
            Some(state) if state.on_device > 0 => return Started::Waiting(op),
            Some(state) if !state.order.is_synced() => {
                if state.order.sync(port, link, id.to_wire()).is_err() {
                    return Started::NoRoom(op);
                }
            }
            _ => port.transport.flush(link, Purpose::Flush(id).into()),
        }
        op.set_place(Place::Flushing(link, id));
        lane.flushes.insert(op);
        Started::Yes
    }

    /// Completes a flush. It fails if an access has been denied since the last.
    pub fn on_flushed(&mut self, core: &mut Core, link: LinkId, id: Id) {
        if let Some(op) = core.lanes.get(link).and_then(|lane| lane.flushes.remove(id)) {
            core.requests.finish(op, self.take_late_error(link).map_or(Ok(()), Err));
        }
    }

    /// Handles [`Kind::Synced`].
    pub fn on_synced(
        &mut self,
        core: &mut Core,
        link: LinkId,
        flush: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let invalid = Error::protocol("the peer answered a sync that was not sent");
        let (count, denial) = payload.take_word().zip(payload.take_word()).ok_or(invalid)?;
        let state = self.links.get_mut(link).filter(|state| count <= state.order.asked);
        let (state, lane) = state.zip(core.lanes.get(link)).ok_or(invalid)?;
        state.order.done = state.order.done.max(count);
        let error = Denial::from_wire(denial).map(|why| Error::from(why).with_peer(lane.name()));
        state.late_error = state.late_error.take().or(error.map(Box::new));
        self.on_flushed(core, link, Id::from_wire(flush));
        core.lanes.nudge(link);
        Ok(())
    }

    /// Whether a closing link has no access left, either way. If not, the lane is scheduled when that
    /// may have changed.
    pub fn is_settled(&mut self, port: &mut Port, link: LinkId) -> Result<bool, Busy> {
        let Some(state) = self.links.get_mut(link) else { return Ok(true) };
        let synced = state.order.has_done(state.order.sent, port, link)?;
        Ok(synced && state.open.is_empty() && state.duties.is_empty())
    }

    /// Why an access was denied after it had completed, if one was and this has not been asked since.
    pub fn take_late_error(&mut self, link: LinkId) -> Option<Error> {
        self.links.get_mut(link)?.late_error.take().map(|error| *error)
    }
}
