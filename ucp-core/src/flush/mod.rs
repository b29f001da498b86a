//! Flush and graceful close.
//!
//! At its turn in the queue, a flush waits for the earlier operations that have left the queue and are
//! still [unsent](Endpoint::note_unsent). Only the receiver knows which announced sends have matched, so if any
//! are open the flush asks it first. After that the transport, or a protocol, confirms the arrival.
//!
//! A close waits until the queue is empty and every protocol is quiet. It then sends a FIN, and flushes the
//! lane. It never waits for the peer to close.

mod epoch;

use uct_api::{Busy, EndpointId, Error, Flow, Header, TransportId};

pub(crate) use self::epoch::Epochs;
use crate::endpoints::Event;
use crate::{
    Confirmation, Control, Core, Endpoint, Endpoints, Handle, Id, Lane, Op, OpState, Protocol,
    ProtocolId, Report, Started, Task, Transports,
};

/// Word: an epoch. Asks the peer to fetch our deferred sends, and to say which others have matched.
const ASK: u8 = ProtocolId::FLUSH.kind(0);
/// Word: the epoch. All matches so far have been told.
const ANSWER: u8 = ProtocolId::FLUSH.kind(1);
/// The sender closes the endpoint in good order.
const FIN: u8 = ProtocolId::FLUSH.kind(2);

/// The word of a FIN whose sender waits for the receiver to end the endpoint.
const HANG_UP: u64 = 1;

/// The transport's flush for the request whose epoch is the task's id.
const FOR_REQUEST: u8 = ProtocolId::FLUSH.kind(0);
const FOR_WIREUP: u8 = ProtocolId::FLUSH.kind(1);

#[derive(Clone, Copy, Default)]
struct Flush {
    /// Whether it has yet to see if there are announced sends to ask about.
    is_new: bool,
    /// Whether it has yet to ask behind all that it covers.
    needs_round_trip: bool,
}

impl OpState for Flush {
    const PROTOCOL: ProtocolId = ProtocolId::FLUSH;
}

/// How far a graceful close has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Close {
    NotAsked,
    Draining,
    /// The same, and the peer was asked to fetch the deferred sends.
    Asked,
    FinSent,
}

impl Lane<'_> {
    /// Has [`Report::Flushed`] tell when the peer has accepted the lane, and has all that was sent on it.
    pub fn confirm(&mut self) {
        self.flush(Task::only(FOR_WIREUP).into());
    }
}

impl Endpoint {
    /// Has the flushes that cover `op` wait until [`Endpoints::note_sent`].
    pub fn note_unsent(&mut self, op: &Op) {
        self.queues().epochs.add(op.epoch());
    }

    /// Whether we have begun to close it gracefully.
    pub fn is_closing(&self) -> bool {
        self.close != Close::NotAsked
    }

    /// How many flushes wait for unsent operations, and how many for their confirmation.
    pub fn flushes(&self) -> (usize, usize) {
        self.queues.as_ref().map_or((0, 0), |it| (it.epochs.flushes.len(), it.flushes.len()))
    }

    /// Takes back a flush that has left the queue.
    pub(crate) fn withdraw_flush(&mut self, handle: &Handle) -> Option<Op> {
        let queues = self.queues.as_mut()?;
        [&mut queues.epochs.flushes, &mut queues.flushes]
            .into_iter()
            .find_map(|flushes| flushes.remove(flushes.iter().position(|op| op.is(handle))?))
    }
}

impl Endpoints {
    /// Starts a graceful close, which ends in [`Report::Flushed`].
    pub fn close(&mut self, ep: EndpointId) {
        if let Some(endpoint) = self.live(ep).filter(|endpoint| !endpoint.is_closing()) {
            endpoint.seal();
            endpoint.close = Close::Draining;
            self.schedule(ep);
        }
    }

    /// Undoes [`Endpoint::note_unsent`]: the transport has all of `op`, or it was withdrawn.
    pub fn note_sent(&mut self, ep: EndpointId, op: &Op) {
        if let Some(endpoint) = self.live(ep) {
            endpoint.queues().epochs.remove(op.epoch());
            self.release_flushes(ep);
        }
    }

    /// The flushes up to that of `epoch` need not wait for the peer's answer any more.
    pub fn note_answer(&mut self, ep: EndpointId, epoch: u64) {
        if let Some(queues) = self.live(ep).and_then(|endpoint| endpoint.queues.as_mut()) {
            let asked = &mut queues.epochs.asked;
            asked.drain(..asked.partition_point(|&asked| asked <= epoch));
            self.release_flushes(ep);
        }
    }

    fn release_flushes(&mut self, ep: EndpointId) {
        let Some(endpoint) = self.live(ep) else { return };
        let queues = endpoint.queues();
        if queues.epochs.release(&mut queues.ordered) {
            endpoint.is_direct = false;
            self.schedule(ep);
        }
    }

    pub(crate) fn on_flush_message(
        &mut self,
        ep: EndpointId,
        header: Header,
    ) -> Result<Flow, Error> {
        match header.kind {
            ASK => self.post(Event::PeerFlush(ep, header.word)),
            ANSWER => self.note_answer(ep, header.word),
            FIN if header.word == HANG_UP => self.report(ep, Report::HungUp),
            FIN => self.report(ep, Report::Fin),
            _ => return Err(ProtocolId::UNKNOWN_KIND),
        }
        Ok(Flow::Continue)
    }

    /// Asks the peer to end the endpoint, in good order. What has not been flushed is lost.
    pub fn hang_up(&mut self, ep: EndpointId) {
        self.reply(ep, crate::Control::new(FIN, HANG_UP));
    }

    pub(crate) fn answer_flush(&mut self, ep: EndpointId, epoch: u64) {
        self.reply(ep, Control::new(ANSWER, epoch));
    }
}

impl Core {
    /// Completes `op` once all that the endpoint has started so far has reached the peer. With `round_trip`,
    /// the peer's protocols have also seen it.
    pub fn flush(
        &mut self,
        protocols: &mut impl Protocol,
        interfaces: &mut Transports,
        ep: EndpointId,
        mut op: Op,
        round_trip: bool,
    ) {
        op.set_state(Flush { is_new: true, needs_round_trip: round_trip });
        self.submit(protocols, interfaces, ep, op);
        if let Some(endpoint) = self.endpoints.get(ep) {
            endpoint.epoch += 1;
        }
    }

    pub(crate) fn start_flush(
        &mut self,
        protocols: &mut impl Protocol,
        lane: &mut Lane<'_>,
        mut op: Op,
    ) -> Started {
        let (ep, epoch, mut state) =
            (lane.ep, op.epoch(), op.state::<Flush>().copied().unwrap_or_default());
        let Some(endpoint) = self.endpoints.get(ep) else { return Started::NoRoom(op) };
        let asks_for_matches = state.is_new && protocols.has_announced(ep);
        let is_last = !asks_for_matches
            && state.needs_round_trip
            && !endpoint.queues().epochs.holds_up(epoch);
        if asks_for_matches || is_last {
            if lane.send(ASK, epoch, &[]).is_err() {
                return Started::NoRoom(op);
            }
            let asked = &mut endpoint.queues().epochs.asked;
            asked.insert(asked.partition_point(|&other| other < epoch), epoch);
        }
        if asks_for_matches {
            self.endpoints.report(ep, Report::Asked(epoch));
        }
        state.is_new = false;
        state.needs_round_trip &= !is_last;
        op.set_state(state);
        let queues = self.endpoints.all[ep.index()].queues();
        if queues.epochs.holds_up(epoch) {
            let held = &mut queues.epochs.flushes;
            held.insert(held.partition_point(|other| other.epoch() < epoch), op);
            return Started::Yes;
        }
        let id = Id::from_wire(epoch);
        match protocols.confirm(lane, id) {
            Err(Busy) => return Started::NoRoom(op),
            Ok(Confirmation::Wait) => return Started::Waiting(op),
            Ok(Confirmation::Asked) => {}
            Ok(Confirmation::NotNeeded) => {
                lane.flush(Task { kind: FOR_REQUEST, id }.into());
            }
        }
        queues.flushes.push_back(op);
        Started::Yes
    }

    /// Completes a flush, unless it was withdrawn. It fails if there is a [late error](Endpoint::note_late_error).
    pub fn confirm_flush(&mut self, ep: EndpointId, flush: Id) {
        let Some(endpoint) = self.endpoints.get(ep) else { return };
        let Some(queues) = &mut endpoint.queues else { return };
        let position = queues.flushes.iter().position(|op| op.epoch() == flush.to_wire());
        if let Some(op) = position.and_then(|position| queues.flushes.remove(position)) {
            let late_error = endpoint.extras.as_mut().and_then(|extras| extras.late_error.take());
            self.requests.finish(op, late_error.map_or(Ok(()), Err));
        }
    }

    pub(crate) fn on_transport_flushed(
        &mut self,
        ep: EndpointId,
        transport: TransportId,
        task: Task,
    ) {
        match task.kind {
            FOR_REQUEST => self.confirm_flush(ep, task.id),
            _ => self.endpoints.report(ep, Report::Flushed(transport)),
        }
    }

    /// Takes a closing endpoint that has no bulk data left as far as it can go.
    pub(crate) fn finish_close(
        &mut self,
        protocols: &mut impl Protocol,
        lane: &mut Lane<'_>,
    ) -> Result<(), Busy> {
        let Some(endpoint) = self.endpoints.live(lane.ep) else { return Ok(()) };
        if matches!(endpoint.close, Close::NotAsked | Close::FinSent) || endpoint.queued() > 0 {
            return Ok(());
        }
        if endpoint.close == Close::Draining && protocols.has_announced(lane.ep) {
            // No flush has this epoch, and all earlier ones have asked.
            lane.send(ASK, endpoint.epoch, &[])?;
            endpoint.epoch += 1;
            endpoint.close = Close::Asked;
        }
        if protocols.is_quiet(lane)? {
            lane.send(FIN, 0, &[])?;
            lane.confirm();
            endpoint.close = Close::FinSent;
        }
        Ok(())
    }
}
