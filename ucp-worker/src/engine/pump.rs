//! Sending what the lanes have queued.

use ucp_am::Sent;
use ucp_core::{Bulk, Kind, Op, Place, Port, Purpose, Started, Step, Work};
use ucp_rndv::Due;
use ucp_tag::send::{self, Protocol};
use uct_api::{Busy, LinkId};

use super::ends::Farewell;
use super::router::Router;
use super::{Engine, Plane};

/// How many queued operations a lane starts in one turn.
const TURN: usize = 256;

impl Engine {
    /// Does what the protocols have queued, giving each lane that is due one turn. Returns how many
    /// things were done.
    #[inline(never)]
    pub(super) fn serve(&mut self) -> usize {
        let mut events = self.run_chores();
        let Plane { ports, router, .. } = &mut self.plane;
        while let Some((link, bulk)) = router.core.lanes.next_errand() {
            let Some(lane) = router.core.lanes.live(link) else { continue };
            let port = &mut ports[lane.transport.index()];
            if router.step_bulk(port, link, bulk) != Step::Finished {
                router.core.lanes.transfer(link, bulk);
            }
            events += 1;
        }
        for _ in 0..router.core.lanes.due() {
            let Some(link) = router.core.lanes.next_due() else { break };
            let Some(lane) = router.core.lanes.live(link) else { continue };
            let port = &mut ports[lane.transport.index()];
            match router.take_turn(port, link) {
                Ok(Step::Finished) => {}
                Ok(Step::More) => router.core.lanes.schedule(link),
                Ok(Step::Blocked) | Err(Busy) => router.core.lanes.block(link),
            }
            events += 1;
        }
        events
    }

    /// Starts an operation on a lane that has nothing queued, without the detour through the queues. Hands
    /// back one that has to queue.
    #[inline]
    pub(super) fn start_direct(&mut self, link: LinkId, mut op: Op) -> Result<(), Op> {
        let Plane { ports, router, .. } = &mut self.plane;
        let lane = router.core.lanes.get(link).filter(|lane| lane.is_direct());
        let Some(lane) = lane else { return Err(op) };
        let port = &mut ports[lane.transport.index()];
        op.set_place(Place::Queued(link));
        match router.start_one(port, link, op) {
            Started::Yes => Ok(()),
            Started::NoRoom(op) | Started::Waiting(op) => Err(op),
        }
    }
}

impl Router {
    fn take_turn(&mut self, port: &mut Port, link: LinkId) -> Result<Step, Busy> {
        let Some(lane) = self.core.lanes.live(link) else { return Ok(Step::Finished) };
        lane.send_replies(port)?;
        if lane.is_direct() && !lane.has_bulk() {
            return Ok(Step::Finished);
        }
        let ordered = self.start_queued(port, link)?;
        while let Some(bulk) = self.core.lanes.live(link).and_then(|lane| lane.next_bulk()) {
            let step = self.step_bulk(port, link, bulk);
            let Some(lane) = self.core.lanes.live(link) else { break };
            if step != Step::Finished {
                // A stream may never run dry, so it lets the other transfers go first.
                match (bulk, step) {
                    (Bulk::Serve | Bulk::Write, Step::More) => lane.bulk().push_back(bulk),
                    _ => lane.bulk().push_front(bulk),
                }
                return Ok(step);
            }
            // One transfer a turn, so that a receiver that keeps up cannot keep us from polling.
            if lane.has_bulk() {
                return Ok(Step::More);
            }
        }
        self.say_goodbye(port, link)?;
        Ok(ordered)
    }

    fn start_queued(&mut self, port: &mut Port, link: LinkId) -> Result<Step, Busy> {
        for _ in 0..TURN {
            let op = self.core.lanes.live(link).and_then(|lane| lane.dequeue());
            let Some(op) = op else { return Ok(Step::Finished) };
            let (op, result) = match self.start_one(port, link, op) {
                Started::Yes => continue,
                Started::NoRoom(op) => (op, Err(Busy)),
                // What it waits for schedules the lane again.
                Started::Waiting(op) => (op, Ok(Step::Finished)),
            };
            self.core.lanes.get(link).expect("the op came from this lane").requeue(op);
            return result;
        }
        Ok(Step::More)
    }

    #[inline]
    fn start_one(&mut self, port: &mut Port, link: LinkId, op: Op) -> Started {
        match op.work() {
            Work::Send | Work::SendSync => self.start_tagged(port, link, op),
            Work::SendActive => self.start_active(port, link, op),
            Work::Put | Work::Get | Work::Atomic => self.rma.start(&mut self.core, port, link, op),
            Work::Flush => self.start_flush(port, link, op),
            Work::Fence => {
                self.rma.fence(link);
                self.core.requests.succeed(op);
                Started::Yes
            }
            _ => unreachable!("no other work is ever in a lane's queue"),
        }
    }

    fn start_active(&mut self, port: &mut Port, link: LinkId, mut op: Op) -> Started {
        let Some(lane) = self.core.lanes.live(link) else { return Started::NoRoom(op) };
        let attachment = op.tag();
        match self.actives.send(lane, port, &mut op) {
            Ok(Sent::All) => self.core.requests.succeed(op),
            Ok(Sent::Header { whole }) => {
                let due = if whole { Due::Now } else { Due::OnMatch };
                if let Err(op) = self.transfers.offer(lane, port, Kind::ActiveOffer, op, due) {
                    return Started::NoRoom(op);
                }
            }
            Ok(Sent::Nothing) => return Started::Waiting(op),
            Err(Busy) => return Started::NoRoom(op),
        }
        self.actives.forget(link, attachment);
        Started::Yes
    }

    #[inline]
    fn start_tagged(&mut self, port: &mut Port, link: LinkId, mut op: Op) -> Started {
        let Some(lane) = self.core.lanes.live(link) else { return Started::NoRoom(op) };
        match send::choose(lane, port, &op) {
            Protocol::Wait => return Started::Waiting(op),
            Protocol::Eager => match send::eager(lane, port, &mut op) {
                Ok(()) => self.core.requests.succeed(op),
                Err(Busy) => return Started::NoRoom(op),
            },
            Protocol::EagerSync => {
                match send::eager_sync(lane, port, &op, self.transfers.next_send_id(link)) {
                    Ok(()) => self.transfers.await_answer(link, op),
                    Err(Busy) => return Started::NoRoom(op),
                }
            }
            Protocol::Rendezvous(kind) => return self.start_offer(port, link, kind, op),
        }
        Started::Yes
    }

    fn start_offer(&mut self, port: &mut Port, link: LinkId, kind: Kind, op: Op) -> Started {
        if !self.core.lanes.may_offer(link) {
            return Started::Waiting(op);
        }
        let Some(lane) = self.core.lanes.live(link) else { return Started::NoRoom(op) };
        let due = if kind == Kind::Offer { Due::OnMatch } else { Due::Now };
        self.transfers
            .offer(lane, port, kind, op, due)
            .map_or_else(Started::NoRoom, |()| Started::Yes)
    }

    fn step_bulk(&mut self, port: &mut Port, link: LinkId, bulk: Bulk) -> Step {
        match bulk {
            Bulk::Push(id) => self.transfers.push(&mut self.core, port, link, id),
            Bulk::Pull(id) => self.transfers.rndv_get(&mut self.core, port, link, id),
            Bulk::Serve => self.rma.serve(port, link),
            Bulk::Write => self.streams.push(&mut self.core, port, link),
            Bulk::Resume => {
                self.fetch_deferred(link);
                self.core.lanes.resume(link);
                Step::Finished
            }
            _ => unreachable!("this worker starts no other transfer"),
        }
    }

    /// The last step of a graceful close, once the lane has nothing else to do.
    fn say_goodbye(&mut self, port: &mut Port, link: LinkId) -> Result<(), Busy> {
        let lane = self.core.lanes.live(link);
        if lane.is_none_or(|lane| !lane.is_sealed() || lane.has_queued()) {
            return Ok(());
        }
        let Some(end) = self.ends.get(link) else { return Ok(()) };
        if end.farewell == Farewell::Due && self.transfers.has_sends(link) {
            // No flush has this epoch, and all earlier ones have asked.
            let epoch = self.core.lanes.get(link).map_or(0, |lane| lane.end_epoch());
            port.transport.send(link, Kind::Flush.header(epoch), &[])?;
            end.farewell = Farewell::Hurried;
        }
        if !self.transfers.is_busy(link)
            && !self.streams.is_busy(link)
            && self.rma.is_settled(port, link)?
            && matches!(end.farewell, Farewell::Due | Farewell::Hurried)
        {
            port.transport.send(link, Kind::Goodbye.header(0), &[])?;
            port.transport.flush(link, Purpose::Wireup.into());
            end.farewell = Farewell::Said;
        }
        Ok(())
    }
}
