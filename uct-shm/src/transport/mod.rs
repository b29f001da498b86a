//! The shared-memory transport: its state, and the trait.

mod accepting;
mod backoff;
mod connecting;
mod ending;
mod fallback;
#[allow(unsafe_code)]
mod get;
mod lean;
mod leasing;
#[allow(unsafe_code)]
mod outbound;
mod receiving;
mod sending;
mod sizing;
mod sockets;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use slab::Slab;
use ucs_async::{Events, Poller, Process, Timers};
use uct_api::BufferDesc;
use uct_api::{
    Attributes, Busy, Component, Error, Header, Identity, LikelyReply, LinkId, LinkMap, LinkWriter,
    MemoryDomain,
};
use uct_api::{
    Params, Reach, Refusal, Remote, Rkey, RndvGet, Sink, Slot, Ticket, Token, Transport, Writer,
};
use zerocopy::IntoBytes;

use self::accepting::Incoming;
use self::backoff::Backoff;
use self::connecting::Setup;
use self::get::{Get, MappingCache, Rkeys};
use self::lean::Wire;
use self::outbound::OutboundPtr;
use self::receiving::Polling;
use self::sizing::Grown;
use self::sockets::{Key, Retries};
use crate::address::Address;
use crate::budget::{Claim, Spares};
use crate::distance::{Eviction, Gauge};
use crate::leases::Leases;
use crate::mailbox;
use crate::mapping::SharedDoorbell;
use crate::process::{ProcessId, Processes};
use crate::ring::Consumer;
use crate::segment::{Half, Rings};
use crate::window::{self, Owner};
use uct_api::WorkerId;

/// The longest message, and so the size of the pieces in which two cores pipeline a long one.
const MAX_MESSAGE: usize = 16 << 10;

/// The shared-memory transport, named `shm`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[doc(alias("sm", "posix", "cma"))]
pub struct Shm;

impl Shm {
    /// The transport with its default settings.
    pub fn new() -> Self {
        Self
    }
}

impl Component for Shm {
    fn name(&self) -> &'static str {
        "shm"
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        Ok(Box::new(Iface::open(params)?))
    }

    fn domain(&self) -> Option<Arc<dyn MemoryDomain>> {
        Some(Arc::new(window::Domain::default()))
    }

    fn fallback(&self) -> Option<String> {
        fallback::of_this_process()
    }
}

/// One end of a link.
#[derive(Debug)]
struct Link {
    outbound: OutboundPtr,
    inbound: Consumer<Half>,
    polling: Polling,
    /// False while it is among the [unaudited](Iface::unaudited).
    is_audited: bool,
    /// There while the peer is far.
    eviction: Option<Eviction>,
    gauge: Gauge,
    /// Messages since the last sweep, and since the ring was last cold.
    recent: usize,
    streak: usize,
    /// Whether a send was refused, and `writable` is owed.
    blocked: bool,
    /// Why the link is broken. It is set as soon as that is known, and reported after the messages.
    error: Option<Error>,
    setup: Setup,
    peer: WorkerId,
    /// That of its socket, unless that is beyond the budget or closed.
    claim: Option<Claim>,
    process: Option<ProcessId>,
    rkeys: Rkeys,
}

impl Link {
    fn new(
        (outbound, inbound): Rings,
        (peer, wire): (WorkerId, Wire),
        setup: Setup,
        likely_reply: &LikelyReply,
    ) -> Self {
        Self {
            outbound: OutboundPtr::new(outbound, wire, likely_reply.clone()),
            inbound,
            polling: Polling::Cold,
            is_audited: true,
            eviction: None,
            gauge: Gauge::default(),
            recent: 0,
            streak: 0,
            blocked: false,
            error: None,
            setup,
            peer,
            claim: Claim::for_peer(),
            process: None,
            rkeys: Rkeys::default(),
        }
    }
}

/// An event that arose outside a poll, and waits for the sink.
#[derive(Debug)]
enum Deferred {
    Get(LinkId, Token, Get),
    Completed(LinkId, Token, Result<(), Error>),
    Writable(LinkId),
    /// A lean link [has some](Link::has_news).
    News(LinkId),
    Failed(LinkId),
    Drained(LinkId),
}

/// One worker's transport.
#[derive(Debug)]
struct Iface {
    links: LinkMap<Link>,
    /// The links whose rings each poll reads.
    polled: Vec<LinkId>,
    /// How many of those stay there when they are empty.
    hot: usize,
    /// Those that have gone cold since the last tick.
    unaudited: Vec<LinkId>,
    likely_reply: LikelyReply,
    leases: Leases,
    backoff: Backoff,
    blocked: Vec<LinkId>,
    deferred: VecDeque<Deferred>,
    doorbell: SharedDoorbell,
    doorbell_file: OwnedFd,
    /// The id of the last sleep, and whether the doorbell still announces it.
    sleep_id: u32,
    asleep: bool,
    grown: Grown,
    mappings: MappingCache,
    next_sweep: Instant,
    now: Instant,

    owner: Process,
    identity: Identity,
    address: Address,
    listener: OwnedFd,
    mailbox: OwnedFd,
    next_probe: Option<Instant>,
    spares: Arc<Spares>,
    /// Whether the spares are freed, so that no new descriptor may be kept.
    is_short: bool,
    incoming: Slab<Incoming>,
    /// When to give up on each of those, by index.
    timeouts: Timers<usize>,
    retries: Retries,
    processes: Processes,
    poller: Poller,
    events: Events,
}

impl Iface {
    fn open(params: &Params) -> Result<Self, Error> {
        let (doorbell, doorbell_file) = SharedDoorbell::create()?;
        let mailbox = mailbox::open(params.identity.id)?;
        let address = Address::of_this_thread(&doorbell_file, &mailbox);
        let iface = Self {
            links: LinkMap::default(),
            polled: Vec::new(),
            hot: 0,
            unaudited: Vec::new(),
            likely_reply: LikelyReply::default(),
            leases: Leases::default(),
            backoff: Backoff::default(),
            blocked: Vec::new(),
            deferred: VecDeque::new(),
            doorbell,
            doorbell_file,
            sleep_id: 0,
            asleep: false,
            grown: Grown::new(params.now),
            mappings: MappingCache::default(),
            owner: Process::current(),
            next_sweep: params.now,
            now: params.now,
            identity: params.identity,
            address,
            mailbox,
            next_probe: None,
            spares: Spares::shared(),
            is_short: false,
            listener: accepting::listen(params.identity.id)?,
            incoming: Slab::new(),
            timeouts: Timers::new(),
            retries: Retries::default(),
            processes: Processes::default(),
            poller: Poller::new().map_err(|error| Error::os("creating an epoll set", error))?,
            events: Events::with_capacity(64),
        };
        iface.watch_socket(&iface.listener, Key::Listener)?;
        iface.watch_socket(&iface.mailbox, Key::Mailbox)?;
        iface.spares.fill();
        Ok(iface)
    }
}

#[allow(unsafe_code)]
// SAFETY: the only operation on a caller's memory is `rndv_get`, which runs just before its token
// completes, and succeeds only after a complete read. Exposed memory is not touched here, and is not made
// writable. A writer lives as long as its link, and is borrowed only for a moment.
unsafe impl Transport for Iface {
    fn attributes(&self) -> Attributes {
        let mut attributes = Attributes::new(MAX_MESSAGE, Duration::from_nanos(100), 20 << 30);
        attributes.rndv_get = RndvGet::WhenStalled;
        attributes.within_host = true;
        attributes
    }

    fn address(&self) -> Vec<u8> {
        self.address.as_bytes().to_vec()
    }

    fn connect(&mut self, link: LinkId, remote: Remote<'_>, ticket: Ticket) -> Result<(), Error> {
        self.start_link(link, remote, ticket)
    }

    fn send(&mut self, link: LinkId, header: Header, payload: &[u8]) -> Result<(), Busy> {
        if self.links.get_mut(link).is_some_and(|state| state.outbound.write(header, payload)) {
            return Ok(());
        }
        self.send_filled(link, header, payload.len(), &mut |slot| slot.put(payload))
    }

    fn writer(&mut self, link: LinkId) -> Option<Writer> {
        Some(self.links.get(link)?.outbound.writer())
    }

    fn likely_reply(&self) -> Option<LikelyReply> {
        Some(self.likely_reply.clone())
    }

    fn offer_leases(&mut self, kind: Option<u8>) {
        self.leases.kind = kind;
    }

    fn send_with(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.send_filled(link, header, capacity, fill)
    }

    fn reserve(&mut self, link: LinkId, len: usize) -> Result<(), Busy> {
        self.reserve_fragments(link, len)
    }

    fn flush(&mut self, link: LinkId, token: Token) {
        self.flush_link(link, token);
    }

    fn abort(&mut self, link: LinkId) {
        if self.remove_link(link).is_some() {
            self.deferred.push_back(Deferred::Drained(link));
        }
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> usize {
        self.poll_rings(sink)
    }

    fn tick(&mut self, now: Instant, sink: &mut dyn Sink) -> usize {
        self.now = now;
        let events = self.deliver_deferred(sink) + self.serve_sockets(sink);
        self.probe_peers();
        self.measure_distances();
        self.age_leases();
        self.sweep();
        self.audit_cold();
        self.shrink_idle();
        self.mappings.prune(&self.links);
        events + self.deliver_deferred(sink)
    }

    fn workers_per_cpu(&self) -> usize {
        self.processes.workers_per_cpu()
    }

    fn deadline(&self) -> Option<Instant> {
        let due = [
            self.timeouts.next_due(),
            self.retries.deadline(self.now),
            self.grown.deadline(),
            self.next_probe,
        ];
        due.into_iter().flatten().min()
    }

    fn arm(&mut self) -> Result<(), Busy> {
        self.fall_asleep()
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.poller.as_fd())
    }

    unsafe fn expose(&mut self, link: LinkId, source: BufferDesc) -> Option<Rkey> {
        self.links.get_mut(link)?.expose(source.contiguous()?)
    }

    fn reach(&mut self, link: LinkId, key: &[u8]) -> Reach {
        let Some(id) = self.links.get(link).and_then(|state| state.process) else {
            return Reach::Messages;
        };
        let process = self.processes.get_mut(id);
        window::reach(Owner::Other(process.pid), &mut process.directories, key)
    }

    fn fallback(&mut self, link: LinkId) -> Option<String> {
        self.fallback_of(link)
    }

    fn revoke(&mut self, link: LinkId, rkey: Rkey) {
        if let Some(state) = self.links.get_mut(link) {
            state.revoke(rkey);
        }
    }

    fn prefers_get(&mut self, link: LinkId, is_sending: bool) -> bool {
        self.has_no_idle_core(link, is_sending)
    }

    unsafe fn rndv_get(
        &mut self,
        link: LinkId,
        rkey: Rkey,
        offset: usize,
        target: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        let target = target.contiguous().ok_or(Refusal::Unsupported)?;
        // SAFETY: the caller's promise.
        unsafe { self.start_get(link, (rkey, offset), target, token) }
    }
}
