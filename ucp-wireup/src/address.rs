//! The packed address of a worker.
//!
//! | Bytes | Field |
//! |---|---|
//! | 4 | `ucxr` |
//! | 1 | version of this format |
//! | 1 | version of the wire protocol |
//! | 2 | length of the whole address |
//! | 8 + 16 | the worker's id and secret |
//! | each transport | length of its name (1), name, length of its address (2), address |
//! | 4 | CRC-32 of all before it |
//!
//! Numbers are little-endian. The first eight bytes have this meaning in every version.

use std::fmt;
use std::str::FromStr;

use uct_api::{Error, ErrorKind, Identity, Secret, WorkerId};

const MAGIC: [u8; 4] = *b"ucxr";
const FORMAT_VERSION: u8 = 1;
const ENTRIES_AT: usize = 32;
const CHECKSUM: usize = 4;

/// Why some bytes are not an address.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AddressError {
    /// They do not start like one.
    #[error("these bytes are not a worker address of this library (those of C UCX do not work)")]
    Foreign,
    /// They were packed by a release with another format.
    #[error("the address has format version {0}, and this release reads {FORMAT_VERSION}")]
    Version(u8),
    /// The end is missing.
    #[error("the address is cut short: it has {got} bytes of {expected}")]
    Truncated {
        /// How many bytes are there.
        got: usize,
        /// How many there should be, at least.
        expected: usize,
    },
    /// They were changed on the way.
    #[error("the address is damaged: its checksum or its layout is wrong")]
    Damaged,
    /// The text form has something other than pairs of hexadecimal digits.
    #[error("the address is not written as pairs of hexadecimal digits")]
    NotHex,
}

/// The same text as `Display`: this is what `main` prints when it returns an error.
impl fmt::Debug for AddressError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AddressError({self})")
    }
}

impl From<AddressError> for std::io::Error {
    fn from(error: AddressError) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, error)
    }
}

/// All that another worker needs to connect to this one.
///
/// Pass it on as bytes, or as text through `Display` and `FromStr`. It holds a secret: whoever has
/// the address can send to the worker. `Debug` leaves the secret out.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    bytes: Box<[u8]>,
    identity: Identity,
}

impl Address {
    /// No address is longer than this, in bytes.
    pub const MAX_LEN: usize = 4096;
    /// How many bytes [`packed_len`](Self::packed_len) needs.
    pub const PREFIX_LEN: usize = 8;

    /// Reads the address at the front of `bytes`. It knows its own length, so padding may follow.
    ///
    /// # Errors
    /// If it is too short, damaged, or of another version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, AddressError> {
        let expected = Self::packed_len(bytes)?;
        let bytes =
            bytes.get(..expected).ok_or(AddressError::Truncated { got: bytes.len(), expected })?;
        let (body, checksum) = bytes.split_last_chunk().ok_or(AddressError::Damaged)?;
        let mut entries = body.get(ENTRIES_AT..).ok_or(AddressError::Damaged)?;
        while take_entry(&mut entries).is_some() {}
        let intact = crc32fast::hash(body) == u32::from_le_bytes(*checksum) && entries.is_empty();
        let identity = read_identity(body).filter(|_| intact).ok_or(AddressError::Damaged)?;
        Ok(Self { bytes: bytes.into(), identity })
    }

    /// The length of the address that starts with `prefix`, for reading one from a stream.
    ///
    /// # Errors
    /// If it is too short, damaged, or of another version.
    pub fn packed_len(prefix: &[u8]) -> Result<usize, AddressError> {
        if !prefix.starts_with(&MAGIC) && !MAGIC.starts_with(prefix) {
            return Err(AddressError::Foreign);
        }
        let short = AddressError::Truncated { got: prefix.len(), expected: Self::PREFIX_LEN };
        let &[_, _, _, _, version, _, low, high] = prefix.first_chunk().ok_or(short)?;
        match usize::from(u16::from_le_bytes([low, high])) {
            _ if version != FORMAT_VERSION => Err(AddressError::Version(version)),
            len if (ENTRIES_AT + CHECKSUM..=Self::MAX_LEN).contains(&len) => Ok(len),
            _ => Err(AddressError::Damaged),
        }
    }

    /// The packed form.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The worker that the address leads to.
    pub fn worker(&self) -> WorkerId {
        self.identity.id
    }

    /// The names of the worker's transports.
    pub fn transports(&self) -> impl Iterator<Item = &str> {
        self.entries().map(|(name, _)| name)
    }

    /// The same address without these transports.
    #[must_use]
    pub fn without(&self, transports: &[&str]) -> Self {
        let kept = self.entries().filter(|(name, _)| !transports.contains(name));
        Self::pack(self.identity, self.wire_version(), kept).expect("it is no longer than this one")
    }
}

/// What a worker's engine needs. It is no part of the application's API.
#[doc(hidden)]
impl Address {
    /// Packs a worker's identity and the addresses of its transports.
    pub fn pack<'a>(
        identity: Identity,
        wire_version: u8,
        transports: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    ) -> Result<Self, Error> {
        let too_long = Error::new(ErrorKind::Limit, "the worker's address exceeds 4,096 bytes");
        let mut bytes = [MAGIC, [FORMAT_VERSION, wire_version, 0, 0]].concat();
        bytes.extend(identity.id.get().to_le_bytes());
        bytes.extend(identity.secret.to_bytes());
        for (name, address) in transports {
            bytes.push(name.len().try_into().map_err(|_| too_long)?);
            bytes.extend(name.as_bytes());
            bytes.extend(u16::try_from(address.len()).map_err(|_| too_long)?.to_le_bytes());
            bytes.extend(address);
        }
        let len =
            Some(bytes.len() + CHECKSUM).filter(|&len| len <= Self::MAX_LEN).ok_or(too_long)?;
        bytes[6..8].copy_from_slice(&(len as u16).to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(Self { bytes: bytes.into(), identity })
    }

    /// The worker's id and secret.
    pub fn identity(&self) -> Identity {
        self.identity
    }

    /// The version of the protocol that the worker speaks.
    pub fn wire_version(&self) -> u8 {
        self.bytes[5]
    }

    /// Each transport's name and address.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let mut rest = &self.bytes[ENTRIES_AT..self.bytes.len() - CHECKSUM];
        std::iter::from_fn(move || take_entry(&mut rest))
    }
}

fn read_identity(body: &[u8]) -> Option<Identity> {
    let (id, rest) = body.get(Address::PREFIX_LEN..)?.split_first_chunk()?;
    let id = WorkerId::new(u64::from_le_bytes(*id))?;
    Some(Identity { id, secret: Secret::new(*rest.first_chunk()?) })
}

/// Takes one transport's entry from the front of `bytes`, which stay as they are if there is none.
fn take_entry<'a>(bytes: &mut &'a [u8]) -> Option<(&'a str, &'a [u8])> {
    let (&name_len, rest) = bytes.split_first()?;
    let (name, rest) = rest.split_at_checked(name_len.into())?;
    let name = str::from_utf8(name).ok()?;
    let (address_len, rest) = rest.split_first_chunk()?;
    let (address, rest) = rest.split_at_checked(u16::from_le_bytes(*address_len).into())?;
    *bytes = rest;
    Some((name, address))
}

impl std::hash::Hash for Address {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.bytes.hash(state);
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl FromStr for Address {
    type Err = AddressError;

    /// White space around the digits is ignored.
    fn from_str(text: &str) -> Result<Self, AddressError> {
        let digit = |digit: u8| char::from(digit).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(*pair.first()?)? << 4 | digit(*pair.get(1)?)?) as u8);
        let bytes: Option<Vec<u8>> = text.trim().as_bytes().chunks(2).map(byte).collect();
        Self::from_bytes(&bytes.ok_or(AddressError::NotHex)?)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let transports: Vec<&str> = self.transports().collect();
        write!(f, "Address(worker {} by {transports:?})", self.worker())
    }
}

#[cfg(test)]
pub(crate) mod tests;
