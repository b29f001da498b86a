//! The carrier for queue pairs that the device makes reliable: RC and DC.
//!
//! # Errors
//!
//! A queue pair serves one link for as long as it has requests. So a failure has one owner, and the
//! requests that it flushes, which may or may not have run, are all that link's.

mod access;
mod completing;
mod credit;
mod exposure;
mod ledger;
mod loans;
mod packets;
mod posting;
mod pulls;
mod queues;
mod srq;

use std::collections::VecDeque;
use std::fmt;
use std::ptr::NonNull;
use std::time::Duration;

pub use queues::{DEPTH, Path, Purpose, QueueTerms, Queues, retries};
use slab::Slab;
use uct_api::{Attributes, Busy, Error, LinkId, Refusal, Rkey, RndvGet, Sink, Slot, Token};
use zerocopy::little_endian::U16;
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use self::credit::{Granter, MAX_CREDIT, Requester, RxCredit, TxCredit, Update};
use self::ledger::{ENTRIES, Ledger, List};
use self::loans::{Loans, Tables};
use self::packets::{BUFFER, MAX_PACKET};
use self::posting::{FAIR_SHARE, Wants};
use self::pulls::Pulling;
use crate::Mishap;
use crate::carrier::{
    Backlog, Carrier, Frame, Hub, Needs, Peer, ReceiveBuffers, Terms, Time, Transfer,
};
use crate::pool::Pool;
use crate::request_id::Queue;
use crate::verbs::{Completion, Port, Verbs};

/// How long the packets of a link that has ended may still arrive.
const QUARANTINE: Duration = Duration::from_millis(4);

/// [`Terms`], as this carrier reads them.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Offer {
    queue: QueueTerms,
    tables: Tables,
    window: U16,
    mtu: U16,
    reads: u8,
    unused: [u8; 3],
}

/// A flush that waits for the link's first `requests` requests, which carry its first `packets` packets.
#[derive(Debug)]
struct Flush {
    token: Token,
    requests: u16,
    packets: u16,
}

/// What a [`Reliable`] carrier keeps for a link.
#[derive(Debug)]
pub struct State<Seat> {
    seat: Seat,
    list: List,
    /// How many of the newest requests are not signalled.
    unsignalled: u8,
    /// Whether a post has failed, so that some of the requests will never complete.
    unsure: bool,
    stopping: bool,
    wants: Wants,
    /// How many requests it may have while the ledger or the pool is crowded.
    share: u8,
    tx: TxCredit,
    rx: RxCredit,
    loans: u16,
    /// Where the peer keeps the state of its loans.
    tables: Tables,
    #[expect(clippy::box_collection, reason = "most links have none, and there may be millions")]
    flushes: Option<Box<VecDeque<Flush>>>,
}

type Link<V, X> = crate::carrier::Link<V, State<X>>;
type Links<V, X> = crate::carrier::Links<V, State<X>>;

/// The carrier, on the queue pairs of `Q`.
pub struct Reliable<V: Verbs, Q> {
    // First, so that queue pairs go before the memory that they use.
    queues: Q,
    granter: Granter<V>,
    requester: Requester,
    /// The credits of ended links, each until a time has come and a backlog is polled.
    quarantine: VecDeque<(Time, Backlog, usize)>,
    ledger: Ledger<V>,
    pool: Pool<V>,
    loans: Loans<V>,
    pulls: Slab<Pulling<V>>,
    /// The sum of all links' `unsignalled`.
    unsignalled: usize,
    /// Links that wait for entries of the ledger or for buffers, each with how many.
    starved: VecDeque<(LinkId, usize)>,
}

// SAFETY: an access's memory is in requests only while their last entry is in the ledger, and its token
// completes when that is taken out: after its completion, or after its queue pair was destroyed. Lent
// memory is only readable, and only until its loan ends: see `loans` and `pulls`.
unsafe impl<V: Verbs, Q: Queues<V>> Carrier<V> for Reliable<V, Q> {
    type State = State<Q::Seat>;

    const NAME: &'static str = Q::NAME;
    const CODE: u8 = Q::CODE;
    const REACHES_MEMORY: bool = true;
    const PROBES_DEVICE: bool = true;

    fn needs(_: &Port, receives: ReceiveBuffers) -> Needs {
        Needs {
            datagram: 0,
            datagram_receives: 256,
            completions: ENTRIES as u32 + 2 * receives.budget,
        }
    }

    fn new(hub: &mut Hub<V>, receives: ReceiveBuffers) -> Result<Self, Error> {
        let (granter, mut pool) = (Granter::new(hub, receives)?, Pool::new(BUFFER));
        pool.grow(hub.device())?;
        let loans = Loans::new(hub.device())?;
        let queues = Q::new(hub, &granter.srq.queue)?;
        let (ledger, starved) = (Ledger::new(), VecDeque::new());
        Ok(Self {
            queues,
            granter,
            requester: Requester::default(),
            quarantine: VecDeque::new(),
            ledger,
            pool,
            loans,
            pulls: Slab::new(),
            unsignalled: 0,
            starved,
        })
    }

    fn attributes(&self, hub: &Hub<V>) -> Attributes {
        let mut attributes = Attributes::new(MAX_PACKET, Q::LATENCY, hub.verbs().port().bandwidth);
        attributes.rndv_get = RndvGet::Always;
        attributes
    }

    fn open(&mut self, hub: &mut Hub<V>) -> Result<(Self::State, Terms), Error> {
        let (seat, queue) = self.queues.open(hub, &self.granter.srq.queue)?;
        let port = hub.verbs().port();
        let offer = Offer {
            queue,
            tables: self.loans.tables(),
            window: 0.into(),
            mtu: port.mtu.into(),
            reads: port.max_reads,
            unused: [0; 3],
        };
        let state = State {
            seat,
            list: List::default(),
            unsignalled: 0,
            unsure: false,
            stopping: false,
            wants: Wants::empty(),
            share: FAIR_SHARE,
            tx: TxCredit::default(),
            rx: RxCredit::default(),
            loans: 0,
            tables: Tables::default(),
            flushes: None,
        };
        Ok((state, transmute!(offer)))
    }

    fn amend_terms(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        terms: Terms,
    ) -> Terms {
        let window = self.granter.first_window(hub, link).into();
        transmute!(Offer { window, ..transmute!(terms) })
    }

    fn establish(
        &mut self,
        hub: &mut Hub<V>,
        state: &mut Self::State,
        peer: &Peer<V>,
        terms: &Terms,
    ) -> Result<(), Error> {
        let offer: Offer = transmute!(*terms);
        let (peer_mtu, window) = (offer.mtu.get(), offer.window.get());
        if !matches!(peer_mtu, 256 | 512 | 1024 | 2048 | 4096) || window > MAX_CREDIT {
            return Err(Error::protocol("the peer's terms for the link make no sense"));
        }
        state.tx.add(window);
        state.tables = offer.tables;
        let path = Path { peer_mtu, retries: retries(hub, offer.reads) };
        self.queues.establish(hub, &mut state.seat, peer, offer.queue, path)
    }

    #[inline(always)]
    fn send(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        frame: Frame,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.send_packet(hub, link, frame, capacity, fill)
    }

    #[inline]
    fn check_credit(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>) -> Result<(), Busy> {
        self.requester.check(hub, link, 1)
    }

    fn on_credit(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>, body: &[u8]) {
        let Ok(update) = Update::read_from_bytes(body) else { return hub.note(Mishap::Malformed) };
        self.requester.on_update(hub, link, &update);
        self.granter.on_update(hub, link, &update);
    }

    fn reserve(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        packets: usize,
    ) -> Result<(), Busy> {
        self.reserve_packets(hub, link, packets)
    }

    fn flush(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>, token: Token) {
        if link.state.list.len() == 0 {
            return hub.complete(link.id, token, Ok(()));
        }
        self.signal_tail(hub, link);
        let State { list, tx, flushes, .. } = &mut link.state;
        let flush = Flush { token, requests: list.added, packets: tx.sent };
        flushes.get_or_insert_default().push_back(flush);
    }

    fn keepalive(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>) {
        self.send_probe(hub, link);
    }

    fn last_word(&self, state: &Self::State) -> u32 {
        state.rx.received.into()
    }

    fn hear_last_word(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>, word: u32) {
        // The reset may have overtaken the device's last acknowledgement.
        let sent = link.state.tx.sent;
        let lost = sent.wrapping_sub(word as u16);
        link.state
            .finish_flushes(hub, link.id, Ok(()), |flush| sent.wrapping_sub(flush.packets) >= lost);
    }

    fn stop(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>) {
        let credits = Granter::<V>::stop(&mut link.state.rx);
        if credits > 0 {
            self.quarantine.push_back((hub.now() + QUARANTINE, hub.backlog(), credits));
        }
        self.start_to_drain(hub, link);
    }

    fn halt(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>) {
        self.drain_by_force(hub, link);
    }

    fn close(&mut self) {
        self.queues.close();
    }

    #[inline]
    fn on_completion(
        &mut self,
        hub: &mut Hub<V>,
        links: &mut Links<V, Q::Seat>,
        completion: &Completion,
        sink: &mut dyn Sink,
    ) {
        match Queue::of(completion.id) {
            (Queue::ReliableReceive, index) => self.on_packet(hub, links, index, completion, sink),
            (_, number) => self.on_sent(hub, links, number, completion.status),
        }
    }

    #[inline]
    fn catch_up(&mut self, hub: &mut Hub<V>, links: &mut Links<V, Q::Seat>) {
        self.granter.catch_up(hub, links);
        if self.is_behind(hub) {
            self.wake_waiters(hub, links);
        }
    }

    #[inline]
    fn is_behind(&mut self, hub: &mut Hub<V>) -> bool {
        self.queues.turns() > 0 || self.can_wake_starved(hub)
    }

    fn tick(&mut self, hub: &mut Hub<V>, links: &mut Links<V, Q::Seat>) {
        self.pool.tick();
        while let Some(&(due, backlog, credits)) = self.quarantine.front()
            && due <= hub.now()
            && hub.has_polled(backlog)
        {
            self.granter.release(credits);
            self.quarantine.pop_front();
        }
        self.granter.tick(hub, links);
        self.requester.tick(hub, links);
        self.queues.tick(hub);
        self.reclaim_tails(hub, links);
    }

    fn deadline(&self) -> Time {
        let release = self.quarantine.front().map_or(Time::NEVER, |next| next.0);
        self.queues
            .deadline()
            .min(self.granter.deadline())
            .min(self.requester.deadline())
            .min(release)
    }

    unsafe fn transfer(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        transfer: Transfer,
        buffer: NonNull<[u8]>,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        unsafe { self.start_access(hub, link, transfer, buffer, token) }
    }

    unsafe fn expose(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        source: NonNull<[u8]>,
    ) -> Option<Rkey> {
        // SAFETY: the caller's promise. A link that ends settles its loans.
        let loan = unsafe { self.loans.expose(hub.device(), link.id, source) }?;
        link.state.loans += 1;
        Some(loan)
    }

    fn revoke(&mut self, hub: &mut Hub<V>, loan: Rkey) {
        self.loans.revoke(hub.device(), loan);
    }

    fn try_revoke(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>, loan: Rkey) -> bool {
        let revoked = self.loans.try_revoke(hub.device(), loan);
        if !revoked && link.is_open() {
            self.give_notice(hub, link, loan);
        }
        revoked
    }

    fn release(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>, loan: Rkey) {
        if link.state.loans > 0 && self.loans.release(hub.device(), loan) {
            link.state.loans -= 1;
        }
    }
}

impl<V: Verbs, Q: Queues<V>> fmt::Debug for Reliable<V, Q> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(Q::NAME).field("requests", &self.ledger.len()).finish_non_exhaustive()
    }
}
