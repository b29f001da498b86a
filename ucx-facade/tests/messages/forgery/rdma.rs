//! The wireup datagrams and packets of RC, UD and DC, forged as they are posted to the software device.

use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::Mutex;

use uct_ib::Device;
use uct_ib::verbs::{
    Access, Completion, Health, Keys, Location, Operation, Port, QpNumber, QpSpec,
};
use uct_ib::verbs::{RecvRequest, RemoteKey, Segment, SendRequest, Span, Transition, Verbs};
use uct_ib_sim::{Ah, Audit, Cq, Fabric, Host, Mr, Mw, Qp, SimCm, Srq};
use ucx_facade::sim::Clock;
use ucx_facade::{Builder, Context, Error};

use super::{Forger, Network, seal};

/// A packet may grow to this. More could exceed the MTU, which would be our misuse of the device.
const LONGEST_GROWN: usize = 1024;

pub(super) struct Rdma {
    transport: String,
    forger: Forger,
    fabric: Audit,
    listen_at: Option<SocketAddr>,
}

impl Rdma {
    pub(super) fn new(transport: &str, forger: &Forger, clock: &Clock) -> Self {
        let fabric = Fabric::new(1, clock.clone()).audited();
        Self { transport: transport.into(), forger: forger.clone(), fabric, listen_at: None }
    }
}

impl Network for Rdma {
    fn settings(&mut self) -> Builder {
        let host = self.fabric.add_host();
        self.listen_at = Some((host.ip(), 0).into());
        let forging = Forging { host, forger: self.forger.clone(), packets: Mutex::default() };
        let cache = ucs_rcache::Builder::new(ucs_rcache::Invalidation::Host);
        // SAFETY: the software device pins no pages, so a region of it is never stale.
        let device = unsafe { Device::with_cache_unchecked(forging, cache) }.unwrap();
        let settings = Context::builder().transports(&self.transport).net_devices("lo");
        let settings = settings.connection_managers("rdmacm");
        match &*self.transport {
            "rc" => settings.component(
                uct_ib_rc::IbRc::new(device).receive_buffers(64).connection_manager(true),
            ),
            "ud" => settings.component(
                uct_ib_ud::IbUd::new(device).receive_buffers(64).connection_manager(true),
            ),
            _ => settings.component(
                uct_ib_dc::IbDc::new(device).receive_buffers(64).connection_manager(true),
            ),
        }
    }

    fn listen_at(&self) -> Option<SocketAddr> {
        self.listen_at
    }

    fn reseal(&self, entry: &mut [u8]) -> bool {
        seal(entry);
        true
    }
}

/// A host whose sends pass the forger.
#[derive(Debug)]
struct Forging {
    host: Host,
    forger: Forger,
    /// The forged packets, which the device may read at any time.
    packets: Mutex<Vec<(Mr, Vec<u8>)>>,
}

impl Forging {
    /// The segments to send in place of the request's.
    ///
    /// # Safety
    /// The request's segments must be readable.
    unsafe fn forge(&self, request: &SendRequest<'_, Ah>) -> Option<Vec<Segment>> {
        if request.operation != Operation::Send {
            return None;
        }
        let parts = request.segments.iter().map(|segment| {
            let start = std::ptr::with_exposed_provenance::<u8>(segment.address as usize);
            // SAFETY: the caller's promise.
            unsafe { std::slice::from_raw_parts(start, segment.len as usize) }
        });
        let original = parts.collect::<Vec<_>>().concat();
        let mut packet = self.forger.forge(&original)?.swap_remove(0);
        packet.truncate(original.len().max(LONGEST_GROWN));
        let (address, len) = (packet.as_ptr().expose_provenance(), packet.len());
        let Some(span) = Span::new(address, len).ok().filter(|_| len > 0) else {
            return Some(Vec::new());
        };
        // SAFETY: peers get no rights.
        let (region, keys) = unsafe { self.host.register(span, Access::empty()) }.unwrap();
        self.packets.lock().unwrap().push((region, packet));
        Some(vec![Segment { address: address as u64, len: len as u32, key: keys.local }])
    }
}

// SAFETY: the host does all the work. A forged packet is kept for as long as the device.
unsafe impl Verbs for Forging {
    type Mr = Mr;
    type Mw = Mw;
    type Ah = Ah;
    type Cq = Cq;
    type Srq = Srq;
    type Qp = Qp;
    type RdmaCm = SimCm;

    unsafe fn post_send(&self, qp: &mut Qp, requests: &[SendRequest<'_, Ah>]) -> Result<(), Error> {
        requests.iter().try_for_each(|request| {
            // SAFETY: the caller's promise, which a forged packet keeps too.
            unsafe {
                let forged = self.forge(request);
                let segments = forged.as_deref().unwrap_or(request.segments);
                let inline = request.inline && forged.is_none();
                self.host.post_send(qp, &[SendRequest { segments, inline, ..*request }])
            }
        })
    }

    fn port(&self) -> &Port {
        self.host.port()
    }

    unsafe fn register(&self, span: Span, access: Access) -> Result<(Mr, Keys), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.host.register(span, access) }
    }

    fn create_mw(&self) -> Result<Mw, Error> {
        self.host.create_mw()
    }

    unsafe fn bind(&self, window: &mut Mw, region: &Mr, span: Span) -> Result<RemoteKey, Error> {
        // SAFETY: the caller's promise.
        unsafe { self.host.bind(window, region, span) }
    }

    unsafe fn unbind(&self, window: &mut Mw, region: &Mr) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.host.unbind(window, region) }
    }

    fn create_ah(&self, to: Location) -> Result<Ah, Error> {
        self.host.create_ah(to)
    }

    fn create_cq(&self, entries: u32) -> Result<Cq, Error> {
        self.host.create_cq(entries)
    }

    fn create_srq(&self, cq: &Cq, entries: u32) -> Result<Srq, Error> {
        self.host.create_srq(cq, entries)
    }

    fn create_qp(&self, cq: &Cq, spec: QpSpec<'_, Srq>) -> Result<Qp, Error> {
        self.host.create_qp(cq, spec)
    }

    fn qp_number(&self, qp: &Qp) -> QpNumber {
        self.host.qp_number(qp)
    }

    fn max_inline(&self, qp: &Qp) -> usize {
        self.host.max_inline(qp)
    }

    fn modify(&self, qp: &mut Qp, to: Transition) -> Result<(), Error> {
        self.host.modify(qp, to)
    }

    unsafe fn post_recv(&self, qp: &mut Qp, requests: &[RecvRequest]) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.host.post_recv(qp, requests) }
    }

    unsafe fn post_shared_recv(&self, srq: &mut Srq, requests: &[RecvRequest]) -> usize {
        // SAFETY: the caller's promise.
        unsafe { self.host.post_shared_recv(srq, requests) }
    }

    fn poll<'r>(
        &self,
        cq: &mut Cq,
        room: &'r mut [MaybeUninit<Completion>],
    ) -> Result<&'r [Completion], Error> {
        self.host.poll(cq, room)
    }

    fn arm(&self, cq: &mut Cq) -> Result<(), Error> {
        self.host.arm(cq)
    }

    fn event_fd<'c>(&self, cq: &'c Cq) -> BorrowedFd<'c> {
        self.host.event_fd(cq)
    }

    fn take_events(&self, cq: &mut Cq) -> Health {
        self.host.take_events(cq)
    }

    fn create_cm(&self, cq: &Cq) -> Result<SimCm, Error> {
        self.host.create_cm(cq)
    }
}
