//! Why a transport has not accepted an operation. Neither is a failure.

use std::fmt;

/// The link has no room now. Nothing was done, and [`Sink::writable`](crate::Sink::writable) or
/// [`Sink::failed`](crate::Sink::failed) follows, unless the link has failed or was aborted already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "UCS_ERR_NO_RESOURCE")]
pub struct Busy;

/// Why an optional operation was not accepted. Its token will not complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// As [`Busy`].
    Busy,
    /// This link cannot do it. The caller falls back to plain messages.
    Unsupported,
}

impl From<Busy> for Refusal {
    fn from(_: Busy) -> Self {
        Self::Busy
    }
}

impl fmt::Display for Busy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the link has no room now")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Busy => Busy.fmt(f),
            Self::Unsupported => f.write_str("the link cannot do this"),
        }
    }
}

impl std::error::Error for Busy {}
impl std::error::Error for Refusal {}
