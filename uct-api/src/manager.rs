//! Links between a client and a server that share only a socket address.

use std::net::SocketAddr;

use crate::{CallId, Error, LinkId, ListenerId};

/// The longest greeting or answer, in bytes.
pub const MAX_GREETING: usize = 16 << 10;

/// The part of a transport that listens and dials. What it sets up are ordinary links of that
/// transport, and its events reach the same [`Sink`](crate::Sink).
///
/// A client that has not been accepted can deliver nothing but its greeting, and holds a bounded
/// amount of the server's memory for a bounded time.
pub trait ConnectionManager {
    /// Starts to listen, and returns the address with its port filled in.
    fn listen(&mut self, listener: ListenerId, address: SocketAddr) -> Result<SocketAddr, Error>;

    /// Stops listening. Calls that were reported can still be accepted or rejected, and accepted
    /// links go on.
    fn stop(&mut self, listener: ListenerId);

    /// Opens `link` to a listener. It is [`Busy`](crate::Busy) until
    /// [`Sink::answered`](crate::Sink::answered) or [`Sink::failed`](crate::Sink::failed). After an
    /// error from this call the link does not exist.
    fn dial(&mut self, link: LinkId, server: SocketAddr, greeting: &[u8]) -> Result<(), Error>;

    /// Makes a call into `link`, which may be [`Busy`](crate::Busy) until the client has the answer.
    /// After an error the link does not exist, and the call should be rejected.
    fn accept(&mut self, call: CallId, link: LinkId, answer: &[u8]) -> Result<(), Error>;

    /// Turns a call down. The client's link fails as [`Rejected`](crate::ErrorKind::Rejected).
    fn reject(&mut self, call: CallId);

    /// Whether [`Sink::incoming`](crate::Sink::incoming) may name a link that is still dialling here.
    /// The incoming link then takes its place, and the call is dropped without any report.
    fn can_be_called_back(&self) -> bool {
        false
    }
}
