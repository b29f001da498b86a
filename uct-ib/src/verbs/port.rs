//! Ports and their addresses.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

/// A port's global identifier. On RoCE it is an IP address.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Gid(pub [u8; 16]);

impl Gid {
    /// The IP address that it is on RoCE v2.
    pub fn ip(self) -> IpAddr {
        Ipv6Addr::from(self.0).to_canonical()
    }
}

impl fmt::Debug for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&Ipv6Addr::from(self.0), f)
    }
}

/// Where a port is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    /// Its global identifier, whose first half is the subnet on InfiniBand.
    pub gid: Gid,
    /// Its local identifier on InfiniBand, and zero on Ethernet.
    pub lid: u16,
}

/// What a port is plugged into. Only ports of one kind reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkLayer {
    /// InfiniBand.
    InfiniBand,
    /// Ethernet, with RoCE v1.
    RoceV1,
    /// Ethernet, with RoCE v2.
    RoceV2,
}

/// What a device's atomics are atomic against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomicity {
    /// It has none.
    None,
    /// Its own other atomics.
    Device,
    /// Those of the processors too.
    Global,
}

/// An open port's address, limits and abilities.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// The name in `UCX_NET_DEVICES`, such as `mlx5_0:1`.
    pub name: String,
    /// Its address.
    pub location: Location,
    /// Its kind of network.
    pub link_layer: LinkLayer,
    /// The key of its partition, with the membership bit.
    pub pkey: u16,
    /// Whether it is on another NUMA node than the thread that has opened it.
    pub is_far: bool,
    /// The longest datagram: a power of two from 256 to 4,096.
    pub mtu: u16,
    /// The longest read or write of one WR.
    pub max_transfer: u32,
    /// How many reads and atomics a QP can have under way, as origin and as target.
    pub max_reads: u8,
    /// The most entries of any one queue.
    pub max_entries: u32,
    /// The speed of the wire, in bytes a second.
    pub bandwidth: u64,
    /// What its atomics are good for.
    pub atomicity: Atomicity,
    /// Whether it has dynamically connected QPs.
    pub has_dc: bool,
    /// The longest memory window. It is zero if the device has none, or does not keep peers within them.
    pub max_window: u32,
}

impl Port {
    /// A port with the limits of a 100 Gb/s card that has no atomics, DC or memory windows.
    pub fn new(name: impl Into<String>, location: Location, link_layer: LinkLayer) -> Self {
        Self {
            name: name.into(),
            location,
            link_layer,
            pkey: 0xffff,
            is_far: false,
            mtu: 4096,
            max_transfer: 1 << 30,
            max_reads: 16,
            max_entries: 32_767,
            bandwidth: 12_500_000_000,
            atomicity: Atomicity::None,
            has_dc: false,
            max_window: 0,
        }
    }

    /// How long a short message takes between two such ports.
    pub fn latency(&self) -> Duration {
        Duration::from_nanos(if self.is_far { 1100 } else { 1000 })
    }
}
