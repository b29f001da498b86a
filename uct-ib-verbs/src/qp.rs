//! Making and dropping QPs and SRQs.

use std::ffi::c_int;
use std::sync::Arc;
use std::{io, ptr};

use rdma_core_sys::*;
use uct_api::{Error, ErrorKind};
use uct_ib::verbs::{MAX_SEGMENTS, QpNumber, QpSpec, Transition};

use crate::cq::{Cq, Queue};
use crate::dc;
use crate::handle::{Handle, check, pinning};
use crate::memory::routing;
use crate::transition::{self, Kind};

/// The inline sizes to ask for, in turn. No query tells what a device allows.
const INLINE_SIZES: [u32; 4] = [128, 64, 32, 0];

const FOREIGN_SRQ: Error =
    Error::new(ErrorKind::InvalidInput, "the shared receive queue is for another completion queue");

#[derive(Debug)]
struct SharedQueue {
    handle: Handle<ibv_srq>,
    queue: Arc<Queue>,
}

/// An SRQ of a [`Card`](crate::Card).
#[derive(Debug)]
pub struct Srq(Arc<SharedQueue>);

impl Srq {
    pub(crate) fn new(cq: &Cq, entries: u32) -> Result<Self, Error> {
        let (queue, verbs) = (cq.queue.clone(), cq.queue.device().verbs());
        let mut attr = ibv_srq_init_attr {
            srq_context: queue.id().as_context(),
            attr: ibv_srq_attr { max_wr: entries, max_sge: 1, srq_limit: 0 },
        };
        // SAFETY: the domain is live, and the queue is new.
        let handle = unsafe {
            Handle::new((verbs.ibv_create_srq)(queue.pd(), &mut attr), verbs.ibv_destroy_srq)
        };
        let handle = handle.map_err(|error| {
            let short =
                "making a shared receive queue; raise the limit on locked memory (ulimit -l)";
            pinning("making a shared receive queue", short, error)
        })?;
        Ok(Self(Arc::new(SharedQueue { handle, queue })))
    }

    #[inline]
    pub(crate) fn get(&self) -> *mut ibv_srq {
        self.0.handle.get()
    }
}

/// A QP of a [`Card`](crate::Card).
///
/// If the driver refuses to destroy it, it is reset, or else put in the error state: either stops it. If
/// that fails as well the device takes no commands, and the whole card is reported as
/// [failed](uct_ib::verbs::Health::Fatal).
#[derive(Debug)]
pub struct Qp {
    handle: Handle<ibv_qp>,
    pub(crate) kind: Kind,
    /// A DCI's way to post.
    pub(crate) builder: Option<dc::Builder>,
    max_inline: u32,
    _srq: Option<Arc<SharedQueue>>,
    queue: Arc<Queue>,
}

impl Qp {
    pub(crate) fn new(cq: &Cq, spec: QpSpec<'_, Srq>) -> Result<Self, Error> {
        let queue = cq.queue.clone();
        let (kind, sends, receives, srq) = match spec {
            QpSpec::Datagram { sends, receives } => (Kind::Datagram, sends, receives, None),
            QpSpec::Connected { sends, srq } => (Kind::Connected, sends, 0, Some(srq)),
            QpSpec::Dci { sends } => (Kind::Dci, sends, 0, None),
            QpSpec::Dct { srq, .. } => (Kind::Dct, 0, 0, Some(srq)),
        };
        if srq.is_some_and(|srq| !Arc::ptr_eq(&srq.0.queue, &queue)) {
            return Err(FOREIGN_SRQ);
        }
        let shared = srq.map_or(ptr::null_mut(), Srq::get);
        let create = |max_inline_data| {
            let mut cap = ibv_qp_cap {
                max_send_wr: sends,
                max_recv_wr: receives,
                max_send_sge: MAX_SEGMENTS as u32,
                max_recv_sge: (kind == Kind::Datagram).into(),
                max_inline_data,
            };
            let handle = match spec {
                QpSpec::Datagram { .. } => create_plain(&queue, IBV_QPT_UD, shared, &mut cap),
                QpSpec::Connected { .. } => create_plain(&queue, IBV_QPT_RC, shared, &mut cap),
                QpSpec::Dci { .. } => dc::create_dci(&queue, &mut cap),
                QpSpec::Dct { key, .. } => {
                    return Ok((dc::create_dct(&queue, shared, key)?, 0));
                }
            };
            Ok((handle?, cap.max_inline_data))
        };
        // Providers refuse a size with EINVAL, with ENOMEM or with no number at all.
        let [first, smaller @ ..] = INLINE_SIZES;
        let made =
            smaller.into_iter().fold(create(first), |made, size| made.or_else(|_| create(size)));
        let (handle, max_inline) = made.map_err(|error| {
            let short = "making a queue pair; raise the limit on locked memory (ulimit -l)";
            pinning("making a queue pair", short, error)
        })?;
        let builder = (kind == Kind::Dci).then(|| dc::Builder::new(&queue, &handle));
        let (builder, srq) = (builder.transpose()?, srq.map(|srq| srq.0.clone()));
        Ok(Self { handle, kind, builder, max_inline, _srq: srq, queue })
    }

    #[inline]
    pub(crate) fn get(&self) -> *mut ibv_qp {
        self.handle.get()
    }

    #[inline]
    pub(crate) fn number(&self) -> QpNumber {
        // SAFETY: the QP is live, and only `modify` changes its number.
        QpNumber(unsafe { (*self.get()).qp_num })
    }

    #[inline]
    pub(crate) fn max_inline(&self) -> usize {
        self.max_inline as usize
    }

    pub(crate) fn modify(&mut self, to: Transition) -> Result<(), Error> {
        // SAFETY: the QP is live, and only this method changes the state that libibverbs notes.
        let is_reset = unsafe { (*self.get()).state } == IBV_QPS_RESET;
        if to == Transition::Error && is_reset && self.kind != Kind::Dct {
            // The kernel has no direct way from there.
            self.step(Transition::Init)?;
            return self.step(to).inspect_err(|_| _ = self.step(Transition::Reset));
        }
        self.step(to)
    }

    fn step(&mut self, to: Transition) -> Result<(), Error> {
        let device = self.queue.device();
        let (mut attr, mask) = transition::attributes(device, self.kind, to)?;
        // SAFETY: the QP is live.
        let code = unsafe { (device.verbs().ibv_modify_qp)(self.get(), &mut attr, mask as c_int) };
        check(code).map_err(|error| match to {
            Transition::ReadyToReceive(Some(_)) => routing("connecting a queue pair", error),
            _ => Error::os("changing the state of a queue pair", error),
        })
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        let number = self.number();
        // SAFETY: it is used again only after a failure.
        let Err(error) = (unsafe { self.handle.destroy() }) else {
            return self.queue.device().events.forget(number);
        };
        // The caller is about to reuse the memory that its requests name.
        if self.modify(Transition::Reset).or_else(|_| self.modify(Transition::Error)).is_err() {
            ucs_log::error!("a queue pair can be neither destroyed nor stopped: {error}");
            self.queue.device().events.fail(None, Error::os("destroying a queue pair", error));
        }
    }
}

fn create_plain(
    queue: &Queue,
    qp_type: ibv_qp_type,
    srq: *mut ibv_srq,
    cap: &mut ibv_qp_cap,
) -> io::Result<Handle<ibv_qp>> {
    let (verbs, send_cq, recv_cq) = (queue.device().verbs(), queue.get(), queue.get());
    let mut attr =
        ibv_qp_init_attr { send_cq, recv_cq, srq, cap: *cap, qp_type, ..Default::default() };
    // SAFETY: the queues and the domain are live, and the QP is new.
    let handle =
        unsafe { Handle::new((verbs.ibv_create_qp)(queue.pd(), &mut attr), verbs.ibv_destroy_qp) }?;
    *cap = attr.cap;
    Ok(handle)
}
