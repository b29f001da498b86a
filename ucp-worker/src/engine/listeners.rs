//! Listening and dialling.

use std::net::SocketAddr;

use ucp_core::Handle;
use ucp_wireup::{ClientData, ConnRequest, Listeners, Referred, RequestId};
use uct_api::{Error, ListenerId, PairId, Remote, TransportId};

use super::endpoints::Opened;
use super::interfaces::NO_MANAGER;
use super::{Engine, Router};
use crate::Deadline;
use crate::fork::FORKED;

impl Engine {
    pub(crate) fn listen(
        &mut self,
        address: SocketAddr,
    ) -> Result<(ListenerId, SocketAddr), Error> {
        let manager = self.find_manager(None)?;
        let listeners = &mut self.router.wireup.listeners;
        let id = listeners.add(manager);
        let bound =
            self.interfaces.manager(manager).and_then(|manager| manager.listen(id, address));
        Ok((id, bound.inspect_err(|_| drop(listeners.remove(id)))?))
    }

    pub(crate) fn stop_listener(&mut self, id: ListenerId) {
        let Router { core, protocols, wireup, .. } = &mut self.router;
        let Some((manager, requests)) = wireup.listeners.remove(id) else { return };
        protocols.waiters.tell_of_listener(core, id, Err(Listeners::STOPPED));
        if let Ok(manager) = self.interfaces.manager(manager) {
            manager.stop(id);
        }
        for request in requests {
            self.reject(&request);
        }
    }

    pub(crate) fn next_client(&mut self, listener: ListenerId) -> Option<ConnRequest> {
        self.router.wireup.listeners.next_request(listener)
    }

    /// Starts to wait until a client is there to be taken.
    pub(crate) fn await_client(&mut self, id: ListenerId) -> Handle {
        let (handle, op) = self.start_wait();
        let stopped = if self.is_inherited { FORKED } else { Listeners::STOPPED };
        match self.router.wireup.listeners.has_request(id) {
            Some(false) => self.router.protocols.waiters.await_client(id, op),
            Some(true) => self.requests().succeed(op),
            None => self.requests().fail(op, stopped),
        }
        handle
    }

    pub(crate) fn reject(&mut self, request: &ConnRequest) {
        if let Some(id) = request.id() {
            self.interfaces.reject(id);
        }
    }

    pub(crate) fn accept(&mut self, request: ConnRequest) -> Result<Opened, Error> {
        let pair = self.made_up_pair().inspect_err(|_| self.reject(&request))?;
        let room = self.router.core.endpoints.admit_peer();
        let manager = request.id().map(|id| id.manager);
        let manager = manager.filter(|it| self.interfaces.all[it.index()].device.is_none());
        self.open_endpoint(pair, Some(request.from), |wireup, new, survey, now| {
            let survey = &mut |transport, remote: Remote<'_>| {
                let paths = survey(transport, remote)?;
                // The manager's only path is the one that the request has come by.
                Ok(if manager == Some(transport) && paths.len() == 1 { Vec::new() } else { paths })
            };
            wireup.accept(new, request, room, survey, now)
        })
    }

    pub(super) fn turn_away(&mut self, request: RequestId, error: Error) {
        ucs_log::warn!("turning a client away: {error}");
        let Ok(pair) = self.made_up_pair() else { return self.interfaces.reject(request) };
        let (now, ep) = (self.now(), self.router.core.endpoints.open(pair).id());
        self.router.wireup.turn_away((ep, pair), request, error, now);
        self.run_commands();
    }

    pub(crate) fn refer(&mut self, request: ConnRequest) -> Referred {
        let detached = request.id().ok_or(NO_MANAGER).and_then(|RequestId { manager, id }| {
            let detached = self.interfaces.manager(manager)?.detach(id)?;
            Ok((self.interfaces.all[manager.index()].name, detached))
        });
        self.router.wireup.listeners.refer(self.interfaces.worker(), request, detached)
    }

    pub(crate) fn accept_referred(&mut self, referred: Referred) -> Result<Opened, Error> {
        let request = referred.bring_to(self.interfaces.worker(), |transport, detached| {
            let manager = self.find_manager(Some(transport))?;
            Ok(RequestId { manager, id: self.interfaces.manager(manager)?.attach(detached)? })
        })?;
        self.accept(request)
    }

    pub(crate) fn reject_referred(&mut self, referred: Referred) {
        if let Some(request) = referred.kept_by(self.interfaces.worker()) {
            self.reject(&request);
        }
    }

    fn dial(
        &mut self,
        server: SocketAddr,
        private_data: &[u8],
        deadline: Deadline,
    ) -> Result<Opened, Error> {
        let manager = self.find_manager(None)?;
        let address = self.interfaces.address(Some(manager))?;
        let (data, pair) = (
            ClientData::new(self.entropy.word()?, address, private_data.to_vec()),
            self.made_up_pair()?,
        );
        self.open_endpoint(pair, Some(server), |wireup, new, _, now| {
            wireup.dial(new, (manager, server), data, deadline.resolve(now), now);
        })
    }

    /// Dials from `local`, if that is given, and says from where if the manager knows.
    pub(crate) fn dial_from(
        &mut self,
        (local, server): (Option<SocketAddr>, SocketAddr),
        private_data: &[u8],
        deadline: Deadline,
    ) -> Result<(Opened, Option<SocketAddr>), Error> {
        self.local_socket = local;
        let (opened, local) = (self.dial(server, private_data, deadline), self.local_socket.take());
        Ok((opened?, local))
    }

    fn made_up_pair(&mut self) -> Result<PairId, Error> {
        self.entropy.worker_id().map(PairId::first)
    }

    /// The first transport that can listen and dial, or the one of this name. The spare one is opened only if
    /// there is none.
    fn find_manager(&mut self, name: Option<&str>) -> Result<TransportId, Error> {
        if let Some(&refusal) = self.router.wireup.refusal() {
            return Err(refusal);
        }
        let suits = |its: &str| name.is_none_or(|name| name == its);
        match self
            .interfaces
            .all
            .iter_mut()
            .position(|it| suits(it.name) && it.transport.manager().is_some())
        {
            Some(index) => Ok(TransportId(index as u8)),
            None => {
                let spare = self.config.spare_manager.clone().filter(|spare| suits(spare.name()));
                self.add_interface(&*spare.ok_or(NO_MANAGER)?, false)
            }
        }
    }
}
