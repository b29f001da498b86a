//! The sink: hands each event of a transport to the protocols or to the wireup.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use ucp_am::{ActiveMessages, Streams};
use ucp_core::{Answer, Core, Endpoints, Requests, WIRE_VERSION};
use ucp_rma::{Rma, Windows};
use ucp_rndv::Rendezvous;
use ucp_tag::Tags;
use ucp_wireup::{Input, RequestId, Wireup};
use ucs_async::Clock;
use ucs_callbackq::CallbackQueue;
use uct_api::Scatter;
use uct_api::{
    CallId, Error, Flow, Header, Hello, Leasable, LinkId, ListenerId, Params, Payload, Sink, Token,
    TransportId, rare,
};

use super::Engine;
use super::waiters::Waiters;
use crate::Config;

ucp_core::protocols! {
    pub(super) struct Protocols {
        rndv: Rendezvous,
        rma: Rma,
        tags: Tags,
        am: ActiveMessages,
        streams: Streams,
        waiters: Waiters,
    }
}

pub(super) struct Router {
    pub(super) core: Core,
    pub(super) protocols: Protocols,
    pub(super) wireup: Wireup,
    /// The links that have come in, until wireup has them join their endpoints.
    pub(super) joining: VecDeque<LinkId>,
    /// What the sink cannot do itself, because it takes a transport. An ordinary poll has none.
    pub(super) deferred: Option<Box<CallbackQueue<Engine>>>,
    /// The transport that is being polled.
    pub(super) current: TransportId,
    /// Counts events, so that the watchdog sees them.
    pub(super) activity: u64,
    /// Whether a binding's handlers follow this poll, which can read a message where it lies.
    pub(super) may_lease: bool,
    clock: Clock,
}

impl Router {
    pub(super) fn new(config: &Config, windows: Arc<Windows>, params: &Params) -> Self {
        let requests = Requests::new(config.request_area);
        let mut wireup = Wireup::new(params.identity.id, WIRE_VERSION, config.keepalive);
        wireup.policy = config.paths;
        Self {
            core: Core { requests, endpoints: Endpoints::new(config.limits()) },
            protocols: Protocols {
                rndv: Rendezvous::default(),
                rma: Rma::new(windows),
                tags: Tags::new(params.seed),
                am: ActiveMessages::default(),
                streams: Streams::default(),
                waiters: Waiters::default(),
            },
            wireup,
            joining: VecDeque::new(),
            deferred: None,
            current: TransportId(0),
            activity: 0,
            may_lease: false,
            clock: config.clock.clone(),
        }
    }

    #[inline(always)]
    pub(super) fn has_work(&self) -> bool {
        self.core.has_work() | self.deferred.is_some()
    }

    #[inline(always)]
    pub(super) fn has_deferred(&self) -> bool {
        self.core.endpoints.has_report() | self.deferred.is_some()
    }

    #[cold]
    pub(super) fn check_stalls(&mut self, at_once: bool) {
        self.protocols.rndv.check_stalls(&mut self.core, at_once);
    }

    /// Has `work` run once the poll is over.
    fn defer(&mut self, work: impl FnOnce(&mut Engine) + Send + 'static) {
        self.deferred.get_or_insert_default().once(|engine, _| {
            work(engine);
            1
        });
    }

    fn defer_input(&mut self, link: LinkId, input: Input) {
        if let Some(ep) = self.core.endpoints.owner(link).map(|endpoint| endpoint.id()) {
            self.defer(move |engine| engine.tell_wireup(ep, input));
        }
    }
}

impl Router {
    #[inline(never)]
    fn deliver(&mut self, link: LinkId, header: Header, payload: Payload<'_>) -> Flow {
        self.activity += 1;
        self.core.deliver(&mut self.protocols, link, header, payload)
    }

    /// The same, compiled for one of the commonest kinds. That leaves out the dispatch, and the registers of other kinds.
    #[inline(never)]
    fn deliver_as<const KIND: u8>(
        &mut self,
        link: LinkId,
        header: Header,
        payload: Payload<'_>,
    ) -> Flow {
        self.activity += 1;
        self.core.dispatch(&mut self.protocols, link, Header::new(KIND, header.word), payload)
    }
}

impl Sink for Router {
    fn message(&mut self, link: LinkId, header: Header, payload: Payload<'_>) -> Flow {
        if header.kind == Tags::EAGER {
            return self.deliver_as::<{ Tags::EAGER }>(link, header, payload);
        }
        rare();
        match header.kind {
            Tags::SYNC => self.deliver_as::<{ Tags::SYNC }>(link, header, payload),
            Answer::ATS => self.deliver_as::<{ Answer::ATS }>(link, header, payload),
            ActiveMessages::FIRST => {
                self.deliver_as::<{ ActiveMessages::FIRST }>(link, header, payload)
            }
            Streams::BYTES => self.deliver_as::<{ Streams::BYTES }>(link, header, payload),
            _ => self.deliver(link, header, payload),
        }
    }

    fn leasable(&mut self, link: LinkId, header: Header, bytes: Leasable<'_>) -> Flow {
        let payload = bytes.payload();
        if self.may_lease
            && let Some(ep) = self.core.endpoints.live_owner(link).map(|endpoint| endpoint.id())
            && let Some(flow) =
                self.protocols.am.on_leasable(&mut self.core, ep, header.word, bytes)
        {
            self.activity += 1;
            return flow;
        }
        self.message(link, header, payload)
    }

    fn writable(&mut self, link: LinkId) {
        if let Some(ep) = self.core.endpoints.owner(link).map(|endpoint| endpoint.id()) {
            self.core.endpoints.unblock(ep);
        }
    }

    fn completed(&mut self, link: LinkId, token: Token, result: Result<(), Error>) {
        self.activity += 1;
        // SAFETY: only transports call this sink, and `Transport` makes them report truly.
        unsafe { self.core.complete(&mut self.protocols, (link, self.current), token, result) };
    }

    fn recv_in_place(&mut self, link: LinkId, header: Header) -> Option<Scatter<'_>> {
        let ep = self.core.endpoints.live_owner(link)?.id();
        self.protocols.rndv.recv_in_place(ep, header)
    }

    fn received_in_place(&mut self, link: LinkId, header: Header, len: usize) -> Flow {
        let Some(ep) = self.core.endpoints.owner(link).map(|endpoint| endpoint.id()) else {
            return Flow::Continue;
        };
        // SAFETY: `Transport` demands that this reports only bytes that were written.
        unsafe { self.protocols.rndv.received_in_place(&mut self.core, ep, header, len) }
    }

    fn incoming(&mut self, hello: Hello) -> Option<LinkId> {
        let endpoints = &mut self.core.endpoints;
        let (ep, lane) = self.wireup.incoming(self.current, hello, self.clock.now(), |pair| {
            let room = endpoints.admit_peer();
            room.inspect_err(|error| {
                ucs_log::warn!("worker {} was turned away: {error}", pair.peer)
            })
            .ok()?;
            Some(endpoints.open(pair).id())
        })?;
        let transport = self.current;
        let link = match lane {
            Some(_) => endpoints.add_path(ep, transport),
            None => endpoints.add_lane(ep, transport),
        }?;
        self.joining.extend(lane.map(|_| link));
        self.defer(move |engine| {
            engine.run_commands();
            if lane.is_none() {
                engine.pass_patience_on(ep, link, transport);
            }
        });
        Some(link)
    }

    fn failed(&mut self, link: LinkId, error: Error) {
        let transport = self.current;
        self.defer(move |engine| engine.on_link_failed(link, transport, error));
    }

    fn drained(&mut self, link: LinkId) {
        let transport = self.current;
        self.defer(move |engine| engine.drop_lane(link, transport));
    }

    fn answered(&mut self, link: LinkId, private_data: &[u8]) {
        self.defer_input(link, Input::Accepted(self.current, private_data.first().copied()));
    }

    fn called(&mut self, listener: ListenerId, id: CallId, from: SocketAddr, private_data: &[u8]) {
        let request = RequestId { manager: self.current, id };
        match self.wireup.listeners.on_request((listener, id), from, private_data, WIRE_VERSION) {
            Ok(()) => self.protocols.waiters.tell_of_listener(&mut self.core, listener, Ok(())),
            Err(error) => {
                self.defer(move |engine| engine.turn_away(request, error.with_peer(from)))
            }
        }
    }

    fn disconnected(&mut self, listener: ListenerId, id: CallId) {
        self.wireup.listeners.on_disconnect(listener, id);
    }
}
