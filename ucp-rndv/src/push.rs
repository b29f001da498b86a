//! Sending the bytes that an RTR has asked for.

use ucp_core::{Completion, Core, Id, Lane, Step, Task};
use uct_api::{Header, Refusal};

use crate::outbound::{Outbound, Phase};
use crate::{Rendezvous, kind, task};

/// How many bytes one send copies before other endpoints get a turn.
const TURN: usize = 1 << 20;
/// The most in one zero-copy send, so that a slow lane still shows progress.
const PIECE: usize = 4 << 20;

impl Rendezvous {
    pub(crate) fn push(&mut self, core: &mut Core, lane: &mut Lane<'_>, id: Id) -> Step {
        let Some(transfers) = self.endpoints.get_mut(lane.ep) else { return Step::Finished };
        let Some(send) = transfers.sends.get_mut(id).filter(|send| !send.is_in_use) else {
            return Step::Finished;
        };
        let step = send.push(lane, id, &mut transfers.moved);
        if let Phase::Ending(ending) = send.phase {
            if let Some(rkey) = send.rkey {
                lane.release(rkey);
            }
            self.finish_send(core, lane.ep, id, ending);
        }
        step
    }

    /// A zero-copy send fails only with its lane, and then the endpoint's end completes the op.
    pub(crate) fn on_zcopy_sent(&mut self, core: &mut Core, completion: &Completion) {
        let (ep, task) = (completion.ep(), completion.task());
        let Some(send) = self.send(ep, task.id).filter(|_| completion.result().is_ok()) else {
            return;
        };
        send.is_in_use = false;
        if let Phase::Pushing { next, end, .. } = send.phase {
            if next < end {
                return core.endpoints.queue_task(ep, task);
            }
            send.phase = Phase::Ending(send.after_push);
        }
        core.endpoints.run_soon(ep, task);
    }
}

impl Outbound {
    fn push(&mut self, lane: &mut Lane<'_>, id: Id, moved: &mut u64) -> Step {
        let Phase::Pushing { to, next, end } = &mut self.phase else { return Step::Finished };
        let rest = &self.op.data()[*next..*end];

        if lane.interface().attributes.zcopy_from.is_some_and(|from| *end >= from)
            && !rest.is_empty()
        {
            let piece = &rest[..rest.len().min(PIECE)];
            let (header, token) =
                (Header::new(kind::DATA, *to), Task { kind: task::PUSH, id }.into());
            // SAFETY: while `is_in_use` is set, the op is neither completed nor set aside.
            match unsafe { lane.send_zcopy(header, piece.into(), token) } {
                Ok(()) => {
                    self.is_in_use = true;
                    *next += piece.len();
                    *moved += piece.len() as u64;
                    return Step::Finished;
                }
                Err(Refusal::Busy) => return Step::Blocked,
                Err(Refusal::Unsupported) => {}
            }
        }

        for fragment in rest[..rest.len().min(TURN)].chunks(lane.max_message()) {
            if lane.send(kind::DATA, *to, fragment).is_err() {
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
