//! A connection request in transit from the listener's worker to another.

use std::sync::Arc;

use uct_api::{Error, ErrorKind, Identity};

use super::incoming::{Incoming, Stage};
use crate::net::{IncomingId, Reactor, Source};
use crate::session::{Role, Statement};
use crate::wire::handshake::{Reason, Step};

pub(crate) const NO_REQUEST: Error =
    Error::new(ErrorKind::Closed, "the connection request is over");

/// A request whose socket is in no epoll set. Dropping it rejects the client.
pub(crate) struct Handover(Option<Incoming>);

impl Handover {
    pub(super) fn new(mut incoming: Incoming) -> Self {
        incoming.exchange.socket.unwatch();
        incoming.port = None;
        Self(Some(incoming))
    }

    /// Moves the request to the worker `us`. The client is told that worker's id, or it would put
    /// its links to the listener's worker on this connection.
    pub(super) fn finish(
        mut self,
        id: IncomingId,
        us: Identity,
        reactor: &Arc<Reactor>,
    ) -> Result<Incoming, Error> {
        let Some(Incoming { exchange, stage: Stage::Requested(peer), .. }) = &mut self.0 else {
            return Err(NO_REQUEST);
        };
        if exchange.has_input() {
            return Err(NO_REQUEST);
        }
        exchange.move_to(reactor, Source::Incoming(id))?;
        let credential = peer.session.prove(us.secret, Statement::Identity(Role::Acceptor));
        exchange.send(&Step::Handover { to: us.id, credential })?;
        self.0.take().ok_or(NO_REQUEST)
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        if let Some(incoming) = self.0.take() {
            incoming.exchange.refuse(Reason::Rejected);
        }
    }
}
