//! What travels: worker addresses, handshake messages and frames. Integers are little-endian.
//!
//! Nothing here does I/O, and no input makes it panic.

pub(crate) mod address;
pub(crate) mod frame;
pub(crate) mod handshake;

pub(crate) use frame::Channel;

/// Changes whenever any of the formats does.
const VERSION: u16 = 4;

/// Takes fields from the front of untrusted bytes.
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }
}

#[cfg(test)]
mod tests;
