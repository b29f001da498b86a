//! Sends that were announced, and wait for their receiver.

use std::num::NonZeroI32;

use ucp_core::PIPELINE_WINDOW;
use ucp_core::{
    Announcement, Control, Core, Id, Lane, Mode, Op, ProtocolId, RETRACT, Requests, Rts, Started,
    Task,
};
use uct_api::{Busy, EndpointId, Error, ErrorKind, Header, Payload, PeerName, Rkey};

use crate::{Kept, Rendezvous, Transfers, kind, task};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// No receive is known to have matched.
    Announced,
    /// As `Announced`, and the receiver was asked to forget it.
    Retracting,
    /// The bytes `next..end` are still to be sent to the receive `to`, which takes those before `horizon` now.
    Pushing { to: u64, next: usize, horizon: usize, end: usize },
    /// The receiver has answered. All that is left is to complete the send with this result.
    Ending(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Delivered,
    Retracted,
    Rejected(Option<NonZeroI32>),
    /// Its pack function has failed, and the op has the error.
    Aborted,
    /// A synchronous send was fetched. It goes back to waiting for its match, or else to being retracted.
    Fetched {
        retract: bool,
    },
}

impl Ending {
    /// `None` if the send goes on.
    pub(crate) fn result(self, peer: PeerName) -> Option<Result<(), Error>> {
        match self {
            Self::Delivered | Self::Aborted => Some(Ok(())),
            Self::Retracted => {
                Some(Err(Error::new(ErrorKind::Cancelled, "no receive had matched the send")))
            }
            Self::Rejected(code) => Some(Err(Error::rejected_by_handler(peer, code))),
            Self::Fetched { .. } => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Outbound {
    pub(crate) op: Op,
    pub(crate) how: Announcement,
    pub(crate) phase: Phase,
    pub(crate) rkey: Option<Rkey>,
    /// Whether the transport is reading the buffer for a zero-copy send.
    pub(crate) is_in_use: bool,
    /// Whether it has no task, since it waits for its receive or its pack function.
    pub(crate) is_waiting: bool,
    /// What it comes to once its bytes are pushed.
    pub(crate) after_push: Ending,
    /// Whether it counts against its endpoint's cap on RTSs.
    is_capped: bool,
    /// Whether flushes wait for its bytes.
    is_due: bool,
}

impl Outbound {
    fn make_due(&mut self, core: &mut Core, ep: EndpointId) {
        if let Some(endpoint) = core.endpoints.live(ep).filter(|_| !self.is_due) {
            endpoint.note_unsent(&self.op);
            self.is_due = true;
        }
    }

    /// The receiver no longer holds its RTS.
    fn uncap(&mut self, core: &mut Core, ep: EndpointId) {
        if std::mem::take(&mut self.is_capped) {
            core.endpoints.rts_answered(ep);
        }
    }

    pub(crate) fn is_unmatched(&self) -> bool {
        matches!(self.phase, Phase::Announced | Phase::Retracting)
    }

    /// An rkey that the peer's device is using is revoked only if the transfer `has_stalled`, since that
    /// can fail the lane.
    pub(crate) fn set_aside(&mut self, core: &mut Core, lane: &mut Lane<'_>, has_stalled: bool) {
        if self.is_in_use || !Requests::can_set_aside(&self.op) {
            return;
        }
        match self.rkey {
            Some(rkey) if has_stalled => lane.revoke(rkey),
            Some(rkey) if !lane.try_revoke(rkey) => return,
            _ => {}
        }
        let Some(endpoint) = core.endpoints.get(lane.ep) else { return };
        let has_arrived = self.phase == Phase::Ending(Ending::Delivered);
        let result = if has_arrived { Ok(()) } else { Err(endpoint.undecided()) };
        core.requests.set_aside(&mut self.op, result);
    }
}

impl Transfers {
    #[inline]
    pub(crate) fn announce(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
        op: Op,
        how: Announcement,
    ) -> Started {
        let (kind, id, len) = (how.header.kind, self.sends.next_id(), op.capacity());
        if how.is_capped() && !core.endpoints.may_announce(lane.ep) {
            return Started::Waiting(op);
        }
        let sent = match how.mode {
            Mode::Inline if Mode::id_leads(op.unsent().len() + 8) => lane
                .send_gathered(how.header, &id.to_wire().to_le_bytes(), op.unsent())
                .map(|()| None),
            Mode::Inline => lane
                .send_with(kind, how.header.word, op.unsent().len() + 8, |slot| {
                    slot.gather(op.unsent());
                    slot.put_word(id.to_wire());
                })
                .map(|()| None),
            _ => send_rts(core, lane, &op, id, how),
        };
        let Ok(rkey) = sent else { return Started::NoRoom(op) };
        match (how.mode, core.endpoints.get(lane.ep)) {
            (Mode::Inline, Some(endpoint)) if !op.has_begun() => {
                endpoint.spend(ProtocolId::of(kind), len)
            }
            (Mode::Deferred, Some(endpoint)) => endpoint.note_unsent(&op),
            _ => {}
        }
        self.keep(op, how, rkey);
        Started::Yes
    }

    #[inline(always)]
    pub(crate) fn keep(&mut self, mut op: Op, how: Announcement, rkey: Option<Rkey>) {
        self.sends.insert_with(
            #[inline(always)]
            |id| {
                op.set_state(Kept::Send(id));
                Outbound {
                    op,
                    how,
                    phase: Phase::Announced,
                    rkey,
                    is_in_use: false,
                    is_waiting: false,
                    after_push: Ending::Delivered,
                    is_capped: how.is_capped(),
                    is_due: how.mode == Mode::Deferred,
                }
            },
        );
    }
}

#[inline(never)]
fn send_rts(
    core: &mut Core,
    lane: &mut Lane<'_>,
    op: &Op,
    id: Id,
    how: Announcement,
) -> Result<Option<Rkey>, Busy> {
    // A fetch by a get ends with an ATS, which would tell a synchronous send that it has matched.
    let exposes = (how.mode == Mode::OnMatch || !how.is_sync)
        && op.capacity() >= lane.interface().rkey_from
        && op.mean_piece_len() == op.capacity();
    // SAFETY: the op completes only after `push` has released the rkey or `set_aside` has revoked it, or after
    // the lane has drained.
    let rkey = exposes.then(|| unsafe { lane.expose(op.desc()) }).flatten();
    let rts = Rts { id, len: op.capacity(), rkey };
    let sent = lane.send_with(how.header.kind, how.header.word, Rts::SIZE, |slot| rts.put(slot));
    match (sent, rkey) {
        (Ok(()), _) => core.endpoints.rts_sent(lane.ep, rts.len, how.is_tagged),
        (Err(Busy), Some(rkey)) => lane.release(rkey),
        (Err(Busy), None) => {}
    }
    sent.map(|()| rkey)
}

impl Rendezvous {
    /// Asks the receiver to forget a send, and says whether that may still happen.
    pub(crate) fn retract(&mut self, core: &mut Core, ep: EndpointId, id: Id) -> bool {
        let Some(send) = self.send(ep, id) else { return false };
        if send.phase == Phase::Announced {
            send.phase = Phase::Retracting;
            let Header { kind, word } = send.how.header;
            core.endpoints.reply(
                ep,
                Control::new(ProtocolId::of(kind).kind(RETRACT), word).and(id.to_wire()),
            );
        }
        if let Ending::Fetched { retract } = &mut send.after_push {
            *retract = true;
            return true;
        }
        matches!(send.phase, Phase::Retracting | Phase::Ending(Ending::Retracted))
    }

    pub(crate) fn on_rtr(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        header: Header,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let invalid = Error::protocol("the peer asked for bytes that were not announced");
        let id = Id::from_wire(header.word);
        let (to, end) = payload.take_word().zip(payload.take_word()).ok_or(invalid)?;
        let send = self.send(ep, id).filter(|send| end <= send.op.capacity() as u64);
        let send =
            send.filter(|it| it.is_unmatched() && it.how.mode != Mode::Inline).ok_or(invalid)?;
        if header.kind == kind::FETCH && send.how.is_sync {
            send.after_push = Ending::Fetched { retract: send.phase == Phase::Retracting };
        }
        let horizon = if header.kind == kind::PACED_RTR { PIPELINE_WINDOW } else { usize::MAX };
        send.phase = Phase::Pushing { to, next: 0, horizon, end: end as usize };
        send.uncap(core, ep);
        send.make_due(core, ep);
        core.endpoints.queue_task(ep, Task { kind: task::PUSH, id });
        Ok(())
    }

    pub(crate) fn on_retracted(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        id: Id,
    ) -> Result<(), Error> {
        let is_retracting = |send: &mut Outbound| {
            send.phase == Phase::Retracting || send.after_push == Ending::Fetched { retract: true }
        };
        if !self.send(ep, id).is_some_and(is_retracting) {
            return Err(Error::protocol("the peer dropped a send that was not retracted"));
        }
        self.on_answer(core, ep, id, Ending::Retracted);
        Ok(())
    }

    pub(crate) fn on_matched(&mut self, core: &mut Core, ep: EndpointId, id: Id) {
        if let Some(send) = self.send(ep, id).filter(|send| send.how.mode != Mode::Inline) {
            send.make_due(core, ep);
        }
    }

    #[inline(never)]
    pub(crate) fn on_answer(&mut self, core: &mut Core, ep: EndpointId, id: Id, ending: Ending) {
        let Some(send) = self.send(ep, id) else { return };
        if matches!(send.phase, Phase::Ending(known) if !matches!(known, Ending::Fetched { .. })) {
            return;
        }
        send.phase = Phase::Ending(ending);
        match send.rkey {
            _ if send.is_in_use => {}
            // Releasing it takes the transport, which is busy polling.
            Some(_) => core.endpoints.run_soon(ep, Task { kind: task::PUSH, id }),
            None => self.finish_send(core, ep, id, ending),
        }
    }

    /// Completes a send whose rkey is released, and which the transport no longer reads.
    pub(crate) fn finish_send(&mut self, core: &mut Core, ep: EndpointId, id: Id, ending: Ending) {
        let Some(Transfers { sends, .. }) = self.endpoints.get_mut(ep) else { return };
        let Some((send, endpoint)) = sends.get_mut(id).zip(core.endpoints.get(ep)) else { return };
        let result = ending.result(endpoint.name());
        send.uncap(core, ep);
        if std::mem::take(&mut send.is_due) {
            core.endpoints.note_sent(ep, &send.op);
        }
        let Some(result) = result else {
            send.phase = Phase::Announced;
            let after_push = std::mem::replace(&mut send.after_push, Ending::Delivered);
            if after_push == (Ending::Fetched { retract: true }) {
                self.retract(core, ep, id);
            }
            return;
        };
        if let Some(send) = sends.remove(id) {
            core.requests.finish(send.op, result);
        }
        // A close may wait for it.
        core.endpoints.nudge(ep);
    }

    pub(crate) fn send(&mut self, ep: EndpointId, id: Id) -> Option<&mut Outbound> {
        self.endpoints.get_mut(ep)?.sends.get_mut(id)
    }
}
