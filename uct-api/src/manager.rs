//! Links between a client and a server that share only a socket address.

use std::any::Any;
use std::net::SocketAddr;

use crate::{CallId, Error, ErrorKind, LinkId, ListenerId};

/// The longest greeting or answer, in bytes.
pub const MAX_PRIVATE_DATA: usize = 16 << 10;

const NO_HANDOVER: Error =
    Error::new(ErrorKind::Unsupported, "the connection manager cannot hand a call over");

/// A call on its way from one worker to another of the same process. Only the kind of transport that
/// made it knows what is inside. Dropping it rejects the client.
pub type DetachedRequest = Box<dyn Any + Send + Sync>;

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

    /// Takes a call out of this manager, which reports nothing more of it. After
    /// [`Unsupported`](ErrorKind::Unsupported) the call is still here.
    fn detach(&mut self, _call: CallId) -> Result<DetachedRequest, Error> {
        Err(NO_HANDOVER)
    }

    /// Takes on a call that a manager of the same kind has [detached](Self::detach), to be accepted
    /// or rejected under the new id. The sink hears neither of the call nor of its hanging up. An
    /// error ends the call.
    fn attach(&mut self, _call: DetachedRequest) -> Result<CallId, Error> {
        Err(NO_HANDOVER)
    }
}
