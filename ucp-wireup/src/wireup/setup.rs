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

mod steps;

use std::net::SocketAddr;
use std::time::Instant;

use uct_api::{EndpointId, Error, ErrorKind, Hello, LaneId, PairId, TransportId, WorkerId};

use super::Connection;
use crate::client_data::check_version;
use crate::failover::{Leader, qps};
use crate::ranking::Candidate;
use crate::ticket::{LaneTicket, Membership, Name};
use crate::{
    Address, ClientData, Command, ConnRequest, Event, Machine, Pairing, Pairs, PathCommand,
    RequestId, Role, State, Survey, Wireup,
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
