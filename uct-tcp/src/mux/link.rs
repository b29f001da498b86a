//! One link's state.

use std::collections::VecDeque;

use uct_api::{Error, Header, Identity, LinkId, Ticket, Token};

use super::Borrowed;
use crate::net::{ConnectionId, DialId};
use crate::wire::Channel;

/// Where a link's frames go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub(super) connection: ConnectionId,
    pub(super) channel: Channel,
}

/// ```text
/// Dialling ◄──► Opening ──► Open        A call goes from Dialling to Open, an incoming link starts
///     └────────────┴─────────┴──► Failed    there, and an abort removes a link in any state.
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum State {
    Dialling(DialId),
    /// The peer has been asked for the link.
    Opening(Route),
    Open(Route),
    #[default]
    Failed,
}

/// What [`connect`](uct_api::Transport::connect) was asked for.
pub(crate) struct Intent {
    pub(crate) worker: Identity,
    pub(crate) address: Vec<u8>,
    pub(crate) ticket: Ticket,
    pub(crate) retries: u32,
}

/// A stream that has not been written to its end. Its link is busy until then, which keeps order.
pub(super) struct Stream {
    pub(super) token: Token,
    pub(super) header: Header,
    /// What has not been given to the outbox.
    pub(super) rest: Borrowed,
}

#[derive(Default)]
pub(super) struct Link {
    pub(super) state: State,
    /// Kept until the peer accepts the link, in case it must be opened again.
    pub(super) intent: Option<Box<Intent>>,
    pub(super) stream: Option<Stream>,
    /// The open flushes, oldest first.
    pub(super) flushes: VecDeque<Token>,
    /// How many of the last of them wait for the link to open or its stream to end.
    pub(super) unmarked: usize,
    /// Whether the sink is owed a `writable`.
    pub(super) was_busy: bool,
}

impl Link {
    pub(super) fn route(&self) -> Option<Route> {
        match self.state {
            State::Opening(route) | State::Open(route) => Some(route),
            State::Dialling(_) | State::Failed => None,
        }
    }

    /// The route, if nothing of the link's own is in the way of a new frame.
    #[inline]
    pub(super) fn clear_route(&self) -> Option<Route> {
        match self.state {
            State::Open(route) if self.stream.is_none() => Some(route),
            _ => None,
        }
    }
}

/// An event that waits for the sink.
pub(super) enum Notice {
    Writable(LinkId),
    Completed(LinkId, Token, Result<(), Error>),
    Failed(LinkId, Error),
    Drained(LinkId),
}
