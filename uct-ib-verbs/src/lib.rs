//! [`Verbs`] on a real device, through the system's libibverbs, librdmacm and libmlx5.
//!
//! [`ports`] lists what there is, and [`Card::open`] opens one. Each card has a device context and a
//! protection domain of its own. Nothing has run on a card: only on Soft-RoCE, and on the real
//! libmlx5 above a mock kernel and card.
//!
//! On RoCE, making an AH or connecting a QP waits while the kernel finds the peer's
//! Ethernet address. A DCT has no way back to the error or the reset state, and must be dropped.
//!
//! ```
//! use uct_ib_verbs::{Addressing, Card};
//!
//! match uct_ib_verbs::ports() {
//!     Err(absent) => println!("{absent}"),
//!     Ok(ports) => {
//!         for port in ports.iter().filter(|port| port.usable.is_ok()) {
//!             println!("{:?}", Card::open(&port.name, &Addressing::default()));
//!         }
//!     }
//! }
//! ```

mod addressing;
mod cm;
mod context;
mod cq;
mod dc;
mod device;
mod discovery;
mod events;
mod handle;
mod limits;
mod memory;
mod post;
mod qp;
mod routing;
mod transition;
mod tuning;
mod window;

use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, PoisonError};

pub use addressing::Addressing;
pub use cm::CardCm;
pub use cq::Cq;
use cq::Sharing;
use device::Device;
pub use discovery::{PortInfo, ports};
pub use memory::{Ah, Mr};
pub use qp::{Qp, Srq};
pub use tuning::Tuning;
pub use uct_api::Error;
pub use uct_ib::verbs;
use uct_ib::verbs::{
    Access, Completion, Health, Keys, Location, Port, QpNumber, QpSpec, RecvRequest, RemoteKey,
    SendRequest, Span, Transition, Verbs,
};
use window::Binder;
pub use window::Mw;

/// One open port of an HCA.
#[doc(alias = "HCA")]
#[derive(Debug)]
pub struct Card {
    device: Arc<Device>,
    port: Port,
    /// Made by the first bind, and again after a failure.
    binder: Mutex<Option<Binder>>,
}

impl Card {
    /// Opens the first usable port, with the default addressing.
    ///
    /// # Errors
    /// If there is no such port, or it cannot be used.
    pub fn first() -> Result<Self, Error> {
        let ports = ports()?;
        let port = ports.iter().find(|port| port.usable.is_ok()).or(ports.first());
        Self::open(port.map_or("", |port| &port.name), &Addressing::default())
    }

    /// Opens a port by the name that [`ports`] gives it, such as `mlx5_0:1`.
    ///
    /// # Errors
    /// If there is no such port, or it cannot be used.
    pub fn open(name: &str, addressing: &Addressing) -> Result<Self, Error> {
        Self::open_tuned(name, addressing, Tuning::default())
    }

    /// The same, with other choices than the defaults.
    ///
    /// # Errors
    /// If there is no such port, or it cannot be used.
    pub fn open_tuned(name: &str, addressing: &Addressing, tuning: Tuning) -> Result<Self, Error> {
        let (device, mut port) = Device::open(name, addressing, tuning)?;
        let device = Arc::new(device);
        port.has_dc = tuning.probes_dc && dc::is_present(&device);
        Ok(Self { device, port, binder: Mutex::new(None) })
    }

    /// # Safety
    /// As [`Binder::bind`].
    unsafe fn rebind(
        &self,
        window: &mut Mw,
        region: &Mr,
        span: Option<Span>,
    ) -> Result<RemoteKey, Error> {
        let mut kept = self.binder.lock().unwrap_or_else(PoisonError::into_inner);
        let mut binder = kept.take().map_or_else(|| Binder::new(&self.device), Ok)?;
        // SAFETY: the caller's promise.
        let key = unsafe { binder.bind(window, region, span) }?;
        *kept = Some(binder);
        Ok(key)
    }
}

// SAFETY: these are the rules of verbs. Where the driver fails to destroy an object, its drop stops it
// by other means: see `Qp`, `Mr` and `Mw`.
unsafe impl Verbs for Card {
    type Mr = Mr;
    type Mw = Mw;
    type Ah = Ah;
    type Cq = Cq;
    type Srq = Srq;
    type Qp = Qp;
    type RdmaCm = CardCm;

    #[inline]
    fn port(&self) -> &Port {
        &self.port
    }

    unsafe fn register(&self, span: Span, access: Access) -> Result<(Mr, Keys), Error> {
        // SAFETY: the caller's promise is the same.
        unsafe { Mr::new(&self.device, span, access) }
    }

    fn create_mw(&self) -> Result<Mw, Error> {
        Mw::new(&self.device)
    }

    unsafe fn bind(&self, window: &mut Mw, region: &Mr, span: Span) -> Result<RemoteKey, Error> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.rebind(window, region, Some(span)) }
    }

    unsafe fn unbind(&self, window: &mut Mw, region: &Mr) -> Result<(), Error> {
        // SAFETY: both are of this device, since one is bound to the other, and nothing is opened.
        unsafe { self.rebind(window, region, None) }.map(drop)
    }

    fn check_route(&self, to: Location) -> Result<(), Error> {
        self.device.source.path_to(to)?;
        let no_route = Error::new(
            uct_api::ErrorKind::Unreachable,
            "the RoCE port's interface has no route to the peer's port",
        );
        self.device
            .routes
            .as_ref()
            .is_none_or(|routes| routes.lead_to(to.gid.ip()))
            .then_some(())
            .ok_or(no_route)
    }

    fn create_ah(&self, to: Location) -> Result<Ah, Error> {
        Ah::new(&self.device, to)
    }

    fn create_cq(&self, entries: u32) -> Result<Cq, Error> {
        Cq::new(&self.device, entries, Sharing::Threads)
    }

    unsafe fn create_lone_cq(&self, entries: u32) -> Result<Cq, Error> {
        Cq::new(&self.device, entries, Sharing::None)
    }

    fn create_srq(&self, cq: &Cq, entries: u32) -> Result<Srq, Error> {
        Srq::new(cq, entries)
    }

    fn create_qp(&self, cq: &Cq, spec: QpSpec<'_, Srq>) -> Result<Qp, Error> {
        match spec {
            QpSpec::Dci { .. } | QpSpec::Dct { .. } if !self.port.has_dc => {
                Err(dc::why_absent(&self.device))
            }
            spec => Qp::new(cq, spec),
        }
    }

    #[inline]
    fn qp_number(&self, qp: &Qp) -> QpNumber {
        qp.number()
    }

    #[inline]
    fn max_inline(&self, qp: &Qp) -> usize {
        qp.max_inline()
    }

    fn modify(&self, qp: &mut Qp, to: Transition) -> Result<(), Error> {
        qp.modify(to)
    }

    fn has_left_srq(&self, qp: &Qp) -> bool {
        !self.device.reports_last_wqe || self.device.events.has_reached_last_wqe(qp.number())
    }

    #[inline]
    unsafe fn post_send(&self, qp: &mut Qp, requests: &[SendRequest<'_, Ah>]) -> Result<(), Error> {
        // SAFETY: the caller's promise is the same.
        unsafe { post::sends(qp, requests) }
    }

    #[inline]
    unsafe fn post_recv(&self, qp: &mut Qp, requests: &[RecvRequest]) -> Result<(), Error> {
        // SAFETY: the caller's promise is the same.
        unsafe { post::receives(qp, requests) }
    }

    #[inline]
    unsafe fn post_shared_recv(&self, srq: &mut Srq, requests: &[RecvRequest]) -> usize {
        // SAFETY: the caller's promise is the same.
        unsafe { post::shared_receives(srq, requests) }
    }

    #[inline]
    fn poll<'r>(
        &self,
        cq: &mut Cq,
        room: &'r mut [MaybeUninit<Completion>],
    ) -> Result<&'r [Completion], Error> {
        cq.poll(room)
    }

    fn pause(&self) {
        std::thread::sleep(std::time::Duration::from_micros(50));
    }

    fn arm(&self, cq: &mut Cq) -> Result<(), Error> {
        cq.arm()
    }

    fn event_fd<'c>(&self, cq: &'c Cq) -> BorrowedFd<'c> {
        cq.event_fd()
    }

    fn take_events(&self, cq: &mut Cq) -> Health {
        cq.take_events()
    }

    fn create_cm(&self, cq: &Cq) -> Result<CardCm, Error> {
        CardCm::new(cq.poller())
    }
}
