//! Says which of the libraries this machine has, and lists its RDMA devices.

use std::ffi::CStr;
use std::io;

fn main() {
    let libraries = [
        ("libibverbs", rdma_core_sys::ibverbs().err()),
        ("librdmacm", rdma_core_sys::rdmacm().err()),
        ("libmlx5", rdma_core_sys::mlx5().err()),
    ];
    for (name, absent) in libraries {
        println!("{name}: {}", absent.map_or("present", |absent| absent.as_str()));
    }

    let Ok(verbs) = rdma_core_sys::ibverbs() else { return };
    let mut count = 0;
    // SAFETY: the list has `count` devices with terminated names, and is not used after it is freed.
    unsafe {
        let list = (verbs.ibv_get_device_list)(&mut count);
        if list.is_null() {
            println!("no devices: {}", io::Error::last_os_error());
            return;
        }
        println!("{count} devices");
        for &device in std::slice::from_raw_parts(list, count as usize) {
            println!("  {}", CStr::from_ptr((*device).name.as_ptr()).to_string_lossy());
        }
        (verbs.ibv_free_device_list)(list);
    }
}
