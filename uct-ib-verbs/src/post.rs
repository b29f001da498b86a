//! Posting work requests. They are built on the stack, and point at the caller's segments.

use std::ffi::{c_int, c_uint};
use std::mem::{MaybeUninit, offset_of};
use std::ptr;

use rdma_core_sys::*;
use uct_api::{DeviceAtomic, Error, ErrorKind};

use crate::handle::failure;
use crate::transition::{Kind, QKEY};
use crate::{Ah, Qp, Srq};
use uct_ib::verbs::{Operation, RecvRequest, Segment, SendRequest, Target};

pub(crate) const MISFIT: Error =
    Error::new(ErrorKind::InvalidInput, "the request is not one for this kind of queue pair");

/// How many requests go to the provider in one call, and so share a doorbell.
const CHAIN: usize = 32;

const _: () = assert!(
    size_of::<Segment>() == size_of::<ibv_sge>()
        && offset_of!(Segment, address) == offset_of!(ibv_sge, addr)
        && offset_of!(Segment, len) == offset_of!(ibv_sge, length)
        && offset_of!(Segment, key) == offset_of!(ibv_sge, lkey)
);

/// # Safety
/// As [`Verbs::post_send`](uct_ib::verbs::Verbs::post_send).
#[inline]
pub(crate) unsafe fn sends(qp: &mut Qp, requests: &[SendRequest<'_, Ah>]) -> Result<(), Error> {
    // SAFETY: the QP is live, and the caller vouches for the segments.
    unsafe {
        match (requests, &mut qp.builder) {
            (_, Some(builder)) => builder.post(requests),
            ([request], None) => {
                let mut work = work_request(qp.kind, request).ok_or(MISFIT)?;
                posted(ibv_post_send(qp.get(), &mut work, &mut ptr::null_mut()))
            }
            _ => send_chains(qp, requests),
        }
    }
}

/// # Safety
/// As [`sends`].
#[inline(never)]
unsafe fn send_chains(qp: &mut Qp, requests: &[SendRequest<'_, Ah>]) -> Result<(), Error> {
    let mut room = [const { MaybeUninit::<ibv_send_wr>::uninit() }; CHAIN];
    let first = room.as_mut_ptr().cast::<ibv_send_wr>();
    for part in requests.chunks(CHAIN) {
        let mut next = ptr::null_mut();
        for (index, request) in part.iter().enumerate().rev() {
            let work = ibv_send_wr { next, ..work_request(qp.kind, request).ok_or(MISFIT)? };
            next = first.wrapping_add(index);
            // SAFETY: a part is no longer than the room.
            unsafe { next.write(work) };
        }
        // SAFETY: the QP is live, and the caller vouches for the segments.
        posted(unsafe { ibv_post_send(qp.get(), first, &mut ptr::null_mut()) })?;
    }
    Ok(())
}

/// The request as verbs writes it, unless the provider would misread it for this kind of QP.
#[inline]
fn work_request(kind: Kind, request: &SendRequest<'_, Ah>) -> Option<ibv_send_wr> {
    let mut work = ibv_send_wr {
        wr_id: request.id,
        // Providers only read the list.
        sg_list: request.segments.as_ptr().cast_mut().cast(),
        num_sge: request.segments.len() as c_int,
        send_flags: flags(request) | if is_inline(request) { IBV_SEND_INLINE } else { 0 },
        ..Default::default()
    };
    match (kind, request.target, request.operation) {
        (Kind::Connected, Target::Connected, _) => {}
        (Kind::Datagram, Target::Datagram(ah, qp), Operation::Send) => {
            work.wr.ud.ah = ah.get();
            work.wr.ud.remote_qpn = qp.0;
            work.wr.ud.remote_qkey = QKEY;
        }
        _ => return None,
    }
    work.opcode = match request.operation {
        Operation::Send => IBV_WR_SEND,
        Operation::Write(_) => IBV_WR_RDMA_WRITE,
        Operation::Read(_) => IBV_WR_RDMA_READ,
        Operation::Atomic(_, DeviceAtomic::FetchAdd(_)) => IBV_WR_ATOMIC_FETCH_AND_ADD,
        Operation::Atomic(_, DeviceAtomic::CompareSwap { .. }) => IBV_WR_ATOMIC_CMP_AND_SWP,
    };
    match request.operation {
        Operation::Send => {}
        Operation::Write(place) | Operation::Read(place) => {
            work.wr.rdma.remote_addr = place.address;
            work.wr.rdma.rkey = place.key.0;
        }
        Operation::Atomic(place, atomic) => {
            work.wr.atomic.remote_addr = place.address;
            work.wr.atomic.rkey = place.key.0;
            (work.wr.atomic.compare_add, work.wr.atomic.swap) = match atomic {
                DeviceAtomic::FetchAdd(add) => (add, 0),
                DeviceAtomic::CompareSwap { expected, new } => (expected, new),
            };
        }
    }
    Some(work)
}

#[inline]
pub(crate) fn flags(request: &SendRequest<'_, Ah>) -> c_uint {
    let signalled = if request.signalled { IBV_SEND_SIGNALED } else { 0 };
    signalled | if request.fenced { IBV_SEND_FENCE } else { 0 }
}

#[inline]
pub(crate) fn is_inline(request: &SendRequest<'_, Ah>) -> bool {
    request.inline && matches!(request.operation, Operation::Send | Operation::Write(_))
}

#[inline]
pub(crate) fn posted(code: c_int) -> Result<(), Error> {
    if code == 0 { Ok(()) } else { Err(Error::os("posting a work request", failure(code))) }
}

/// # Safety
/// As [`Verbs::post_recv`](uct_ib::verbs::Verbs::post_recv).
#[inline]
pub(crate) unsafe fn receives(qp: &mut Qp, requests: &[RecvRequest]) -> Result<(), Error> {
    if qp.kind != Kind::Datagram {
        return Err(MISFIT);
    }
    // SAFETY: the QP is live, and the caller vouches for the segments.
    receive_chains(requests, |first| unsafe {
        ibv_post_recv(qp.get(), first, &mut ptr::null_mut())
    })
}

/// # Safety
/// As [`Verbs::post_shared_recv`](uct_ib::verbs::Verbs::post_shared_recv).
#[inline]
pub(crate) unsafe fn shared_receives(srq: &mut Srq, requests: &[RecvRequest]) -> usize {
    let mut taken = 0;
    let all = receive_chains(requests, |first| {
        let mut refused = first;
        // SAFETY: the queue is live, and the caller vouches for the segments.
        let code = unsafe { ibv_post_srq_recv(srq.get(), first, &mut refused) };
        let before = refused.addr().wrapping_sub(first.addr()) / size_of::<ibv_recv_wr>();
        taken += if code == 0 { CHAIN } else { before.min(CHAIN) };
        code
    });
    all.map_or(taken, |()| requests.len())
}

#[inline]
fn receive_chains(
    requests: &[RecvRequest],
    mut post: impl FnMut(*mut ibv_recv_wr) -> c_int,
) -> Result<(), Error> {
    let mut room = [const { MaybeUninit::<ibv_recv_wr>::uninit() }; CHAIN];
    let first = room.as_mut_ptr().cast::<ibv_recv_wr>();
    for part in requests.chunks(CHAIN) {
        let mut next = ptr::null_mut();
        for (index, request) in part.iter().enumerate().rev() {
            let sg_list = ptr::from_ref(&request.segment).cast_mut().cast();
            let work = ibv_recv_wr { wr_id: request.id, next, sg_list, num_sge: 1 };
            next = first.wrapping_add(index);
            // SAFETY: a part is no longer than the room.
            unsafe { next.write(work) };
        }
        posted(post(first))?;
    }
    Ok(())
}
