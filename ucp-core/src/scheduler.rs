//! Starting operations, and sending what the endpoints have queued.

use uct_api::{Busy, EndpointId};

use crate::endpoints::Event;
use crate::{Core, Lane, Op, Protocol, ProtocolId, Started, Step, Transports};

/// How many queued operations an endpoint starts in one turn.
const TURN: usize = 256;

impl Core {
    /// Starts an operation behind whatever the endpoint has queued. Its [state](crate::OpState) says which
    /// protocol does.
    #[inline(always)]
    pub fn submit(
        &mut self,
        protocols: &mut impl Protocol,
        interfaces: &mut Transports,
        ep: EndpointId,
        mut op: Op,
    ) {
        if let Some(endpoint) = self.endpoints.get(ep) {
            op.bind(endpoint);
            if let Some(mut lane) = endpoint.lane(interfaces).filter(|_| endpoint.is_direct) {
                match self.start(protocols, &mut lane, op) {
                    Ok(()) => return,
                    Err((not_yet, _)) => op = not_yet,
                }
            }
        }
        self.enqueue(ep, op);
    }

    /// A closing endpoint takes only flushes.
    #[inline(never)]
    fn enqueue(&mut self, ep: EndpointId, mut op: Op) {
        match self.endpoints.live(ep) {
            Some(endpoint) if !endpoint.is_sealed || op.protocol() == ProtocolId::FLUSH => {
                op.set_queued(true);
                endpoint.is_direct = false;
                endpoint.queues().ordered.push_back(op);
                self.endpoints.schedule(ep);
            }
            _ => self.requests.fail(op, self.endpoints.refusal(ep)),
        }
    }

    /// Hands back an op that has to wait, with [`Busy`] if that is for room.
    #[inline(always)]
    fn start(
        &mut self,
        protocols: &mut impl Protocol,
        lane: &mut Lane<'_>,
        op: Op,
    ) -> Result<(), (Op, Option<Busy>)> {
        let started = match op.protocol() {
            ProtocolId::FLUSH => self.start_flush(protocols, lane, op),
            _ => match protocols.start(self, lane, op) {
                Started::Announce(op, how) => protocols.announce(self, lane, op, how),
                started => started,
            },
        };
        match started {
            Started::Yes => Ok(()),
            Started::NoRoom(op) => Err((op, Some(Busy))),
            Started::Waiting(op) | Started::Announce(op, _) => Err((op, None)),
        }
    }

    /// Whether there is a [report](crate::Endpoints::next_report), or anything to [serve](Self::serve).
    #[inline(always)]
    pub fn has_work(&self) -> bool {
        self.endpoints.has_work | self.requests.has_kept()
    }

    /// Does what the protocols have queued, giving each endpoint that is due one turn. Returns how many
    /// things were done.
    #[inline]
    pub fn serve(&mut self, protocols: &mut impl Protocol, interfaces: &mut Transports) -> usize {
        let mut done = 0;
        if !self.endpoints.events.is_empty() | self.requests.has_kept() {
            done = self.serve_events(protocols, interfaces);
        }
        for _ in 0..self.endpoints.due.len() {
            let Some(ep) = self.endpoints.next_due() else { break };
            let lane = self.endpoints.live(ep).and_then(|endpoint| endpoint.lane(interfaces));
            let Some(mut lane) = lane else { continue };
            match self.take_turn(protocols, &mut lane) {
                Ok(Step::Finished) => {}
                Ok(Step::More | Step::Yield) => self.endpoints.schedule(ep),
                Ok(Step::Blocked) | Err(Busy) => self.endpoints.block(ep),
            }
            done += 1;
        }
        self.endpoints.update_has_work();
        done
    }

    #[inline(never)]
    pub(crate) fn serve_events(
        &mut self,
        protocols: &mut impl Protocol,
        interfaces: &mut Transports,
    ) -> usize {
        let mut done = 0;
        loop {
            done += self.hand_out_kept(protocols);
            match self.endpoints.events.pop_front() {
                Some(Event::Task(ep, task)) => {
                    if let Some(mut lane) =
                        self.endpoints.live(ep).and_then(|it| it.lane(interfaces))
                        && protocols.run(self, &mut lane, task) != Step::Finished
                    {
                        self.endpoints.queue_task(ep, task);
                    }
                }
                Some(Event::Order(order)) => protocols.on_order(self, order),
                Some(Event::Room(ep)) => {
                    protocols.on_room(self, ep);
                    self.endpoints.resume(ep);
                }
                Some(Event::PeerFlush(ep, epoch)) => {
                    protocols.on_peer_flush(self, ep);
                    self.endpoints.answer_flush(ep, epoch);
                }
                None => return done,
            }
            done += 1;
        }
    }

    #[inline]
    pub(crate) fn hand_out_kept(&mut self, protocols: &mut impl Protocol) -> usize {
        let mut count = 0;
        while let Some(kept) = self.requests.next_kept() {
            protocols.on_kept(self, kept);
            count += 1;
        }
        count
    }

    #[inline]
    fn take_turn(
        &mut self,
        protocols: &mut impl Protocol,
        lane: &mut Lane<'_>,
    ) -> Result<Step, Busy> {
        let Some(endpoint) = self.endpoints.live(lane.ep) else { return Ok(Step::Finished) };
        endpoint.send_replies(lane)?;
        if endpoint.is_direct && endpoint.queues.as_ref().is_none_or(|it| it.bulk.is_empty()) {
            return Ok(Step::Finished);
        }
        let ordered = self.start_queued(protocols, lane)?;
        match self.run_bulk(protocols, lane) {
            Step::Finished => self.finish_close(protocols, lane).map(|()| ordered),
            step => Ok(step),
        }
    }

    fn start_queued(
        &mut self,
        protocols: &mut impl Protocol,
        lane: &mut Lane<'_>,
    ) -> Result<Step, Busy> {
        for _ in 0..TURN {
            let op = self.endpoints.live(lane.ep).and_then(|endpoint| endpoint.take_queued(0));
            let Some(op) = op else { return Ok(Step::Finished) };
            if let Err((op, busy)) = self.start(protocols, lane, op) {
                self.endpoints.get(lane.ep).expect("the op came from there").requeue(op);
                // What it waits for schedules the endpoint again.
                return busy.map_or(Ok(Step::Finished), Err);
            }
        }
        Ok(Step::More)
    }

    /// One task a turn, so that a receiver that keeps up cannot keep us from polling.
    fn run_bulk(&mut self, protocols: &mut impl Protocol, lane: &mut Lane<'_>) -> Step {
        let queues = self.endpoints.live(lane.ep).and_then(|endpoint| endpoint.queues.as_mut());
        let Some(task) = queues.and_then(|queues| queues.bulk.pop_front()) else {
            return Step::Finished;
        };
        let step = protocols.run(self, lane, task);
        let Some(endpoint) = self.endpoints.live(lane.ep) else { return Step::Finished };
        let bulk = &mut endpoint.queues().bulk;
        match step {
            Step::Finished if !bulk.is_empty() => return Step::More,
            Step::Finished => {}
            Step::Yield => bulk.push_back(task),
            Step::More | Step::Blocked => bulk.push_front(task),
        }
        step
    }
}
