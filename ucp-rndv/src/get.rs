//! Reading a message's bytes from the sender's memory, with the rkey of its RTS.

use ucp_core::{Completion, Core, Id, Lane, Step, Task};
use uct_api::{EndpointId, Refusal, RndvGet};

use crate::{Rendezvous, Transfers, kind, task};

/// How much is read at once where that is the fast way.
const PIECE: usize = 4 << 20;
/// How much is read from a stalled sender before looking whether it has come back.
const STALLED_PIECE: usize = 256 << 10;
/// How many checks may pass before a sender's first bytes: a few times as long as a polling one needs.
const CHECKS_AT_FIRST: u8 = 3;
/// The same between its later bytes. It has been seen to poll, and a needless get slows both sides.
const CHECKS: u8 = 16;
/// How many of an endpoint's receives are kept ready for a get. Any others are only pushed.
const MAX_GETTABLE: usize = 1024;

impl Rendezvous {
    /// Starts to read from the senders that pushed nothing for several calls. With `at_once`,
    /// as before the worker sleeps, it reads from all that are not done.
    pub fn check_stalls(&mut self, core: &mut Core, at_once: bool) {
        self.watched.retain(|&ep| {
            let Some(transfers) = self.endpoints.get_mut(ep) else { return false };
            let is_silent = transfers.checks_left == 0;
            transfers.checks_left = transfers.checks_left.saturating_sub(1);
            if (is_silent || at_once) && !std::mem::replace(&mut transfers.has_stalled, true) {
                transfers.get_next(core, ep);
            }
            transfers.is_watched = !transfers.gettable.is_empty();
            transfers.is_watched
        });
    }

    /// The first step of a receive that has an rkey.
    pub(crate) fn choose(&mut self, core: &mut Core, lane: &mut Lane<'_>, id: Id) -> Step {
        let is_sending = self.duplex.on_receive(&self.endpoints, lane.ep);
        let Some(transfers) = self.endpoints.get_mut(lane.ep) else { return Step::Finished };
        let Some(receive) = transfers.receives.get_mut(id) else { return Step::Finished };
        let way = lane.interface().attributes.rndv_get;
        receive.rkey.take_if(|_| way == RndvGet::Never);
        if let Some(rkey) = receive.rkey
            && (rkey.prefer_get
                || way == RndvGet::Always
                || lane.link().is_some_and(|(interface, link)| {
                    interface.transport.prefers_get(link, is_sending)
                }))
        {
            return self.get(core, lane, id);
        }
        receive.ask(core, lane.ep, id, kind::RTR);
        if receive.rkey.is_some() && transfers.gettable.len() < MAX_GETTABLE {
            transfers.gettable.push(id);
            if !std::mem::replace(&mut transfers.is_watched, true) {
                transfers.checks_left = CHECKS_AT_FIRST;
                self.watched.push(lane.ep);
            }
        }
        Step::Finished
    }

    pub(crate) fn get(&mut self, core: &mut Core, lane: &mut Lane<'_>, id: Id) -> Step {
        let Some(transfers) = self.endpoints.get_mut(lane.ep) else { return Step::Finished };
        let Some(receive) = transfers.receives.get_mut(id) else { return Step::Finished };
        let (Some(rkey), None) = (receive.rkey, receive.getting) else { return Step::Finished };
        let piece = if receive.asked.is_some() { STALLED_PIECE } else { PIECE };
        // SAFETY: the descriptor goes to the transport, as below.
        let missing =
            unsafe { receive.op.desc() }.part(receive.front().min(receive.back)..receive.back);
        let from = receive.back - piece.min(missing.last_piece_len());
        let target = missing.part(missing.len() - (receive.back - from)..missing.len());
        let token = Task { kind: task::GET, id }.into();
        // SAFETY: while `getting` is set, the op is completed only after the lane has drained.
        match unsafe { lane.rndv_get(rkey, from, target, token) } {
            Ok(()) => receive.getting = Some(from),
            Err(Refusal::Busy) => return Step::Blocked,
            Err(Refusal::Unsupported) => transfers.fall_back_to_rtr(core, lane.ep, id),
        }
        Step::Finished
    }

    pub(crate) fn on_got(&mut self, core: &mut Core, completion: &Completion) {
        let (ep, task) = (completion.ep(), completion.task());
        let Some(transfers) = self.endpoints.get_mut(ep) else { return };
        let Some(receive) = transfers.receives.get_mut(task.id) else { return };
        let Some(from) = receive.getting.take() else { return };
        match completion.result() {
            // A failed get may have overwritten bytes that were pushed meanwhile, and those do not come again.
            Err(error) if receive.front() > from => return core.endpoints.fail(ep, error),
            Err(_) => return transfers.fall_back_to_rtr(core, ep, task.id),
            Ok(()) => transfers.moved += (std::mem::replace(&mut receive.back, from) - from) as u64,
        }
        if receive.asked.is_none() && receive.back > 0 {
            core.endpoints.run_soon(ep, task);
        }
        transfers.finish_if_full(core, ep, task.id);
        transfers.get_next(core, ep);
    }
}

impl Transfers {
    pub(crate) fn note_data(&mut self) {
        self.checks_left = CHECKS;
        self.has_stalled = false;
    }

    fn fall_back_to_rtr(&mut self, core: &mut Core, ep: EndpointId, id: Id) {
        if let Some(receive) = self.receives.get_mut(id) {
            receive.rkey = None;
            if receive.asked.is_none() {
                receive.ask(core, ep, id, kind::RTR);
            }
        }
        self.forget_gettable(id);
        self.get_next(core, ep);
    }

    /// Reads one piece at a time, so that a sender that was only briefly away loses little.
    fn get_next(&mut self, core: &mut Core, ep: EndpointId) {
        match self.gettable.first() {
            Some(&id) if self.has_stalled => {
                core.endpoints.run_soon(ep, Task { kind: task::GET, id })
            }
            _ => self.has_stalled = false,
        }
    }

    pub(crate) fn forget_gettable(&mut self, id: Id) {
        if let Some(position) = self.gettable.iter().position(|&other| other == id) {
            self.gettable.remove(position);
        }
    }
}
