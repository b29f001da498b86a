//! The one error of the data path.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroI32;
use std::{fmt, io};

use crate::WorkerId;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Nothing was done, for lack of room. Try again later.
    Busy,
    /// The operation was cancelled, or its endpoint was closed by force.
    Cancelled,
    /// A deadline passed, or the peer stopped answering.
    TimedOut,
    /// The message was longer than the receive buffer.
    Truncated,
    /// The endpoint or worker was closed on this side.
    Closed,
    /// The peer closed its endpoint or worker in an orderly way.
    PeerClosed,
    /// The peer died, or closed by force.
    Reset,
    /// Nobody listens at the address.
    Refused,
    /// The peer turned the connection down.
    Rejected,
    /// No transport or route leads to the peer.
    Unreachable,
    /// The peer speaks another protocol, or another version of this one.
    Incompatible,
    /// The peer broke the protocol.
    Protocol,
    /// Remote memory could not be accessed.
    Access,
    /// A limit of this library or of the system was reached.
    Limit,
    /// An argument is not valid.
    InvalidInput,
    /// The transport cannot do this.
    Unsupported,
    /// An active message had no handler, or its handler rejected it or panicked.
    Unhandled,
    /// A system call failed for another reason.
    System,
}

impl ErrorKind {
    fn describe(self) -> (&'static str, io::ErrorKind) {
        use io::ErrorKind as Io;
        match self {
            Self::Busy => ("busy", Io::WouldBlock),
            Self::Cancelled => ("cancelled", Io::ConnectionAborted),
            Self::TimedOut => ("timed out", Io::TimedOut),
            Self::Truncated => ("message truncated", Io::InvalidData),
            Self::Closed => ("closed", Io::NotConnected),
            Self::PeerClosed => ("closed by the peer", Io::BrokenPipe),
            Self::Reset => ("connection reset", Io::ConnectionReset),
            Self::Refused => ("connection refused", Io::ConnectionRefused),
            Self::Rejected => ("connection rejected", Io::PermissionDenied),
            Self::Unreachable => ("unreachable", Io::HostUnreachable),
            Self::Incompatible => ("incompatible peer", Io::InvalidData),
            Self::Protocol => ("protocol violation", Io::InvalidData),
            Self::Access => ("remote access error", Io::PermissionDenied),
            Self::Limit => ("limit reached", Io::QuotaExceeded),
            Self::InvalidInput => ("invalid input", Io::InvalidInput),
            Self::Unsupported => ("unsupported", Io::Unsupported),
            Self::Unhandled => ("message not handled", Io::Other),
            Self::System => ("system error", Io::Other),
        }
    }

    fn of_os_error(code: i32) -> Self {
        match code {
            libc::ECONNREFUSED => Self::Refused,
            libc::ECONNRESET | libc::ECONNABORTED | libc::EPIPE => Self::Reset,
            libc::EHOSTUNREACH | libc::EHOSTDOWN => Self::Unreachable,
            libc::ENETUNREACH | libc::ENETDOWN => Self::Unreachable,
            libc::ETIMEDOUT => Self::TimedOut,
            libc::EMFILE | libc::ENFILE | libc::ETOOMANYREFS => Self::Limit,
            libc::ENOMEM | libc::ENOBUFS | libc::ENOSPC => Self::Limit,
            _ => Self::System,
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.describe().0)
    }
}

/// How an error names the peer that it concerns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PeerName {
    /// The peer was reached by its worker address.
    Worker(WorkerId),
    /// The peer was reached by this IP address and port.
    Socket(IpAddr, u16),
}

impl From<WorkerId> for PeerName {
    fn from(id: WorkerId) -> Self {
        Self::Worker(id)
    }
}

impl From<SocketAddr> for PeerName {
    fn from(address: SocketAddr) -> Self {
        Self::Socket(address.ip(), address.port())
    }
}

impl fmt::Display for PeerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Worker(id) => write!(f, "worker {id}"),
            Self::Socket(ip, port) => SocketAddr::new(ip, port).fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Detail {
    None,
    Peer(PeerName),
    Truncated { tag: u64, len: usize, source: WorkerId },
    Active { id: u16, source: WorkerId },
    Rejected { peer: PeerName, code: Option<NonZeroI32> },
}

/// An error that keeps its cause. It is `Copy`, so one failure can end many operations.
#[derive(Clone, Copy, PartialEq, Eq)]
#[doc(alias = "ucs_status_t")]
pub struct Error {
    kind: ErrorKind,
    is_undecided: bool,
    os_error: i32,
    cause: &'static str,
    detail: Detail,
}

impl Error {
    /// An error of this kind. `cause` reads on from the kind: "timed out: *the peer is silent*".
    pub const fn new(kind: ErrorKind, cause: &'static str) -> Self {
        Self { kind, is_undecided: false, os_error: 0, cause, detail: Detail::None }
    }

    /// The deadline has passed for an operation that [may yet take effect](Self::may_yet_happen).
    pub const fn undecided(cause: &'static str) -> Self {
        Self { is_undecided: true, ..Self::new(ErrorKind::TimedOut, cause) }
    }

    /// A peer broke the protocol in this way.
    pub const fn protocol(cause: &'static str) -> Self {
        Self::new(ErrorKind::Protocol, cause)
    }

    /// A system call failed while `doing` something. The kind follows from the error number.
    #[cold]
    pub fn os(doing: &'static str, error: impl Into<io::Error>) -> Self {
        let os_error = error.into().raw_os_error().unwrap_or(0);
        Self { os_error, ..Self::new(ErrorKind::of_os_error(os_error), doing) }
    }

    /// A message with this tag, length and source did not fit its receive buffer.
    #[doc(hidden)]
    pub const fn truncated(tag: u64, len: usize, source: WorkerId) -> Self {
        let error = Self::new(ErrorKind::Truncated, "the receive buffer is too short");
        Self { detail: Detail::Truncated { tag, len, source }, ..error }
    }

    /// No handler of `peer` wanted the data of an active message. One that said so may have given a code.
    #[doc(hidden)]
    pub const fn rejected_by_handler(peer: PeerName, code: Option<NonZeroI32>) -> Self {
        let cause = match code {
            Some(_) => "the peer's handler rejected the active message",
            None => "the peer has no handler for the active message, or that panicked",
        };
        Self { detail: Detail::Rejected { peer, code }, ..Self::new(ErrorKind::Unhandled, cause) }
    }

    /// The code with which a peer's handler has rejected an active message.
    #[doc(hidden)]
    pub const fn handler_code(&self) -> Option<NonZeroI32> {
        match self.detail {
            Detail::Rejected { code, .. } => code,
            _ => None,
        }
    }

    /// The same cause under another kind.
    #[must_use]
    pub const fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Names the peer, unless one is named already.
    #[must_use]
    pub fn with_peer(mut self, peer: impl Into<PeerName>) -> Self {
        if self.detail == Detail::None {
            self.detail = Detail::Peer(peer.into());
        }
        self
    }

    /// Names the active message that the error concerns.
    #[must_use]
    #[doc(hidden)]
    pub const fn of_active_message(self, id: u16, source: WorkerId) -> Self {
        Self { detail: Detail::Active { id, source }, ..self }
    }

    /// The error as the end of a link: it names the link's peer, unless it names a peer already, and
    /// says nothing of any one message.
    #[must_use]
    #[doc(hidden)]
    pub fn of_link_to(mut self, peer: PeerName) -> Self {
        if !matches!(self.detail, Detail::Peer(_)) {
            self.detail = Detail::Peer(peer);
        }
        self
    }

    /// What kind of thing went wrong.
    #[inline]
    pub const fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the operation has timed out and goes on all the same, so that repeating it may do it twice.
    pub const fn may_yet_happen(&self) -> bool {
        self.is_undecided
    }

    /// The error's text without its kind.
    pub fn reason(&self) -> impl fmt::Display + use<> {
        Reason(*self)
    }

    /// The peer that the error concerns.
    pub const fn peer(&self) -> Option<PeerName> {
        match self.detail {
            Detail::Peer(peer) | Detail::Rejected { peer, .. } => Some(peer),
            Detail::Truncated { source, .. } | Detail::Active { source, .. } => {
                Some(PeerName::Worker(source))
            }
            Detail::None => None,
        }
    }

    /// The real length of a truncated message.
    pub const fn message_len(&self) -> Option<usize> {
        match self.detail {
            Detail::Truncated { len, .. } => Some(len),
            _ => None,
        }
    }

    /// The tag of a truncated message.
    pub const fn message_tag(&self) -> Option<u64> {
        match self.detail {
            Detail::Truncated { tag, .. } => Some(tag),
            _ => None,
        }
    }

    /// The system's error number, if a system call failed.
    pub const fn raw_os_error(&self) -> Option<i32> {
        if self.os_error == 0 { None } else { Some(self.os_error) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.reason())
    }
}

struct Reason(Error);

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(error) = self;
        f.write_str(error.cause)?;
        if let Some(code) = error.raw_os_error() {
            write!(f, ": {}", io::Error::from_raw_os_error(code))?;
        }
        if matches!(error.os_error, libc::EMFILE | libc::ETOOMANYREFS) {
            f.write_str("; raise the limit on open files (ulimit -n)")?;
        }
        match error.detail {
            Detail::None => Ok(()),
            Detail::Active { id, source } => write!(f, " (id {id}, peer worker {source})"),
            Detail::Peer(peer) | Detail::Rejected { peer, .. } => write!(f, " (peer {peer})"),
            Detail::Truncated { tag, len, source } => {
                write!(f, " for {len} bytes with tag {tag:#x} (peer worker {source})")
            }
        }
    }
}

/// The same text as `Display`: this is what `main` prints when it returns an error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Error({self})")
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.raw_os_error() {
            Some(code) if error.kind == ErrorKind::System => Self::from_raw_os_error(code).kind(),
            _ => error.kind.describe().1,
        };
        Self::new(kind, error)
    }
}
