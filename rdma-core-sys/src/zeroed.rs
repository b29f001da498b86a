//! `Default` for the structs that a caller fills in: all zero, as C code starts them.

use crate::generated::types::*;

macro_rules! zeroed {
    ($($type:ty),* $(,)?) => {$(
        impl Default for $type {
            #[inline]
            fn default() -> Self {
                // SAFETY: it holds only integers, raw pointers and optional function pointers.
                unsafe { std::mem::zeroed() }
            }
        }
    )*};
}

zeroed!(
    ibv_ah_attr,
    ibv_async_event,
    ibv_cq_init_attr_ex,
    ibv_device_attr,
    ibv_gid_entry,
    ibv_parent_domain_init_attr,
    ibv_port_attr,
    ibv_qp_attr,
    ibv_qp_cap,
    ibv_qp_init_attr,
    ibv_qp_init_attr_ex,
    ibv_send_wr,
    ibv_srq_init_attr,
    mlx5dv_qp_init_attr,
    rdma_conn_param,
);
