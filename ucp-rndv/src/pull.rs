//! Fetching a message's bytes from the sender's memory.

use std::ptr::NonNull;

use ucp_core::{Bulk, Core, Id, Kind, Port, Purpose, Step};
use uct_api::{Error, LinkId, Refusal};

use crate::{Link, Transfers};

/// How much is pulled at once where pulling is the fast way.
const PIECE: usize = 4 << 20;
/// How much is pulled from a stalled sender before looking whether it has come back.
const STALLED_PIECE: usize = 256 << 10;
/// How many checks may pass before a sender's first bytes: a few times as long as a polling one needs.
pub(crate) const PATIENCE_AT_FIRST: u8 = 3;
/// The same between its later bytes. It has been seen to poll, and a needless pull slows both sides.
pub(crate) const PATIENCE: u8 = 16;

impl Transfers {
    /// Whether any receive waits for bytes that it could pull.
    #[inline]
    pub fn may_stall(&self) -> bool {
        !self.watched.is_empty()
    }

    /// Starts to pull from the senders that pushed nothing for several calls. With `impatient`,
    /// as before the worker sleeps, it pulls from all that are not done.
    pub fn check_stalls(&mut self, core: &mut Core, impatient: bool) {
        self.watched.retain(|&link| {
            let Some(state) = self.links.get_mut(link) else { return false };
            let silent = state.patience == 0;
            state.patience = state.patience.saturating_sub(1);
            if (silent || impatient) && !std::mem::replace(&mut state.stalled, true) {
                state.pull_next(core, link);
            }
            state.watched = !state.pullable.is_empty();
            state.watched
        });
    }

    /// Takes a step of [`Bulk::Pull`].
    pub fn rndv_get(&mut self, core: &mut Core, port: &mut Port, link: LinkId, id: Id) -> Step {
        let Some(receive) = self.receive(link, id).filter(|receive| receive.pulling.is_none())
        else {
            return Step::Finished;
        };
        let Some(loan) = receive.loan else { return Step::Finished };
        let piece = if receive.cleared { STALLED_PIECE } else { PIECE };
        let from = receive.back.saturating_sub(piece).max(receive.front);
        // SAFETY: a pull writes initialised bytes.
        let target = unsafe { &mut receive.op.room()[from..receive.back] };
        let target =
            NonNull::slice_from_raw_parts(NonNull::from(&mut *target).cast(), target.len());
        // SAFETY: while `pulling` is set, the op is completed only after the link has drained.
        match unsafe { port.transport.rndv_get(link, loan, from, target, Purpose::Pull(id).into()) }
        {
            Ok(()) => receive.pulling = Some(from),
            Err(Refusal::Busy) => return Step::Blocked,
            Err(Refusal::Unsupported) => self.give_up_pulling(core, link, id),
        }
        Step::Finished
    }

    /// The token of a [`Purpose::Pull`] has completed.
    ///
    /// # Safety
    /// It must have, with this result.
    pub unsafe fn on_pulled(
        &mut self,
        core: &mut Core,
        link: LinkId,
        id: Id,
        result: Result<(), Error>,
    ) {
        let Some(state) = self.links.get_mut(link) else { return };
        let Some(receive) = state.receives.get_mut(id) else { return };
        let Some(from) = receive.pulling.take() else { return };
        match result {
            // Junk may have landed on bytes that were pushed meanwhile, and those do not come again.
            Err(error) if receive.front > from => return core.lanes.fail(link, error),
            Err(_) => return self.give_up_pulling(core, link, id),
            Ok(()) => state.moved += (std::mem::replace(&mut receive.back, from) - from) as u64,
        }
        if !receive.cleared && receive.back > 0 {
            core.lanes.errand(link, Bulk::Pull(id));
        }
        self.finish_if_full(core, link, id);
        self.link(link).pull_next(core, link);
    }

    fn give_up_pulling(&mut self, core: &mut Core, link: LinkId, id: Id) {
        let state = self.link(link);
        if let Some(receive) = state.receives.get_mut(id) {
            receive.loan = None;
            if !receive.cleared {
                receive.clear(core, link, id, Kind::Clear);
            }
        }
        state.forget_pullable(id);
        state.pull_next(core, link);
    }
}

impl Link {
    /// Pulls one piece at a time, so that a sender that was only briefly away loses little.
    fn pull_next(&mut self, core: &mut Core, link: LinkId) {
        match self.pullable.first() {
            Some(&id) if self.stalled => core.lanes.errand(link, Bulk::Pull(id)),
            _ => self.stalled = false,
        }
    }

    pub(crate) fn forget_pullable(&mut self, id: Id) {
        if let Some(position) = self.pullable.iter().position(|&other| other == id) {
            self.pullable.remove(position);
        }
    }
}
