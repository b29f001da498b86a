//! The packed key of a window.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | version, 1 |
//! | 2 | the length of the whole key, at most 4,096 |
//! | 1 | rights: 1 read, 2 write, 3 both |
//! | 8 each | the window's id, secret, address and length |
//! | any | for each domain: its name and its own key, each behind a one-byte length |
//! | 4 | CRC-32 of all the above |
//!
//! Numbers are little-endian. Bytes beyond the stated length are ignored.

use ucp_core::Id;
use uct_api::{Error, ErrorKind, Payload, Rights, Slot};

const VERSION: u8 = 1;
const MAX_LEN: usize = 4096;
const RIGHTS: [Rights; 3] = [Rights::Read, Rights::Write, Rights::ReadWrite];
const DAMAGED: Error = Error::new(ErrorKind::Access, "the window's key is damaged or cut short");

/// How a message names a window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Name {
    pub(crate) id: Id,
    pub(crate) secret: u64,
}

impl Name {
    pub(crate) const SIZE: usize = 16;

    #[inline]
    pub(crate) fn put(self, slot: &mut Slot<'_>) {
        slot.put_word(self.id.to_wire());
        slot.put_word(self.secret);
    }

    #[inline]
    pub(crate) fn take(payload: &mut Payload<'_>) -> Option<Self> {
        Some(Self { id: Id::from_wire(payload.take_word()?), secret: payload.take_word()? })
    }
}

impl std::fmt::Debug for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.id.fmt(f)
    }
}

/// What a key claims. Only the window's owner knows whether it is true.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Key<'a> {
    pub(crate) name: Name,
    /// The window's address in its owner's process.
    pub address: u64,
    /// Its length in bytes.
    pub len: u64,
    /// What peers may do.
    pub rights: Rights,
    entries: &'a [u8],
}

impl<'a> Key<'a> {
    pub(crate) fn pack(
        name: Name,
        address: u64,
        len: u64,
        rights: Rights,
        entries: &[(&str, Vec<u8>)],
    ) -> Result<Box<[u8]>, Error> {
        let too_long = Error::new(ErrorKind::Limit, "a memory domain's name or key is too long");
        let rights = RIGHTS.iter().position(|&known| known == rights).map_or(0, |n| n as u8 + 1);
        let mut bytes = vec![VERSION, 0, 0, rights];
        bytes.extend([name.id.to_wire(), name.secret, address, len].map(u64::to_le_bytes).concat());
        for field in entries.iter().flat_map(|(name, key)| [name.as_bytes(), key]) {
            bytes.push(field.len().try_into().map_err(|_| too_long)?);
            bytes.extend(field);
        }
        let total = Some(bytes.len() + 4).filter(|&len| len <= MAX_LEN).ok_or(too_long)? as u16;
        bytes[1..3].copy_from_slice(&total.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes.into())
    }

    /// The length of the key that starts with `prefix`, unless this release cannot have packed it. It is
    /// for a key whose length was not passed with it.
    pub fn plausible_len(prefix: [u8; 4]) -> Option<usize> {
        let [version, low, high, rights] = prefix;
        let len = usize::from(u16::from_le_bytes([low, high]));
        (version == VERSION && (1..=3).contains(&rights) && len <= MAX_LEN).then_some(len)
    }

    /// Reads a packed key.
    ///
    /// # Errors
    /// [`Access`](ErrorKind::Access) if it is damaged, and [`Incompatible`](ErrorKind::Incompatible)
    /// if it is of another version.
    pub fn unpack(bytes: &'a [u8]) -> Result<Self, Error> {
        let &[version, low, high] = bytes.first_chunk().ok_or(DAMAGED)?;
        let whole = bytes.get(..u16::from_le_bytes([low, high]).into()).ok_or(DAMAGED)?;
        let (body, sum) = whole.split_last_chunk().ok_or(DAMAGED)?;
        if crc32fast::hash(body) != u32::from_le_bytes(*sum) {
            return Err(DAMAGED);
        }
        if version != VERSION {
            let cause = "the window's key is of another version";
            return Err(Error::new(ErrorKind::Incompatible, cause));
        }
        Self::fields(body).ok_or(DAMAGED)
    }

    fn fields(body: &'a [u8]) -> Option<Self> {
        let (fixed, entries) = body.split_at_checked(4 + 4 * 8)?;
        let mut fixed = Payload::from(fixed);
        let [.., rights] = fixed.take::<4>()?;
        let rights = *RIGHTS.get(usize::from(rights).checked_sub(1)?)?;
        let name = Name::take(&mut fixed)?;
        Some(Self { name, address: fixed.take_word()?, len: fixed.take_word()?, rights, entries })
    }

    /// Each domain's name, with the key that it has added. There is a domain of one name for each device.
    pub fn entries(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        entries(self.entries)
    }

    pub(crate) fn packed_entries(&self) -> &'a [u8] {
        self.entries
    }
}

pub(crate) fn entries(mut rest: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut field = move || {
        let (&len, after) = rest.split_first()?;
        let field;
        (field, rest) = after.split_at_checked(len.into())?;
        Some(field)
    };
    std::iter::from_fn(move || field().zip(field()))
}

#[cfg(test)]
mod tests;
