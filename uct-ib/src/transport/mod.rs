//! One worker's [`Transport`](uct_api::Transport): all of it that is the same for RC, UD and DC.
//!
//! All its QPs complete on one CQ. So a disconnect request, which comes as a datagram, is seen after the
//! messages that its sender had flushed, whichever QP brought those.

mod disconnect;
mod events;
mod handshake;
mod health;
mod listeners;
mod polling;
mod private_data;
mod retry;
mod sending;
mod zcopy;

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::time::Instant;

use uct_api::BufferDesc;
use uct_api::{
    Attributes, Busy, ConnectionManager, DeviceAtomic, Error, Header, Identity, LinkId, LinkMap,
    Params, Path, Reach, Refusal, Remote, RemoteAddress, Rkey, Sink, Slot, Ticket, Token,
};
use zerocopy::IntoBytes;

use self::disconnect::Disconnects;
use self::handshake::DuplicateTable;
use self::health::Monitor;
use self::listeners::Listeners;
pub(crate) use self::retry::Retry;
use self::retry::TimerQueue;
use self::sending::Gathering;
pub(crate) use self::sending::Held;
use crate::ah_cache::AhCache;
use crate::keyed::Keyed;
use crate::ops::{Iface, Links, RkeyEnd, Time, Timeout, Transfer, TransportOps, UdQp};
use crate::ud_qp::SENDS;
use crate::verbs::{Atomicity, Verbs};
use crate::wire::{Address, MAX_WIREUP, RECORD, WindowKey};
use crate::wireup_queue::WireupQueue;
use crate::{AtomicMode, Rdma};

pub(crate) struct IbTransport<V: Verbs, C: TransportOps<V>> {
    // In this order, so that QPs go before the buffers and the AHs that they use.
    links: Links<V, C::State>,
    ops: C,
    listeners: Listeners<V>,
    disconnects: Disconnects<V>,
    iface: Iface<V>,
    duplicates: DuplicateTable,
    timers: TimerQueue,
    gathering: Gathering,
    monitor: Monitor,
    /// The longest payload of the transport's packets.
    max_packet: usize,
    identity: Identity,
    address: Address,
    opened: Instant,
}

impl<V: Verbs, C: TransportOps<V>> IbTransport<V, C> {
    pub(crate) fn new(component: &Rdma<V, C>, params: &Params) -> Result<Self, Error> {
        let device = component.device.clone();
        let needs = C::needs(device.verbs().port(), component.receives());
        let cq_entries = SENDS as u32 + needs.datagram_receives + needs.completions;
        // SAFETY: the transport owns the CQ and all that is made for it, and is used through `&mut`.
        let cq = unsafe { device.verbs().create_lone_cq(cq_entries) }?;
        let size = needs.datagram.max(MAX_WIREUP);
        let hasher = Keyed(params.seed);
        let ud_qp = UdQp::new(&device, &cq, size, needs.datagram_receives)?;
        let address = Address::new(device.verbs().port(), C::CODE, ud_qp.number());
        let mut iface = Iface {
            ud_qp,
            wireup: WireupQueue::new(C::CODE, address.ud_address()),
            ahs: AhCache::new(hasher),
            cq,
            device,
            events: VecDeque::new(),
            fatal: None,
            now: Time::START,
            timeout: Timeout::of_keepalive(params.keepalive),
            // Two transports of one worker get the same seed.
            secret: (Keyed(params.seed ^ u64::from(C::CODE)), 0),
            reported: 0,
            polled: 0,
            cq_entries,
        };
        let ops = C::new(&mut iface, component.receives())?;
        Ok(Self {
            links: Links(LinkMap::default()),
            max_packet: ops.attributes(&iface).max_message,
            ops,
            listeners: Listeners::new(component.manages),
            disconnects: Disconnects::new(hasher),
            iface,
            duplicates: DuplicateTable::new(hasher),
            timers: TimerQueue::default(),
            gathering: Gathering::default(),
            monitor: Monitor::default(),
            identity: params.identity,
            address,
            opened: params.now,
        })
    }

    fn end_rkey(&mut self, link: LinkId, rkey: Rkey, how: RkeyEnd) -> bool {
        self.links.get(link).is_none_or(|link| self.ops.end_rkey(&mut self.iface, link, rkey, how))
    }

    /// # Safety
    /// As [`TransportOps::transfer`].
    #[inline]
    unsafe fn transfer(
        &mut self,
        link: LinkId,
        transfer: Transfer,
        buffer: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        if !C::RELIABLE || buffer.contiguous().is_none() {
            return Err(Refusal::Unsupported);
        }
        let link = self.links.open(link).ok_or(Busy)?;
        // SAFETY: the caller's promise.
        unsafe { self.ops.transfer(&mut self.iface, link, transfer, buffer, token) }
    }
}

// SAFETY: only `C` touches the memory of operations, and it has promised the same. The drop destroys all
// QPs.
unsafe impl<V: Verbs, C: TransportOps<V>> uct_api::Transport for IbTransport<V, C> {
    fn attributes(&self) -> Attributes {
        let mut attributes = self.ops.attributes(&self.iface);
        attributes.max_message = self.max_packet - RECORD;
        attributes.needs_keepalive = true;
        attributes.prefers_device_atomics = self.iface.device.atomic_mode() == AtomicMode::Device;
        attributes
    }

    fn address(&self) -> Vec<u8> {
        self.address.as_bytes().to_vec()
    }

    fn paths(&mut self, remote: Remote<'_>) -> Result<Vec<Path>, Error> {
        let (peer, verbs) = (self.address.resolve(remote.address)?, self.iface.verbs());
        verbs.check_route(peer.ud_address().location())?;
        Ok(vec![Path::new(remote.address.to_vec(), peer.bandwidth().min(verbs.port().bandwidth))])
    }

    fn connect(&mut self, link: LinkId, remote: Remote<'_>, ticket: Ticket) -> Result<(), Error> {
        self.start_connect(link, remote, ticket)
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
        self.ops.reserve(&mut self.iface, link, len.div_ceil(self.max_packet - RECORD))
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
        std::mem::take(&mut self.iface.reported)
    }

    fn tick(&mut self, now: Instant, sink: &mut dyn Sink) -> usize {
        self.iface.now =
            self.iface.now.max(Time::START + now.saturating_duration_since(self.opened));
        self.do_slow_work(sink);
        std::mem::take(&mut self.iface.reported)
    }

    fn deadline(&self) -> Option<Instant> {
        let due = self.timers.next_due().min(self.ops.deadline()).min(self.monitor.next_due());
        (due != Time::NEVER).then(|| self.opened + (due - Time::START))
    }

    fn arm(&mut self) -> Result<(), Busy> {
        self.prepare_to_sleep()
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.iface.verbs().event_fd(&self.iface.cq))
    }

    fn be_patient(&mut self, link: LinkId) {
        if let Some(link) = self.links.get(link) {
            link.is_patient = true;
        }
    }

    fn keepalive(&mut self, link: LinkId, _: Instant) {
        self.ping(link);
    }

    unsafe fn send_zcopy(
        &mut self,
        link: LinkId,
        header: Header,
        source: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        if C::RELIABLE {
            // SAFETY: the caller's promise.
            return unsafe { self.start_zcopy(link, header, source, token) };
        }
        source.contiguous().ok_or(Refusal::Unsupported)?;
        self.push_held(link)?;
        let link = self.links.open(link).ok_or(Busy)?;
        // SAFETY: the caller's promise.
        unsafe { self.ops.send_zcopy(&mut self.iface, link, header, source, token) }
    }

    unsafe fn expose(&mut self, link: LinkId, source: BufferDesc) -> Option<Rkey> {
        source.contiguous()?;
        let link = self.links.alive(link)?;
        // SAFETY: the caller's promise.
        unsafe { self.ops.expose(&mut self.iface, link, source) }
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
        rkey: Rkey,
        offset: usize,
        target: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(link, Transfer::RndvGet(rkey, offset), target, token) }
    }

    fn reach(&mut self, link: LinkId, key: &[u8]) -> Reach {
        let atomics = self.iface.verbs().port().atomicity != Atomicity::None
            && self.iface.device.atomic_mode() != AtomicMode::Cpu;
        let peer = self.links.get(link).and_then(|link| link.peer.as_ref()).filter(|_| C::RELIABLE);
        peer.map_or(Reach::Messages, |peer| WindowKey::reach(key, peer.location(), atomics))
    }

    unsafe fn put(
        &mut self,
        link: LinkId,
        source: BufferDesc,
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
        target: BufferDesc,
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
        unsafe { self.transfer(link, Transfer::Atomic(at, operation), old.into(), token) }
    }

    fn manager(&mut self) -> Option<&mut dyn ConnectionManager> {
        self.listeners.is_enabled().then_some(self as _)
    }
}
