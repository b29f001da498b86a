//! The datagrams that open, check and end links.
//!
//! ```text
//! Connect or Call ──►        Ping ──►        Reset ──►
//!    ◄── Wait (a call)         ◄── Pong         ◄── Gone
//!    ◄── Accept
//! Ready ──►
//! ```
//!
//! Whoever wants an answer sends again until it comes, and so every letter may come twice.

use uct_api::{Error, ErrorKind};
use zerocopy::little_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes};

use super::{Mailbox, Terms, VERSION};
use crate::carrier::{LinkKey, OTHER_MTU};

/// The longest letter with its body: the smallest MTU that we work with.
pub(crate) const LETTER: usize = 1024;
/// How much of a greeting or an answer goes in one letter.
pub(crate) const PART: usize = LETTER - size_of::<Letter>() - size_of::<Part>();

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub(crate) enum Verb {
    /// Opens a link to a worker. The body is an [`Introduction`].
    Connect = 1,
    /// Opens a link to a listener. The body is a [`Part`] of the greeting.
    Call = 2,
    /// The whole greeting has come, and the application is deciding.
    Wait = 3,
    /// The body is a [`Part`] of the answer, which is empty after `Connect`.
    Accept = 4,
    /// Our queue pair takes packets now.
    Ready = 5,
    Ping = 6,
    Pong = 7,
    /// The link is over. The body is a [`Reason`] and, if the link existed, its 32-bit last word.
    Reset = 8,
    Gone = 9,
    /// Flow control. The body is the carrier's.
    Credit = 10,
}

/// The front of every letter.
#[derive(Clone, Copy, Debug, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Letter {
    zero: u8,
    version: u8,
    pub(crate) verb: Verb,
    carrier: u8,
    pub(crate) sender: Mailbox,
    to: U64,
    from: U64,
}

impl Letter {
    pub(crate) fn new(verb: Verb, carrier: u8, sender: Mailbox, keys: [LinkKey; 2]) -> Self {
        let [from, to] = keys.map(|key| key.to_bits().into());
        Self { zero: 0, version: VERSION, verb, carrier, sender, to, from }
    }

    /// Splits a datagram for this carrier into the letter and its body.
    pub(crate) fn read(datagram: &[u8], carrier: u8) -> Option<(Self, &[u8])> {
        let (letter, body) = Self::try_read_from_prefix(datagram).ok()?;
        (letter.version == VERSION && letter.carrier == carrier).then_some((letter, body))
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
pub(crate) struct Introduction {
    pub(crate) terms: Terms,
    pub(crate) to: U64,
    pub(crate) secret: [u8; 16],
    pub(crate) from: U64,
    pub(crate) ticket: U64,
}

/// In front of the bytes of a text from `index` times [`PART`] on.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Part {
    pub(crate) terms: Terms,
    pub(crate) text_len: U16,
    pub(crate) index: u8,
}

/// Why a link was reset.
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
