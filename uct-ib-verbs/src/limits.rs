//! From the attributes of a device and a port to a [`Port`].

#![forbid(unsafe_code)]

use rdma_core_sys::*;
use uct_api::{Error, ErrorKind};
use uct_ib::verbs::{Atomicity, LinkLayer, Port};

use crate::addressing::Source;

const DOWN: Error =
    Error::new(ErrorKind::Unreachable, "the RDMA port is down; check its cable and its interface");
const UNMANAGED: Error = Error::new(
    ErrorKind::Unreachable,
    "the RDMA port has a link but is not active; check that a subnet manager runs",
);
const SMALL_MTU: Error = Error::new(
    ErrorKind::Unsupported,
    "the RDMA port's MTU is under 1024; on RoCE, raise that of its network interface",
);

/// A responder keeps state for each read that it allows, and no card gains from more than these.
const MOST_READS: i32 = 16;
/// libmlx5 binds no more than 2 GiB.
const MAX_WINDOW: u32 = (1 << 31) - 1;
/// The vendor ids that Soft-RoCE has had. It checks a read against the region behind a window and not
/// against the window, which so keeps nobody from the bytes around it.
const SOFT_ROCE: [u32; 2] = [0, 0xff_ffff];

pub(crate) fn is_soft_roce(device: &ibv_device_attr) -> bool {
    SOFT_ROCE.contains(&device.vendor_id)
}

pub(crate) fn has_windows(device: &ibv_device_attr) -> bool {
    device.device_cap_flags & IBV_DEVICE_MEM_WINDOW != 0
}

pub(crate) fn usable(port: &ibv_port_attr) -> Result<(), Error> {
    match port.state {
        IBV_PORT_ACTIVE | IBV_PORT_ACTIVE_DEFER if port.active_mtu < IBV_MTU_1024 => Err(SMALL_MTU),
        IBV_PORT_ACTIVE | IBV_PORT_ACTIVE_DEFER => Ok(()),
        IBV_PORT_INIT | IBV_PORT_ARMED => Err(UNMANAGED),
        _ => Err(DOWN),
    }
}

pub(crate) fn describe(
    name: &str,
    device: &ibv_device_attr,
    attr: &ibv_port_attr,
    source: &Source,
) -> Port {
    let mut port = Port::new(name, source.location, source.link_layer);
    port.pkey = source.pkey;
    port.mtu = 128 << attr.active_mtu.clamp(IBV_MTU_256, IBV_MTU_4096);
    port.max_transfer = port.max_transfer.min(attr.max_msg_sz);
    port.max_reads =
        device.max_qp_rd_atom.min(device.max_qp_init_rd_atom).clamp(0, MOST_READS) as u8;
    // A device with no shared queues says zero for them, and may still serve for datagrams.
    let depths = [device.max_qp_wr, device.max_cqe, device.max_srq_wr].into_iter();
    port.max_entries = depths.filter(|&depth| depth > 0).min().map_or(0, i32::unsigned_abs);
    port.bandwidth = bandwidth(attr.active_width, attr.active_speed, source.link_layer);
    port.atomicity = match device.atomic_cap {
        IBV_ATOMIC_HCA => Atomicity::Device,
        IBV_ATOMIC_GLOB => Atomicity::Global,
        _ => Atomicity::None,
    };
    if has_windows(device) && !is_soft_roce(device) {
        port.max_window = MAX_WINDOW;
    }
    port
}

/// How verbs writes an MTU.
pub(crate) fn mtu_code(bytes: u16) -> Option<ibv_mtu> {
    (IBV_MTU_256..=IBV_MTU_4096).find(|code| 128 << code == bytes)
}

/// Bytes a second, from the codes for the number of lanes and for their speed.
fn bandwidth(width: u8, speed: u8, link_layer: LinkLayer) -> u64 {
    let lanes = match width {
        2 => 4,
        4 => 8,
        8 => 12,
        16 => 2,
        _ => 1,
    };
    // In Mb/s. Up to QDR, InfiniBand spends ten bits on a byte. Ethernet reports the nearest code.
    let (infiniband, ethernet): (u64, u64) = match speed {
        2 => (4_000, 5_000),
        4 => (8_000, 10_000),
        8 => (10_000, 10_000),
        16 => (13_636, 14_000),
        32 => (25_000, 25_000),
        64 => (50_000, 50_000),
        128 => (100_000, 100_000),
        _ => (2_000, 2_500),
    };
    lanes * 125_000 * if link_layer == LinkLayer::InfiniBand { infiniband } else { ethernet }
}

#[cfg(test)]
mod tests;
