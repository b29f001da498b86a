//! Memory regions and AHs.

use std::ffi::c_int;
use std::sync::Arc;
use std::{io, ptr};

use rdma_core_sys::{IBV_ACCESS_RELAXED_ORDERING, *};
use uct_api::{Error, ErrorKind};
use uct_ib::verbs::{Access, Keys, LocalKey, Location, RemoteKey, Span};

use crate::device::Device;
use crate::handle::{Handle, pinning};

/// A memory region of a [`Card`](crate::Card).
///
/// If the driver refuses to drop it, its keys still open the pages that it has pinned. Then the whole
/// card is reported as [failed](uct_ib::verbs::Health::Fatal), so that its QPs are dropped.
#[derive(Debug)]
pub struct Mr {
    handle: Handle<ibv_mr>,
    device: Arc<Device>,
}

impl Mr {
    /// # Safety
    /// As [`Verbs::register`](uct_ib::verbs::Verbs::register).
    pub(crate) unsafe fn new(
        device: &Arc<Device>,
        span: Span,
        access: Access,
    ) -> Result<(Self, Keys), Error> {
        let rights = [
            (Access::LOCAL_WRITE, IBV_ACCESS_LOCAL_WRITE),
            (Access::REMOTE_READ, IBV_ACCESS_REMOTE_READ),
            (Access::REMOTE_WRITE, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE),
            (Access::REMOTE_ATOMIC, IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE),
        ];
        let wanted = rights.into_iter().filter(|&(right, _)| access.contains(right));
        let mut flags = wanted.fold(0, |flags, (_, flag)| flags | flag) as c_int;
        // The kernel pins such a region for writing, so the flag cannot go on all of them.
        if device.has_windows && access == Access::LOCAL_WRITE {
            flags |= IBV_ACCESS_MW_BIND as c_int;
        }
        // A program may poll a window for a put's last byte, so those stay ordered.
        if device.relaxes_ordering
            && !access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC)
        {
            flags |= IBV_ACCESS_RELAXED_ORDERING as c_int;
        }
        let (verbs, start) = (device.verbs(), ptr::with_exposed_provenance_mut(span.start()));
        // SAFETY: the kernel checks the span, and the region is new.
        let handle = unsafe {
            let region = (verbs.ibv_reg_mr)(device.pd.get(), start, span.size(), flags);
            Handle::new(region, verbs.ibv_dereg_mr)
        };
        let handle = handle.map_err(|error| {
            let short = "registering memory; raise the limit on locked memory (ulimit -l)";
            pinning("registering memory", short, error)
        })?;
        // SAFETY: the region is live, and nothing changes it.
        let region = unsafe { &*handle.get() };
        let keys = Keys { local: LocalKey(region.lkey), remote: RemoteKey(region.rkey) };
        Ok((Self { handle, device: device.clone() }, keys))
    }

    pub(crate) fn get(&self) -> *mut ibv_mr {
        self.handle.get()
    }
}

impl Drop for Mr {
    fn drop(&mut self) {
        // SAFETY: this is the last use.
        if let Err(error) = unsafe { self.handle.destroy() } {
            self.device.events.fail(None, Error::os("deregistering memory", error));
        }
    }
}

/// An AH of a [`Card`](crate::Card).
#[derive(Debug)]
pub struct Ah {
    handle: Handle<ibv_ah>,
    _device: Arc<Device>,
}

impl Ah {
    pub(crate) fn new(device: &Arc<Device>, to: Location) -> Result<Self, Error> {
        let (verbs, mut path) = (device.verbs(), device.source.path_to(to)?);
        // SAFETY: the domain is live, and the handle is new.
        let handle = unsafe {
            Handle::new((verbs.ibv_create_ah)(device.pd.get(), &mut path), verbs.ibv_destroy_ah)
        };
        let handle = handle.map_err(|error| routing("finding the path to an RDMA port", error))?;
        Ok(Self { handle, _device: device.clone() })
    }

    #[inline]
    pub(crate) fn get(&self) -> *mut ibv_ah {
        self.handle.get()
    }
}

/// The error of a call in which, on RoCE, the kernel looks for the peer's route and Ethernet address.
pub(crate) fn routing(doing: &'static str, error: io::Error) -> Error {
    match error.raw_os_error() {
        Some(libc::ETIMEDOUT | libc::ENODATA | libc::ENXIO | libc::EADDRNOTAVAIL) => {
            Error::os(doing, error).with_kind(ErrorKind::Unreachable)
        }
        _ => Error::os(doing, error),
    }
}
