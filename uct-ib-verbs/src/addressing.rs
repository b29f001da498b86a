//! Choosing a port's own address, and the path to another. Nothing here calls a device.

#![deny(unsafe_code)]

use std::net::Ipv6Addr;

use rdma_core_sys::ibv_ah_attr;
use uct_api::{Error, ErrorKind};
use uct_ib::verbs::{Gid, LinkLayer, Location};

const BAD_GID_INDEX: Error =
    Error::new(ErrorKind::InvalidInput, "UCX_IB_GID_INDEX names no GID of the RDMA port");
const BAD_PKEY: Error =
    Error::new(ErrorKind::InvalidInput, "UCX_IB_PKEY names no partition of the RDMA port");
const BAD_SERVICE_LEVEL: Error = Error::new(ErrorKind::InvalidInput, "UCX_IB_SL is over 15");
const NO_GID: Error = Error::new(
    ErrorKind::Unreachable,
    "the RDMA port has no usable GID; on RoCE, give its network interface an IP address",
);
const NO_PKEY: Error = Error::new(
    ErrorKind::Unreachable,
    "the RDMA port is in no partition; check the subnet manager's settings",
);
const NOT_A_PORT: Error =
    Error::new(ErrorKind::Unreachable, "the peer's RDMA address is not that of a single port");
const OTHER_SUBNET: Error =
    Error::new(ErrorKind::Unreachable, "the peer's port is in another InfiniBand subnet");
const OTHER_FAMILY: Error = Error::new(
    ErrorKind::Unreachable,
    "one RoCE port uses IPv4 and the other IPv6; choose alike with UCX_IB_GID_INDEX",
);

/// The bit of a partition key that marks full membership. Two limited members cannot talk.
const FULL_MEMBER: u16 = 0x8000;
const FIRST_MULTICAST_LID: u16 = 0xc000;

/// How a port addresses its packets.
#[derive(Default, Clone, Debug)]
#[non_exhaustive]
pub struct Addressing {
    /// The entry of the port's GID table to send from. By default it is the first on InfiniBand. On
    /// Ethernet it is one for RoCE v2, with an IPv4 address if there is one, or else with an IPv6
    /// address that is not link-local.
    pub gid_index: Option<u8>,
    /// The service level, up to 15.
    pub service_level: u8,
    /// The traffic class of the global route. On RoCE v2 it holds the DSCP and ECN bits, and by default is
    /// the one that sysfs has for the port, or 106. Elsewhere it is 0 by default.
    pub traffic_class: Option<u8>,
    /// The partition, with or without the membership bit. By default it is the first of which the port
    /// is a full member, or else the first.
    pub pkey: Option<u16>,
}

impl Addressing {
    pub(crate) fn validate(&self) -> Result<(), Error> {
        if self.service_level > 15 { Err(BAD_SERVICE_LEVEL) } else { Ok(()) }
    }
}

/// An entry of a port's GID table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GidEntry {
    pub(crate) index: u8,
    pub(crate) gid: Gid,
    pub(crate) link_layer: LinkLayer,
    /// The index of its network interface, or zero.
    pub(crate) interface: u32,
}

impl GidEntry {
    /// An empty entry is all zero, or on InfiniBand has only the subnet.
    fn is_set(&self) -> bool {
        match self.link_layer {
            LinkLayer::InfiniBand => self.gid.0[8..] != [0; 8],
            _ => self.gid != Gid::default(),
        }
    }

    fn is_link_local(&self) -> bool {
        self.link_layer != LinkLayer::InfiniBand
            && Ipv6Addr::from(self.gid.0).is_unicast_link_local()
    }

    /// The lower, the likelier to reach other hosts.
    fn rank(&self) -> u8 {
        let reach = match Ipv6Addr::from(self.gid.0).to_ipv4_mapped() {
            Some(address) if !address.is_link_local() => 0,
            None => 1,
            Some(_) => 2,
        };
        match self.link_layer {
            LinkLayer::InfiniBand => 0,
            LinkLayer::RoceV2 => reach,
            LinkLayer::RoceV1 => 3 + reach,
        }
    }
}

pub(crate) fn choose_gid(
    table: impl Iterator<Item = GidEntry>,
    wanted: Option<u8>,
) -> Result<GidEntry, Error> {
    let mut table = table.filter(GidEntry::is_set);
    match wanted {
        Some(index) => table.find(|entry| entry.index == index).ok_or(BAD_GID_INDEX),
        // Every Ethernet port has a link-local GID, whether it is set up or not.
        None => {
            first_best(table.filter(|entry| !entry.is_link_local()), GidEntry::rank).ok_or(NO_GID)
        }
    }
}

/// The class for a port whose file in sysfs says this. On many fabrics, class 0 is the lossy one.
pub(crate) fn traffic_class(link_layer: LinkLayer, file: &str) -> u8 {
    let set =
        file.lines().find_map(|line| line.strip_prefix("Global tclass=")?.trim().parse().ok());
    if link_layer == LinkLayer::RoceV2 { set.unwrap_or(106) } else { 0 }
}

/// The index and the key of the partition to use, from a table of indices and keys.
pub(crate) fn choose_pkey(
    table: impl Iterator<Item = (u16, u16)>,
    wanted: Option<u16>,
) -> Result<(u16, u16), Error> {
    let partition = |key: u16| key & !FULL_MEMBER;
    let fitting = table.filter(|&(_, key)| {
        partition(key) != 0 && wanted.is_none_or(|wanted| partition(wanted) == partition(key))
    });
    let best = first_best(fitting, |(_, key)| u8::from(key & FULL_MEMBER == 0));
    best.ok_or(if wanted.is_some() { BAD_PKEY } else { NO_PKEY })
}

/// The first item of the lowest rank. It stops at rank zero, since each item costs a system call.
fn first_best<T>(items: impl Iterator<Item = T>, rank: impl Fn(&T) -> u8) -> Option<T> {
    let mut best = None;
    for item in items {
        if rank(&item) == 0 {
            return Some(item);
        }
        if best.as_ref().is_none_or(|best| rank(&item) < rank(best)) {
            best = Some(item);
        }
    }
    best
}

/// Our end of every path.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    pub(crate) port: u8,
    pub(crate) location: Location,
    pub(crate) link_layer: LinkLayer,
    pub(crate) gid_index: u8,
    /// As in [`GidEntry`].
    pub(crate) interface: u32,
    pub(crate) pkey_index: u16,
    pub(crate) pkey: u16,
    /// Whether even a neighbour needs a global route, as on RoCE and on some virtual functions.
    pub(crate) always_global: bool,
    pub(crate) service_level: u8,
    pub(crate) traffic_class: u8,
}

impl Source {
    /// The path to a port whose address may come from a peer.
    pub(crate) fn path_to(&self, to: Location) -> Result<ibv_ah_attr, Error> {
        let (ours, theirs) = (Ipv6Addr::from(self.location.gid.0), Ipv6Addr::from(to.gid.0));
        let single = match (self.link_layer, theirs.to_ipv4_mapped()) {
            (LinkLayer::InfiniBand, _) => {
                (1..FIRST_MULTICAST_LID).contains(&to.lid) && !theirs.is_multicast()
            }
            (_, Some(ip)) => !(ip.is_unspecified() || ip.is_multicast() || ip.is_broadcast()),
            (_, None) => !(theirs.is_unspecified() || theirs.is_multicast()),
        };
        if !single {
            return Err(NOT_A_PORT);
        }
        let same_family = ours.to_ipv4_mapped().is_some() == theirs.to_ipv4_mapped().is_some();
        if self.link_layer == LinkLayer::RoceV2 && !same_family {
            return Err(OTHER_FAMILY);
        }

        let mut path = ibv_ah_attr {
            dlid: if self.link_layer == LinkLayer::InfiniBand { to.lid } else { 0 },
            sl: self.service_level,
            port_num: self.port,
            ..Default::default()
        };
        // Its LID means nothing here.
        if self.link_layer == LinkLayer::InfiniBand && to.gid.0[..8] != self.location.gid.0[..8] {
            return Err(OTHER_SUBNET);
        }
        if self.always_global {
            self.route_globally(&mut path, to.gid);
        }
        Ok(path)
    }

    pub(crate) fn route_globally(&self, path: &mut ibv_ah_attr, to: Gid) {
        path.is_global = 1;
        path.grh.dgid.raw = to.0;
        path.grh.sgid_index = self.gid_index;
        path.grh.hop_limit = u8::MAX;
        path.grh.traffic_class = self.traffic_class;
    }
}

#[cfg(test)]
#[allow(unsafe_code)]
mod tests;
