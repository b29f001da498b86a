//! One worker's endpoints, from their first lane to their end.

mod life;
mod setup;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use uct_api::{Attributes, EndpointId, EndpointMap, Error, PairId, TransportId, WorkerId};

use self::setup::Setup;
use crate::choice::{Finding, Ways};
use crate::{Command, Listeners, Machine, Pairs, Route, State};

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
    /// There until it is connected or aborted.
    setup: Option<Box<Setup>>,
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

    /// How it has ended, once it has.
    pub fn outcome(&self) -> Option<Result<(), Error>> {
        (self.state() == State::Closed).then(|| self.machine.outcome())
    }

    /// Whether the peer may not have accepted it yet, so that even a FIN could wait for a peer that is stopped.
    pub fn is_unconfirmed(&self) -> bool {
        self.role == Role::Active || self.state() == State::Connecting
    }
}

#[derive(Debug)]
struct Transport {
    name: &'static str,
    attributes: Attributes,
    carries_data: bool,
    lanes: usize,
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
    /// The clients that a server may open a lane to, by their tickets.
    tickets: BTreeMap<u64, EndpointId>,
    ways: Ways,
    commands: VecDeque<Command>,
    /// Why the worker makes no more endpoints.
    refusal: Option<Error>,
    /// Which endpoints belong together, and whether more can come from a peer.
    pub pairs: Pairs,
    /// The listeners, with their connection requests.
    pub listeners: Listeners,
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
            tickets: BTreeMap::new(),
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
        let lanes = self.connections.iter().filter(|(_, connection)| connection.has_lane);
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

    /// The transports that an endpoint has not got, each with the reason in words.
    pub fn passed_over(&self, ep: EndpointId) -> Vec<(&'static str, String)> {
        let Some(connection) = self.connections.get(ep) else { return Vec::new() };
        let (findings, chosen) = (self.ways.findings(connection.way), connection.transport());
        let cost = |index: usize| Route::cost_of(&self.transports[index].attributes);
        let reason = |index| {
            Some(match findings.get(index) {
                Some(Finding::Failed(error)) => error.to_string(),
                Some(Finding::PeerLacksIt) => "the peer does not offer it".to_owned(),
                Some(Finding::Shared) => {
                    let (its, ours) = (cost(index), cost(chosen?.index()));
                    format!("it is no faster: {its:.1?} against {ours:.1?} for a typical message")
                }
                None => chosen.map(|_| "the peer has chosen, and can say why".to_owned())?,
            })
        };
        let others =
            self.carriers().filter(|&(index, _)| Some(index) != chosen.map(TransportId::index));
        others.filter_map(|(index, transport)| Some((transport.name, reason(index)?))).collect()
    }

    fn carriers(&self) -> impl Iterator<Item = (usize, &Transport)> {
        self.transports.iter().enumerate().filter(|(_, transport)| transport.carries_data)
    }
}
