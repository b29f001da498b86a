//! Sending the bytes that an RTR has asked for.

use crate::Ending;
use ucp_core::Control;
use ucp_core::{Completion, Core, Id, Lane, Step, Task};
use uct_api::EndpointId;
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
        let step = send.push(core, lane, id, &mut transfers.moved);
        if let Phase::Ending(ending) = send.phase {
            if let Some(rkey) = send.rkey {
                lane.release(rkey);
            }
            self.finish_send(core, lane.ep, id, ending);
        }
        step
    }

    pub(crate) fn on_more(&mut self, core: &mut Core, ep: EndpointId, id: Id, wanted: u64) {
        if let Some(Outbound { phase: Phase::Pushing { horizon, .. }, .. }) = self.send(ep, id) {
            *horizon = wanted.try_into().unwrap_or(usize::MAX).max(*horizon);
            self.resume_push(core, ep, id);
        }
    }

    pub(crate) fn resume_push(&mut self, core: &mut Core, ep: EndpointId, id: Id) {
        if self.send(ep, id).is_some_and(|send| std::mem::take(&mut send.is_waiting)) {
            core.endpoints.queue_task(ep, Task { kind: task::PUSH, id });
        }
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
    fn push(&mut self, core: &mut Core, lane: &mut Lane<'_>, id: Id, moved: &mut u64) -> Step {
        let Phase::Pushing { to, next, horizon, end } = &mut self.phase else {
            return Step::Finished;
        };
        let (header, limit) = (Header::new(kind::DATA, *to), usize::min(*end, *horizon));
        if self.op.failure().is_some() {
            core.endpoints.reply(lane.ep, Control::new(kind::ABORT, *to));
            self.phase = Phase::Ending(Ending::Aborted);
            return Step::Finished;
        }
        if !self.op.is_pipelined() {
            let token = Task { kind: task::PUSH, id }.into();
            // SAFETY: while `is_in_use` is set, the op is neither completed nor set aside.
            match unsafe {
                lane.send_in_place(
                    header,
                    (self.op.desc().part(*next..limit.min(*next + PIECE)), *end),
                    token,
                )
            } {
                Ok(len) => {
                    self.is_in_use = true;
                    *next += len;
                    *moved += len as u64;
                    return Step::Finished;
                }
                Err(Refusal::Busy) => return Step::Blocked,
                Err(Refusal::Unsupported) => {}
            }
        }
        let (start, longest) = (*next, lane.max_fragment());
        let mut rest = self.op.bytes_from(start).take_up_to(TURN.min(limit - start));
        let mut step = Step::More;
        while !rest.is_empty() {
            let fragment = rest.take_up_to(longest);
            if lane.send_gathered(header, &[], fragment).is_err() {
                step = Step::Blocked;
                break;
            }
            *next += fragment.len();
        }
        // A socket takes a chunk that is still in the cache faster than its own queue of them.
        let is_local = lane.interface().attributes.within_host;
        while is_local
            && step == Step::More
            && *next < limit.min(start + TURN)
            && self.op.packs_in_place()
        {
            let (op, len) = (&mut self.op, longest.min(limit - *next));
            if lane
                .send_with(header.kind, header.word, len, |slot| *next += op.pack_in_place(slot))
                .is_err()
            {
                step = Step::Blocked;
            }
        }
        *moved += (*next - start) as u64;
        if self.op.is_pipelined() {
            self.op.advance_to(*next);
        }
        if next == end {
            self.phase = Phase::Ending(self.after_push);
            return Step::Finished;
        }
        if is_local && self.op.packs_in_place() {
            self.is_waiting = *next == limit;
            return if self.is_waiting { Step::Finished } else { step };
        }
        core.requests.convert(&mut self.op);
        self.is_waiting = *next == limit || self.op.bytes_from(*next).is_empty();
        if self.is_waiting { Step::Finished } else { step }
    }
}
