//! The sink: hands each event of a transport to the protocol that it belongs to.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::sync::Arc;

use ucp_am::{Actives, Streams};
use ucp_core::{Class, Core, Kind, Lanes, Purpose, Rendezvous, Requests, TransportId};
use ucp_rma::{Rma, Windows};
use ucp_rndv::Transfers;
use ucp_tag::Tags;
use ucp_wireup::Machine;
use uct_api::{
    CallId, Error, ErrorKind, Flow, Header, Hello, LinkId, ListenerId, Payload, RndvGet, Sink,
    Ticket, Token,
};

use super::clients::Listeners;
use super::ends::{Ends, Role};
use super::flush::Questions;
use crate::Config;

const UNKNOWN: Error = Error::protocol("a message is of no known kind");

/// Something that the sink cannot do itself, because it takes a transport.
#[derive(Debug)]
pub(super) enum Chore {
    /// The transport has accepted this link.
    Accepted(LinkId, TransportId),
    /// A link that was being dialled on the first transport has come in on the second.
    Moved(LinkId, TransportId, TransportId),
    /// The server has accepted a dialled link.
    Answered(LinkId),
    /// A flush that confirms or closes the link has succeeded.
    Flushed(LinkId),
    /// A link that was to replace a call has failed.
    FallBack(LinkId, Error),
    Drained(LinkId, TransportId),
    /// The flush of this epoch has asked the link's peer.
    Asked(LinkId, u64),
    /// A flush has ended, and may have been the last of a group.
    CountMembers,
    /// A client whose greeting we cannot use.
    TurnAway(TransportId, CallId, Error),
}

#[derive(Debug)]
pub(super) struct Router {
    pub(super) core: Core,
    pub(super) tags: Tags,
    pub(super) transfers: Transfers,
    pub(super) rma: Rma,
    pub(super) actives: Actives,
    pub(super) streams: Streams,
    pub(super) ends: Ends,
    pub(super) listeners: Listeners,
    pub(super) questions: Questions,
    pub(super) chores: VecDeque<Chore>,
    /// The transport that is being polled.
    pub(super) current: TransportId,
    /// How each transport pulls.
    pub(super) pulls: Vec<RndvGet>,
    /// Whether the worker is closing, and takes no new links or receives.
    pub(super) closing: bool,
    /// What it then answers.
    pub(super) why_closed: Error,
    /// Counts the events that no lane does, so that the watchdog sees them.
    pub(super) activity: u64,
}

impl Router {
    pub(super) fn new(config: &Config, windows: Arc<Windows>, seed: u64) -> Self {
        Self {
            core: Core { requests: Requests::default(), lanes: Lanes::new(config.limits()) },
            tags: Tags::new(seed),
            transfers: Transfers::default(),
            rma: Rma::new(windows),
            actives: Actives::default(),
            streams: Streams::default(),
            ends: Ends::default(),
            listeners: Listeners::default(),
            questions: Questions::default(),
            chores: VecDeque::new(),
            current: TransportId(0),
            pulls: Vec::new(),
            closing: false,
            why_closed: Error::new(ErrorKind::Closed, "the worker was closed or dropped"),
            activity: 0,
        }
    }

    #[inline]
    pub(super) fn has_work(&self) -> bool {
        self.core.lanes.have_work() | !self.chores.is_empty()
    }

    /// Hands a matched offer from the tag protocol to the rendezvous protocol.
    #[inline]
    pub(super) fn start_rendezvous(&mut self, matched: Option<Rendezvous>) {
        let Some(Rendezvous { link, offer, envelope, op }) = matched else { return };
        let transport = self.core.lanes.get(link).map(|lane| lane.transport.index());
        let pull = transport.map_or(RndvGet::Never, |index| self.pulls[index]);
        self.transfers.accept(&mut self.core, link, pull, offer, envelope, op);
    }

    /// Every message but [`Kind::Eager`].
    #[inline(never)]
    fn route(&mut self, link: LinkId, header: Header, payload: Payload<'_>) -> Flow {
        if header.kind == Kind::Active as u8
            && let Some(flow) = self.actives.on_short(&mut self.core, link, header.word, payload)
        {
            return flow;
        }
        self.activity += 1;
        if header.kind == Kind::Stream as u8
            && let Some(flow) = self.streams.on_short(&mut self.core, link, payload)
        {
            return flow;
        }
        self.route_checked(link, header, payload)
    }

    #[inline(never)]
    fn route_checked(&mut self, link: LinkId, header: Header, payload: Payload<'_>) -> Flow {
        if self.core.lanes.live(link).is_none() {
            return Flow::Continue;
        }
        self.try_route(link, header, payload).unwrap_or_else(|violation| {
            self.core.lanes.fail(link, violation);
            Flow::Continue
        })
    }

    fn try_route(
        &mut self,
        link: LinkId,
        header: Header,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let Self { core, tags, transfers, rma, actives, streams, .. } = self;
        let word = header.word;
        match Kind::from_wire(header.kind).ok_or(UNKNOWN)? {
            Kind::Eager => return Ok(tags.on_eager(core, link, word, payload)),
            Kind::EagerFirst => return tags.on_first(core, link, word, payload),
            Kind::EagerMore => {
                let flow = tags.on_more(core, link, payload);
                self.route_kept();
                return flow;
            }
            Kind::EagerSync => return tags.on_sync(core, link, word, payload),
            Kind::Offer => {
                let matched = tags.on_offer(core, link, word, payload)?;
                self.start_rendezvous(matched);
            }
            kind @ (Kind::Deferred | Kind::DeferredSync) => {
                let matched =
                    tags.on_deferred(core, link, (word, kind == Kind::DeferredSync), payload)?;
                self.start_rendezvous(matched);
                self.fetch_deferred(link);
            }
            Kind::Retract => {
                tags.on_retract(core, link, word, payload)?;
                actives.on_retract(core, link, payload);
            }
            kind @ (Kind::Clear | Kind::Fetch) => {
                transfers.on_clear(core, link, (kind, word), payload)?
            }
            Kind::Data => {
                transfers.on_data(core, link, word, payload)?;
                self.route_kept();
            }
            Kind::Done => transfers.on_done(core, link, word, payload),
            Kind::Retracted => transfers.on_retracted(core, link, word)?,
            Kind::Rejected => transfers.on_rejected(core, link, word, payload),
            Kind::Flush => {
                tags.hurry(link);
                transfers.on_flush(core, link, word);
                self.fetch_deferred(link);
            }
            Kind::Pulling => transfers.on_pulling(core, link, word),
            Kind::Flushed => core.lanes.note_answer(link, word),
            Kind::Credit => {
                if core.lanes.on_credit(link, word, payload)? == Class::Stream {
                    streams.on_credit(core, link);
                }
            }
            Kind::Throttle => core.lanes.on_throttle(link, word)?,
            Kind::AtCap => core.lanes.on_at_cap(link, word),
            Kind::Cap => core.lanes.on_cap(link, word),
            Kind::Goodbye => self.ends.hear_goodbye(link),
            Kind::Put => rma.on_put(link, word, payload)?,
            Kind::PutAt => rma.on_put_at(link, word, payload)?,
            Kind::PutMore => rma.on_put_more(link, payload)?,
            Kind::Get => rma.on_get(core, link, word, payload)?,
            Kind::Got => rma.on_got(core, link, word, payload)?,
            Kind::Atomic => rma.on_atomic(core, link, word, payload)?,
            Kind::Fetched => rma.on_fetched(core, link, word, payload)?,
            Kind::Denied => rma.on_denied(core, link, word, payload)?,
            Kind::Sync => rma.on_sync(core, link, word, payload)?,
            Kind::Synced => {
                rma.on_synced(core, link, word, payload)?;
                self.chores.push_back(Chore::CountMembers);
            }
            Kind::Active => return actives.on_first(core, link, word, payload),
            Kind::ActiveMore => return actives.on_more(core, link, payload),
            Kind::ActiveOffer => {
                if let Some(fetch) = actives.on_offer(core, link, payload)? {
                    self.start_fetch(fetch);
                }
            }
            Kind::Stream => return streams.on_bytes(core, link, payload),
            Kind::StreamEnd => streams.on_end(core, link),
            _ => return Err(UNKNOWN),
        }
        Ok(Flow::Continue)
    }

    /// Whether the event comes from the transport that carries the link now, and not from one that
    /// it has left while connecting.
    fn is_current(&mut self, link: LinkId) -> bool {
        self.core.lanes.live(link).is_some_and(|lane| lane.transport == self.current)
    }
}

impl Sink for Router {
    fn message(&mut self, link: LinkId, header: Header, payload: Payload<'_>) -> Flow {
        if header.kind != Kind::Eager as u8 {
            return self.route(link, header, payload);
        }
        match self.tags.on_expected(&mut self.core, link, header.word, payload) {
            Some(flow) => flow,
            None => self.tags.on_eager(&mut self.core, link, header.word, payload),
        }
    }

    fn incoming(&mut self, hello: Hello) -> Option<LinkId> {
        if hello.ticket != Ticket::NONE {
            let link = self.ends.redeem(hello.ticket)?;
            // The transport of the call has the link already, and was not offered to the server.
            let lane = self.core.lanes.live(link).filter(|lane| lane.transport != self.current)?;
            let old = std::mem::replace(&mut lane.transport, self.current);
            self.ends.get(link)?.transports += 1;
            self.chores.push_back(Chore::Moved(link, old, self.current));
            return Some(link);
        }
        if self.closing {
            return None;
        }
        if let Err(error) = self.core.lanes.admit_peer() {
            ucs_log::warn!("worker {} was turned away: {error}", hello.from);
            return None;
        }
        let link = self.core.lanes.open(self.current, hello.from).id();
        self.ends.insert(link, hello.from, Role::Passive, Machine::open());
        self.chores.push_back(Chore::Accepted(link, self.current));
        Some(link)
    }

    fn writable(&mut self, link: LinkId) {
        self.core.lanes.unblock(link);
    }

    fn completed(&mut self, link: LinkId, token: Token, result: Result<(), Error>) {
        self.activity += 1;
        match (Purpose::from(token), result) {
            (Purpose::Pull(id), _) => {
                // SAFETY: only transports call this sink, and `Transport` makes them report truly.
                unsafe { self.transfers.on_pulled(&mut self.core, link, id, result) };
                self.route_kept();
            }
            // SAFETY: as above.
            (Purpose::Access(id), _) => unsafe {
                self.rma.on_completed(&mut self.core, link, id, result)
            },
            // The link's failure follows, after its last messages. Draining then ends the operation.
            (_, Err(_)) => {}
            // SAFETY: as above.
            (Purpose::Stream(id), Ok(())) => unsafe {
                self.transfers.on_streamed(&mut self.core, link, id)
            },
            (Purpose::Flush(id), Ok(())) => {
                self.rma.on_flushed(&mut self.core, link, id);
                self.chores.push_back(Chore::CountMembers);
            }
            (Purpose::Wireup, Ok(())) => {
                if self.is_current(link) {
                    self.ends.confirm(link);
                    self.chores.push_back(Chore::Flushed(link));
                }
            }
            _ => unreachable!("this worker has no token for another purpose"),
        }
    }

    fn failed(&mut self, link: LinkId, error: Error) {
        if !self.is_current(link) {
            return;
        }
        match self.ends.get(link) {
            Some(end) if end.may_fall_back() => self.chores.push_back(Chore::FallBack(link, error)),
            Some(end) => self.core.lanes.fail(link, end.machine.explain(error)),
            None => {}
        }
    }

    fn drained(&mut self, link: LinkId) {
        self.chores.push_back(Chore::Drained(link, self.current));
    }

    fn recv_in_place(&mut self, link: LinkId, header: Header) -> Option<&mut [MaybeUninit<u8>]> {
        self.core.lanes.live(link).filter(|_| header.kind == Kind::Data as u8)?;
        // SAFETY: a transport writes only what it has received.
        unsafe { self.transfers.recv_in_place(link, header.word) }
    }

    fn received_in_place(&mut self, link: LinkId, header: Header, len: usize) -> Flow {
        // SAFETY: `Transport` demands that this reports only bytes that were written.
        unsafe { self.transfers.on_landed(&mut self.core, link, header.word, len) };
        self.route_kept();
        Flow::Continue
    }

    fn called(&mut self, listener: ListenerId, call: CallId, from: SocketAddr, greeting: &[u8]) {
        let requests = &mut self.core.requests;
        if let Err(error) = self.listeners.called(requests, listener, call, from, greeting) {
            self.chores.push_back(Chore::TurnAway(self.current, call, error.with_peer(from)));
        }
    }

    fn disconnected(&mut self, listener: ListenerId, call: CallId) {
        self.listeners.disconnected(listener, call);
    }

    fn answered(&mut self, link: LinkId, answer: &[u8]) {
        if self.is_current(link) {
            self.ends.void_ticket(link);
            match ucp_wireup::check_answer(answer, ucp_core::WIRE_VERSION) {
                Ok(()) => self.chores.push_back(Chore::Answered(link)),
                Err(error) => self.core.lanes.fail(link, error),
            }
        }
    }
}
