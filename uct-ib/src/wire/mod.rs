//! What the transports put in addresses, keys and datagrams. All numbers are little-endian.
//!
//! A datagram whose first byte is zero starts with a [`WireupHeader`], and any other is its transport's.

mod bundle;
mod wireup;

pub use bundle::Frame;
pub(crate) use bundle::{RECORD, append_record, append_tiny};
use uct_api::{Error, ErrorKind, Reach, RemoteAddress};
pub(crate) use wireup::{ConnectRequest, MAX_WIREUP, Opcode, PART, Part, Reason, WireupHeader};
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::verbs::{Gid, LinkLayer, Location, Port, QpNumber, RemoteKey, SidrReply};

/// The version of all of these formats, and of the transports' own.
pub(crate) const VERSION: u8 = 4;

const SPEED_UNIT: u64 = 12_500_000;
const INFINIBAND: u8 = 1;
/// The bit of a partition key that marks full membership.
const FULL_MEMBER: u16 = 0x8000;

/// What one end of a link must know of the other: its QP number, MTU, window and so on.
pub type QpParams = [u8; 40];

/// The port and the number of a worker's UD QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct UdAddress {
    gid: [u8; 16],
    lid: U16,
    qp: U32,
}

impl UdAddress {
    pub(crate) fn new(location: Location, qp: QpNumber) -> Self {
        Self { gid: location.gid.0, lid: location.lid.into(), qp: qp.0.into() }
    }

    pub(crate) fn location(self) -> Location {
        Location { gid: Gid(self.gid), lid: self.lid.get() }
    }

    pub(crate) fn qp(self) -> QpNumber {
        QpNumber(self.qp.get() & 0xff_ffff)
    }
}

/// A transport's address. It has a checksum, because datagrams to a wrong one draw no answer.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Address {
    version: u8,
    transport: u8,
    link_layer: u8,
    ud_address: UdAddress,
    pkey: U16,
    /// In units of 100 Mb/s.
    speed: U16,
    checksum: U32,
}

impl Address {
    pub(crate) fn new(port: &Port, transport: u8, qp: QpNumber) -> Self {
        let link_layer = match port.link_layer {
            LinkLayer::InfiniBand => INFINIBAND,
            LinkLayer::RoceV1 => 2,
            LinkLayer::RoceV2 => 3,
        };
        let ud_address = UdAddress::new(port.location, qp);
        let address = Self {
            version: VERSION,
            transport,
            link_layer,
            ud_address,
            pkey: port.pkey.into(),
            speed: ((port.bandwidth / SPEED_UNIT).clamp(1, u16::MAX.into()) as u16).into(),
            checksum: U32::ZERO,
        };
        Self { checksum: address.sum().into(), ..address }
    }

    fn sum(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[..size_of::<Self>() - 4])
    }

    pub(crate) fn ud_address(&self) -> UdAddress {
        self.ud_address
    }

    /// Bytes a second.
    pub(crate) fn bandwidth(&self) -> u64 {
        u64::from(self.speed.get()) * SPEED_UNIT
    }

    /// A peer's address, unless it shows that we cannot send there.
    pub(crate) fn resolve(&self, peer: &[u8]) -> Result<Self, Error> {
        let unreachable = |cause| Err(Error::new(ErrorKind::Unreachable, cause));
        if peer.first().is_some_and(|&version| version != VERSION) {
            return Err(Reason::Version.into());
        }
        match Self::read_from_bytes(peer).ok().filter(|peer| peer.checksum == peer.sum()) {
            None => unreachable("the peer's RDMA address is damaged"),
            Some(peer) if peer.transport != self.transport => {
                unreachable("the peer listens with another RDMA transport; check UCX_TLS")
            }
            Some(peer) if peer.link_layer != self.link_layer => {
                unreachable("the peer's port is on another kind of RDMA network")
            }
            Some(peer) if (peer.pkey ^ self.pkey).get() & !FULL_MEMBER != 0 => {
                unreachable("the peer's port is in another partition; check UCX_IB_PKEY")
            }
            Some(peer) if (peer.pkey | self.pkey).get() & FULL_MEMBER == 0 => {
                unreachable("both ports are only limited members of their partition")
            }
            Some(peer)
                if peer.link_layer == INFINIBAND
                    && peer.ud_address.gid[..8] != self.ud_address.gid[..8] =>
            {
                unreachable("the peer's port is in another InfiniBand subnet")
            }
            Some(peer) => Ok(peer),
        }
    }

    /// A listener's SIDR reply: this address, and the key that the client's `Dial` must name.
    pub(crate) fn to_sidr_reply(self, key: u64) -> SidrReply {
        let mut reply = [0; size_of::<SidrReply>()];
        reply[..8].copy_from_slice(&key.to_le_bytes());
        reply[8..][..size_of::<Self>()].copy_from_slice(self.as_bytes());
        reply
    }

    /// The inverse of a peer's [`to_sidr_reply`](Self::to_sidr_reply).
    pub(crate) fn resolve_sidr_reply(&self, reply: &SidrReply) -> Result<(UdAddress, u64), Error> {
        let key = u64::from_le_bytes(std::array::from_fn(|index| reply[index]));
        Ok((self.resolve(&reply[8..][..size_of::<Self>()])?.ud_address, key))
    }
}

/// The device's part of a window's packed key.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct WindowKey {
    version: u8,
    /// Whether the window's atomics belong to its device. If not, they belong to its processors.
    atomics: u8,
    /// The port whose key it is.
    port: UdAddress,
    address: U64,
    key: U32,
}

impl WindowKey {
    pub(crate) fn pack(port: Location, address: u64, key: RemoteKey, atomics: bool) -> Vec<u8> {
        let (address, key) = (address.into(), key.0.into());
        Self {
            version: VERSION,
            atomics: atomics.into(),
            port: UdAddress::new(port, QpNumber(0)),
            address,
            key,
        }
        .as_bytes()
        .to_vec()
    }

    /// How a link to `port` reaches the window. `atomics` says whether our own device can start any.
    pub(crate) fn reach(packed: &[u8], port: Location, atomics: bool) -> Reach {
        let key = Self::read_from_bytes(packed)
            .ok()
            .filter(|key| key.version == VERSION && key.port.location() == port);
        key.map_or(Reach::Messages, |key| Reach::Device {
            start: RemoteAddress { address: key.address.get(), key: key.key.get().into() },
            atomics: atomics && key.atomics == 1,
        })
    }
}
