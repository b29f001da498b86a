//! One worker's transport: what is the same for every carrier.
//!
//! All its queue pairs complete on one queue. So a reset, which comes as a datagram, is seen after the
//! messages that its sender had flushed, whichever queue pair brought those.

mod calls;
mod ending;
mod errand;
mod handshake;
mod health;
mod polling;
mod sending;
mod text;

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::time::Instant;

use uct_api::{Attributes, Busy, ConnectionManager, DeviceAtomic, Error, Header, Identity, LinkId};
use uct_api::{
    LinkMap, Params, Reach, Refusal, Remote, RemoteAddress, Rkey, Sink, Slot, Ticket, Token,
};
use zerocopy::IntoBytes;

use self::calls::Calls;
use self::ending::Farewells;
use self::errand::Agenda;
pub(crate) use self::errand::Errand;
use self::handshake::Acquaintances;
use self::health::Watch;
use self::sending::Gathering;
pub(crate) use self::sending::Held;
use crate::Rdma;
use crate::carrier::{Carrier, Channel, Hub, Links, Patience, RkeyEnd, Time, Transfer};
use crate::channel::SENDS;
use crate::keyed::Keyed;
use crate::mail::Mail;
use crate::routes::Routes;
use crate::verbs::{Atomicity, Verbs};
use crate::wire::{Address, LETTER, RECORD, WindowKey};

pub(crate) struct Node<V: Verbs, C: Carrier<V>> {
    // In this order, so that queue pairs go before the buffers and the address handles that they use.
    links: Links<V, C::State>,
    carrier: C,
    calls: Calls<V>,
    farewells: Farewells<V>,
    hub: Hub<V>,
    acquaintances: Acquaintances,
    agenda: Agenda,
    gathering: Gathering,
    watch: Watch,
    /// The longest payload of the carrier's packets.
    max_packet: usize,
    identity: Identity,
    address: Address,
    opened: Instant,
}

impl<V: Verbs, C: Carrier<V>> Node<V, C> {
    pub(crate) fn new(component: &Rdma<V, C>, params: &Params) -> Result<Self, Error> {
        let device = component.device.clone();
        let needs = C::needs(device.verbs().port(), component.receives());
        let cq_entries = SENDS as u32 + needs.datagram_receives + needs.completions;
        // SAFETY: the node owns the queue and all that is made for it, and is used through `&mut`.
        let cq = unsafe { device.verbs().create_lone_cq(cq_entries) }?;
        let size = needs.datagram.max(LETTER);
        let hasher = Keyed(params.seed);
        let channel = Channel::new(&device, &cq, size, needs.datagram_receives)?;
        let address = Address::new(device.verbs().port(), C::CODE, channel.number());
        let mut hub = Hub {
            channel,
            mail: Mail::new(C::CODE, address.mailbox()),
            routes: Routes::new(hasher),
            cq,
            device,
            events: VecDeque::new(),
            fatal: None,
            now: Time::START,
            patience: Patience::of_keepalive(params.keepalive),
            // Two transports of one worker get the same seed.
            secret: (Keyed(params.seed ^ u64::from(C::CODE)), 0),
            reported: 0,
            polled: 0,
            cq_entries,
        };
        let carrier = C::new(&mut hub, component.receives())?;
        Ok(Self {
            links: Links(LinkMap::default()),
            max_packet: carrier.attributes(&hub).max_message,
            carrier,
            calls: Calls::new(component.manages),
            farewells: Farewells::new(hasher),
            hub,
            acquaintances: Acquaintances::new(hasher),
            agenda: Agenda::default(),
            gathering: Gathering::default(),
            watch: Watch::default(),
            identity: params.identity,
            address,
            opened: params.now,
        })
    }

    fn end_rkey(&mut self, link: LinkId, rkey: Rkey, how: RkeyEnd) -> bool {
        self.links
            .get(link)
            .is_none_or(|link| self.carrier.end_rkey(&mut self.hub, link, rkey, how))
    }

    /// # Safety
    /// As [`Carrier::transfer`].
    #[inline]
    unsafe fn transfer(
        &mut self,
        link: LinkId,
        transfer: Transfer,
        buffer: NonNull<[u8]>,
        token: Token,
    ) -> Result<(), Refusal> {
        if !C::RELIABLE {
            return Err(Refusal::Unsupported);
        }
        let link = self.links.open(link).ok_or(Busy)?;
        // SAFETY: the caller's promise.
        unsafe { self.carrier.transfer(&mut self.hub, link, transfer, buffer, token) }
    }
}

// SAFETY: only the carrier touches the memory of operations, and it has promised the same. The drop of a
// node destroys all queue pairs.
unsafe impl<V: Verbs, C: Carrier<V>> uct_api::Transport for Node<V, C> {
    fn attributes(&self) -> Attributes {
        let mut attributes = self.carrier.attributes(&self.hub);
        (attributes.max_message, attributes.needs_keepalive) = (self.max_packet - RECORD, true);
        attributes
    }

    fn address(&self) -> Vec<u8> {
        self.address.as_bytes().to_vec()
    }

    fn connect(&mut self, link: LinkId, remote: Remote<'_>, ticket: Ticket) -> Result<(), Error> {
        self.introduce(link, remote, ticket)
    }

    fn send(&mut self, link: LinkId, header: Header, payload: &[u8]) -> Result<(), Busy> {
        if self.join_bundle(link, header, payload) {
            Ok(())
        } else {
            self.send_copy(link, header, payload)
        }
    }

    fn send_with(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.send_message(link, header, capacity, fill)
    }

    fn reserve(&mut self, link: LinkId, len: usize) -> Result<(), Busy> {
        self.push_held(link)?;
        let link = self.links.open(link).ok_or(Busy)?;
        self.carrier.reserve(&mut self.hub, link, len.div_ceil(self.max_packet - RECORD))
    }

    fn before_exit(&mut self) {
        self.end_all_links();
    }

    fn flush(&mut self, link: LinkId, token: Token) {
        self.start_flush(link, token);
    }

    fn abort(&mut self, link: LinkId) {
        self.abort_link(link);
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> usize {
        self.poll_once(sink);
        std::mem::take(&mut self.hub.reported)
    }

    fn tick(&mut self, now: Instant, sink: &mut dyn Sink) -> usize {
        self.hub.now = self.hub.now.max(Time::START + now.saturating_duration_since(self.opened));
        self.do_slow_work(sink);
        std::mem::take(&mut self.hub.reported)
    }

    fn deadline(&self) -> Option<Instant> {
        let due = self.agenda.next_due().min(self.carrier.deadline()).min(self.watch.next_due());
        (due != Time::NEVER).then(|| self.opened + (due - Time::START))
    }

    fn arm(&mut self) -> Result<(), Busy> {
        self.prepare_to_sleep()
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.hub.verbs().event_fd(&self.hub.cq))
    }

    fn keepalive(&mut self, link: LinkId, _: Instant) {
        self.ping(link);
    }

    unsafe fn send_zcopy(
        &mut self,
        link: LinkId,
        header: Header,
        source: NonNull<[u8]>,
        token: Token,
    ) -> Result<(), Refusal> {
        self.push_held(link)?;
        let link = self.links.open(link).ok_or(Busy)?;
        // SAFETY: the caller's promise.
        unsafe { self.carrier.send_zcopy(&mut self.hub, link, header, source, token) }
    }

    unsafe fn expose(&mut self, link: LinkId, source: NonNull<[u8]>) -> Option<Rkey> {
        let link = self.links.alive(link)?;
        // SAFETY: the caller's promise.
        unsafe { self.carrier.expose(&mut self.hub, link, source) }
    }

    fn revoke(&mut self, link: LinkId, rkey: Rkey) {
        self.end_rkey(link, rkey, RkeyEnd::Revoke);
    }

    fn try_revoke(&mut self, link: LinkId, rkey: Rkey) -> bool {
        self.end_rkey(link, rkey, RkeyEnd::TryRevoke)
    }

    fn release(&mut self, link: LinkId, rkey: Rkey) {
        self.end_rkey(link, rkey, RkeyEnd::Release);
    }

    unsafe fn rndv_get(
        &mut self,
        link: LinkId,
        loan: Rkey,
        offset: usize,
        target: NonNull<[u8]>,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(link, Transfer::Pull(loan, offset), target, token) }
    }

    fn reach(&mut self, _: LinkId, key: &[u8]) -> Reach {
        let atomics = self.hub.verbs().port().atomicity != Atomicity::None;
        if C::RELIABLE { WindowKey::reach(key, atomics) } else { Reach::Messages }
    }

    unsafe fn put(
        &mut self,
        link: LinkId,
        source: NonNull<[u8]>,
        to: RemoteAddress,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(link, Transfer::Put(to), source, token) }
    }

    unsafe fn get(
        &mut self,
        link: LinkId,
        from: RemoteAddress,
        target: NonNull<[u8]>,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(link, Transfer::Get(from), target, token) }
    }

    unsafe fn atomic(
        &mut self,
        link: LinkId,
        at: RemoteAddress,
        operation: DeviceAtomic,
        old: NonNull<u64>,
        token: Token,
    ) -> Result<(), Refusal> {
        let old = NonNull::slice_from_raw_parts(old.cast(), size_of::<u64>());
        // SAFETY: the caller's promise.
        unsafe { self.transfer(link, Transfer::Atomic(at, operation), old, token) }
    }

    fn manager(&mut self) -> Option<&mut dyn ConnectionManager> {
        self.calls.is_enabled().then_some(self as _)
    }
}
