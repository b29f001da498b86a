//! Type 1 memory windows, and the QP that binds them.
//!
//! A bind is a work request. On a link's own QP it would wait behind sends that a stopped peer does not
//! take, and its failure would end the link. So a card has one more RC QP, connected to itself, that
//! only binds. That rules out type 2 MWs, which answer only on the QP that bound them. For the same
//! reason they could not serve DC, where reads arrive on the DCT, which has no send queue.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{ptr, thread};

use rdma_core_sys::*;
use uct_api::{Error, ErrorKind};

use crate::Mr;
use crate::device::Device;
use crate::handle::{Handle, check};
use crate::post::posted;
use crate::transition::{self, Kind};
use uct_ib::verbs::{Connection, Psn, QpNumber, RemoteKey, Retries, Span, Status, Transition};

/// How often the CQ is polled before the thread starts to yield. A card needs microseconds.
const SPINS: u32 = 4096;
const TIMEOUT: Duration = Duration::from_secs(1);

const NO_COMPLETION: Error =
    Error::new(ErrorKind::TimedOut, "the device does not complete the bind of a memory window");

/// A memory window of a [`Card`](crate::Card).
///
/// If the driver refuses to drop it, the whole card is reported as failed, as for an [`Mr`].
#[derive(Debug)]
pub struct Mw {
    handle: Handle<ibv_mw>,
    device: Arc<Device>,
}

impl Mw {
    pub(crate) fn new(device: &Arc<Device>) -> Result<Self, Error> {
        // SAFETY: the domain is live, and the window is new.
        let handle =
            unsafe { Handle::new(ibv_alloc_mw(device.pd.get(), IBV_MW_TYPE_1), ibv_dealloc_mw) };
        let handle = handle.map_err(|error| Error::os("making a memory window", error))?;
        Ok(Self { handle, device: device.clone() })
    }
}

impl Drop for Mw {
    fn drop(&mut self) {
        // SAFETY: this is the last use.
        if let Err(error) = unsafe { self.handle.destroy() } {
            self.device.events.fail(None, Error::os("freeing a memory window", error));
        }
    }
}

/// The QP that binds, with a CQ of its own. It has one request at a time, and sends no packet.
#[derive(Debug)]
pub(crate) struct Binder {
    qp: Handle<ibv_qp>,
    cq: Handle<ibv_cq>,
    device: Arc<Device>,
}

impl Binder {
    pub(crate) fn new(device: &Arc<Device>) -> Result<Self, Error> {
        let failed = |error| Error::os("making the queue pair that binds memory windows", error);
        let (verbs, context) = (device.verbs(), device.context.get());
        // SAFETY: the context is open, and the queue is new.
        let cq = unsafe {
            let cq = (verbs.ibv_create_cq)(context, 1, ptr::null_mut(), ptr::null_mut(), 0);
            Handle::new(cq, verbs.ibv_destroy_cq)
        };
        let cq = cq.map_err(failed)?;
        let mut attr = ibv_qp_init_attr {
            send_cq: cq.get(),
            recv_cq: cq.get(),
            cap: ibv_qp_cap { max_send_wr: 2, max_send_sge: 1, ..Default::default() },
            qp_type: IBV_QPT_RC,
            ..Default::default()
        };
        // SAFETY: the queue and the domain are live, and the QP is new.
        let qp = unsafe {
            Handle::new((verbs.ibv_create_qp)(device.pd.get(), &mut attr), verbs.ibv_destroy_qp)
        };
        let binder = Self { qp: qp.map_err(failed)?, cq, device: device.clone() };
        binder.connect_to_itself()?;
        Ok(binder)
    }

    fn connect_to_itself(&self) -> Result<(), Error> {
        let device = &*self.device;
        // SAFETY: the QP is live.
        let qp = QpNumber(unsafe { (*self.qp.get()).qp_num });
        let itself =
            Connection { location: device.source.location, qp, psn: Psn(0), mtu: device.mtu };
        let retries = Retries { timeout: 14, count: 0, not_ready: 0, reads: 0 };
        for to in [
            Transition::Init,
            Transition::ReadyToReceive(Some(itself)),
            Transition::ReadyToSend(Psn(0), Some(retries)),
        ] {
            let (mut attr, mask) = transition::attributes(device, Kind::Connected, to)?;
            attr.qp_access_flags = 0;
            // SAFETY: the QP is live.
            let code =
                unsafe { (device.verbs().ibv_modify_qp)(self.qp.get(), &mut attr, mask as c_int) };
            check(code).map_err(|error| {
                Error::os("connecting the queue pair that binds memory windows", error)
            })?;
        }
        Ok(())
    }

    /// Opens `span` of `region` for remote reads, or with `None` closes the window, and waits until
    /// that has taken effect. After an error the binder must be dropped.
    ///
    /// # Safety
    /// As [`Verbs::bind`](uct_ib::verbs::Verbs::bind).
    pub(crate) unsafe fn bind(
        &mut self,
        window: &mut Mw,
        region: &Mr,
        span: Option<Span>,
    ) -> Result<RemoteKey, Error> {
        // A length of zero unbinds. Soft-RoCE's provider follows the region's pointer even then.
        let bind_info = ibv_mw_bind_info {
            mr: region.get(),
            // SAFETY: the region is live.
            addr: span.map_or(unsafe { (*region.get()).addr }.addr(), |span| span.start()) as u64,
            length: span.map_or(0, |span| span.size() as u64),
            mw_access_flags: span.map_or(0, |_| IBV_ACCESS_REMOTE_READ),
        };
        let mut request = ibv_mw_bind { wr_id: 0, send_flags: IBV_SEND_SIGNALED, bind_info };
        // SAFETY: all three objects are live, and the caller vouches for the memory.
        posted(unsafe { ibv_bind_mw(self.qp.get(), window.handle.get(), &mut request) })?;
        self.wait()?;
        // SAFETY: the window is live. The provider has stored its new key there.
        Ok(RemoteKey(unsafe { (*window.handle.get()).rkey }))
    }

    fn wait(&mut self) -> Result<(), Error> {
        if let Some(result) = (0..SPINS).find_map(|_| self.poll()) {
            return result;
        }
        let start = Instant::now();
        loop {
            // The clock is read first, so that a thread which was stopped still gets a last poll.
            let is_late = start.elapsed() > TIMEOUT;
            match self.poll() {
                Some(result) => return result,
                None if is_late => return Err(NO_COMPLETION),
                None => thread::yield_now(),
            }
        }
    }

    fn poll(&mut self) -> Option<Result<(), Error>> {
        let mut completion = MaybeUninit::<ibv_wc>::uninit();
        // SAFETY: the queue is live, and there is room for one completion.
        match unsafe { ibv_poll_cq(self.cq.get(), 1, completion.as_mut_ptr()) } {
            0 => None,
            // SAFETY: every completion has its status written.
            1 => Some(Status(unsafe { (*completion.as_ptr()).status }).result()),
            _ => Some(Err(crate::cq::POLL_FAILED)),
        }
    }
}
