//! The calls for GPU kernels. NIXL links to them, and makes none without a GPU.

use crate::abi::{Opaque, Status};
use crate::failure::{Failure, guard};

fn refuse(name: &'static str) -> Status {
    guard(name, || Err(Failure::unsupported("there is no transport for GPUs")))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_device_local_mem_list_create(_params: Opaque, _list: Opaque) -> Status {
    refuse("ucp_device_local_mem_list_create")
}

#[unsafe(no_mangle)]
extern "C" fn ucp_device_remote_mem_list_create(_params: Opaque, _list: Opaque) -> Status {
    refuse("ucp_device_remote_mem_list_create")
}

/// No list can have been made.
#[unsafe(no_mangle)]
extern "C" fn ucp_device_mem_list_release(_list: Opaque) {
    refuse("ucp_device_mem_list_release");
}
