// Written by `cargo xtask bindings` from rdma-core's headers. Do not edit.

use super::types::*;

crate::load::table! {
    Mlx5:
    pub fn mlx5dv_create_qp(
        context: *mut ibv_context,
        qp_attr: *mut ibv_qp_init_attr_ex,
        mlx5_qp_attr: *mut mlx5dv_qp_init_attr,
    ) -> *mut ibv_qp;
    pub fn mlx5dv_qp_ex_from_ibv_qp_ex(qp: *mut ibv_qp_ex) -> *mut mlx5dv_qp_ex;
    pub fn mlx5dv_is_supported(device: *mut ibv_device) -> bool;
}
