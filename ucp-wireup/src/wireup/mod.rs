//! One worker's endpoints, from their first lane to their end.

mod life;
mod multipath;
mod setup;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use uct_api::ErrorKind;
use uct_api::{Attributes, EndpointId, EndpointMap, Error, PairId, TransportId, WorkerId};

use self::setup::Setup;
use crate::choice::{Finding, Ways};
use crate::failover::Paths;
use crate::ranking::{Devices, Transport};
use crate::{Command, Listeners, Machine, Pairing, Pairs, Policy, Route, State};

/// How an endpoint came to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// We connected to a worker's address.
    Active,
    /// A peer connected to our address. The program has no handle for it, and only replies on it.
    Passive,
    /// A client or a server. It is both halves of its pair.
    Duplex,
}

/// How an endpoint is made from an address.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// How it pairs, if it leads to our own worker.
    pub pairing: Pairing,
    /// Whether nobody could handle its failure, so that both ends should [outlast an outage](uct_api::Transport::be_patient).
    pub is_patient: bool,
}

/// What wireup keeps of an endpoint, until that has ended and has no handle.
#[derive(Debug)]
pub struct Connection {
    machine: Machine,
    pair: PairId,
    role: Role,
    has_handle: bool,
    /// That of its newest lane, if it has ever had one.
    transport: Option<TransportId>,
    /// Whether that lane has not been aborted. All others have.
    has_lane: bool,
    /// How many lanes have not drained.
    lanes: u8,
    way: Option<u8>,

    /// The lanes of a multipath endpoint, which the fields above do not count.
    paths: Option<Box<Paths>>,
    is_patient: bool,
}

impl Connection {
    /// How it came to be.
    pub fn role(&self) -> Role {
        self.role
    }

    /// Where it is in its life.
    pub fn state(&self) -> State {
        self.machine.state()
    }

    /// Its transport, unless that is still to be settled or it has found none.
    pub fn transport(&self) -> Option<TransportId> {
        self.transport.filter(|_| self.state() != State::Connecting)
    }

    fn has_lanes(&self) -> bool {
        self.lanes > 0 || self.paths.as_ref().is_some_and(|paths| paths.has_lanes())
    }

    /// Whether its lanes should [outlast an outage](uct_api::Transport::be_patient).
    pub fn is_patient(&self) -> bool {
        self.is_patient
    }

    /// How it has ended, once it has.
    pub fn outcome(&self) -> Option<Result<(), Error>> {
        (self.state() == State::Closed).then(|| self.machine.outcome())
    }

    /// Whether the peer may not have accepted it yet, so that even a FIN could wait for a peer that is stopped.
    pub fn is_unconfirmed(&self) -> bool {
        self.role == Role::Active || self.state() == State::Connecting
    }
}

/// One worker's wireup. After each call that changes it, carry out [`poll_action`](Self::poll_action) until that
/// gives nothing.
#[derive(Debug)]
pub struct Wireup {
    worker: WorkerId,
    wire_version: u8,
    keepalive: Option<Duration>,
    is_keepalive_planned: bool,
    transports: Vec<Transport>,
    connections: EndpointMap<Connection>,
    /// Those of the endpoints that are connecting.
    setups: BTreeMap<EndpointId, Setup>,
    /// The clients that a server may open a lane to, by their tickets.
    tickets: BTreeMap<u64, EndpointId>,
    /// The multipath endpoints that get the next tick.
    watched: Vec<EndpointId>,
    devices: Devices,
    ways: Ways,
    commands: VecDeque<Command>,
    /// Why the worker makes no more endpoints.
    refusal: Option<Error>,
    /// Which endpoints belong together, and whether more can come from a peer.
    pub pairs: Pairs,
    /// The listeners, with their connection requests.
    pub listeners: Listeners,
    /// How several paths are used.
    pub policy: Policy,
}

impl Wireup {
    /// For this worker, whose peers count as dead after `keepalive` of silence.
    pub fn new(worker: WorkerId, wire_version: u8, keepalive: Option<Duration>) -> Self {
        Self {
            worker,
            wire_version,
            keepalive,
            is_keepalive_planned: false,
            transports: Vec::new(),
            connections: EndpointMap::default(),
            setups: BTreeMap::new(),
            tickets: BTreeMap::new(),
            watched: Vec::new(),
            devices: Devices::default(),
            policy: Policy::default(),
            ways: Ways::default(),
            commands: VecDeque::new(),
            refusal: None,
            pairs: Pairs::default(),
            listeners: Listeners::default(),
        }
    }

    /// Adds the transport with the next id. One that carries no data is there only for its connection manager.
    pub fn add_transport(
        &mut self,
        name: &'static str,
        attributes: Attributes,
        carries_data: bool,
    ) {
        self.transports.push(Transport { name, attributes, carries_data, lanes: 0 });
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Command> {
        let command = self.commands.pop_front();
        if command.is_none() {
            self.commands.shrink_to(16);
        }
        command
    }

    /// What is known of an endpoint.
    pub fn connection(&self, ep: EndpointId) -> Option<&Connection> {
        self.connections.get(ep)
    }

    /// The same for all.
    pub fn connections(&self) -> impl Iterator<Item = (EndpointId, &Connection)> {
        self.connections.iter()
    }

    /// How many lanes have not drained.
    pub fn lanes(&self) -> usize {
        self.transports.iter().map(|transport| transport.lanes).sum()
    }

    /// Our end of the peer's endpoint in this pair, until that has ended.
    pub fn passive_end(&self, pair: PairId) -> Option<EndpointId> {
        self.connections.at(self.pairs.theirs(pair)?)
    }

    /// Takes no more endpoints, the program's or a peer's. The first cause stands.
    pub fn refuse_all(&mut self, cause: Error) {
        self.refusal.get_or_insert(cause);
        self.listeners.reject_referred();
    }

    /// Why the worker takes no more endpoints, if it does not.
    #[inline]
    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.as_ref()
    }

    /// Asks for a keepalive on each lane whose transport needs them. They all fall due together, so that an
    /// idle worker seldom wakes, and a lane needs no timer.
    pub fn keepalive(&mut self, now: Instant) {
        self.is_keepalive_planned = false;
        let multipath = self.connections.iter().filter(|(_, it)| {
            it.paths.is_some() && !matches!(it.state(), State::Draining | State::Closed)
        });
        for ep in multipath.map(|(ep, _)| ep).collect::<Vec<_>>() {
            self.with_paths(ep, now, |paths, site| {
                paths.keepalive(site);
                Ok(())
            });
            self.plan_keepalive(now);
        }
        let lanes = self.connections.iter().filter(|(_, it)| it.has_lane && !it.is_patient);
        let lanes: Vec<_> = lanes.filter_map(|(ep, it)| Some((ep, it.transport?))).collect();
        for (ep, transport) in lanes {
            if self.transports[transport.index()].attributes.needs_keepalive {
                self.drive(ep, crate::Event::ProbeDue, now);
                self.plan_keepalive(now);
            }
        }
    }

    fn plan_keepalive(&mut self, now: Instant) {
        if !std::mem::replace(&mut self.is_keepalive_planned, true) {
            let due = self.keepalive.and_then(|time| now.checked_add(time / 4));
            self.commands.extend(due.map(Command::PlanKeepalive));
        }
    }

    /// Makes our end of a client's or a server's endpoint [patient](Connection::is_patient).
    pub fn be_patient(&mut self, ep: EndpointId) {
        if let Some(connection) = self.connections.get_mut(ep) {
            connection.is_patient = true;
        }
    }

    /// Whether a transport within this host has found that the endpoint's worker no longer exists.
    pub fn has_peer_gone(&self, ep: EndpointId) -> bool {
        let findings = self.connections.get(ep).map_or(&[][..], |it| self.ways.findings(it.way));
        findings.iter().zip(&self.transports).any(|(finding, transport)| {
            transport.attributes.within_host
                && matches!(finding, Finding::Failed(error) if error.kind() == ErrorKind::Refused)
        })
    }

    /// The transports that an endpoint has not got, each with the reason in words. Those among its [paths](Self::paths) are left out.
    pub fn passed_over(&self, ep: EndpointId) -> Vec<(TransportId, String)> {
        let Some(connection) = self.connections.get(ep) else { return Vec::new() };
        let (findings, chosen) = (self.ways.findings(connection.way), connection.transport());
        let cost = |index: usize| Route::cost_of(&self.transports[index].attributes);
        let reason = |index| {
            Some(match findings.get(index) {
                Some(Finding::Failed(error)) => error.to_string(),
                Some(Finding::PeerLacksIt) => "the peer does not offer it".to_owned(),
                Some(Finding::Shared) if connection.paths.is_some() => return None,
                None if connection.paths.is_some() => return None,
                Some(Finding::Shared) => {
                    let (its, ours) = (cost(index), cost(chosen?.index()));
                    format!("it is no faster: {its:.1?} against {ours:.1?} for a typical message")
                }
                None => chosen.map(|_| "the peer has chosen, and can say why".to_owned())?,
            })
        };
        let others =
            self.carriers().filter(|&(index, _)| Some(index) != chosen.map(TransportId::index));
        others.filter_map(|(index, _)| Some((TransportId(index as u8), reason(index)?))).collect()
    }

    fn carriers(&self) -> impl Iterator<Item = (usize, &Transport)> {
        self.transports.iter().enumerate().filter(|(_, transport)| transport.carries_data)
    }
}
