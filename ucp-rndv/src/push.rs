//! Sending the bytes that a receiver has asked for.

use std::ptr::NonNull;

use ucp_core::{Bulk, Core, Id, Kind, Port, Purpose, Step};
use uct_api::{LinkId, Refusal};

use crate::Transfers;
use crate::outbound::{Outbound, Phase};

/// How many bytes one send copies before other lanes get a turn.
const TURN: usize = 1 << 20;
/// The most that one token streams, so that a slow link still shows progress.
const PIECE: usize = 4 << 20;

impl Transfers {
    /// Takes a step of [`Bulk::Push`].
    pub fn push(&mut self, core: &mut Core, port: &mut Port, link: LinkId, id: Id) -> Step {
        let Some(state) = self.links.get_mut(link) else { return Step::Finished };
        let Some(send) = state.sends.get_mut(id).filter(|send| !send.streaming) else {
            return Step::Finished;
        };
        let step = send.push(port, link, id, &mut state.moved);
        if let Phase::Ending(ending) = send.phase {
            if let Some(loan) = send.loan {
                port.transport.release(link, loan);
            }
            self.finish_send(core, link, id, ending);
        }
        step
    }

    /// The token of a [`Purpose::Stream`] has succeeded. If it fails instead, so does its link.
    ///
    /// # Safety
    /// It must have, since the send's buffer may be freed.
    pub unsafe fn on_streamed(&mut self, core: &mut Core, link: LinkId, id: Id) {
        let Some(send) = self.send(link, id) else { return };
        send.streaming = false;
        if let Phase::Pushing { next, end, .. } = send.phase {
            if next < end {
                return core.lanes.transfer(link, Bulk::Push(id));
            }
            send.phase = Phase::Ending(send.after_push);
        }
        core.lanes.errand(link, Bulk::Push(id));
    }
}

impl Outbound {
    fn push(&mut self, port: &mut Port, link: LinkId, id: Id, moved: &mut u64) -> Step {
        let Phase::Pushing { to, next, end } = &mut self.phase else { return Step::Finished };
        let header = Kind::Data.header(*to);
        let rest = &self.op.data()[*next..*end];

        if port.attributes.zcopy_from.is_some_and(|from| *end >= from) && !rest.is_empty() {
            let piece = &rest[..rest.len().min(PIECE)];
            let token = Purpose::Stream(id).into();
            // SAFETY: while `streaming` is set, the op is neither completed nor set aside.
            match unsafe { port.transport.send_zcopy(link, header, NonNull::from(piece), token) } {
                Ok(()) => {
                    self.streaming = true;
                    *next += piece.len();
                    *moved += piece.len() as u64;
                    return Step::Finished;
                }
                Err(Refusal::Busy) => return Step::Blocked,
                Err(Refusal::Unsupported) => {}
            }
        }

        for fragment in rest[..rest.len().min(TURN)].chunks(port.attributes.max_message) {
            if port.transport.send(link, header, fragment).is_err() {
                return Step::Blocked;
            }
            *next += fragment.len();
            *moved += fragment.len() as u64;
        }
        if next < end {
            return Step::More;
        }
        self.phase = Phase::Ending(self.after_push);
        Step::Finished
    }
}
