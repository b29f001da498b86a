//! Finding an endpoint's lane.
//!
//! Paths are tried from the best on, and the first that its transport takes is the lane. If the turn comes to a path
//! over a network, and that is not the only one, the endpoint is multipath from there on.
//!
//! A client's first lane is its connection request, which carries its address and a random ticket. If the server
//! reaches that address within the host, it opens a lane there with the ticket, and rejects the request once the client
//! has taken that. The client drops its first lane for it. The same goes for any path if the request's transport may
//! carry no data. Otherwise the server accepts the request, as the first lane of a multipath endpoint if there are other
//! paths. So the server never shows its own secret.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use uct_api::{EndpointId, Error, ErrorKind, Hello, LaneId, PairId, TransportId, WorkerId};

use super::Connection;
use crate::choice::{Finding, no_route};
use crate::client_data::{MULTIPATH, check_version};
use crate::failover::{Leader, qps};
use crate::ranking::{Candidate, rank};
use crate::ticket::{LaneTicket, Membership, Name};
use crate::{
    Address, ClientData, Command, ConnRequest, Event, Machine, Pairing, Pairs, PathCommand,
    RequestId, Role, Route, State, Survey, Wireup,
};

const NO_CARRIER: Error = Error::new(
    ErrorKind::Unreachable,
    "none of the allowed transports leads to the peer; check UCX_TLS",
);

/// What an endpoint that is connecting waits for.
#[derive(Debug)]
pub(super) enum Setup {
    /// The result of a `Connect`.
    Routing(Routing),
    /// The client, to take the lane that replaces this request.
    Upgrading(RequestId),
    /// The result of an `Accept`. The error is that of the lane which was to replace the request.
    Accepting(RequestId, Option<Error>),
    /// The result of an `Accept` that makes the first lane of a multipath endpoint.
    Adopting(RequestId, Leader),
    /// The same for a client that is then cut off, for this reason.
    TurningAway(RequestId, Error),
    /// The server, to accept our request or to open a lane with this name.
    Dialling(u64),
    /// The lanes that the server of a multipath endpoint opens with this name, for as long as that lives.
    Following(u64),
}

#[derive(Debug)]
pub(super) struct Routing {
    address: Address,
    ticket: LaneTicket,
    /// Those that are left, the best last.
    candidates: Vec<Candidate>,
    /// What is accepted if no cheaper route works.
    request: Option<RequestId>,
    failures: Vec<(TransportId, Error)>,
}

/// Making endpoints. The caller names each, and gives it a handle unless it is passive. One that cannot even
/// start has failed once the commands are carried out.
impl Wireup {
    /// The pair of our next endpoint to `peer`.
    pub fn next_pair(&self, peer: WorkerId, pairing: Pairing) -> PairId {
        self.pairs.next(peer, peer == self.worker && pairing == Pairing::Loopback)
    }

    /// Connects to the worker at `address`, as the [next](Self::next_pair) endpoint to it.
    pub fn connect(
        &mut self,
        (ep, pair): (EndpointId, PairId),
        address: &Address,
        is_patient: bool,
        survey: Survey<'_>,
        now: Instant,
    ) {
        let ticket =
            LaneTicket::new(Name::Pair(Pairs::number_at_peer(pair, self.worker)), is_patient);
        let version = check_version(Some(address.wire_version()), self.wire_version);
        if self.begin(ep, pair, Role::Active, None, version, now) {
            if is_patient {
                self.be_patient(ep);
            }
            self.route(ep, (address.clone(), ticket), None, survey, now);
        }
    }

    /// Sends a connection request to `server` through this manager. The peer
    /// of `pair` is an id that the caller has made up, as it is for the two below. So one client cannot pass for another.
    pub fn dial(
        &mut self,
        (ep, pair): (EndpointId, PairId),
        (manager, server): (TransportId, SocketAddr),
        data: ClientData,
        deadline: Option<Instant>,
        now: Instant,
    ) {
        let packed = data.pack();
        if self.begin(
            ep,
            pair,
            Role::Duplex,
            deadline,
            packed.as_ref().map(drop).map_err(|e| *e),
            now,
        ) {
            self.tickets.insert(data.name.bits(), ep);
            self.wait_for(ep, Setup::Dialling(data.name.bits()));
            self.commands.push_back(Command::Dial(ep, manager, server, packed.unwrap_or_default()));
        }
    }

    /// Accepts a client, if the worker has `room` for another peer.
    pub fn accept(
        &mut self,
        (ep, pair): (EndpointId, PairId),
        ConnRequest { id: request, data, .. }: ConnRequest,
        room: Result<(), Error>,
        survey: Survey<'_>,
        now: Instant,
    ) {
        if self.begin(ep, pair, Role::Duplex, None, room, now) {
            self.route(ep, (data.address, LaneTicket::new(data.name, false)), request, survey, now);
        } else {
            self.commands.extend(request.map(Command::Reject));
        }
    }

    /// A rejection cannot say why. So a client of another version is accepted, told ours, and cut off.
    pub fn turn_away(
        &mut self,
        (ep, pair): (EndpointId, PairId),
        request: RequestId,
        error: Error,
        now: Instant,
    ) {
        if self.begin(ep, pair, Role::Passive, None, Ok(()), now) {
            self.wait_for(ep, Setup::TurningAway(request, error));
            self.commands.push_back(Command::Accept(ep, request, self.wire_version));
        } else {
            self.commands.push_back(Command::Reject(request));
        }
    }

    /// Says whose lane it is that a peer opens, unless it is turned down, and its id if the endpoint is multipath. For a
    /// new endpoint, `admit` is asked for an id.
    pub fn incoming(
        &mut self,
        transport: TransportId,
        Hello { from, ticket, .. }: Hello,
        now: Instant,
        admit: impl FnOnce(PairId) -> Option<EndpointId>,
    ) -> Option<(EndpointId, Option<LaneId>)> {
        let LaneTicket { name, is_patient, multipath } = LaneTicket::unpack(ticket)?;
        let attributes = self.transports[transport.index()].attributes;
        let is_over_budget = attributes.takes_qp && qps(&self.transports) >= self.policy.max_qps;
        if multipath
            .is_some_and(|lane| attributes.within_host || lane.is_optional && is_over_budget)
        {
            return None;
        }
        let known = match name {
            Name::Client(bits) => Some(*self.tickets.get(&bits)?),
            Name::Pair(number) => {
                multipath.and_then(|_| self.passive_end(PairId { peer: from, number }))
            }
        };
        let ep = match (known, name) {
            (None, Name::Pair(number))
                if self.refusal.is_none() && multipath.is_none_or(|lane| !lane.must_exist) =>
            {
                let pair = PairId { peer: from, number };
                let ep = admit(pair)?;
                self.begin(ep, pair, Role::Passive, None, Ok(()), now);
                if is_patient {
                    self.be_patient(ep);
                }
                if multipath.is_some() {
                    self.join_pair(ep, transport);
                    self.begin_paths(ep, None, now);
                }
                ep
            }
            _ => known?,
        };
        let connection = self
            .connection(ep)
            .filter(|it| !matches!(it.state(), State::Draining | State::Closed))?;
        match multipath {
            Some(Membership { lane, .. }) => self
                .with_paths(ep, now, |paths, site| {
                    Ok(paths
                        .accept(lane, transport, site)
                        .then(|| site.command(PathCommand::Join(lane, transport))))
                })
                .flatten()?,
            // The transport of a client's request has a lane already, and was not in its address.
            None if connection.paths.is_some() || connection.transport == Some(transport) => {
                return None;
            }
            None => {
                self.abandon_setup(ep);
                self.add_lane(ep, transport, now);
            }
        }
        if known.is_none() || multipath.is_none() {
            self.drive(ep, Event::Connected, now);
        }
        Some((ep, multipath.map(|it| it.lane)))
    }

    /// Says whether the endpoint goes on.
    fn begin(
        &mut self,
        ep: EndpointId,
        pair: PairId,
        role: Role,
        deadline: Option<Instant>,
        check: Result<(), Error>,
        now: Instant,
    ) -> bool {
        let connection = Connection {
            machine: Machine::connecting(deadline),
            pair,
            role,
            has_handle: role != Role::Passive,
            transport: None,
            has_lane: false,
            lanes: 0,
            way: None,

            paths: None,
            is_patient: false,
        };
        self.connections.insert(ep, connection);
        self.commands.extend(deadline.map(|_| Command::SetDeadline(ep, deadline)));
        let Some(error) = self.refusal.or(check.err()) else { return true };
        self.drive(ep, Event::Failed(error), now);
        false
    }
}

/// The steps of a setup.
impl Wireup {
    fn wait_for(&mut self, ep: EndpointId, setup: Setup) {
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
    pub(super) fn abandon_setup(&mut self, ep: EndpointId) {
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

    fn route(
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

    pub(super) fn on_opened(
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

    pub(super) fn on_accepted(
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

    pub(super) fn on_flushed(&mut self, ep: EndpointId, now: Instant) {
        match self.take_setup_if(ep, |setup| matches!(setup, Setup::Upgrading(_))) {
            Some(Setup::Upgrading(request)) => {
                self.commands.push_back(Command::Reject(request));
                self.drive(ep, Event::Connected, now);
            }
            _ => self.drive(ep, Event::Flushed, now),
        }
    }

    pub(super) fn on_lane_failed(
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
