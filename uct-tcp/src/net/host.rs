//! This host's addresses, and the paths from them to another worker.

use std::fs;
use std::hash::Hasher;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::unix::fs::MetadataExt;

use siphasher::sip::SipHasher13;
use uct_api::{Error, ErrorKind};

use super::nic::{self, Class, Nic};
use crate::IpVersion;
use crate::limits::{MAX_ADDRESSES, MAX_PATHS};
use crate::wire::address::{Address, Entry, HostId};

const UNKNOWN_DEVICE: Error =
    Error::new(ErrorKind::InvalidInput, "a TCP device is unknown, is down or has no IP address");

/// One IP address of a network interface.
#[derive(Clone, Debug)]
pub(crate) struct Interface {
    pub(crate) name: String,
    pub(super) ip: IpAddr,
    pub(super) mask: Option<IpAddr>,
    /// The interface's index, if the address is link-local.
    pub(super) scope: u32,
    pub(super) is_loopback: bool,
    pub(super) nic: Nic,
}

impl Interface {
    /// Its name without the label of an alias.
    pub(super) fn device(&self) -> &str {
        self.name.split_once(':').map_or(&self.name, |(device, _)| device)
    }

    pub(super) fn is_on_subnet(&self, ip: IpAddr) -> bool {
        match (self.ip, self.mask, ip) {
            (IpAddr::V4(own), Some(IpAddr::V4(mask)), IpAddr::V4(ip)) => own & mask == ip & mask,
            (IpAddr::V6(own), Some(IpAddr::V6(mask)), IpAddr::V6(ip)) => own & mask == ip & mask,
            _ => false,
        }
    }
}

/// How promising a path is, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Loopback,
    SameNetwork,
    Routed,
    LinkLocal,
    /// Another host has one of our own addresses, which most likely leads back here.
    Shadowed,
}

/// The part of this host that the transport may use.
#[derive(Debug)]
pub(crate) struct Host {
    pub(super) id: HostId,
    pub(super) interfaces: Vec<Interface>,
    /// Whether the interfaces were chosen by name.
    pub(super) named: bool,
}

impl Host {
    pub(crate) fn discover(
        names: Option<&[String]>,
        only: Option<IpVersion>,
    ) -> Result<Self, Error> {
        let mut interfaces = super::interfaces()?;
        if let Some(names) = names {
            let is_unknown = |name: &&String| interfaces.iter().all(|i| i.name != **name);
            if let Some(name) = names.iter().find(is_unknown) {
                ucs_log::warn!("no TCP device {name} is up");
                return Err(UNKNOWN_DEVICE);
            }
            interfaces
                .retain(|i| names.contains(&i.name) && (!i.is_loopback || i.ip.is_loopback()));
        }
        interfaces.retain(|i| only.is_none_or(|version| version == IpVersion::of(i.ip)));
        nic::describe(&mut interfaces);
        nic::sort(&mut interfaces);
        Ok(Self { id: host_id(), interfaces, named: names.is_some() })
    }

    /// Where to listen: on each address of the named interfaces, or else on the wildcard addresses.
    pub(crate) fn bind_addresses(&self) -> Vec<SocketAddr> {
        if self.named {
            let named = self.interfaces.iter().take(MAX_ADDRESSES);
            return named.map(|i| scoped(i.ip, 0, i.scope)).collect();
        }
        let any = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()].into_iter();
        let used = any.filter(|&any| self.interfaces.iter().any(|i| covers(any, i.ip)));
        used.map(|any| SocketAddr::new(any, 0)).collect()
    }

    /// The worker address for these bound [addresses](Self::bind_addresses).
    pub(crate) fn address(&self, bound: &[SocketAddr]) -> Address {
        let mut entries = Vec::<Entry>::new();
        for interface in self.interfaces.iter().take(MAX_ADDRESSES) {
            let nic = self
                .interfaces
                .iter()
                .position(|other| other.device() == interface.device())
                .unwrap_or(0) as u8;
            let speed = if interface.nic.class == Class::Minor { 0 } else { interface.nic.speed() };
            let local = bound.iter().find(|local| covers(local.ip(), interface.ip));
            let socket = local.map(|local| SocketAddr::new(interface.ip, local.port()));
            entries.extend(
                socket
                    .filter(|&new| entries.iter().all(|entry| entry.socket != new))
                    .map(|socket| Entry { socket, nic, speed }),
            );
        }
        Address { host: self.id, is_exclusive: false, entries }
    }

    /// The interfaces that are likely to lead to other hosts, best first, each with its bytes a second.
    pub(crate) fn outward_devices(&self) -> Vec<(String, u64)> {
        let mut devices = Vec::<(String, u64)>::new();
        for interface in
            self.interfaces.iter().filter(|it| !it.is_loopback && it.nic.class != Class::Minor)
        {
            if devices.iter().all(|device| device.0 != interface.device()) {
                devices
                    .push((interface.device().to_owned(), nic::bandwidth(interface.nic.speed())));
            }
        }
        devices
    }

    /// What to dial to reach a worker, in the order to try.
    pub(crate) fn sockets(&self, to: &Address) -> Vec<SocketAddr> {
        let mut paths = Vec::new();
        for Entry { socket, .. } in &to.entries {
            let (ip, port) = (socket.ip().to_canonical(), socket.port());
            match self.rank(ip, to.host == self.id) {
                // Nothing tells which interface the address is on, so each is tried.
                Some(rank) if is_link_local(ip) => {
                    let links = self.interfaces.iter().filter(|i| is_link_local(i.ip));
                    paths.extend(links.map(|link| (rank, scoped(ip, port, link.scope))));
                }
                Some(rank) => paths.push((rank, SocketAddr::new(ip, port))),
                None => {}
            }
        }
        paths.sort_by_key(|&(rank, _)| rank);
        paths.into_iter().map(|(_, path)| path).take(MAX_PATHS).collect()
    }

    pub(super) fn rank(&self, ip: IpAddr, same_host: bool) -> Option<Rank> {
        let alike = |i: &&Interface| {
            i.ip.is_ipv4() == ip.is_ipv4() && i.ip.is_loopback() == ip.is_loopback()
        };
        let mut ours = self.interfaces.iter().filter(alike);
        if ours.clone().next().is_none() || ip.is_unspecified() || ip.is_multicast() {
            None
        } else if ip.is_loopback() {
            same_host.then_some(Rank::Loopback)
        } else if !same_host && ours.clone().any(|i| i.ip == ip) {
            Some(Rank::Shadowed)
        } else if is_link_local(ip) {
            Some(Rank::LinkLocal)
        } else if ours.any(|i| i.is_on_subnet(ip)) {
            Some(Rank::SameNetwork)
        } else {
            Some(Rank::Routed)
        }
    }

    /// Restricts a listener's address to the devices. With only loopback, the wildcard address
    /// becomes the loopback one, and any other address gives `None`.
    pub(crate) fn confine(&self, mut address: SocketAddr) -> Option<SocketAddr> {
        if !self.named || self.interfaces.iter().any(|i| !i.ip.is_loopback()) {
            return Some(address);
        }
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        address.ip().to_canonical().is_loopback().then_some(address)
    }
}

pub(super) fn is_link_local(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

/// Whether a socket that is bound to `bound` takes connections to `ip`.
fn covers(bound: IpAddr, ip: IpAddr) -> bool {
    bound == ip || (bound.is_unspecified() && bound.is_ipv4() == ip.is_ipv4())
}

fn scoped(ip: IpAddr, port: u16, scope: u32) -> SocketAddr {
    match ip {
        IpAddr::V4(_) => SocketAddr::new(ip, port),
        IpAddr::V6(ip) => SocketAddrV6::new(ip, port, 0, scope).into(),
    }
}

/// A wrong match costs only time, since the handshake finds out. So without `/proc`, use the host
/// name.
fn host_id() -> HostId {
    let mut hasher = SipHasher13::new();
    let boot = fs::read("/proc/sys/kernel/random/boot_id");
    hasher.write(&boot.unwrap_or_else(|_| rustix::system::uname().nodename().to_bytes().into()));
    hasher.write_u64(fs::metadata("/proc/thread-self/ns/net").map_or(0, |file| file.ino()));
    HostId(hasher.finish())
}
