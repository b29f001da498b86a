//! The event loop, which joins the acceptor and the dialler to the multiplexer.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ucs_async::Events;
use uct_api::{Error, ErrorKind, LinkId, Params, Sink, WorkerId};

use crate::mux::{Intent, Mux};
use crate::net::{ConnectionId, Host, Reactor, Source};
use crate::pace::{Pace, Traffic};
use crate::setup::{Acceptor, Arrival, BoundPort, Dialled, Dialler, Established, Goal};
use crate::wire::address::Address;
use crate::wire::handshake::Reason;

/// The most sockets that one ask of epoll reports.
const BATCH: usize = 64;
const NO_ADDRESS: Error =
    Error::new(ErrorKind::Unreachable, "no TCP device has a usable IP address");

/// One worker's TCP transport.
pub(crate) struct Engine {
    id: WorkerId,
    pub(crate) host: Host,
    pub(crate) address: Address,
    /// The ports in the address that do not listen yet.
    pub(crate) unpublished: Vec<BoundPort>,
    pub(crate) reactor: Arc<Reactor>,
    pub(crate) acceptor: Acceptor,
    pub(crate) dialler: Dialler,
    pub(crate) mux: Mux,
    /// `None` only while its events are being handled.
    batch: Option<Events>,
    pace: Pace,
    /// The connection manager's events in this poll. The multiplexer counts its own.
    events: usize,
}

impl Engine {
    pub(crate) fn open(
        host: Host,
        ports: &RangeInclusive<u16>,
        params: &Params,
    ) -> Result<Self, Error> {
        let Params { identity, now, seed, keepalive, .. } = *params;
        let reactor = Reactor::new(keepalive)?;
        let mut unpublished = Vec::new();
        for place in host.places() {
            unpublished.extend(BoundPort::in_range(&reactor, place, ports, seed)?);
        }
        if unpublished.is_empty() {
            return Err(NO_ADDRESS);
        }
        let bound: Vec<_> = unpublished.iter().map(|port| port.address).collect();
        let mut engine = Self {
            id: identity.id,
            address: host.address(&bound),
            unpublished,
            host,
            acceptor: Acceptor::new(identity, reactor.clone(), now),
            dialler: Dialler::new(identity, reactor.clone(), now),
            reactor,
            mux: Mux::new(identity, now),
            batch: Some(Events::with_capacity(BATCH)),
            pace: Pace::default(),
            events: 0,
        };
        if !params.defer_listen {
            engine.open_ports()?;
        }
        Ok(engine)
    }

    /// Starts to listen on the worker's own ports. One that fails does not keep the others closed.
    pub(crate) fn open_ports(&mut self) -> Result<(), Error> {
        let mut result = Ok(());
        for port in self.unpublished.drain(..) {
            result = result.and(self.acceptor.open_port(port));
        }
        result
    }

    /// One poll. With no recent traffic it is a few comparisons, for other transports' sake.
    #[inline]
    pub(crate) fn run(&mut self, sink: &mut dyn Sink) -> usize {
        let traffic = self.mux.traffic();
        let ask = self.pace.is_due(traffic);
        let is_quiet = traffic == Traffic::Nowhere && !ask && !self.mux.has_work();
        if is_quiet { 0 } else { self.work(ask, sink) }
    }

    #[inline(never)]
    fn work(&mut self, ask: bool, sink: &mut dyn Sink) -> usize {
        self.mux.settle();
        if self.mux.is_paused() {
            // Nobody can read now, but the others must get their turn as soon as somebody can.
            self.pace.hurry();
        } else if ask {
            self.ask_epoll(sink);
        }
        self.receive(sink);
        self.mux.report(sink) + std::mem::take(&mut self.events)
    }

    /// As [`run`](Self::run), but it always asks epoll, and it runs the timers.
    pub(crate) fn run_timers(&mut self, now: Instant, sink: &mut dyn Sink) -> usize {
        self.ask_epoll(sink);
        self.receive(sink);
        while let Some(timeout) = self.acceptor.timeouts.pop_due(now) {
            let arrival = self.acceptor.on_timeout(timeout);
            self.on_arrival(arrival, sink);
        }
        while let Some(dial) = self.dialler.timeouts.pop_due(now) {
            let dialled = self.dialler.try_next_path(dial);
            self.on_dialled(dialled, sink);
        }
        while let Some(connection) = self.mux.timeouts.pop_due(now) {
            self.mux.on_timeout(connection);
        }
        self.mux.report(sink) + std::mem::take(&mut self.events)
    }

    /// Reads, and sends what that calls for.
    #[inline]
    fn receive(&mut self, sink: &mut dyn Sink) {
        self.mux.receive(sink);
        while let Some((link, intent)) = self.mux.orphans.pop() {
            if let Err(error) = self.place(link, intent) {
                self.mux.fail(link, error);
            }
        }
        self.mux.settle();
    }

    fn ask_epoll(&mut self, sink: &mut dyn Sink) {
        let mut batch = self.batch.take().unwrap_or_else(|| Events::with_capacity(BATCH));
        if let Err(error) = self.reactor.poller.wait(&mut batch, Some(Duration::ZERO)) {
            ucs_log::error!("the TCP transport's epoll set does not work: {error}");
        }
        self.pace.asked(!batch.is_empty());
        for event in batch.iter() {
            match Source::from_key(event.key) {
                Source::Connection(id) => {
                    if event.writable {
                        self.mux.on_writable(id);
                    }
                    if event.readable || event.closed {
                        self.mux.on_readable(id);
                    }
                }
                Source::Port(id) => self.acceptor.on_port(id),
                Source::Visitor(id) => {
                    let arrival = self.acceptor.on_visitor(id);
                    self.on_arrival(arrival, sink);
                }
                Source::Dial(id) => {
                    let dialled = self.dialler.on_event(id);
                    self.on_dialled(dialled, sink);
                }
            }
        }
        self.batch = Some(batch);
    }

    /// Puts a link on the connection to its worker, or has it wait for one.
    pub(crate) fn place(&mut self, link: LinkId, intent: Intent) -> Result<(), Error> {
        let worker = intent.worker;
        if let Some(connection) = self.mux.connection_to(worker) {
            self.mux.open(link, connection, intent);
            return Ok(());
        }
        let dial = match self.dialler.join(worker, link) {
            Some(dial) => dial,
            None => Address::decode(&intent.address)
                .and_then(|to| self.dialler.start(Goal::Worker(worker), self.host.paths(&to), link))
                .map_err(|error| error.with_peer(worker.id))?,
        };
        self.mux.await_dial(link, dial, Some(intent));
        Ok(())
    }

    /// Takes a connection on. Links that wait for another dial to the same worker move to it.
    pub(crate) fn adopt(&mut self, established: Established) -> ConnectionId {
        let peer = established.peer;
        let connection = self.mux.adopt(established);
        // A dial to ourselves is not another dial: it is the far side of this connection.
        if peer.id != self.id {
            for link in self.dialler.supersede(&peer) {
                self.mux.open_waiting(link, connection);
            }
        }
        connection
    }

    fn on_arrival(&mut self, arrival: Option<Arrival>, sink: &mut dyn Sink) {
        match arrival {
            Some(Arrival::Worker(id, peer)) if self.dialler.outranks(&peer) => {
                self.acceptor.refuse(id, Reason::Retry);
            }
            Some(Arrival::Worker(id, _)) => {
                if let Some(established) = self.acceptor.welcome(id, &[]) {
                    self.adopt(established);
                }
            }
            Some(Arrival::Call(listener, call, from, greeting)) => {
                self.events += 1;
                sink.called(listener, call, from, &greeting);
            }
            Some(Arrival::HungUp(listener, call)) => {
                self.events += 1;
                sink.disconnected(listener, call);
            }
            None => {}
        }
    }

    fn on_dialled(&mut self, dialled: Option<Dialled>, sink: &mut dyn Sink) {
        match dialled {
            Some(Dialled::Worker(established, links)) => {
                let connection = self.adopt(established);
                links.into_iter().for_each(|link| self.mux.open_waiting(link, connection));
            }
            Some(Dialled::Listener(established, link, answer)) => {
                let connection = self.adopt(established);
                self.mux.open_call(link, connection);
                self.events += 1;
                sink.answered(link, &answer);
            }
            Some(Dialled::Failed(error, links)) => {
                links.into_iter().for_each(|link| self.mux.fail(link, error));
            }
            None => {}
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if !self.reactor.is_inherited() {
            self.acceptor.close();
            self.mux.write_last();
        }
    }
}
