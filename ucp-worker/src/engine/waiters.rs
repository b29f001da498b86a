//! Requests that wait for the worker itself: for an endpoint's end, for a client, or for a group of operations.

use std::collections::BTreeMap;

use ucp_core::{
    Cancellation, Core, Handle, Id, Keeper, Kept, Op, OpState, Protocol, ProtocolId, Table,
};
use uct_api::{EndpointId, Error, ListenerId};

#[derive(Clone, Copy)]
enum Wait {
    End(EndpointId),
    Client,
    Group(Id),
    Alarm,
}

impl OpState for Wait {
    const PROTOCOL: ProtocolId = Waiters::ID;
    const IS_PASSIVE: bool = true;
}

/// An alarm only waits, so it is no sign of a stall.
pub(super) fn mark_as_alarm(op: &mut Op) {
    op.set_state(Wait::Alarm);
}

/// Whether someone who waits for an endpoint's end cares how it went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Interest {
    Outcome,
    JustTheEnd,
}

impl Interest {
    /// What the waiter is told.
    pub(super) fn result(self, outcome: Result<(), Error>) -> Result<(), Error> {
        if self == Self::Outcome { outcome } else { Ok(()) }
    }
}

/// What follows the last member of a group.
pub(super) enum Sequel {
    /// It gets the first error of a member.
    Complete(Op),
    Unpause(EndpointId),
}

struct Group {
    sequel: Sequel,
    members: usize,
    result: Result<(), Error>,
}

/// A protocol with no messages.
#[derive(Default)]
pub(super) struct Waiters {
    ends: BTreeMap<EndpointId, Vec<(Op, Interest)>>,
    listeners: Vec<(ListenerId, Op)>,
    groups: Table<Group>,
    /// The groups whose members are all endpoints, each with those that had failed before, in order.
    closes: Vec<(Id, Vec<EndpointId>)>,
}

impl Waiters {
    pub(super) const ID: ProtocolId = ProtocolId::new(4);

    pub(super) fn await_end(&mut self, ep: EndpointId, mut op: Op, interest: Interest) {
        op.set_state(Wait::End(ep));
        let waiters = self.ends.entry(ep).or_default();
        // There is seldom a second.
        waiters.reserve_exact(usize::from(waiters.is_empty()));
        waiters.push((op, interest));
    }

    /// A worker's close reports only the failures of the program's own endpoints.
    pub(super) fn tell_of_end(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        outcome: Result<(), Error>,
        is_ours: bool,
    ) {
        for (op, interest) in self.ends.remove(&ep).unwrap_or_default() {
            core.requests.finish(op, interest.result(outcome));
        }
        for index in 0..self.closes.len() {
            let (group, failed) = &self.closes[index];
            let is_news = is_ours && failed.binary_search(&ep).is_err();
            self.count_member(core, *group, if is_news { outcome } else { Ok(()) });
        }
    }

    pub(super) fn await_client(&mut self, listener: ListenerId, mut op: Op) {
        op.set_state(Wait::Client);
        self.listeners.push((listener, op));
    }

    pub(super) fn tell_of_listener(
        &mut self,
        core: &mut Core,
        listener: ListenerId,
        result: Result<(), Error>,
    ) {
        for (_, op) in self.listeners.extract_if(.., |waiter| waiter.0 == listener) {
            core.requests.finish(op, result);
        }
    }

    /// Starts a group of these operations.
    pub(super) fn group(&mut self, core: &mut Core, sequel: Sequel, members: Vec<Handle>) {
        let key = self.found_group(core, sequel, members.len());
        for member in members {
            core.requests.hand_to(member, Keeper { protocol: Self::ID, key });
        }
    }

    /// Has `op` wait for the ends of all `count` endpoints, of which these have `failed` already.
    pub(super) fn await_all_ends(
        &mut self,
        core: &mut Core,
        op: Op,
        count: usize,
        mut failed: Vec<EndpointId>,
    ) {
        failed.sort_unstable();
        let group = self.found_group(core, Sequel::Complete(op), count);
        self.closes.retain(|close| self.groups.get(close.0).is_some());
        self.closes.push((group, failed));
    }

    fn found_group(&mut self, core: &mut Core, mut sequel: Sequel, members: usize) -> Id {
        let id = self.groups.next_id();
        if let Sequel::Complete(op) = &mut sequel {
            op.set_state(Wait::Group(id));
        }
        // One more, which is counted at once, ends a group that has no others.
        self.groups.insert(Group { sequel, members: members + 1, result: Ok(()) });
        self.count_member(core, id, Ok(()));
        id
    }

    fn count_member(&mut self, core: &mut Core, id: Id, result: Result<(), Error>) {
        let Some(group) = self.groups.get_mut(id) else { return };
        group.members -= 1;
        group.result = group.result.and(result);
        match (group.members == 0).then(|| self.groups.remove(id)).flatten() {
            Some(Group { sequel: Sequel::Complete(op), result, .. }) => {
                core.requests.finish(op, result)
            }
            Some(Group { sequel: Sequel::Unpause(ep), .. }) => core.endpoints.unpause(ep),
            None => {}
        }
    }

    fn withdraw(&mut self, wait: Wait, handle: &Handle) -> Option<Op> {
        match wait {
            Wait::End(ep) => {
                let waiters = self.ends.get_mut(&ep)?;
                Some(waiters.remove(waiters.iter().position(|waiter| waiter.0.is(handle))?).0)
            }
            Wait::Alarm => None,
            Wait::Client => {
                self.listeners.extract_if(.., |it| it.1.is(handle)).next().map(|it| it.1)
            }
            Wait::Group(id) => match self.groups.remove(id)?.sequel {
                Sequel::Complete(op) => Some(op),
                Sequel::Unpause(_) => None,
            },
        }
    }
}

impl Protocol for Waiters {
    fn on_kept(&mut self, core: &mut Core, kept: Kept) {
        self.count_member(core, kept.keeper.key, kept.result);
    }

    fn cancel(&mut self, core: &mut Core, handle: &Handle) -> Cancellation {
        core.requests.state(handle).and_then(|(_, wait)| self.withdraw(wait, handle)).into()
    }
}
