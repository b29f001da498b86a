//! Links between a client and a server, which begin as a call to a connection manager.
//!
//! [`Greeting`] tells how the two move to a better transport.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use ucp_core::{Handle, Id, Op, Place, Purpose, Requests, Table, TransportId, WIRE_VERSION};
use ucp_wireup::{Event, Greeting, Machine, Route};
use uct_api::{CallId, ConnectionManager, Error, ErrorKind, LinkId, ListenerId, Ticket, WorkerId};

use super::Engine;
use super::choices::Finding;
use super::ends::{Role, Upgrade};
use super::referrals::Referrals;
use crate::Deadline;
use crate::fork::FORKED;

pub(super) const NO_MANAGER: Error =
    Error::new(ErrorKind::Unsupported, "no transport of this worker can listen or dial");
const NO_CARRIER: Error = Error::new(
    ErrorKind::Unreachable,
    "none of the allowed transports leads to the peer; check UCX_TLS",
);
const STOPPED: Error = Error::new(ErrorKind::Closed, "the listener was closed");

/// A client that waits for the application's verdict.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(super) manager: TransportId,
    pub(super) id: CallId,
    pub(crate) from: SocketAddr,
    pub(crate) greeting: Greeting,
}

#[derive(Debug)]
struct Listener {
    manager: TransportId,
    calls: VecDeque<Call>,
    waiters: Vec<Op>,
}

#[derive(Debug, Default)]
pub(super) struct Listeners {
    table: Table<Listener>,
    pub(super) referrals: Referrals,
}

impl Listeners {
    pub(super) fn called(
        &mut self,
        requests: &mut Requests,
        listener: ListenerId,
        id: CallId,
        from: SocketAddr,
        greeting: &[u8],
    ) -> Result<(), Error> {
        let greeting = Greeting::unpack(greeting, WIRE_VERSION)?;
        let listener = self.table.get_mut(Id::from_wire(listener.0)).ok_or(STOPPED)?;
        listener.calls.push_back(Call { manager: listener.manager, id, from, greeting });
        listener.waiters.drain(..).for_each(|op| requests.succeed(op));
        Ok(())
    }

    pub(super) fn disconnected(&mut self, listener: ListenerId, id: CallId) {
        if let Some(listener) = self.table.get_mut(Id::from_wire(listener.0)) {
            listener.calls.retain(|call| call.id != id);
        }
    }

    pub(super) fn withdraw(&mut self, listener: Id, handle: &Handle) -> Option<Op> {
        let waiters = &mut self.table.get_mut(listener)?.waiters;
        Some(waiters.swap_remove(waiters.iter().position(|op| op.is(handle))?))
    }
}

/// The server's side.
impl Engine {
    pub(crate) fn listen(&mut self, address: SocketAddr) -> Result<(Id, SocketAddr), Error> {
        let manager = self.find_manager()?;
        let id = self.plane.router.listeners.table.next_id();
        let address = self.manager(manager)?.listen(ListenerId(id.to_wire()), address)?;
        self.plane.router.listeners.table.insert(Listener {
            manager,
            calls: VecDeque::new(),
            waiters: Vec::new(),
        });
        Ok((id, address))
    }

    pub(crate) fn stop_listener(&mut self, id: Id) {
        let Some(listener) = self.plane.router.listeners.table.remove(id) else { return };
        listener.waiters.into_iter().for_each(|op| self.requests().fail(op, STOPPED));
        if let Ok(manager) = self.manager(listener.manager) {
            manager.stop(ListenerId(id.to_wire()));
            listener.calls.iter().for_each(|call| manager.reject(call.id));
        }
    }

    pub(super) fn stop_listeners(&mut self) {
        let ids: Vec<Id> = self.plane.router.listeners.table.ids().collect();
        ids.into_iter().for_each(|id| self.stop_listener(id));
        self.plane.router.listeners.referrals.reject_all();
    }

    pub(crate) fn next_call(&mut self, listener: Id) -> Option<Call> {
        self.plane.router.listeners.table.get_mut(listener)?.calls.pop_front()
    }

    /// Starts to wait until a call is there to be taken.
    pub(crate) fn await_call(&mut self, id: Id) -> Handle {
        let (handle, mut op) = self.watch();
        op.set_place(Place::Listening(id));
        match self.plane.router.listeners.table.get_mut(id) {
            Some(listener) if listener.calls.is_empty() => listener.waiters.push(op),
            Some(_) => self.requests().succeed(op),
            None => {
                let error = if self.is_inherited() { FORKED } else { STOPPED };
                self.requests().fail(op, error);
            }
        }
        handle
    }

    pub(crate) fn reject(&mut self, call: &Call) {
        if let Ok(manager) = self.manager(call.manager) {
            manager.reject(call.id);
        }
    }

    pub(crate) fn accept(&mut self, call: &Call) -> Result<(LinkId, WorkerId), Error> {
        if let Err(error) = self.plane.router.core.lanes.admit_peer() {
            self.manager(call.manager)?.reject(call.id);
            return Err(error.with_peer(call.from));
        }
        let (link, peer) = self.new_duplex_lane(call.manager, call.from)?;
        let ceiling = match self.usage[call.manager.index()].carries_data {
            true => Route::cost_of(&self.plane.ports[call.manager.index()].attributes),
            false => Duration::MAX,
        };
        let better = self.connect_lane(link, &call.greeting.address, call.greeting.ticket, ceiling);
        if self.usage[call.manager.index()].carries_data {
            // A greeting does not list the transport that it came on.
            self.choices.correct(link, call.manager, Finding::Shared);
        }
        if better.is_ok() {
            self.adopt(link, Role::Duplex, Machine::connecting(None));
            let router = &mut self.plane.router;
            if let Some((end, lane)) = router.ends.get(link).zip(router.core.lanes.get(link)) {
                end.affairs().upgrade =
                    Some(Upgrade { manager: call.manager, call: call.id, confirmed: false });
                self.plane.ports[lane.transport.index()]
                    .transport
                    .flush(link, Purpose::Wireup.into());
            }
        } else if let Err(error) = self.answer(call.manager, call.id, link) {
            return Err(self.discard_lane(link, error));
        } else {
            self.adopt(link, Role::Duplex, Machine::open());
        }
        Ok((link, peer))
    }

    /// Accepts a call as a link of the manager's own transport, if that may carry data.
    fn answer(&mut self, manager: TransportId, call: CallId, link: LinkId) -> Result<(), Error> {
        if !self.usage[manager.index()].carries_data {
            self.manager(manager)?.reject(call);
            return Err(NO_CARRIER);
        }
        self.manager(manager)?.accept(call, link, &[WIRE_VERSION])
    }

    /// The better link has failed before the client took it, so the call is accepted after all.
    pub(super) fn fall_back(&mut self, link: LinkId, error: Error) {
        let upgrade = self.plane.router.ends.get(link).and_then(|end| end.take_upgrade());
        let Some(Upgrade { manager, call, .. }) = upgrade else { return };
        ucs_log::debug!("staying on the transport of the call: {error}");
        let answered = self.answer(manager, call, link);
        let router = &mut self.plane.router;
        let (Ok(()), Some(end), Some(lane)) =
            (answered, router.ends.get(link), router.core.lanes.get(link))
        else {
            return router.core.lanes.fail(link, error);
        };
        end.transports += 1;
        let old = std::mem::replace(&mut lane.transport, manager);
        self.choices.note_failure(link, old, error);
        self.moved(link, old, manager);
    }

    /// Drops the call that a better link has replaced, and says whether there was one.
    pub(super) fn drop_call(&mut self, link: LinkId) -> bool {
        let upgrade = self.plane.router.ends.get(link).and_then(|end| end.take_upgrade());
        let Some(Upgrade { manager, call, .. }) = upgrade else { return false };
        self.manager(manager).map(|manager| manager.reject(call)).is_ok()
    }

    /// A rejection cannot say why. So a client of another version is accepted, told ours, and cut off.
    pub(super) fn turn_away(&mut self, manager: TransportId, call: CallId, error: Error) {
        ucs_log::warn!("turning a client away: {error}");
        let lane = self.entropy.worker_id().and_then(|alias| self.new_lane(manager, alias));
        let Ok(link) = lane else { return };
        let accepted = self.manager(manager).and_then(|m| m.accept(call, link, &[WIRE_VERSION]));
        if accepted.is_err() {
            self.discard_lane(link, error);
            return;
        }
        self.adopt(link, Role::Passive, Machine::open());
        self.handle(link, Event::Failed(error));
        self.forget_handle(link);
    }
}

/// The client's side.
impl Engine {
    pub(crate) fn dial(
        &mut self,
        server: SocketAddr,
        private_data: &[u8],
        deadline: Deadline,
    ) -> Result<(LinkId, WorkerId), Error> {
        let manager = self.find_manager()?;
        let ticket = Ticket(self.entropy.worker_id()?.get());
        let address = self.address(Some(manager))?;
        let greeting = Greeting { ticket, address, private_data: private_data.to_vec() }.pack()?;
        let (link, peer) = self.new_duplex_lane(manager, server)?;
        if let Err(error) = self.manager(manager).and_then(|m| m.dial(link, server, &greeting)) {
            return Err(self.discard_lane(link, error));
        }
        self.adopt(link, Role::Duplex, Machine::connecting(deadline.resolve(self.now())));
        self.plane.router.ends.issue_ticket(link, ticket);
        Ok((link, peer))
    }

    /// The server has accepted the call itself.
    pub(super) fn answered(&mut self, link: LinkId) {
        let lane = self.plane.router.core.lanes.get(link);
        let allowed = lane.is_some_and(|lane| self.usage[lane.transport.index()].carries_data);
        self.handle(link, if allowed { Event::Connected } else { Event::Failed(NO_CARRIER) });
    }
}

/// Both sides.
impl Engine {
    /// The link has left one transport for another, and is connected.
    pub(super) fn moved(&mut self, link: LinkId, old: TransportId, new: TransportId) {
        self.plane.ports[old.index()].transport.abort(link);
        self.carry(link, new);
        self.handle(link, Event::Connected);
    }

    /// The peer is known by an id that we make up. So it has one before the handshake is over, and
    /// one client cannot pass for another.
    pub(super) fn new_duplex_lane(
        &mut self,
        manager: TransportId,
        peer: SocketAddr,
    ) -> Result<(LinkId, WorkerId), Error> {
        let alias = self.entropy.worker_id()?;
        let link = self.new_lane(manager, alias)?;
        self.plane.router.core.lanes.get(link).into_iter().for_each(|lane| lane.set_socket(peer));
        Ok((link, alias))
    }

    /// The first transport that can listen and dial. The spare one is opened only if there is none.
    fn find_manager(&mut self) -> Result<TransportId, Error> {
        if self.plane.router.closing {
            return Err(self.plane.router.why_closed);
        }
        match self.plane.ports.iter_mut().position(|port| port.transport.manager().is_some()) {
            Some(index) => Ok(TransportId(index as u8)),
            None => self.add_port(&*self.config.spare_manager.clone().ok_or(NO_MANAGER)?, false),
        }
    }

    pub(super) fn manager(
        &mut self,
        transport: TransportId,
    ) -> Result<&mut dyn ConnectionManager, Error> {
        let port =
            self.plane.ports.get_mut(transport.index()).ok_or(self.plane.router.why_closed)?;
        port.transport.manager().ok_or(NO_MANAGER)
    }
}
