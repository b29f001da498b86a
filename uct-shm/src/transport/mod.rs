//! The shared-memory transport: its state, and the trait.

mod accepting;
mod connecting;
mod ending;
mod fallback;
#[allow(unsafe_code)]
mod loans;
mod receiving;
mod sending;
mod sizing;
mod sockets;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slab::Slab;
use ucs_async::{Events, Poller, Process};
use uct_api::{
    Attributes, Busy, Component, Error, Header, Identity, LinkId, LinkMap, MemoryDomain, Params,
    Reach, Rkey,
};
use uct_api::{Refusal, Remote, RndvGet, Sink, Slot, Ticket, Token, Transport};
use zerocopy::IntoBytes;

use self::accepting::Stranger;
use self::connecting::Setup;
use self::loans::{Loans, Sources};
use self::receiving::Attention;
use self::sizing::Grown;
use self::sockets::{Key, Retries};
use crate::handshake::Locality;
use crate::mapping::SharedDoorbell;
use crate::prefetch::Hint;
use crate::process::{ProcessId, Processes};
use crate::ring::{Consumer, Producer};
use crate::segment::Half;
use crate::stores::Stores;
use crate::window::{self, Owner};

/// The longest message, and so the size of the pieces in which two cores pipeline a long one.
const MAX_MESSAGE: usize = 16 << 10;

/// The shared-memory transport, named `shm`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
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
        Ok(Box::new(Node::open(params)?))
    }

    fn domain(&self) -> Option<Arc<dyn MemoryDomain>> {
        Some(Arc::new(window::Domain))
    }

    fn fallback(&self) -> Option<String> {
        fallback::of_this_process()
    }
}

/// One end of a link.
#[derive(Debug)]
struct Link {
    outbound: Producer<Half>,
    inbound: Consumer<Half>,
    attention: Attention,
    /// Messages since the last sweep, and since the ring was last cold.
    recent: usize,
    streak: usize,
    /// Whether a send was refused, and `writable` is owed.
    blocked: bool,
    stores: Stores,
    /// Why the link is broken. It is set as soon as that is known, and reported after the messages.
    error: Option<Error>,
    setup: Setup,
    socket: OwnedFd,
    process: Option<ProcessId>,
    loans: Loans,
}

impl Link {
    fn new(
        outbound: Producer<Half>,
        inbound: Consumer<Half>,
        socket: OwnedFd,
        setup: Setup,
    ) -> Self {
        Self {
            outbound,
            inbound,
            attention: Attention::Cold,
            recent: 0,
            streak: 0,
            blocked: false,
            stores: Stores::new(),
            error: None,
            setup,
            socket,
            process: None,
            loans: Loans::default(),
        }
    }
}

/// Something for the sink that arose outside a poll.
#[derive(Debug)]
enum Report {
    Completed(LinkId, Token, Result<(), Error>),
    Writable(LinkId),
    Failed(LinkId),
    Drained(LinkId),
}

/// One worker's transport.
#[derive(Debug)]
struct Node {
    links: LinkMap<Link>,
    /// The links whose rings each poll looks at.
    watched: Vec<LinkId>,
    /// How many of those stay there when they are empty.
    hot: usize,
    /// Where the link that we last sent on takes its next message, until a message arrives.
    likely_reply: Option<Hint>,
    blocked: Vec<LinkId>,
    reports: VecDeque<Report>,
    doorbell: SharedDoorbell,
    doorbell_file: OwnedFd,
    /// The number of the last sleep, and whether the doorbell still announces it.
    nap: u32,
    asleep: bool,
    grown: Grown,
    sources: Sources,
    next_sweep: Instant,
    now: Instant,

    owner: Process,
    identity: Identity,
    locality: Locality,
    listener: OwnedFd,
    strangers: Slab<Stranger>,
    retries: Retries,
    processes: Processes,
    poller: Poller,
    events: Events,
}

impl Node {
    fn open(params: &Params) -> Result<Self, Error> {
        let (doorbell, doorbell_file) = SharedDoorbell::create()?;
        let node = Self {
            links: LinkMap::default(),
            watched: Vec::new(),
            hot: 0,
            likely_reply: None,
            blocked: Vec::new(),
            reports: VecDeque::new(),
            doorbell,
            doorbell_file,
            nap: 0,
            asleep: false,
            grown: Grown::new(params.now),
            sources: Sources::default(),
            owner: Process::current(),
            next_sweep: params.now,
            now: params.now,
            identity: params.identity,
            locality: Locality::of_this_thread(),
            listener: accepting::listen(params.identity.id)?,
            strangers: Slab::new(),
            retries: Retries::default(),
            processes: Processes::default(),
            poller: Poller::new().map_err(|error| Error::os("creating an epoll set", error))?,
            events: Events::with_capacity(64),
        };
        node.watch_socket(&node.listener, Key::Listener)?;
        Ok(node)
    }
}

#[allow(unsafe_code)]
// SAFETY: the only operation with memory is `pull`, which is over when the call returns, and succeeds
// only after a complete read. Lent memory is not touched here, and lending gives no right to write.
unsafe impl Transport for Node {
    fn attributes(&self) -> Attributes {
        let mut attributes = Attributes::new(MAX_MESSAGE, Duration::from_nanos(100), 20 << 30);
        attributes.rndv_get = RndvGet::WhenStalled;
        attributes.within_host = true;
        attributes
    }

    fn address(&self) -> Vec<u8> {
        self.locality.as_bytes().to_vec()
    }

    fn connect(&mut self, link: LinkId, remote: Remote<'_>, ticket: Ticket) -> Result<(), Error> {
        self.start_link(link, remote, ticket)
    }

    fn send(&mut self, link: LinkId, header: Header, payload: &[u8]) -> Result<(), Busy> {
        self.send_copy(link, header, payload)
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
        self.abort_link(link);
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> usize {
        self.poll_rings(sink)
    }

    fn tick(&mut self, now: Instant, sink: &mut dyn Sink) -> usize {
        self.now = now;
        let events = self.report(sink) + self.serve_sockets(sink);
        self.sweep();
        self.shrink_idle();
        self.sources.prune(&self.links);
        events + self.report(sink)
    }

    fn deadline(&self) -> Option<Instant> {
        let strangers = self.strangers.iter().map(|(_, stranger)| stranger.deadline);
        strangers.chain(self.retries.deadline(self.now)).chain(self.grown.deadline()).min()
    }

    fn arm(&mut self) -> Result<(), Busy> {
        self.fall_asleep()
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.poller.as_fd())
    }

    unsafe fn expose(&mut self, link: LinkId, source: NonNull<[u8]>) -> Option<Rkey> {
        self.links.get_mut(link)?.expose(source)
    }

    fn reach(&mut self, link: LinkId, key: &[u8]) -> Reach {
        let process = self.links.get(link).and_then(|state| state.process);
        let owner = process.map(|id| Owner::Other(self.processes.get_mut(id).pid));
        owner.map_or(Reach::Messages, |owner| window::reach(owner, key))
    }

    fn fallback(&mut self, link: LinkId) -> Option<String> {
        self.fallback_of(link)
    }

    fn revoke(&mut self, link: LinkId, loan: Rkey) {
        if let Some(state) = self.links.get_mut(link) {
            state.revoke(loan);
        }
    }

    unsafe fn rndv_get(
        &mut self,
        link: LinkId,
        loan: Rkey,
        offset: usize,
        target: NonNull<[u8]>,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller keeps `target` writable.
        let result = unsafe { self.read_loan(link, loan, offset, target) }?;
        self.reports.push_back(Report::Completed(link, token, result));
        Ok(())
    }
}
