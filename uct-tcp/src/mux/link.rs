//! One link's state.

use std::collections::VecDeque;

use uct_api::{Error, Header, Identity, LinkId, Ticket, Token};

use super::Borrowed;
use crate::net::{ConnectionId, DialId};
use crate::wire::Channel;
use crate::wire::address::Address;

/// Where a link's frames go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub(super) connection: ConnectionId,
    pub(super) channel: Channel,
}

/// ```text
/// Dialling ◄──► Opening ──► Open            A link to a listener skips Opening, an incoming link
///     └────────────┴─────────┴──► Failed    starts in Open, and an abort works in any state.
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum State {
    Dialling(DialId),
    /// The `Open` frame is sent, and the peer has not replied.
    Opening(Route),
    Open(Route),
    #[default]
    Failed,
}

/// The arguments of [`connect`](uct_api::Transport::connect).
pub(crate) struct ConnectArgs {
    pub(crate) worker: Identity,
    pub(crate) address: Address,
    pub(crate) ticket: Ticket,
    pub(crate) retries: u32,
}

/// A zero-copy send in progress. Its link is busy until it ends, which keeps the order.
pub(super) struct ZcopySend {
    pub(super) token: Token,
    pub(super) header: Header,
    /// What has not been given to the outbox.
    pub(super) rest: Borrowed,
}

#[derive(Default)]
pub(super) struct Link {
    pub(super) state: State,
    /// Kept until the peer accepts the link, in case it must be opened again.
    pub(super) args: Option<Box<ConnectArgs>>,
    pub(super) zcopy: Option<ZcopySend>,
    /// The open flushes, oldest first.
    pub(super) flushes: VecDeque<Token>,
    /// How many of the last of them wait for the link to open or its zero-copy send to end.
    pub(super) unmarked: usize,
    /// Whether the sink is owed a `writable`.
    pub(super) was_busy: bool,
    pub(super) is_patient: bool,
}

impl Link {
    pub(super) fn route(&self) -> Option<Route> {
        match self.state {
            State::Opening(route) | State::Open(route) => Some(route),
            State::Dialling(_) | State::Failed => None,
        }
    }

    /// The route, if the link is open and has no zero-copy send in progress.
    #[inline]
    pub(super) fn clear_route(&self) -> Option<Route> {
        match self.state {
            State::Open(route) if self.zcopy.is_none() => Some(route),
            _ => None,
        }
    }
}

/// An event that waits for the sink.
pub(super) enum Deferred {
    Writable(LinkId),
    Completed(LinkId, Token, Result<(), Error>),
    Failed(LinkId, Error),
    Drained(LinkId),
}
