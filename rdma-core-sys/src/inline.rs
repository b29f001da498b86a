//! The verbs that the headers define inline, and so no library exports.

use std::mem::offset_of;
use std::ptr;

use libc::c_int;

use crate::generated::types::*;

/// Defines verbs that only call an operation in a table that their first argument leads to.
macro_rules! forward {
    ($(
        $name:ident($this:ident: $object:ty $(, $arg:ident: $type:ty)*) $(-> $result:ty)?
            = $operation:expr;
    )*) => {$(
        #[doc = concat!("`", stringify!($name), "` of the headers.")]
        ///
        /// # Safety
        /// As in C. The object must be live, and have been created with this operation.
        #[inline]
        pub unsafe fn $name($this: *mut $object $(, $arg: $type)*) $(-> $result)? {
            // SAFETY: the provider has filled in the operations that the object was created with.
            unsafe { $operation.unwrap_unchecked()($this $(, $arg)*) }
        }
    )*};
}

forward! {
    ibv_post_send(qp: ibv_qp, wr: *mut ibv_send_wr, bad: *mut *mut ibv_send_wr) -> c_int
        = (*(*qp).context).ops.post_send;
    ibv_post_recv(qp: ibv_qp, wr: *mut ibv_recv_wr, bad: *mut *mut ibv_recv_wr) -> c_int
        = (*(*qp).context).ops.post_recv;
    ibv_post_srq_recv(srq: ibv_srq, wr: *mut ibv_recv_wr, bad: *mut *mut ibv_recv_wr) -> c_int
        = (*(*srq).context).ops.post_srq_recv;
    ibv_poll_cq(cq: ibv_cq, entries: c_int, wc: *mut ibv_wc) -> c_int
        = (*(*cq).context).ops.poll_cq;
    ibv_req_notify_cq(cq: ibv_cq, solicited_only: c_int) -> c_int
        = (*(*cq).context).ops.req_notify_cq;

    ibv_start_poll(cq: ibv_cq_ex, attr: *mut ibv_poll_cq_attr) -> c_int = (*cq).start_poll;
    ibv_next_poll(cq: ibv_cq_ex) -> c_int = (*cq).next_poll;
    ibv_end_poll(cq: ibv_cq_ex) = (*cq).end_poll;
    ibv_wc_read_byte_len(cq: ibv_cq_ex) -> u32 = (*cq).read_byte_len;
    ibv_wc_read_qp_num(cq: ibv_cq_ex) -> u32 = (*cq).read_qp_num;

    ibv_wr_start(qp: ibv_qp_ex) = (*qp).wr_start;
    ibv_wr_complete(qp: ibv_qp_ex) -> c_int = (*qp).wr_complete;
    ibv_wr_abort(qp: ibv_qp_ex) = (*qp).wr_abort;
    ibv_wr_send(qp: ibv_qp_ex) = (*qp).wr_send;
    ibv_wr_rdma_write(qp: ibv_qp_ex, rkey: u32, address: u64) = (*qp).wr_rdma_write;
    ibv_wr_rdma_read(qp: ibv_qp_ex, rkey: u32, address: u64) = (*qp).wr_rdma_read;
    ibv_wr_atomic_fetch_add(qp: ibv_qp_ex, rkey: u32, address: u64, add: u64)
        = (*qp).wr_atomic_fetch_add;
    ibv_wr_atomic_cmp_swp(qp: ibv_qp_ex, rkey: u32, address: u64, compare: u64, swap: u64)
        = (*qp).wr_atomic_cmp_swp;
    ibv_wr_set_sge_list(qp: ibv_qp_ex, count: usize, list: *const ibv_sge) = (*qp).wr_set_sge_list;
    ibv_wr_set_inline_data_list(qp: ibv_qp_ex, count: usize, list: *const ibv_data_buf)
        = (*qp).wr_set_inline_data_list;
    mlx5dv_wr_set_dc_addr(qp: mlx5dv_qp_ex, ah: *mut ibv_ah, target: u32, key: u64)
        = (*qp).wr_set_dc_addr;
}

/// `ibv_alloc_mw` of the headers. It fails with null and `errno`.
///
/// # Safety
/// As in C. The protection domain must be live.
pub unsafe fn ibv_alloc_mw(pd: *mut ibv_pd, kind: ibv_mw_type) -> *mut ibv_mw {
    // SAFETY: a live domain has an open context.
    unsafe {
        let Some(operation) = (*(*pd).context).ops.alloc_mw else {
            *libc::__errno_location() = libc::EOPNOTSUPP;
            return ptr::null_mut();
        };
        operation(pd, kind)
    }
}

/// `ibv_dealloc_mw` of the headers.
///
/// # Safety
/// As in C. The window must be live.
pub unsafe extern "C" fn ibv_dealloc_mw(mw: *mut ibv_mw) -> c_int {
    // SAFETY: a live window has an open context.
    unsafe { (*(*mw).context).ops.dealloc_mw.map_or(libc::EOPNOTSUPP, |operation| operation(mw)) }
}

/// `ibv_bind_mw` of the headers.
///
/// # Safety
/// As in C. The queue pair, the window and any region must be live.
pub unsafe fn ibv_bind_mw(qp: *mut ibv_qp, mw: *mut ibv_mw, bind: *mut ibv_mw_bind) -> c_int {
    // SAFETY: the caller vouches for the objects, and a live window has an open context.
    unsafe {
        let ibv_mw_bind_info { mr, addr, length, .. } = (*bind).bind_info;
        if (*mw).type_ != IBV_MW_TYPE_1 || mr.is_null() && (addr, length) != (0, 0) {
            return libc::EINVAL;
        }
        if !mr.is_null() && (*mr).pd != (*mw).pd {
            return libc::EPERM;
        }
        (*(*mw).context).ops.bind_mw.map_or(libc::EOPNOTSUPP, |operation| operation(qp, mw, bind))
    }
}

/// Reads an operation of the `verbs_context` around `context`, or sets `errno` if it has none.
///
/// That struct grows at its front, so an older library has only the end of ours.
///
/// # Safety
/// `context` must be open, and the field at `offset` an `Option<F>`.
unsafe fn extension<F>(context: *mut ibv_context, offset: usize) -> Option<F> {
    let before = |offset| context.wrapping_byte_sub(offset_of!(verbs_context, context) - offset);
    // SAFETY: the mark says that a size stands in front of the context, and the size what else does.
    unsafe {
        let present = (*context).abi_compat.addr() == usize::MAX
            && before(offset_of!(verbs_context, sz)).cast::<usize>().read()
                >= size_of::<verbs_context>() - offset;
        let operation = if present { before(offset).cast::<Option<F>>().read() } else { None };
        if operation.is_none() {
            *libc::__errno_location() = libc::EOPNOTSUPP;
        }
        operation
    }
}

/// Defines verbs that make an object through an operation that a provider may lack.
macro_rules! optional {
    ($($name:ident($attr:ty) -> $object:ty = $field:ident;)*) => {$(
        #[doc = concat!("`", stringify!($name), "` of the headers. It fails with null and `errno`.")]
        ///
        /// # Safety
        /// As in C. The context must be open.
        pub unsafe fn $name(context: *mut ibv_context, attr: *mut $attr) -> *mut $object {
            type Operation = unsafe extern "C" fn(*mut ibv_context, *mut $attr) -> *mut $object;
            const _: fn(verbs_context) -> Option<Operation> = |all| all.$field;
            // SAFETY: the line above checks the field's type, and the caller vouches for the rest.
            unsafe {
                let operation = extension::<Operation>(context, offset_of!(verbs_context, $field));
                operation.map_or(ptr::null_mut(), |operation| operation(context, attr))
            }
        }
    )*};
}

optional! {
    ibv_alloc_td(ibv_td_init_attr) -> ibv_td = alloc_td;
    ibv_alloc_parent_domain(ibv_parent_domain_init_attr) -> ibv_pd = alloc_parent_domain;
    ibv_create_cq_ex(ibv_cq_init_attr_ex) -> ibv_cq_ex = create_cq_ex;
}

/// `ibv_dealloc_td` of the headers.
///
/// # Safety
/// As in C. The thread domain must be live.
pub unsafe extern "C" fn ibv_dealloc_td(td: *mut ibv_td) -> c_int {
    type Operation = unsafe extern "C" fn(*mut ibv_td) -> c_int;
    const _: fn(verbs_context) -> Option<Operation> = |all| all.dealloc_td;
    // SAFETY: the line above checks the field's type, and a live domain has an open context.
    unsafe {
        let operation =
            extension::<Operation>((*td).context, offset_of!(verbs_context, dealloc_td));
        operation.map_or(libc::EOPNOTSUPP, |operation| operation(td))
    }
}
