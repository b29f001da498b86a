//! Dynamically connected QPs, which only libmlx5 has.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{array, io};

use rdma_core_sys::*;
use uct_api::{DeviceAtomic, Error, ErrorKind};

use crate::cq::Sharing;
use crate::cq::{Cq, Queue};
use crate::device::Device;
use crate::handle::Handle;
use crate::post::{MISFIT, flags, is_inline, posted};
use crate::{Ah, Qp};
use uct_ib::verbs::{DcKey, MAX_SEGMENTS, Operation, QpSpec, SendRequest, Target, Transition};

const NO_DC: Error =
    Error::new(ErrorKind::Unsupported, "the RDMA device has no DC, which needs an mlx5 card");
const MELLANOX: u32 = 0x02c9;

/// libmlx5, if it is the device's provider. It is not even opened for a device of another make.
fn library(device: &Device) -> Result<&'static Mlx5, Error> {
    if device.context.limits.vendor_id != MELLANOX {
        return Err(NO_DC);
    }
    let library = mlx5().map_err(|why| Error::new(ErrorKind::Unsupported, why.as_str()))?;
    // SAFETY: an open context keeps its device.
    let supported = unsafe { (library.mlx5dv_is_supported)(device.context.device()) };
    if supported { Ok(library) } else { Err(NO_DC) }
}

/// Finds out by trying: some mlx5 cards and virtual functions lack DC, and no query says which.
pub(crate) fn is_present(device: &Arc<Device>) -> bool {
    let attempt = || {
        library(device)?;
        let mut dci = Qp::new(&Cq::new(device, 1, Sharing::Threads)?, QpSpec::Dci { sends: 1 })?;
        // The firmware first sees a QP's path here.
        dci.modify(Transition::Init)?;
        dci.modify(Transition::ReadyToReceive(None))
    };
    let result = attempt().inspect_err(|error| ucs_log::debug!("trying DC: {error}"));
    // A limit says nothing about the card, and is reported when the transport meets it again.
    result.err().is_none_or(|error| error.kind() == ErrorKind::Limit)
}

pub(crate) fn why_absent(device: &Device) -> Error {
    let disabled = Error::new(ErrorKind::Unsupported, "this mlx5 card or function has no DC");
    library(device).err().unwrap_or(disabled)
}

pub(crate) fn create_dci(queue: &Queue, cap: &mut ibv_qp_cap) -> io::Result<Handle<ibv_qp>> {
    let mut operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
    if queue.device().has_atomics {
        operations |= IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP;
    }
    let mut attr = ibv_qp_init_attr_ex {
        cap: *cap,
        comp_mask: IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        pd: queue.pd(),
        send_ops_flags: operations.into(),
        ..Default::default()
    };
    let handle = create(queue, &mut attr, MLX5DV_DCTYPE_DCI, DcKey(0))?;
    *cap = attr.cap;
    Ok(handle)
}

pub(crate) fn create_dct(
    queue: &Queue,
    srq: *mut ibv_srq,
    key: DcKey,
) -> io::Result<Handle<ibv_qp>> {
    // A DCT has no lock to drop. And libmlx5 gives back a reference to a DCT's parent domain
    // that it never took.
    let (pd, comp_mask) = (queue.device().pd.get(), IBV_QP_INIT_ATTR_PD);
    let mut attr = ibv_qp_init_attr_ex { srq, comp_mask, pd, ..Default::default() };
    create(queue, &mut attr, MLX5DV_DCTYPE_DCT, key)
}

fn create(
    queue: &Queue,
    attr: &mut ibv_qp_init_attr_ex,
    dc_type: mlx5dv_dc_type,
    key: DcKey,
) -> io::Result<Handle<ibv_qp>> {
    let (device, library) = (queue.device(), library(queue.device())?);
    (attr.qp_type, attr.send_cq, attr.recv_cq) = (IBV_QPT_DRIVER, queue.get(), queue.get());
    let comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC.into();
    let mut own = mlx5dv_qp_init_attr { comp_mask, ..Default::default() };
    own.dc_init_attr.dc_type = dc_type;
    own.dc_init_attr.__bindgen_anon_1.dct_access_key = key.0;
    // SAFETY: the context is one of libmlx5, the queues and the domain are live, and the pair is new.
    unsafe {
        let qp = (library.mlx5dv_create_qp)(device.context.get(), attr, &mut own);
        Handle::new(qp, device.verbs().ibv_destroy_qp)
    }
}

/// The views of a DCI through which requests are built in its queue. An `ibv_send_wr` has no
/// place for a DC address.
#[derive(Debug)]
pub(crate) struct Builder {
    qp: NonNull<ibv_qp_ex>,
    mlx5: NonNull<mlx5dv_qp_ex>,
    has_atomics: bool,
}

// SAFETY: they point into the QP that owns this, and go where that goes.
unsafe impl Send for Builder {}

impl Builder {
    pub(crate) fn new(queue: &Queue, dci: &Handle<ibv_qp>) -> Result<Self, Error> {
        let (device, library) = (queue.device(), library(queue.device())?);
        // SAFETY: the QP is live, and is one of libmlx5.
        unsafe {
            let qp = NonNull::new((device.verbs().ibv_qp_to_qp_ex)(dci.get())).ok_or(NO_DC)?;
            let mlx5 = NonNull::new((library.mlx5dv_qp_ex_from_ibv_qp_ex)(qp.as_ptr()));
            Ok(Self { qp, mlx5: mlx5.ok_or(NO_DC)?, has_atomics: device.has_atomics })
        }
    }

    /// Posts all of the requests or none.
    ///
    /// # Safety
    /// As [`Verbs::post_send`](uct_ib::verbs::Verbs::post_send), and the DCI must be live.
    #[inline]
    pub(crate) unsafe fn post(&mut self, requests: &[SendRequest<'_, Ah>]) -> Result<(), Error> {
        let qp = self.qp.as_ptr();
        // SAFETY: a batch that has started is completed or aborted. The caller vouches for the rest.
        unsafe {
            ibv_wr_start(qp);
            for request in requests {
                if self.build(request).is_none() {
                    ibv_wr_abort(qp);
                    return Err(MISFIT);
                }
            }
            posted(ibv_wr_complete(qp))
        }
    }

    /// # Safety
    /// As [`post`](Self::post), and a batch must have started.
    #[inline]
    unsafe fn build(&mut self, request: &SendRequest<'_, Ah>) -> Option<()> {
        let (qp, segments) = (self.qp.as_ptr(), request.segments);
        let Target::Dc(ah, target, key) = request.target else { return None };
        if segments.len() > MAX_SEGMENTS {
            return None;
        }
        // SAFETY: the DCI was made with each operation that is called. A request is complete
        // once it has its operation, then its address and its data.
        unsafe {
            (*qp).wr_id = request.id;
            (*qp).wr_flags = flags(request);
            match request.operation {
                Operation::Send => ibv_wr_send(qp),
                Operation::Write(place) => ibv_wr_rdma_write(qp, place.key.0, place.address),
                Operation::Read(place) => ibv_wr_rdma_read(qp, place.key.0, place.address),
                Operation::Atomic(..) if !self.has_atomics => return None,
                Operation::Atomic(place, DeviceAtomic::FetchAdd(add)) => {
                    ibv_wr_atomic_fetch_add(qp, place.key.0, place.address, add);
                }
                Operation::Atomic(place, DeviceAtomic::CompareSwap { expected, new }) => {
                    ibv_wr_atomic_cmp_swp(qp, place.key.0, place.address, expected, new);
                }
            }
            mlx5dv_wr_set_dc_addr(self.mlx5.as_ptr(), ah.get(), target.0, key.0);
            if is_inline(request) {
                let list: [ibv_data_buf; MAX_SEGMENTS] = array::from_fn(|index| {
                    let segment = segments.get(index).copied().unwrap_or_default();
                    let addr = ptr::with_exposed_provenance_mut(segment.address as usize);
                    ibv_data_buf { addr, length: segment.len as usize }
                });
                ibv_wr_set_inline_data_list(qp, segments.len(), list.as_ptr());
            } else {
                ibv_wr_set_sge_list(qp, segments.len(), segments.as_ptr().cast());
            }
        }
        Some(())
    }
}
