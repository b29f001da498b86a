//! Where transports report.

use std::mem::MaybeUninit;
use std::net::SocketAddr;

use crate::{CallId, Error, Header, Hello, LinkId, ListenerId, Payload, Token};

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
/// A sink cannot reach the transport that calls it. It notes what should be sent in reply, and the
/// caller of [`poll`](crate::Transport::poll) sends that afterwards.
pub trait Sink {
    /// A message arrived. Each link's messages arrive once and in order.
    fn message(&mut self, link: LinkId, header: Header, payload: Payload<'_>) -> Flow;

    /// A worker that knows our secret opens a link. Name the link to accept it.
    fn incoming(&mut self, hello: Hello) -> Option<LinkId>;

    /// A link that was [`Busy`](crate::Busy) is worth trying again.
    fn writable(&mut self, link: LinkId);

    /// An operation is over, and the transport is done with its memory.
    fn completed(&mut self, link: LinkId, token: Token, result: Result<(), Error>);

    /// The link is broken. This comes at most once, after every message that will ever arrive. The
    /// caller answers with [`abort`](crate::Transport::abort).
    fn failed(&mut self, link: LinkId, error: Error);

    /// An aborted link's operations have all completed, and the transport has forgotten it.
    fn drained(&mut self, link: LinkId);

    /// Where the next bytes of a [`send_zcopy`](crate::Transport::send_zcopy) with this header belong, so
    /// that the transport can read them there directly. After `None` they come as messages.
    fn recv_in_place(&mut self, _link: LinkId, _header: Header) -> Option<&mut [MaybeUninit<u8>]> {
        None
    }

    /// The transport wrote `len` bytes to the front of the [`recv_in_place`](Self::recv_in_place) that it has
    /// just asked for. They count as a message of that length.
    fn received_in_place(&mut self, _link: LinkId, _header: Header, _len: usize) -> Flow {
        Flow::Continue
    }

    /// A client at `from` calls a listener. The caller answers with
    /// [`accept`](crate::ConnectionManager::accept) or [`reject`](crate::ConnectionManager::reject).
    fn called(
        &mut self,
        _listener: ListenerId,
        _call: CallId,
        _from: SocketAddr,
        _greeting: &[u8],
    ) {
    }

    /// A call that was neither accepted nor rejected is over: the client left or waited too long.
    fn disconnected(&mut self, _listener: ListenerId, _call: CallId) {}

    /// The server accepted a link that we [dialled](crate::ConnectionManager::dial).
    fn answered(&mut self, _link: LinkId, _answer: &[u8]) {}
}
