//! The steps of a setup: trying paths, and taking the results.

use std::time::{Duration, Instant};

use uct_api::{EndpointId, Error, TransportId};

use super::{NO_CARRIER, Routing, Setup};
use crate::choice::{Finding, no_route};
use crate::client_data::{MULTIPATH, check_version};
use crate::failover::Leader;
use crate::ranking::{Candidate, rank};
use crate::ticket::{LaneTicket, Name};
use crate::{Address, Command, Event, RequestId, Route, Survey, Wireup};

impl Wireup {
    pub(super) fn wait_for(&mut self, ep: EndpointId, setup: Setup) {
        self.setups.insert(ep, setup);
    }

    fn take_setup_if(
        &mut self,
        ep: EndpointId,
        wanted: impl FnOnce(&Setup) -> bool,
    ) -> Option<Setup> {
        self.setups.get(&ep).is_some_and(wanted).then(|| self.setups.remove(&ep))?
    }

    /// Voids its ticket, or rejects the request that is still open.
    pub(in crate::wireup) fn abandon_setup(&mut self, ep: EndpointId) {
        match self.take_setup_if(ep, |_| true) {
            Some(Setup::Dialling(name) | Setup::Following(name)) => _ = self.tickets.remove(&name),
            Some(Setup::Routing(routing)) => {
                self.commands.extend(routing.request.map(Command::Reject))
            }
            Some(
                Setup::Upgrading(request)
                | Setup::Adopting(request, _)
                | Setup::Accepting(request, _)
                | Setup::TurningAway(request, _),
            ) => {
                self.commands.push_back(Command::Reject(request));
            }
            None => {}
        }
    }

    pub(super) fn route(
        &mut self,
        ep: EndpointId,
        (address, ticket): (Address, LaneTicket),
        request: Option<RequestId>,
        survey: Survey<'_>,
        now: Instant,
    ) {
        let (mut candidates, failures) =
            rank(&self.transports, &mut self.devices, &address, survey);
        candidates.reverse();
        self.try_route(ep, Routing { address, ticket, candidates, request, failures }, now);
    }

    /// Tries the best path that has not failed, among those that beat the request's own transport.
    fn try_route(&mut self, ep: EndpointId, mut routing: Routing, now: Instant) {
        let attributes = |transport: TransportId| self.transports[transport.index()].attributes;
        let carrier =
            routing.request.filter(|request| self.transports[request.manager.index()].carries_data);
        let ceiling =
            carrier.map_or(Duration::MAX, |request| Route::cost_of(&attributes(request.manager)));
        let is_networked = |path: &Candidate| !attributes(path.transport).within_host;
        let networked = routing.candidates.iter().filter(|path| is_networked(path)).count();
        let may_be_multipath =
            carrier.is_some() || matches!(routing.ticket.name, Name::Pair(_)) && networked > 1;

        if may_be_multipath && routing.candidates.last().is_some_and(is_networked) {
            let mut paths: Vec<Candidate> =
                routing.candidates.drain(..).rev().filter(is_networked).collect();
            if let Some(RequestId { manager: transport, .. }) = carrier {
                // Nobody knows which device the request has come by, so a path that names one is better.
                let is_better = |path: &Candidate| {
                    Route::cost_of(&attributes(path.transport)) < ceiling
                        || path.transport == transport && path.device.is_some()
                };
                let place = paths.iter().rposition(is_better).map_or(0, |last| last + 1);
                let bandwidth = attributes(transport).bandwidth;
                paths.insert(
                    place,
                    Candidate {
                        transport,
                        device: None,
                        remote: 0,
                        bandwidth,
                        address: Box::default(),
                    },
                );
            }
            return self.lead(ep, &routing, paths, now);
        }
        if let Some(path) =
            routing.candidates.pop_if(|path| Route::cost_of(&attributes(path.transport)) < ceiling)
        {
            self.commands.push_back(Command::Connect(
                ep,
                path.transport,
                path.target(routing.address.identity(), routing.ticket),
            ));
            return self.wait_for(ep, Setup::Routing(routing));
        }
        self.note_findings(ep, &routing);
        let errors: Vec<Error> = routing.failures.iter().map(|failure| failure.1).collect();
        match routing.request {
            Some(request) => self.accept_request(ep, request, None, now),
            None => self.drive(ep, Event::Failed(no_route(&errors)), now),
        }
    }

    /// Makes the endpoint multipath, with this end opening its lanes.
    fn lead(&mut self, ep: EndpointId, routing: &Routing, paths: Vec<Candidate>, now: Instant) {
        self.note_findings(ep, routing);
        let leader = Leader::new(routing.address.identity(), routing.ticket.name, paths);
        if let Some(request) = routing.request {
            self.commands.push_back(Command::Accept(ep, request, self.wire_version | MULTIPATH));
            return self.wait_for(ep, Setup::Adopting(request, leader));
        }
        self.begin_paths(ep, Some(leader), now);
        self.with_paths(ep, now, |paths, site| paths.settle(false, site));
    }

    fn note_findings(&mut self, ep: EndpointId, routing: &Routing) {
        let findings =
            (0..=u8::MAX).map(TransportId).zip(&self.transports).map(|(id, transport)| {
                // A client's address does not list the transport that its request came on.
                let is_shared = routing.address.transports().any(|name| name == transport.name)
                    || routing.request.is_some_and(|request| request.manager == id);
                match routing.failures.iter().find(|failure| failure.0 == id) {
                    Some(&(_, error)) => Finding::Failed(error),
                    None if is_shared => Finding::Shared,
                    None => Finding::PeerLacksIt,
                }
            });
        if let Some(connection) = self.connections.get_mut(ep) {
            connection.way = self.ways.number(findings.collect());
        }
    }

    /// Makes the request the endpoint's lane, if its transport may carry data.
    fn accept_request(
        &mut self,
        ep: EndpointId,
        request: RequestId,
        earlier: Option<Error>,
        now: Instant,
    ) {
        self.wait_for(ep, Setup::Accepting(request, earlier));
        match self.transports[request.manager.index()].carries_data {
            true => self.commands.push_back(Command::Accept(ep, request, self.wire_version)),
            false => self.drive(ep, Event::Failed(earlier.unwrap_or(NO_CARRIER)), now),
        }
    }

    pub(in crate::wireup) fn on_opened(
        &mut self,
        ep: EndpointId,
        transport: TransportId,
        result: Result<(), Error>,
        now: Instant,
    ) {
        // A lane is opened only while the endpoint has none.
        let is_awaited = self.connection(ep).is_some_and(|connection| !connection.has_lane);
        let Some(setup) = self.take_setup_if(ep, |_| is_awaited) else { return };
        if result.is_ok() {
            self.add_lane(ep, transport, now);
        }
        match (setup, result) {
            (Setup::Routing(mut routing), Err(error)) => {
                routing.failures.push((transport, error));
                self.try_route(ep, routing, now);
            }
            (Setup::Routing(routing), Ok(())) => {
                self.note_findings(ep, &routing);
                let Some(request) = routing.request else {
                    return self.drive(ep, Event::Connected, now);
                };
                self.wait_for(ep, Setup::Upgrading(request));
                self.commands.push_back(Command::Confirm(ep, transport));
            }
            (Setup::Accepting(..), Ok(())) => self.drive(ep, Event::Connected, now),
            (Setup::Adopting(_, leader), Ok(())) => self.adopt(ep, transport, Some(leader), now),
            (Setup::TurningAway(_, error), Ok(())) => self.drive(ep, Event::Failed(error), now),
            (setup, Ok(())) => self.wait_for(ep, setup),
            (setup, Err(error)) => {
                let error =
                    if let Setup::Accepting(_, Some(earlier)) = setup { earlier } else { error };
                self.wait_for(ep, setup);
                self.drive(ep, Event::Failed(error), now);
            }
        }
    }

    pub(in crate::wireup) fn on_accepted(
        &mut self,
        ep: EndpointId,
        transport: TransportId,
        version: Option<u8>,
        now: Instant,
    ) {
        let Some(Setup::Dialling(name)) =
            self.take_setup_if(ep, |it| matches!(it, Setup::Dialling(_)))
        else {
            return;
        };
        if version == Some(self.wire_version | MULTIPATH)
            && self.transports[transport.index()].carries_data
        {
            self.wait_for(ep, Setup::Following(name));
            return self.adopt(ep, transport, None, now);
        }
        self.tickets.remove(&name);
        let version = version.map(|version| version & !MULTIPATH);
        let event = match check_version(version, self.wire_version) {
            Err(error) => Event::Failed(error),
            Ok(()) if self.transports[transport.index()].carries_data => Event::Connected,
            Ok(()) => Event::Failed(NO_CARRIER),
        };
        self.drive(ep, event, now);
    }

    pub(in crate::wireup) fn on_flushed(&mut self, ep: EndpointId, now: Instant) {
        match self.take_setup_if(ep, |setup| matches!(setup, Setup::Upgrading(_))) {
            Some(Setup::Upgrading(request)) => {
                self.commands.push_back(Command::Reject(request));
                self.drive(ep, Event::Connected, now);
            }
            _ => self.drive(ep, Event::Flushed, now),
        }
    }

    pub(in crate::wireup) fn on_lane_failed(
        &mut self,
        ep: EndpointId,
        transport: TransportId,
        error: Error,
        now: Instant,
    ) {
        let Some(Setup::Upgrading(request)) =
            self.take_setup_if(ep, |it| matches!(it, Setup::Upgrading(_)))
        else {
            return self.drive(ep, Event::Failed(error), now);
        };
        if let Some(connection) = self.connections.get_mut(ep) {
            connection.way = self.ways.with_failure(connection.way, transport, error);
        }
        self.drop_lane(ep);
        self.accept_request(ep, request, Some(error), now);
    }
}
