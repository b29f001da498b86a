//! Wireup datagrams, which open, check and end links.
//!
//! ```text
//! Connect or Dial ──►        Ping ──►        Disconnect ──►
//!    ◄── Wait (to a Dial)      ◄── Pong         ◄── DisconnectAck
//!    ◄── Accept
//! Ready ──►
//! ```
//!
//! Whoever wants an answer sends again until it comes, so every datagram may come twice.

use uct_api::{Error, ErrorKind};
use zerocopy::little_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes};

use super::{QpParams, UdAddress, VERSION};
use crate::ops::{LinkKey, OTHER_MTU};

/// The longest wireup datagram: the smallest MTU that we work with.
pub(crate) const MAX_WIREUP: usize = 1024;
/// How much private data goes in one datagram.
pub(crate) const PART: usize = MAX_WIREUP - size_of::<WireupHeader>() - size_of::<Part>();

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub(crate) enum Opcode {
    /// Opens a link to a worker. The body is a [`ConnectRequest`].
    Connect = 1,
    /// Opens a link to a listener. The body is a [`Part`] of the client's private data.
    Dial = 2,
    /// All of that has come, and the application is deciding.
    Wait = 3,
    /// The body is a [`Part`] of the server's private data, which is empty after `Connect`.
    Accept = 4,
    /// Our QP takes packets now.
    Ready = 5,
    Ping = 6,
    Pong = 7,
    /// The link is over. The body is a [`Reason`] and, if the link existed, its 32-bit final ack.
    Disconnect = 8,
    DisconnectAck = 9,
    /// Flow control. The body is the transport's own.
    Credit = 10,
}

/// What every wireup datagram starts with.
#[derive(Clone, Copy, Debug, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct WireupHeader {
    zero: u8,
    version: u8,
    pub(crate) opcode: Opcode,
    transport: u8,
    pub(crate) sender: UdAddress,
    to: U64,
    from: U64,
}

impl WireupHeader {
    pub(crate) fn new(
        opcode: Opcode,
        transport: u8,
        sender: UdAddress,
        keys: [LinkKey; 2],
    ) -> Self {
        let [from, to] = keys.map(|key| key.to_bits().into());
        Self { zero: 0, version: VERSION, opcode, transport, sender, to, from }
    }

    /// Splits a datagram for this transport into the header and its body.
    pub(crate) fn read(datagram: &[u8], transport: u8) -> Option<(Self, &[u8])> {
        let (header, body) = Self::try_read_from_prefix(datagram).ok()?;
        (header.version == VERSION && header.transport == transport).then_some((header, body))
    }

    /// The receiver's key, if the sender knows it.
    pub(crate) fn to(&self) -> LinkKey {
        LinkKey::from_bits(self.to.get())
    }

    /// The sender's key.
    pub(crate) fn from(&self) -> LinkKey {
        LinkKey::from_bits(self.from.get())
    }
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct ConnectRequest {
    pub(crate) qp_params: QpParams,
    pub(crate) to: U64,
    pub(crate) secret: [u8; 16],
    pub(crate) from: U64,
    pub(crate) ticket: U64,
}

/// The header of the private data from `index` times [`PART`] on.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Part {
    pub(crate) qp_params: QpParams,
    pub(crate) total_len: U16,
    pub(crate) index: u8,
}

/// Why a link was refused or disconnected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub(crate) enum Reason {
    Ended = 1,
    Declined = 2,
    NoSuchWorker = 3,
    WrongSecret = 4,
    Version = 5,
    NoResources = 6,
    OtherMtu = 7,
}

impl Reason {
    /// What to tell a peer whose link could not be set up here.
    pub(crate) fn of_failure(error: Error) -> Self {
        if error == OTHER_MTU { Self::OtherMtu } else { Self::NoResources }
    }
}

impl From<Reason> for Error {
    fn from(reason: Reason) -> Self {
        let (kind, cause) = match reason {
            Reason::Ended => (ErrorKind::Reset, "the peer has ended the link"),
            Reason::Declined => (ErrorKind::Rejected, "the peer has turned the link down"),
            Reason::NoSuchWorker => (ErrorKind::Refused, "another worker has that address now"),
            Reason::WrongSecret => (ErrorKind::Rejected, "the address has the wrong secret"),
            Reason::Version => {
                (ErrorKind::Incompatible, "the peer has another version of the RDMA protocol")
            }
            Reason::NoResources => {
                (ErrorKind::Limit, "the peer's device could not set up the link; see its log")
            }
            Reason::OtherMtu => return OTHER_MTU,
        };
        Self::new(kind, cause)
    }
}
