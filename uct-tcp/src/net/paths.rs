//! Splitting a worker's address into paths, one for each of its interfaces that we have a route to.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use uct_api::Path;

use super::Host;
use super::host::Rank;
use super::nic::bandwidth;
use crate::limits::MAX_INTERFACES;
use crate::wire::address::{Address, Entry};

/// The local address that the routing table gives to packets for `to`. Nothing is sent.
pub(crate) fn source_for(to: SocketAddr) -> Option<IpAddr> {
    let any: IpAddr =
        if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(to).and_then(|()| socket.local_addr()).ok().map(|local| local.ip())
}

impl Host {
    /// The paths to a worker, best first, if there are several. The last has whatever addresses are left.
    pub(crate) fn split(
        &self,
        to: &Address,
        source_for: impl Fn(SocketAddr) -> Option<IpAddr>,
    ) -> Option<Vec<Path>> {
        let mut likely: Vec<(Rank, &Entry)> = to
            .entries
            .iter()
            .filter_map(|entry| match self.rank(entry.socket.ip(), false)? {
                rank @ Rank::SameNetwork => Some((rank, entry)),
                rank @ Rank::Routed if entry.speed > 0 => Some((rank, entry)),
                _ => None,
            })
            .collect();
        likely.sort_by_key(|&(rank, entry)| (entry.nic, rank));
        likely.dedup_by_key(|found| found.1.nic);
        if to.host == self.id || likely.len() < 2 {
            return None;
        }

        let mut routed: Vec<_> = likely
            .into_iter()
            .filter_map(|(rank, entry)| {
                let source = source_for(entry.socket)?;
                let ours = self.interfaces.iter().find(|interface| interface.ip == source)?;
                Some((rank, entry, ours, entry.speed.max(1).min(ours.nic.speed())))
            })
            .collect();
        // The IP address comes last, so that both hosts order their common networks alike.
        routed.sort_by_key(|&(rank, entry, ours, speed)| {
            (rank, Reverse(speed), ours.nic.is_far, entry.socket.ip())
        });
        routed.truncate(MAX_INTERFACES);

        let part = |is_wanted: &dyn Fn(u8) -> bool| Address {
            host: to.host,
            is_exclusive: true,
            entries: to.entries.iter().filter(|entry| is_wanted(entry.nic)).copied().collect(),
        };
        let mut paths: Vec<Path> = routed
            .iter()
            .map(|&(_, entry, ours, speed)| {
                let mut path = Path::new(part(&|nic| nic == entry.nic).encode(), bandwidth(speed));
                path.device = Some(ours.device().to_owned());
                path
            })
            .collect();
        let rest = part(&|nic| routed.iter().all(|found| found.1.nic != nic));
        let may_lead_there = |entry: &Entry| {
            self.rank(entry.socket.ip(), false).is_some_and(|rank| rank < Rank::Shadowed)
        };
        paths.extend(rest.entries.iter().any(may_lead_there).then(|| Path::new(rest.encode(), 1)));
        (routed.len() > 1).then_some(paths)
    }
}
