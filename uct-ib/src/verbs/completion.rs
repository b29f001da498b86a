//! What a device reports.

use uct_api::{Error, ErrorKind};

use super::QpNumber;

/// A work completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    /// The WR's id.
    pub id: u64,
    /// How it went. Any failure on a reliable QP puts that in the error state. A failed send
    /// on a UD QP stops its send queue at least.
    pub status: Status,
    /// The QP.
    pub qp: QpNumber,
    /// The length of a message that was received. It is junk in any other completion.
    pub len: u32,
}

/// How a WR went: a value of `ibv_wc_status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Status(pub u32);

/// The kind and the cause of each failure, from status 1 on.
const FAILURES: [(ErrorKind, &str); 23] = {
    use ErrorKind::{Access, Cancelled, Protocol, Reset, System, TimedOut};
    [
        (System, "the device reports a local length error"),
        (System, "the device reports a local QP operation error"),
        (System, "the device reports a local EE context operation error"),
        (System, "the device reports a local protection error"),
        (Reset, "the device has flushed the request, because its queue pair is in error"),
        (System, "the device reports a memory window bind error"),
        (Protocol, "the device reports a bad response"),
        (System, "the device reports a local access error"),
        (Protocol, "the peer's device reports an invalid request"),
        (Access, "the peer's device has denied the access"),
        (Reset, "the peer's device reports an operation error"),
        (TimedOut, "the peer's device does not answer (transport retry counter exceeded)"),
        (TimedOut, "the peer posts no receives (RNR retry counter exceeded)"),
        (System, "the device reports a local RDD violation"),
        (Protocol, "the peer's device reports an invalid RD request"),
        (Cancelled, "the peer's device has aborted the operation"),
        (System, "the device reports an invalid EE context number"),
        (System, "the device reports an invalid EE context state"),
        (System, "the device reports a fatal error"),
        (TimedOut, "the device reports a response timeout"),
        (System, "the device reports a general error"),
        (System, "the device reports a tag matching error"),
        (System, "the device reports an incomplete tag matching rendezvous"),
    ]
};

impl Status {
    /// It has succeeded.
    pub const SUCCESS: Self = Self(0);
    /// A message did not fit its receive, or a send was too long.
    pub const LOCAL_LENGTH: Self = Self(1);
    /// The WR made no sense for its QP.
    pub const LOCAL_OPERATION: Self = Self(2);
    /// A segment was not within the span and rights of its key.
    pub const LOCAL_PROTECTION: Self = Self(4);
    /// The QP was in the error state.
    pub const FLUSHED: Self = Self(5);
    /// A memory window could not be bound.
    pub const BIND: Self = Self(6);
    /// The peer found the WR too long or misaligned.
    pub const REMOTE_INVALID: Self = Self(9);
    /// The access was not within the span and rights of its remote key.
    pub const REMOTE_ACCESS: Self = Self(10);
    /// The peer failed at its own end.
    pub const REMOTE_OPERATION: Self = Self(11);
    /// The peer's device did not answer.
    pub const RETRIES_EXCEEDED: Self = Self(12);
    /// The peer had no receive posted.
    pub const NOT_READY: Self = Self(13);
    /// The device is beyond repair.
    pub const FATAL: Self = Self(19);
    /// Any other failure.
    pub const GENERAL: Self = Self(21);

    /// The status as a result that keeps its cause.
    ///
    /// # Errors
    /// Why it has failed.
    #[inline]
    pub fn result(self) -> Result<(), Error> {
        if self == Self::SUCCESS { Ok(()) } else { Err(self.failure()) }
    }

    #[cold]
    fn failure(self) -> Error {
        let unknown = (ErrorKind::System, "the device reports a failure of an unknown kind");
        let (kind, cause) = FAILURES.get(self.0 as usize - 1).copied().unwrap_or(unknown);
        Error::new(kind, cause)
    }
}

/// How a port and a CQ are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// They work.
    Up,
    /// The port has no link. It may come back.
    PortDown,
    /// The device, the queue or one of its SRQs has failed for good. WRs may
    /// never complete.
    Fatal(Error),
}

#[cfg(test)]
mod tests;
