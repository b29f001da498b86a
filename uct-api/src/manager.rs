//! Links between a client and a server that share only a socket address.

use std::any::Any;
use std::net::SocketAddr;

use crate::{CallId, Error, ErrorKind, LinkId, ListenerId};

/// The most private data in a connection request or its reply, in bytes.
pub const MAX_PRIVATE_DATA: usize = 16 << 10;

const NO_HANDOVER: Error =
    Error::new(ErrorKind::Unsupported, "the connection manager cannot hand a request over");

/// A connection request in transit between two workers of one process. It is opaque to all but the
/// kind of transport that made it. Dropping it rejects the client.
pub type DetachedRequest = Box<dyn Any + Send + Sync>;

/// A transport's client-server connection manager. It sets up ordinary links of that transport, and
/// its events reach the same [`Sink`](crate::Sink).
///
/// A client that has not been accepted can deliver nothing but its private data, and holds a
/// bounded amount of the server's memory for a bounded time.
#[doc(alias = "uct_cm")]
pub trait ConnectionManager {
    /// Starts to listen, and returns the address with its port filled in.
    ///
    /// # Errors
    /// If the address is in use, or not one of this host's.
    fn listen(&mut self, listener: ListenerId, address: SocketAddr) -> Result<SocketAddr, Error>;

    /// Stops listening. Requests that were reported can still be accepted or rejected, and accepted
    /// links go on.
    fn stop(&mut self, listener: ListenerId);

    /// Sends a connection request for `link`. It is [`Busy`](crate::Busy) until
    /// [`Sink::answered`](crate::Sink::answered) or [`Sink::failed`](crate::Sink::failed). After an
    /// error from this call the link does not exist.
    ///
    /// # Errors
    /// If it is clear at once that the server cannot be reached, or a resource is lacking.
    fn dial(&mut self, link: LinkId, server: SocketAddr, private_data: &[u8]) -> Result<(), Error>;

    /// Like [`dial`](Self::dial), from the first address if there is one. It gives the local address, if that is known.
    ///
    /// # Errors
    /// If it is clear at once that the server cannot be reached, or a resource is lacking.
    fn dial_from(
        &mut self,
        link: LinkId,
        (local, server): (Option<SocketAddr>, SocketAddr),
        private_data: &[u8],
    ) -> Result<Option<SocketAddr>, Error> {
        if local.is_some_and(|local| !local.ip().is_unspecified() || local.port() != 0) {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "this connection manager takes no local address",
            ));
        }
        self.dial(link, server, private_data).map(|()| None)
    }

    /// Accepts a request as `link`, which may be [`Busy`](crate::Busy) until the client has the
    /// reply. After an error the link does not exist, and the request should be rejected.
    ///
    /// # Errors
    /// If the client has gone, or a resource is lacking.
    fn accept(&mut self, request: CallId, link: LinkId, private_data: &[u8]) -> Result<(), Error>;

    /// Rejects a request. The client's link fails as [`Rejected`](crate::ErrorKind::Rejected).
    fn reject(&mut self, request: CallId);

    /// Removes a request from this manager, which reports no more events for it. After
    /// [`Unsupported`](ErrorKind::Unsupported) the request is still here.
    ///
    /// # Errors
    /// If the request has gone, or cannot move.
    fn detach(&mut self, _request: CallId) -> Result<DetachedRequest, Error> {
        Err(NO_HANDOVER)
    }

    /// Adopts a request that a manager of the same kind has [detached](Self::detach), to be
    /// accepted or rejected under the new id. The sink gets no `called` or `disconnected` for it.
    /// An error ends the request.
    ///
    /// # Errors
    /// If it is of another kind, or a resource is lacking.
    fn attach(&mut self, _request: DetachedRequest) -> Result<CallId, Error> {
        Err(NO_HANDOVER)
    }
}
