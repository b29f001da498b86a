//! A worker's address.
//!
//! ```text
//! version: u16 | host: u64 | exclusive: u8 | entry* | sum: u64
//! entry = { 4, ip: [u8; 4]  or  6, ip: [u8; 16] } | port: u16 | nic: u8 | speed: u16
//! ```
//!
//! The checksum keeps a damaged address from sending us to a bystander's port.

use std::net::{IpAddr, SocketAddr};

use siphasher::sip::SipHasher13;
use uct_api::{Error, ErrorKind};

use super::{Fields, VERSION};
use crate::limits::MAX_ADDRESSES;

const DAMAGED: Error = Error::new(ErrorKind::Unreachable, "the worker's TCP address is damaged");
const FOREIGN: Error =
    Error::new(ErrorKind::Incompatible, "the worker's TCP address is of another wire version");

/// Names a network namespace of a running kernel: those who share it share loopback addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HostId(pub(crate) u64);

/// Where a worker listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) host: HostId,
    /// Whether it is one of the worker's paths, so that a connection over another will not do.
    pub(crate) is_exclusive: bool,
    pub(crate) entries: Vec<Entry>,
}

/// One of a worker's IP addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    /// It has no scope, which means something only on the dialler's host.
    pub(crate) socket: SocketAddr,
    /// Numbers its interface.
    pub(crate) nic: u8,
    /// In units of 100 Mb/s. It is zero for an interface that is unlikely to lead to other hosts.
    pub(crate) speed: u16,
}

impl From<SocketAddr> for Entry {
    fn from(socket: SocketAddr) -> Self {
        Self { socket, nic: 0, speed: 0 }
    }
}

impl Address {
    pub(crate) fn has(&self, ip: IpAddr) -> bool {
        self.entries.iter().any(|entry| entry.socket.ip() == ip)
    }

    /// Whether a link to this address may use a connection whose far end has this IP address.
    pub(crate) fn admits(&self, ip: IpAddr) -> bool {
        !self.is_exclusive || self.has(ip)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = VERSION.to_le_bytes().to_vec();
        bytes.extend(self.host.0.to_le_bytes());
        bytes.push(self.is_exclusive.into());
        for Entry { socket, nic, speed } in &self.entries {
            match socket.ip() {
                IpAddr::V4(ip) => bytes.extend([4].into_iter().chain(ip.octets())),
                IpAddr::V6(ip) => bytes.extend([6].into_iter().chain(ip.octets())),
            }
            bytes.extend(socket.port().to_le_bytes());
            bytes.push(*nic);
            bytes.extend(speed.to_le_bytes());
        }
        bytes.extend(checksum(&bytes));
        bytes
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let intact = bytes.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum);
        let mut fields = Fields(intact.ok_or(DAMAGED)?.0);
        if fields.u16().ok_or(DAMAGED)? != VERSION {
            return Err(FOREIGN);
        }
        Self::read(fields).ok_or(DAMAGED)
    }

    fn read(mut fields: Fields<'_>) -> Option<Self> {
        let (host, mut entries) = (HostId(fields.u64()?), Vec::new());
        let is_exclusive = fields.u8().filter(|&flag| flag < 2)? == 1;
        while let Some(family) = fields.u8() {
            let ip = match family {
                _ if entries.len() == MAX_ADDRESSES => return None,
                4 => IpAddr::from(fields.array::<4>()?),
                6 => IpAddr::from(fields.array::<16>()?),
                _ => return None,
            };
            entries.push(Entry {
                socket: SocketAddr::new(ip, fields.u16()?),
                nic: fields.u8()?,
                speed: fields.u16()?,
            });
        }
        Some(Self { host, is_exclusive, entries })
    }
}

pub(super) fn checksum(bytes: &[u8]) -> [u8; 8] {
    SipHasher13::new().hash(bytes).to_le_bytes()
}
