//! The callbacks through which a transport reports events.

use crate::Scatter;
use std::net::SocketAddr;

use crate::{CallId, Error, Header, Hello, Leasable, LinkId, ListenerId, Payload, Token};

/// Whether the sink would like more messages from the current poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flow {
    /// Go on.
    Continue,
    /// Return soon: the next message is cheaper once the application has posted its receive. This is
    /// a hint. A transport that follows it must still be fair to its other links.
    Pause,
}

/// Receives a transport's events.
///
/// A sink cannot reach the transport that calls it. It replies through the link's
/// [`Writer`](crate::Writer), or leaves the reply to the caller of [`poll`](crate::Transport::poll).
pub trait Sink {
    /// A message arrived. Each link's messages arrive once and in order.
    #[doc(alias = "uct_am_callback")]
    fn message(&mut self, link: LinkId, header: Header, payload: Payload<'_>) -> Flow;

    /// The same for a message that can stay where it is. Only the kind that was
    /// [asked for](crate::Transport::offer_leases) comes so, and not each of those.
    fn leasable(&mut self, link: LinkId, header: Header, bytes: Leasable<'_>) -> Flow {
        self.message(link, header, bytes.payload())
    }

    /// A worker that knows our secret opens a link. Return an id to accept it, or `None` to reject
    /// it.
    fn incoming(&mut self, hello: Hello) -> Option<LinkId>;

    /// A link that was [`Busy`](crate::Busy) is worth trying again.
    #[doc(alias = "uct_pending_callback")]
    fn writable(&mut self, link: LinkId);

    /// An operation is over, and the transport is done with its memory.
    fn completed(&mut self, link: LinkId, token: Token, result: Result<(), Error>);

    /// The link is broken. This comes at most once, after every message that will ever arrive. The
    /// caller must then call [`abort`](crate::Transport::abort).
    #[doc(alias = "uct_error_handler")]
    fn failed(&mut self, link: LinkId, error: Error);

    /// An aborted link's operations have all completed, and the transport has forgotten it.
    fn drained(&mut self, link: LinkId);

    /// The buffer for the next bytes of a [`send_zcopy`](crate::Transport::send_zcopy) with this
    /// header, so that the transport can receive them in place. After `None` they come as messages.
    fn recv_in_place(&mut self, _link: LinkId, _header: Header) -> Option<Scatter<'_>> {
        None
    }

    /// The transport wrote `len` bytes to the front of the buffer that it has just got from
    /// [`recv_in_place`](Self::recv_in_place). They count as a message of that length.
    fn received_in_place(&mut self, _link: LinkId, _header: Header, _len: usize) -> Flow {
        Flow::Continue
    }

    /// A listener has a connection request from a client. The caller replies with
    /// [`accept`](crate::ConnectionManager::accept) or
    /// [`reject`](crate::ConnectionManager::reject).
    #[doc(alias = "conn_request_cb")]
    fn called(&mut self, _listener: ListenerId, _id: CallId, _from: SocketAddr, _data: &[u8]) {}

    /// A pending connection request has ended: the client disconnected, or it timed out.
    fn disconnected(&mut self, _listener: ListenerId, _request: CallId) {}

    /// The server accepted a link that we [dialled](crate::ConnectionManager::dial), and sent this
    /// private data.
    #[doc(alias = "client_connect_cb")]
    fn answered(&mut self, _link: LinkId, _data: &[u8]) {}
}
