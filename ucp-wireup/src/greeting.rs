//! What a client and a server say to each other through a connection manager.
//!
//! The client sends the wire version (1 byte), a ticket (8), its worker address, and the
//! application's private data. If the server has a better transport to that address than the one on
//! which the call came, it opens a link there with the ticket, and drops the call once that link is
//! accepted. Otherwise it accepts the call, and its answer is its wire version.
//!
//! A worker other than the listener's takes the call over and does the same. If the connection manager
//! cannot hand calls over, it can only open a link with the ticket. The client then drops the call.
//!
//! So the server never shows its own secret, and nothing is sent before the transport is settled.

use uct_api::{Error, ErrorKind, Ticket};

use crate::Address;

/// The most private data that a client can send with its request, in bytes.
pub const MAX_PRIVATE_DATA: usize = 8 << 10;

const OTHER_VERSION: Error =
    Error::new(ErrorKind::Incompatible, "the peer speaks another version of the wire protocol");

/// What a client says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Greeting {
    /// What the server shows if it connects back. It is random, so that nobody else can.
    pub ticket: Ticket,
    /// The client's worker, with the transports that it would move to.
    pub address: Address,
    /// The application's own bytes.
    pub private_data: Vec<u8>,
}

impl Greeting {
    /// The packed form.
    pub fn pack(&self) -> Result<Vec<u8>, Error> {
        if self.private_data.len() > MAX_PRIVATE_DATA {
            return Err(Error::new(ErrorKind::InvalidInput, "the private data exceeds 8 KiB"));
        }
        let (version, ticket) = ([self.address.wire_version()], self.ticket.0.to_le_bytes());
        Ok([&version[..], &ticket, self.address.as_bytes(), &self.private_data].concat())
    }

    /// Reads a greeting, which must be of our `wire_version`.
    pub fn unpack(bytes: &[u8], wire_version: u8) -> Result<Self, Error> {
        let damaged = Error::protocol("the client's greeting is damaged");
        check_answer(bytes, wire_version)?;
        let (ticket, rest) = bytes.get(1..).and_then(<[u8]>::split_first_chunk).ok_or(damaged)?;
        let address = Address::from_bytes(rest).map_err(|_| damaged)?;
        let private_data = rest.get(address.as_bytes().len()..);
        let private_data =
            private_data.filter(|data| data.len() <= MAX_PRIVATE_DATA).ok_or(damaged)?;
        let ticket = Some(Ticket(u64::from_le_bytes(*ticket))).filter(|&t| t != Ticket::NONE);
        Ok(Self { ticket: ticket.ok_or(damaged)?, address, private_data: private_data.to_vec() })
    }
}

/// Checks that what the other side said starts with our `wire_version`.
pub fn check_answer(answer: &[u8], wire_version: u8) -> Result<(), Error> {
    if answer.first() == Some(&wire_version) { Ok(()) } else { Err(OTHER_VERSION) }
}

#[cfg(test)]
mod tests;
