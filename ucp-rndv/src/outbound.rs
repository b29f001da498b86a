//! Sends that were announced, and wait for their receiver.

use std::num::NonZeroI32;

use ucp_core::{Bulk, Class, Control, Core, Id, Kind, Lane, Offer, Op, Place, Port, Work};
use uct_api::{Busy, Error, ErrorKind, LinkId, Payload, PeerName, Rkey};

use crate::{Transfers, note_end};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// No receive is known to have matched.
    Announced,
    /// As `Announced`, and the receiver was asked to forget it.
    Retracting,
    /// The bytes `next..end` are still to be sent to the receive `to`.
    Pushing { to: u64, next: usize, end: usize },
    /// The receiver has answered. All that is left is to complete the send with this result.
    Ending(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Delivered,
    Retracted,
    /// No handler wanted the active message. One that said so may have given a code.
    Rejected(Option<NonZeroI32>),
    /// A synchronous send was fetched. It goes back to waiting for its match, or else to being retracted.
    Fetched {
        retract: bool,
    },
}

impl Ending {
    /// `None` if the send goes on.
    pub(crate) fn result(self, peer: PeerName) -> Option<Result<(), Error>> {
        match self {
            Self::Delivered => Some(Ok(())),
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
    pub(crate) phase: Phase,
    pub(crate) loan: Option<Rkey>,
    /// Whether the transport is reading the buffer.
    pub(crate) streaming: bool,
    /// What it comes to once its bytes are pushed.
    pub(crate) after_push: Ending,
    /// Whether it counts against its lane's cap on announcements.
    is_capped: bool,
    /// Whether flushes wait for its bytes.
    is_due: bool,
}

impl Outbound {
    fn make_due(&mut self, core: &mut Core, link: LinkId) {
        if let Some(lane) = core.lanes.live(link).filter(|_| !self.is_due) {
            lane.note_unsent(&self.op);
            self.is_due = true;
        }
    }

    /// The receiver no longer holds its announcement.
    fn uncap(&mut self, core: &mut Core, link: LinkId) {
        if std::mem::take(&mut self.is_capped) {
            core.lanes.offer_answered(link);
        }
    }

    fn is_whole(&self) -> bool {
        !(self.is_capped | self.is_due | self.streaming)
            && self.loan.is_none()
            && self.is_unmatched()
    }

    fn is_retracting(&self) -> bool {
        self.phase == Phase::Retracting || self.after_push == Ending::Fetched { retract: true }
    }

    fn is_unmatched(&self) -> bool {
        matches!(self.phase, Phase::Announced | Phase::Retracting)
    }
}

/// When the bytes of an offer are due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// Once a receive has matched it. The receiver may pull them, if they are many.
    OnMatch,
    /// At once, since it is short enough to be eager. Flushes wait for it.
    Now,
}

/// What came of trying to free a send's buffer before the send is over.
#[derive(Debug)]
pub enum Aside {
    /// A receive has matched, and will get the bytes from a copy. Complete this op.
    Matched(Op),
    /// It is not known yet whether a receive has matched. If so it gets the copy. Complete this op.
    Undecided(Op),
    /// The transport is reading the buffer. Only ending the link frees it.
    InUse,
}

impl Transfers {
    /// Announces `op` with a message of this `kind`, whose word is the op's tag.
    pub fn offer(
        &mut self,
        lane: &mut Lane,
        port: &mut Port,
        kind: Kind,
        op: Op,
        due: Due,
    ) -> Result<(), Op> {
        let link = lane.id();
        let lend = due == Due::OnMatch && op.capacity() >= port.lend_from;
        // SAFETY: the op completes only after `finish_send` or `set_aside` has ended the loan, or
        // after the link was aborted.
        let loan = lend.then(|| unsafe { port.transport.expose(link, op.buffer()) }).flatten();
        let offer = Offer { id: self.next_send_id(link), len: op.capacity(), loan };
        let header = kind.header(op.tag());
        match port.transport.send_with(link, header, Offer::SIZE, &mut |slot| offer.put(slot)) {
            Ok(()) => {
                let class =
                    if op.work() == Work::SendActive { Class::Active } else { Class::Tagged };
                lane.count_offer(class, op.capacity());
                if due == Due::Now {
                    lane.note_unsent(&op);
                }
                let send = self.insert_send(link, op);
                send.loan = loan;
                send.is_capped = class == Class::Tagged;
                send.is_due = due == Due::Now;
                Ok(())
            }
            Err(Busy) => {
                loan.into_iter().for_each(|loan| port.transport.release(link, loan));
                Err(op)
            }
        }
    }

    /// The id under which the link's next send will be kept.
    pub fn next_send_id(&mut self, link: LinkId) -> Id {
        self.link(link).sends.next_id()
    }

    /// Keeps a send that went out whole, under [`next_send_id`](Self::next_send_id), until the
    /// receiver answers `Done` or `Retracted`.
    pub fn await_answer(&mut self, link: LinkId, op: Op) {
        self.insert_send(link, op);
    }

    #[inline(always)]
    fn insert_send(&mut self, link: LinkId, mut op: Op) -> &mut Outbound {
        let sends = &mut self.link(link).sends;
        op.set_place(Place::Sending(link, sends.next_id()));
        sends.insert_and_get(Outbound {
            op,
            phase: Phase::Announced,
            loan: None,
            streaming: false,
            after_push: Ending::Delivered,
            is_capped: false,
            is_due: false,
        })
    }

    /// Asks the receiver to forget a send, and says whether that may still happen.
    pub fn retract(&mut self, core: &mut Core, link: LinkId, id: Id) -> bool {
        let Some(send) = self.send(link, id) else { return false };
        if send.phase == Phase::Announced {
            send.phase = Phase::Retracting;
            core.lanes.reply(link, Control::new(Kind::Retract, send.op.tag()).and(id.to_wire()));
        }
        if let Ending::Fetched { retract } = &mut send.after_push {
            *retract = true;
            return true;
        }
        matches!(send.phase, Phase::Retracting | Phase::Ending(Ending::Retracted))
    }

    /// Lets a send go on from a copy of its bytes, if it is no longer than `limit`. A loan that the
    /// peer's device has started on is taken back only if the transfer `has_stalled`.
    pub fn set_aside(
        &mut self,
        core: &mut Core,
        port: &mut Port,
        link: LinkId,
        id: Id,
        limit: usize,
        has_stalled: bool,
    ) -> Aside {
        let send = self.send(link, id).filter(|s| !s.streaming && s.op.capacity() <= limit);
        let Some(send) = send else { return Aside::InUse };
        match send.loan {
            Some(loan) if has_stalled => port.transport.revoke(link, loan),
            Some(loan) if !port.transport.try_revoke(link, loan) => return Aside::InUse,
            _ => {}
        }
        let original = core.requests.set_aside(&mut send.op);
        match (send.phase, send.after_push) {
            (Phase::Pushing { .. }, Ending::Delivered) | (Phase::Ending(Ending::Delivered), _) => {
                Aside::Matched(original)
            }
            _ => Aside::Undecided(original),
        }
    }

    /// Handles [`Kind::Clear`] and [`Kind::Fetch`].
    pub fn on_clear(
        &mut self,
        core: &mut Core,
        link: LinkId,
        (kind, id): (Kind, u64),
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let invalid = Error::protocol("the peer asked for bytes that were not offered");
        let id = Id::from_wire(id);
        let (to, end) = payload.take_word().zip(payload.take_word()).ok_or(invalid)?;
        let send = self.send(link, id).filter(|send| end <= send.op.capacity() as u64);
        let send = send.filter(|send| send.is_unmatched()).ok_or(invalid)?;
        if kind == Kind::Fetch && send.op.work() == Work::SendSync {
            send.after_push = Ending::Fetched { retract: send.phase == Phase::Retracting };
        }
        send.phase = Phase::Pushing { to, next: 0, end: end as usize };
        send.uncap(core, link);
        send.make_due(core, link);
        core.lanes.transfer(link, Bulk::Push(id));
        Ok(())
    }

    /// Handles [`Kind::Done`]. It may cross the last bytes of a push, so a stale id is no error.
    pub fn on_done(&mut self, core: &mut Core, link: LinkId, id: u64, mut more: Payload<'_>) {
        for id in std::iter::successors(Some(id), |_| more.take_word()) {
            self.answered(core, link, Id::from_wire(id), Ending::Delivered);
        }
    }

    /// Handles [`Kind::Retracted`].
    pub fn on_retracted(&mut self, core: &mut Core, link: LinkId, id: u64) -> Result<(), Error> {
        let id = Id::from_wire(id);
        if self.send(link, id).is_none_or(|send| !send.is_retracting()) {
            return Err(Error::protocol("the peer dropped a send that was not retracted"));
        }
        self.answered(core, link, id, Ending::Retracted);
        Ok(())
    }

    /// Handles [`Kind::Rejected`].
    pub fn on_rejected(
        &mut self,
        core: &mut Core,
        link: LinkId,
        id: u64,
        mut payload: Payload<'_>,
    ) {
        let code = payload.take_word().and_then(|code| NonZeroI32::new(code as i32));
        self.answered(core, link, Id::from_wire(id), Ending::Rejected(code));
    }

    /// Handles [`Kind::Pulling`].
    pub fn on_pulling(&mut self, core: &mut Core, link: LinkId, id: u64) {
        if let Some(send) = self.send(link, Id::from_wire(id)) {
            send.make_due(core, link);
        }
    }

    fn answered(&mut self, core: &mut Core, link: LinkId, id: Id, ending: Ending) {
        let Some(sends) = self.links.get_mut(link).map(|state| &mut state.sends) else { return };
        let Some(send) = sends.get_mut(id) else { return };
        // A synchronous send that went whole has nothing to undo.
        if ending == Ending::Delivered && send.is_whole() {
            if let Some(send) = sends.remove(id) {
                core.requests.succeed(send.op);
            }
            return note_end(core, link);
        }
        if matches!(send.phase, Phase::Ending(known) if !matches!(known, Ending::Fetched { .. })) {
            return;
        }
        send.phase = Phase::Ending(ending);
        if send.streaming {
            return;
        }
        match send.loan {
            // Settling takes the transport, which a sink cannot reach.
            Some(_) => core.lanes.errand(link, Bulk::Push(id)),
            None => self.finish_send(core, link, id, ending),
        }
    }

    /// Completes a send whose loan is settled, and which the transport no longer reads.
    pub(crate) fn finish_send(&mut self, core: &mut Core, link: LinkId, id: Id, ending: Ending) {
        let Some(state) = self.links.get_mut(link) else { return };
        let Some((send, lane)) = state.sends.get_mut(id).zip(core.lanes.get(link)) else { return };
        let result = ending.result(lane.name());
        send.uncap(core, link);
        if std::mem::take(&mut send.is_due) {
            core.lanes.note_sent(link, &send.op);
        }
        let Some(result) = result else {
            send.phase = Phase::Announced;
            if std::mem::replace(&mut send.after_push, Ending::Delivered)
                == (Ending::Fetched { retract: true })
            {
                self.retract(core, link, id);
            }
            return;
        };
        if let Some(send) = state.sends.remove(id) {
            core.requests.finish(send.op, result);
        }
        note_end(core, link);
    }

    pub(crate) fn send(&mut self, link: LinkId, id: Id) -> Option<&mut Outbound> {
        self.links.get_mut(link)?.sends.get_mut(id)
    }
}
