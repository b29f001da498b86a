//! Sends that were announced, and wait for their receiver.

use ucp_core::{Bulk, Control, Core, Id, Kind, Lane, Offer, Op, Place, Port};
use uct_api::{Busy, Error, ErrorKind, LinkId, Loan, Payload};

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
}

impl Ending {
    pub(crate) fn result(self) -> Result<(), Error> {
        match self {
            Self::Delivered => Ok(()),
            Self::Retracted => {
                Err(Error::new(ErrorKind::Cancelled, "no receive had matched the send"))
            }
        }
    }
}

#[derive(Debug)]
pub(crate) struct Outbound {
    pub(crate) op: Op,
    pub(crate) phase: Phase,
    pub(crate) loan: Option<Loan>,
    /// Whether the transport is reading the buffer.
    pub(crate) streaming: bool,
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
    /// Announces `op` with a message of this `kind`, whose word is the op's tag. With `lend` the
    /// receiver may pull it.
    pub fn offer(
        &mut self,
        lane: &mut Lane,
        port: &mut Port,
        kind: Kind,
        op: Op,
        lend: bool,
    ) -> Result<(), Op> {
        let link = lane.id();
        // SAFETY: the op completes only after `finish_send` or `set_aside` has ended the loan, or
        // after the link was aborted.
        let loan = lend.then(|| unsafe { port.transport.lend(link, op.buffer()) }).flatten();
        let offer = Offer { id: self.next_send_id(link), len: op.capacity(), loan };
        let header = kind.header(op.tag());
        match port.transport.send_with(link, header, Offer::SIZE, &mut |slot| offer.put(slot)) {
            Ok(()) => {
                lane.offered(op.capacity());
                self.insert_send(link, op, loan);
                Ok(())
            }
            Err(Busy) => {
                loan.into_iter().for_each(|loan| port.transport.settle(link, loan));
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
        self.insert_send(link, op, None);
    }

    #[inline(always)]
    fn insert_send(&mut self, link: LinkId, mut op: Op, loan: Option<Loan>) {
        let sends = &mut self.link(link).sends;
        op.set_place(Place::Sending(link, sends.next_id()));
        sends.insert(Outbound { op, phase: Phase::Announced, loan, streaming: false });
    }

    /// Asks the receiver to forget a send, and says whether that may still happen.
    pub fn retract(&mut self, core: &mut Core, link: LinkId, id: Id) -> bool {
        let Some(send) = self.send(link, id) else { return false };
        if send.phase == Phase::Announced {
            send.phase = Phase::Retracting;
            core.lanes.reply(link, Control::new(Kind::Retract, send.op.tag()).and(id.to_wire()));
        }
        matches!(send.phase, Phase::Retracting | Phase::Ending(Ending::Retracted))
    }

    /// Lets a send go on from a copy of its bytes, if it is no longer than `limit`.
    pub fn set_aside(
        &mut self,
        core: &mut Core,
        port: &mut Port,
        link: LinkId,
        id: Id,
        limit: usize,
    ) -> Aside {
        let send = self.send(link, id).filter(|s| !s.streaming && s.op.capacity() <= limit);
        let Some(send) = send else { return Aside::InUse };
        if send.loan.is_some_and(|loan| !port.transport.try_revoke(link, loan)) {
            return Aside::InUse;
        }
        let original = core.requests.set_aside(&mut send.op);
        match send.phase {
            Phase::Pushing { .. } | Phase::Ending(Ending::Delivered) => Aside::Matched(original),
            _ => Aside::Undecided(original),
        }
    }

    /// Handles [`Kind::Clear`].
    pub fn on_clear(
        &mut self,
        core: &mut Core,
        link: LinkId,
        id: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let invalid = Error::protocol("the peer asked for bytes that were not offered");
        let id = Id::from_wire(id);
        let (to, end) = payload.take_word().zip(payload.take_word()).ok_or(invalid)?;
        let send = self.send(link, id).filter(|send| end <= send.op.capacity() as u64);
        let send = send.filter(|s| matches!(s.phase, Phase::Announced | Phase::Retracting));
        send.ok_or(invalid)?.phase = Phase::Pushing { to, next: 0, end: end as usize };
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
        if self.send(link, id).is_none_or(|send| send.phase != Phase::Retracting) {
            return Err(Error::protocol("the peer dropped a send that was not retracted"));
        }
        self.answered(core, link, id, Ending::Retracted);
        Ok(())
    }

    fn answered(&mut self, core: &mut Core, link: LinkId, id: Id, ending: Ending) {
        let Some(send) = self.send(link, id) else { return };
        if matches!(send.phase, Phase::Ending(_)) {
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
        let Some(send) = self.links.get_mut(link).and_then(|state| state.sends.remove(id)) else {
            return;
        };
        core.requests.finish(send.op, ending.result());
        note_end(core, link);
    }

    pub(crate) fn send(&mut self, link: LinkId, id: Id) -> Option<&mut Outbound> {
        self.links.get_mut(link)?.sends.get_mut(id)
    }
}
