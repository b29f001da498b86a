//! Remote access errors: why an access is not carried out.

use uct_api::{Error, ErrorKind, Rights};

/// The numbers are part of the wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Violation {
    NoWindow = 1,
    Bounds = 2,
    Rights = 3,
    Misaligned = 4,
    Device = 5,
    File = 6,
}

impl Violation {
    /// A reason of a later version reads as the first.
    pub(crate) fn from_wire(number: u64) -> Option<Self> {
        match number {
            0 => None,
            2 => Some(Self::Bounds),
            3 => Some(Self::Rights),
            4 => Some(Self::Misaligned),
            5 => Some(Self::Device),
            6 => Some(Self::File),
            _ => Some(Self::NoWindow),
        }
    }

    /// Checks an access of `len` bytes to a window of `size`, and returns its offset.
    #[inline]
    pub(crate) fn check(
        (size, rights): (u64, Rights),
        (offset, len): (u64, usize),
        needed: Rights,
    ) -> Result<usize, Self> {
        if offset > size || len as u64 > size - offset {
            Err(Self::Bounds)
        } else if rights.allow(needed) {
            Ok(offset as usize)
        } else {
            Err(Self::Rights)
        }
    }
}

impl From<Violation> for Error {
    #[cold]
    fn from(violation: Violation) -> Self {
        let cause = match violation {
            Violation::NoWindow => "the peer has dropped the window, or never had it",
            Violation::Bounds => "the access goes past the end of the window",
            Violation::Rights => "the window's rights do not allow the access",
            Violation::Misaligned => "the word of an atomic is not aligned to its size",
            Violation::File => "the window's file has shrunk, or cannot be read or written",
            Violation::Device => "the device that does the window's atomics has failed",
        };
        Self::new(ErrorKind::Access, cause)
    }
}
