//! The private data that a client and a server exchange through a connection manager.
//!
//! The client sends the wire version (1 byte), a ticket (8), its worker address, and the program's own private
//! data. The server's, when it accepts the connection request, is one byte: its wire version, and [`MULTIPATH`].

use uct_api::{Error, ErrorKind, Ticket};

use crate::Address;
use crate::ticket::{LaneTicket, Name};

/// The most private data that a client can send with its request, in bytes.
pub const MAX_PRIVATE_DATA: usize = 8 << 10;

/// It is set in the server's byte if the endpoint is multipath.
pub(crate) const MULTIPATH: u8 = 0x80;

const OTHER_VERSION: Error =
    Error::new(ErrorKind::Incompatible, "the peer speaks another version of the wire protocol");

/// What a client sends with its connection request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientData {
    /// What the server shows if it opens a lane to the client. It is random, so that nobody else can.
    pub(crate) name: Name,
    /// The client's worker, with the transports that it would move to.
    pub address: Address,
    /// The application's own bytes.
    pub private_data: Vec<u8>,
}

impl ClientData {
    /// With a ticket that is made of `random`.
    pub fn new(random: u64, address: Address, private_data: Vec<u8>) -> Self {
        Self { name: Name::client(random), address, private_data }
    }

    /// The packed form.
    ///
    /// # Errors
    /// If the private data is too long.
    pub fn pack(&self) -> Result<Vec<u8>, Error> {
        if self.private_data.len() > MAX_PRIVATE_DATA {
            return Err(Error::new(ErrorKind::InvalidInput, "the private data exceeds 8 KiB"));
        }
        let (version, ticket) = (
            [self.address.wire_version()],
            LaneTicket::new(self.name, false).pack().0.to_le_bytes(),
        );
        Ok([&version[..], &ticket, self.address.as_bytes(), &self.private_data].concat())
    }

    /// Reads the packed form, which must be of our `wire_version`.
    ///
    /// # Errors
    /// If it is malformed, or of another version.
    pub fn unpack(bytes: &[u8], wire_version: u8) -> Result<Self, Error> {
        let damaged = Error::protocol("the client's private data is damaged");
        check_version(bytes.first().copied(), wire_version)?;
        let (ticket, rest) = bytes.get(1..).and_then(<[u8]>::split_first_chunk).ok_or(damaged)?;
        let address = Address::from_bytes(rest).map_err(|_| damaged)?;
        let private_data = rest.get(address.as_bytes().len()..);
        let private_data =
            private_data.filter(|data| data.len() <= MAX_PRIVATE_DATA).ok_or(damaged)?;
        let name =
            LaneTicket::unpack(Ticket(u64::from_le_bytes(*ticket))).map(|ticket| ticket.name);
        let name = name.filter(|name| matches!(name, Name::Client(_))).ok_or(damaged)?;
        Ok(Self { name, address, private_data: private_data.to_vec() })
    }
}

/// Checks the version that the other side has stated.
pub(crate) fn check_version(theirs: Option<u8>, ours: u8) -> Result<(), Error> {
    if theirs == Some(ours) { Ok(()) } else { Err(OTHER_VERSION) }
}

#[cfg(test)]
mod tests;
