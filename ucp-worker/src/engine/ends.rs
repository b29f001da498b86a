//! What the engine keeps for each end of a link, besides its lane.

use std::collections::BTreeMap;

use ucp_core::{Handle, Id, Op, TransportId};
use ucp_wireup::Machine;
use ucs_async::TimerId;
use uct_api::{CallId, Error, LinkId, LinkMap, Ticket, WorkerId};

/// How an end came to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// We connected to a worker's address. We send, and the peer only replies.
    Active,
    /// A peer connected to our address. The application has no handle for this end.
    Passive,
    /// A client or a server: both ends send.
    Duplex,
}

/// How far a graceful close has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Farewell {
    NotDue,
    /// To be said once the lane's operations are over.
    Due,
    /// The same, and the peer was asked to fetch the deferred sends.
    Hurried,
    Said,
}

/// A client's call that waits while we try a better transport.
#[derive(Clone, Copy, Debug)]
pub(super) struct Upgrade {
    pub(super) manager: TransportId,
    pub(super) call: CallId,
    /// Whether the client has accepted the better link.
    pub(super) confirmed: bool,
}

/// Whether someone who waits for an end cares how it went.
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

/// Who waits for an end.
#[derive(Debug)]
pub(super) enum Waiter {
    Request(Op),
    /// A worker's close, other than the first.
    Group(Id),
}

#[derive(Debug)]
pub(super) struct End {
    pub(super) machine: Machine,
    pub(super) role: Role,
    pub(super) farewell: Farewell,
    /// Whether an `Endpoint` refers to it.
    pub(super) has_handle: bool,
    /// How many transports have the link's id: two while it moves from one to another.
    pub(super) transports: u8,
    /// Whether the worker's first close waits for it. As a waiter, that would allocate for every link.
    pub(super) in_close: Option<Interest>,
    affairs: Option<Box<Affairs>>,
}

/// What an end has only while it connects, closes or is waited for.
#[derive(Debug, Default)]
pub(super) struct Affairs {
    pub(super) timer: Option<TimerId>,
    pub(super) waiters: Vec<(Waiter, Interest)>,
    pub(super) upgrade: Option<Upgrade>,
    /// Why an access was denied that no flush has told of. A close that succeeds gives this instead.
    pub(super) denied: Option<Error>,
    ticket: Option<Ticket>,
}

impl End {
    pub(super) fn affairs(&mut self) -> &mut Affairs {
        self.affairs.get_or_insert_default()
    }

    /// Frees the affairs, if there are none.
    pub(super) fn tidy(&mut self) {
        self.affairs.take_if(|affairs| {
            matches!(
                **affairs,
                Affairs { timer: None, upgrade: None, denied: None, ticket: None, .. }
            ) && affairs.waiters.is_empty()
        });
    }

    /// Whether we had begun to close it gracefully.
    pub(super) fn was_closing(&self) -> bool {
        self.farewell != Farewell::NotDue
    }

    pub(super) fn timer(&self) -> Option<TimerId> {
        self.affairs.as_ref()?.timer
    }

    pub(super) fn denied(&self) -> Option<Error> {
        self.affairs.as_ref()?.denied
    }

    pub(super) fn take_waiters(&mut self) -> Vec<(Waiter, Interest)> {
        self.affairs
            .as_mut()
            .map(|affairs| std::mem::take(&mut affairs.waiters))
            .unwrap_or_default()
    }

    pub(super) fn take_upgrade(&mut self) -> Option<Upgrade> {
        self.affairs.as_mut()?.upgrade.take()
    }

    pub(super) fn add_waiter(&mut self, waiter: Waiter, interest: Interest) {
        let waiters = &mut self.affairs().waiters;
        // There is seldom a second.
        waiters.reserve_exact(usize::from(waiters.is_empty()));
        waiters.push((waiter, interest));
    }

    /// Takes back the request of this handle.
    pub(super) fn remove_waiter(&mut self, handle: &Handle) -> Option<Op> {
        let is_it = |waiter: &Waiter| matches!(waiter, Waiter::Request(op) if op.is(handle));
        let waiters = &mut self.affairs.as_mut()?.waiters;
        let position = waiters.iter().position(|(waiter, _)| is_it(waiter))?;
        match waiters.swap_remove(position).0 {
            Waiter::Request(op) => Some(op),
            Waiter::Group(_) => None,
        }
    }

    /// Whether the call is still there to be accepted if the better link fails.
    pub(super) fn may_fall_back(&self) -> bool {
        self.affairs
            .as_ref()
            .and_then(|affairs| affairs.upgrade)
            .is_some_and(|upgrade| !upgrade.confirmed)
    }
}

#[derive(Debug, Default)]
struct Peer {
    /// How many links have not drained, and how many of those are for the peer's own endpoints.
    links: usize,
    theirs: usize,
    /// How many `Endpoint`s we have for it.
    handles: usize,
    /// Why the last of its endpoints has ended or, if it had none, the last of ours.
    silence: Option<Box<Error>>,
}

#[derive(Debug, Default)]
pub(super) struct Ends {
    pub(super) table: LinkMap<End>,
    /// The workers that a link or an endpoint leads to.
    peers: BTreeMap<WorkerId, Peer>,
    /// The dialled links that a server may answer with a link of its own.
    tickets: BTreeMap<u64, LinkId>,
}

impl Ends {
    pub(super) fn insert(
        &mut self,
        link: LinkId,
        peer: WorkerId,
        role: Role,
        machine: Machine,
    ) -> &mut End {
        let known = self.peers.entry(peer).or_default();
        if role != Role::Active || known.links == 0 {
            known.silence = None;
        }
        known.links += 1;
        known.theirs += usize::from(role != Role::Active);
        known.handles += usize::from(role != Role::Passive);
        let end = End {
            machine,
            role,
            farewell: Farewell::NotDue,
            has_handle: false,
            transports: 1,
            in_close: None,
            affairs: None,
        };
        self.table.insert(link, end)
    }

    pub(super) fn get(&mut self, link: LinkId) -> Option<&mut End> {
        self.table.get_mut(link)
    }

    /// Whether a message from `peer` can still come, as far as we can know.
    pub(super) fn is_linked_to(&self, peer: WorkerId) -> bool {
        self.peers.get(&peer).is_some_and(|known| known.links > 0)
    }

    /// Whether a link or an endpoint leads to `peer`.
    pub(super) fn knows(&self, peer: WorkerId) -> bool {
        self.peers.contains_key(&peer)
    }

    /// Why `peer` writes no more to its stream, if it does not.
    #[inline]
    pub(super) fn silence(&self, peer: WorkerId) -> Option<Error> {
        self.peers.get(&peer)?.silence.as_deref().copied()
    }

    /// Counts a link that has drained, and returns the [`silence`](Self::silence) of its peer.
    pub(super) fn unlink(&mut self, peer: WorkerId, role: Role, error: Error) -> Option<Error> {
        let known = self.peers.get_mut(&peer)?;
        known.links -= 1;
        known.theirs -= usize::from(role != Role::Active);
        if known.links == 0 || role != Role::Active && known.theirs == 0 {
            known.silence.get_or_insert_with(|| Box::new(error));
        }
        let silence = self.silence(peer);
        self.forget_if_unused(peer);
        silence
    }

    /// Counts an `Endpoint` that is gone.
    pub(super) fn release(&mut self, peer: WorkerId) {
        self.peers.entry(peer).and_modify(|known| known.handles -= 1);
        self.forget_if_unused(peer);
    }

    fn forget_if_unused(&mut self, peer: WorkerId) {
        if self.peers.get(&peer).is_some_and(|known| known.links + known.handles == 0) {
            self.peers.remove(&peer);
        }
    }

    pub(super) fn hear_goodbye(&mut self, link: LinkId) {
        if let Some(end) = self.get(link) {
            end.machine.hear_goodbye();
        }
    }

    /// The peer has accepted the link, so its failure from now on is the endpoint's.
    pub(super) fn confirm(&mut self, link: LinkId) {
        if let Some(upgrade) = self.get(link).and_then(|end| end.affairs.as_mut()?.upgrade.as_mut())
        {
            upgrade.confirmed = true;
        }
    }

    pub(super) fn issue_ticket(&mut self, link: LinkId, ticket: Ticket) {
        if let Some(end) = self.get(link) {
            end.affairs().ticket = Some(ticket);
            self.tickets.insert(ticket.0, link);
        }
    }

    /// The link that a ticket was issued for. Each ticket works once.
    pub(super) fn redeem(&mut self, ticket: Ticket) -> Option<LinkId> {
        self.tickets.remove(&ticket.0)
    }

    pub(super) fn void_ticket(&mut self, link: LinkId) {
        if let Some(ticket) = self.get(link).and_then(|end| end.affairs.as_mut()?.ticket.take()) {
            self.tickets.remove(&ticket.0);
        }
    }
}
