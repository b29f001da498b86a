//! The life and end of links: feeds each end's state machine, and does what it says.

use std::time::Instant;

use ucp_core::{Handle, Place, TransportId, Work};
use ucp_wireup::{Action, Event, State};
use ucs_async::TimerId;
use uct_api::{Attributes, Error, LinkId};

use super::ends::{Farewell, Interest, Role, Waiter};
use super::router::Chore;
use super::{Engine, Plane};
use crate::Deadline;

impl Engine {
    /// Starts a graceful close.
    pub(crate) fn close(&mut self, link: LinkId, deadline: Deadline) -> Handle {
        self.handle(link, Event::Close(deadline.resolve(self.now())));
        self.serve_now();
        self.await_end(link, Interest::Outcome)
    }

    pub(crate) fn force_close(&mut self, link: LinkId) -> Handle {
        self.handle(link, Event::Force);
        self.step_for_owner();
        self.await_end(link, Interest::JustTheEnd)
    }

    /// Starts to wait for the link's end, whoever causes it.
    pub(crate) fn closed(&mut self, link: LinkId) -> Handle {
        self.await_end(link, Interest::Outcome)
    }

    /// The `Endpoint` is gone. What it has accepted is still delivered.
    pub(crate) fn drop_handle(&mut self, link: LinkId) {
        self.handle(link, Event::Close(None));
        self.forget_handle(link);
        self.serve_now();
    }

    pub(super) fn forget_handle(&mut self, link: LinkId) {
        let router = &mut self.plane.router;
        let error = router.core.lanes.refusal(link);
        if let Some((end, lane)) = router.ends.get(link).zip(router.core.lanes.get(link)) {
            end.has_handle = false;
            let (peer, role) = (lane.peer, end.role);
            if end.machine.state() == State::Closed {
                router.ends.table.remove(link);
            }
            if role != Role::Passive {
                router.ends.release(peer);
            }
            // No other endpoint can have the id of a client or a server, and so read its stream.
            if role == Role::Duplex {
                router.streams.abandon(&mut router.core, (link, peer), error);
            }
        }
        router.core.lanes.unpin(link);
    }

    /// Why the link has ended, and the name of its transport.
    pub(crate) fn describe(&mut self, link: LinkId) -> (Option<Error>, Option<&'static str>) {
        let lanes = &mut self.plane.router.core.lanes;
        // A reply endpoint does not keep its lane.
        let Some(lane) = lanes.get(link) else { return (Some(lanes.refusal(link)), None) };
        let settled = self
            .plane
            .router
            .ends
            .get(link)
            .is_some_and(|e| e.machine.state() != State::Connecting);
        let port = self.plane.ports.get(lane.transport.index()).filter(|_| settled);
        (lane.error(), port.map(|port| port.name))
    }

    /// What the link's transport states of itself.
    pub(crate) fn attributes(&mut self, link: LinkId) -> Option<Attributes> {
        let transport = self.plane.router.core.lanes.get(link)?.transport;
        Some(self.plane.ports.get(transport.index())?.attributes)
    }

    pub(super) fn await_end(&mut self, link: LinkId, interest: Interest) -> Handle {
        let (handle, mut op) = self.watch();
        op.set_place(Place::Ending(link));
        match (self.outcome(link), self.plane.router.ends.get(link)) {
            (Some(outcome), _) => self.requests().finish(op, interest.result(outcome)),
            (None, Some(end)) => end.add_waiter(Waiter::Request(op), interest),
            (None, None) => self.requests().succeed(op),
        }
        handle
    }

    pub(super) fn run_timers(&mut self, now: Instant) -> usize {
        self.run_probes(now);
        self.plane.router.expire_questions(now);
        let mut failures = 0;
        while let Some(link) = self.timers.pop_due(now) {
            self.plane.router.ends.get(link).into_iter().for_each(|end| end.affairs().timer = None);
            failures +=
                usize::from(matches!(self.handle(link, Event::Timer), Some(Action::Abort(_))));
        }
        failures
    }

    /// Does what the sink has left for later, and ends the lanes that protocols have failed.
    pub(super) fn run_chores(&mut self) -> usize {
        let mut events = 0;
        loop {
            if let Some(chore) = self.plane.router.chores.pop_front() {
                self.run_chore(chore);
            } else if let Some(link) = self.plane.router.core.lanes.next_broken() {
                let error = self.plane.router.core.lanes.refusal(link);
                self.handle(link, Event::Failed(error));
            } else {
                return events;
            }
            events += 1;
        }
    }

    fn run_chore(&mut self, chore: Chore) {
        match chore {
            Chore::Accepted(link, transport) => self.carry(link, transport),
            Chore::Moved(link, old, new) => self.moved(link, old, new),
            Chore::Answered(link) => self.answered(link),
            Chore::Flushed(link) => {
                let upgraded = self.drop_call(link);
                self.handle(link, if upgraded { Event::Connected } else { Event::Flushed });
            }
            Chore::FallBack(link, error) => self.fall_back(link, error),
            Chore::Drained(link, transport) => self.drained(link, transport),
            Chore::TurnAway(manager, call, error) => self.turn_away(manager, call, error),
            Chore::Asked(link, epoch) => {
                let now = self.now();
                self.plane.router.questions.add(now, link, epoch);
            }
            Chore::CountMembers => self.count_members(),
        }
    }

    /// Feeds one event to an end's machine, and carries out the action.
    pub(super) fn handle(&mut self, link: LinkId, event: Event) -> Option<Action> {
        let now = self.now();
        let Plane { ports, router, .. } = &mut self.plane;
        let (end, lane) = router.ends.get(link).zip(router.core.lanes.get(link))?;
        // A failure that is known already comes before whatever else happens to the link.
        let event = match lane.error() {
            Some(error) if !matches!(event, Event::Drained { .. }) => Event::Failed(error),
            _ => event,
        };
        if matches!(event, Event::Close(_)) {
            lane.seal();
        }
        let action = end.machine.handle(event, now);
        if end.machine.state() == State::Flushing && end.farewell == Farewell::NotDue {
            end.farewell = Farewell::Due;
        }
        let transport = lane.transport.index();
        match action {
            Some(Action::Release) => {
                router.core.lanes.let_go(link);
                self.report_choice(link);
            }
            Some(Action::Flush) => router.core.lanes.schedule(link),
            Some(Action::Probe) => {
                ports[transport].transport.keepalive(link, now);
                self.trim_among_many(link);
            }
            Some(Action::Abort(error)) => {
                ucs_log::debug!("the link to {} ends: {error}", lane.name());
                router.core.lanes.fail(link, error);
                router.ends.void_ticket(link);
                ports[transport].transport.abort(link);
                self.drop_call(link);
            }
            _ => {}
        }
        self.set_timer(link);
        self.pass_log_on();
        action
    }

    /// A transport is done with the link. If it was the last, everything that is left fails.
    fn drained(&mut self, link: LinkId, transport: TransportId) {
        self.link_removed(transport);
        self.report_end(link);
        let router = &mut self.plane.router;
        let Some(end) = router.ends.get(link) else { return };
        end.transports -= 1;
        if end.transports > 0 {
            return;
        }
        let (has_handle, role, error) = (end.has_handle, end.role, router.core.lanes.refusal(link));
        router
            .rma
            .take_late_error(link)
            .into_iter()
            .for_each(|why| end.affairs().denied = Some(why));
        let core = &mut router.core;
        // SAFETY: every transport that had the link has reported it as drained, or is never used again.
        #[allow(unsafe_code)]
        let mut lost_sends = unsafe {
            router.transfers.end_link(core, link, error) | router.rma.end_link(core, link, error)
        };
        router.tags.end_link(core, link, error);
        router.actives.end_link(core, link);
        let Some(lane) = core.lanes.get(link) else { return };
        let mut flushes: Vec<_> = lane.drain_flushes().collect();
        while let Some(op) = lane.dequeue() {
            if op.work() == Work::Flush {
                flushes.push(op);
            } else {
                lost_sends |= op.work() != Work::Fence;
                core.requests.fail(op, error);
            }
        }
        let peer = lane.peer;
        let silence = router.ends.unlink(peer, role, router.streams.explain(link, error));
        lost_sends |= router.streams.end_link(core, (link, peer), error, silence);
        if !router.ends.is_linked_to(peer) {
            router.tags.fail_waiting(core, Some(peer), error);
        }
        router.route_kept();
        self.handle(link, Event::Drained { lost_sends });
        self.end_flushes(link, flushes, error);
        self.count_members();
        self.tell_waiters(link);
        if !has_handle {
            self.plane.router.ends.table.remove(link);
        }
        self.plane.router.core.lanes.unpin(link);
    }

    /// How the link has ended, once it has.
    pub(super) fn outcome(&mut self, link: LinkId) -> Option<Result<(), Error>> {
        let router = &mut self.plane.router;
        let end = router.ends.get(link).filter(|end| end.machine.state() == State::Closed)?;
        // The lane's error is the same cause, with the peer's name.
        let outcome = end.machine.outcome().map_err(|_| router.core.lanes.refusal(link));
        Some(outcome.and(end.denied().map_or(Ok(()), Err)))
    }

    pub(super) fn tell_waiters(&mut self, link: LinkId) {
        let Some((outcome, end)) = self.outcome(link).zip(self.plane.router.ends.get(link)) else {
            return;
        };
        let close = self.groups.first_close.map(Waiter::Group).zip(end.in_close.take());
        for (waiter, interest) in end.take_waiters().into_iter().chain(close) {
            let result = interest.result(outcome);
            match waiter {
                Waiter::Request(op) => self.requests().finish(op, result),
                Waiter::Group(group) => self.count_member(group, result),
            }
        }
    }

    pub(super) fn set_timer(&mut self, link: LinkId) {
        let Some(end) = self.plane.router.ends.get(link) else { return };
        let due = end.machine.deadline();
        if due != end.timer().map(TimerId::due) {
            end.timer().and_then(|id| self.timers.cancel(id));
            end.affairs().timer = due.map(|due| self.timers.insert(due, link));
        }
        end.tidy();
    }
}
