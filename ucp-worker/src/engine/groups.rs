//! Operations on a whole worker, which end with the last of their members.

use ucp_core::{Handle, Id, Op, Place, Table, Watcher};
use ucp_wireup::{Event, State};
use uct_api::{Error, LinkId};

use super::Engine;
use super::ends::{Interest, Role, Waiter};
use crate::Deadline;

#[derive(Debug)]
struct Group {
    op: Op,
    members: usize,
    /// The first error of a member.
    result: Result<(), Error>,
}

#[derive(Debug, Default)]
pub(super) struct Groups {
    table: Table<Group>,
    /// The group that ends mean by [`in_close`](super::ends::End::in_close).
    pub(super) first_close: Option<Id>,
}

impl Groups {
    pub(super) fn remove(&mut self, group: Id) -> Option<Op> {
        self.table.remove(group).map(|group| group.op)
    }
}

impl Engine {
    /// The open links that the application has an endpoint for, or has replied on.
    pub(super) fn sending_links(&mut self) -> Vec<LinkId> {
        let router = &mut self.plane.router;
        let senders = router.ends.table.iter_mut().filter_map(|(link, end)| {
            let lane = router.core.lanes.get(link).filter(|lane| !lane.is_sealed())?;
            (end.role != Role::Passive || lane.has_sent() || lane.has_queued()).then_some(link)
        });
        senders.collect()
    }

    /// Stops taking links and receives, and closes every link, all at once.
    pub(crate) fn close_all(&mut self, deadline: Deadline) -> Handle {
        let deadline = deadline.resolve(self.now());
        self.stop_listeners();
        let router = &mut self.plane.router;
        router.closing = true;
        router.tags.fail_waiting(&mut router.core, None, router.why_closed);
        router.streams.close(&mut router.core, router.why_closed);
        router.actives.fail_attending(&mut router.core, router.why_closed);
        let ends: Vec<_> = router
            .ends
            .table
            .iter_mut()
            .map(|(link, end)| (link, end.role, end.machine.state()))
            .collect();
        let (handle, group) = self.found_group();
        for (link, role, state) in ends {
            let unconfirmed = role == Role::Active || state == State::Connecting;
            let Some(lane) = self.plane.router.core.lanes.get(link) else { continue };
            // An endpoint that failed earlier has told its own users; and one that never sent has
            // nothing to deliver, so it does not wait for a peer that may be stopped.
            let unused = !lane.has_sent() && !lane.has_queued() && unconfirmed;
            let ours = lane.error().is_none() && role != Role::Passive;
            self.enlist(link, group, if ours { Interest::Outcome } else { Interest::JustTheEnd });
            self.handle(link, Event::Close(deadline));
            if unused {
                self.serve_now();
                self.handle(link, Event::Force);
            }
        }
        self.serve_now();
        self.count_member(group, Ok(()));
        handle
    }

    /// Makes the group wait for the link's end.
    fn enlist(&mut self, link: LinkId, id: Id, interest: Interest) {
        if let Some((end, group)) =
            self.plane.router.ends.get(link).zip(self.groups.table.get_mut(id))
        {
            group.members += 1;
            if *self.groups.first_close.get_or_insert(id) == id {
                end.in_close = Some(interest);
            } else {
                end.add_waiter(Waiter::Group(id), interest);
            }
            self.tell_waiters(link);
        }
    }

    /// A group that also counts as a member of itself, until all the others have joined.
    pub(super) fn found_group(&mut self) -> (Handle, Id) {
        let (handle, mut op) = self.watch();
        let id = self.groups.table.next_id();
        op.set_place(Place::Leading(id));
        self.groups.table.insert(Group { op, members: 1, result: Ok(()) });
        (handle, id)
    }

    /// Makes the group wait for an operation.
    pub(super) fn join(&mut self, id: Id, member: Handle) {
        if let Some(group) = self.groups.table.get_mut(id) {
            group.members += 1;
        }
        if let Some(result) = member.result() {
            self.count_member(id, result);
        }
        drop(self.requests().disown(member, Watcher::Member(id)));
    }

    pub(super) fn count_members(&mut self) {
        while let Some((group, result)) = self.requests().next_member() {
            self.count_member(group, result);
        }
    }

    pub(super) fn count_member(&mut self, id: Id, result: Result<(), Error>) {
        let Some(group) = self.groups.table.get_mut(id) else { return };
        group.members -= 1;
        group.result = group.result.and(result);
        if group.members == 0
            && let Some(group) = self.groups.table.remove(id)
        {
            self.requests().finish(group.op, group.result);
        }
    }
}
