//! The event loop, which joins the acceptor and the dialler to the multiplexer.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ucs_async::Events;
use uct_api::{Error, ErrorKind, LinkId, Params, Sink, WorkerId};

use crate::backoff::{EpollBackoff, Traffic};
use crate::mux::{ConnectArgs, Mux};
use crate::net::{ConnectionId, Host, Reactor, Source};
use crate::setup::{AcceptEvent, Acceptor, BoundPort, Dialled, Dialler, Established, Target};
use crate::wire::address::Address;
use crate::wire::handshake::Reason;

/// The most sockets that one `epoll_wait` reports.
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
    backoff: EpollBackoff,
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
        for local in host.bind_addresses() {
            unpublished.extend(BoundPort::in_range(&reactor, local, ports, seed)?);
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
            backoff: EpollBackoff::default(),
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

    /// One poll. When idle it is a few comparisons, so it does not slow other transports.
    #[inline]
    pub(crate) fn run(&mut self, sink: &mut dyn Sink) -> usize {
        let traffic = self.mux.traffic();
        let check_epoll = self.backoff.is_due(traffic);
        let is_quiet = traffic == Traffic::Idle && !check_epoll && !self.mux.has_work();
        if is_quiet { 0 } else { self.work(check_epoll, sink) }
    }

    #[inline(never)]
    fn work(&mut self, check_epoll: bool, sink: &mut dyn Sink) -> usize {
        self.mux.serve_dirty();
        if self.mux.is_paused() {
            // The read buffer is held by a paused connection. Check epoll as soon as it is free.
            self.backoff.force();
        } else if check_epoll {
            self.poll_sockets(sink);
        }
        self.receive(sink);
        self.mux.deliver_deferred(sink) + std::mem::take(&mut self.events)
    }

    /// As [`run`](Self::run), but it always calls epoll, and it runs the timers.
    pub(crate) fn run_timers(&mut self, now: Instant, sink: &mut dyn Sink) -> usize {
        self.poll_sockets(sink);
        self.receive(sink);
        while let Some(timeout) = self.acceptor.timeouts.pop_due(now) {
            let event = self.acceptor.on_timeout(timeout);
            self.on_accept_event(event, sink);
        }
        while let Some(dial) = self.dialler.timeouts.pop_due(now) {
            let dialled = self.dialler.try_next_path(dial);
            self.on_dialled(dialled, sink);
        }
        while let Some(connection) = self.mux.timeouts.pop_due(now) {
            self.mux.on_timeout(connection);
        }
        self.mux.deliver_deferred(sink) + std::mem::take(&mut self.events)
    }

    /// Reads, and sends the replies.
    #[inline]
    fn receive(&mut self, sink: &mut dyn Sink) {
        self.mux.receive(sink);
        while let Some((link, args)) = self.mux.to_reopen.pop() {
            if let Err(error) = self.open_link(link, args) {
                self.mux.fail(link, error);
            }
        }
        self.mux.serve_dirty();
    }

    fn poll_sockets(&mut self, sink: &mut dyn Sink) {
        let mut batch = self.batch.take().unwrap_or_else(|| Events::with_capacity(BATCH));
        if let Err(error) = self.reactor.poller.wait(&mut batch, Some(Duration::ZERO)) {
            ucs_log::error!("the TCP transport's epoll set does not work: {error}");
        }
        self.backoff.record(!batch.is_empty());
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
                Source::Incoming(id) => {
                    let event = self.acceptor.on_incoming(id);
                    self.on_accept_event(event, sink);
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
    pub(crate) fn open_link(&mut self, link: LinkId, args: ConnectArgs) -> Result<(), Error> {
        let worker = args.worker;
        if let Some(connection) = self.mux.connection_to(worker, |ip| args.address.admits(ip)) {
            self.mux.open(link, connection, args);
            return Ok(());
        }
        let sockets = self.host.sockets(&args.address);
        let dial = match self.dialler.join(worker, &sockets, link) {
            Some(dial) => dial,
            None => {
                let is_exclusive = args.address.is_exclusive;
                self.dialler
                    .start(Target::Worker(worker), (sockets, is_exclusive), link)
                    .map_err(|error| error.with_peer(worker.id))?
            }
        };
        self.mux.await_dial(link, dial, Some(args));
        Ok(())
    }

    /// Adopts an established connection. Links that wait for another dial to the same worker move
    /// to it.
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

    fn on_accept_event(&mut self, event: Option<AcceptEvent>, sink: &mut dyn Sink) {
        match event {
            Some(AcceptEvent::Worker(id, peer)) if self.dialler.outranks(&peer) => {
                self.acceptor.refuse(id, Reason::Retry);
            }
            Some(AcceptEvent::Worker(id, _)) => {
                if let Some(established) = self.acceptor.accept(id, &[]) {
                    self.adopt(established);
                }
            }
            Some(AcceptEvent::Request(listener, request, from, data)) => {
                self.events += 1;
                sink.called(listener, request, from, &data);
            }
            Some(AcceptEvent::Disconnected(listener, request)) => {
                self.events += 1;
                sink.disconnected(listener, request);
            }
            None => {}
        }
    }

    fn on_dialled(&mut self, dialled: Option<Dialled>, sink: &mut dyn Sink) {
        match dialled {
            Some(Dialled::Worker(established, links)) => {
                let connection = self.adopt(established);
                for link in links {
                    self.mux.open_waiting(link, connection);
                }
            }
            Some(Dialled::Listener(established, link, data)) => {
                let connection = self.adopt(established);
                self.mux.open_cm_link(link, connection);
                self.events += 1;
                sink.answered(link, &data);
            }
            Some(Dialled::Failed(error, links)) => {
                for link in links {
                    self.mux.fail(link, error);
                }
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
