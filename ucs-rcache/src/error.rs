//! Why a cache could not be built, or could not give a region.

use crate::{Access, MAX_REGISTRATIONS, Span};

/// Why there is no region. `E` is the registrar's error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E> {
    /// The registrar refused.
    #[error("cannot register {span}")]
    Register {
        /// What the registrar was last asked for.
        span: Span,
        /// Its answer.
        source: E,
    },
    /// The registrar is out of memory, and no idle region is left to evict.
    #[error("cannot register {span}: out of memory, and every other registration is in use")]
    OutOfMemory {
        /// What the registrar was last asked for.
        span: Span,
        /// Its answer.
        source: E,
    },
    /// [`MAX_REGISTRATIONS`] regions are in use.
    #[error("a cache holds at most {MAX_REGISTRATIONS} registrations, and all are in use")]
    TooManyRegions,
    /// The rights have bits that [`Access`] does not define.
    #[error("the access rights {:#04x} have undefined bits", .0.bits())]
    UnknownAccess(Access),
    /// The cache was built before a `fork`, and this is the child.
    #[error("the cache belongs to the parent process; build a new one after a fork")]
    Forked,
}

/// Why a cache could not be built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The alignment is not a power of two.
    #[error("the alignment must be a power of two, and {0} is not")]
    AlignmentNotPowerOfTwo(usize),
    /// The alignment would take in pages that the caller does not own, and which may be unmapped
    /// while they are being registered.
    #[error(
        "the alignment {alignment} exceeds a page of {page}, which needs explicit invalidation"
    )]
    AlignmentAbovePage {
        /// What was asked for.
        alignment: usize,
        /// The system's page size.
        page: usize,
    },
    /// `pthread_atfork` failed.
    #[error("cannot install the fork handler: {}", std::io::Error::from_raw_os_error(*errno))]
    ForkHandler {
        /// The system's error number.
        errno: i32,
    },
}
