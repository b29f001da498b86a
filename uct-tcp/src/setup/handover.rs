//! A call on its way from the listener's worker to another.

use std::sync::Arc;

use uct_api::{Error, ErrorKind, Identity};

use super::visitor::{Stage, Visitor};
use crate::net::{Reactor, Source, VisitorId};
use crate::session::{Claim, Role};
use crate::wire::handshake::{Reason, Step};

pub(crate) const NO_CALL: Error = Error::new(ErrorKind::Closed, "the call is over");

/// A call whose socket is in no epoll set. Dropping it rejects the client.
pub(crate) struct Handover(Option<Visitor>);

impl Handover {
    pub(super) fn new(mut visitor: Visitor) -> Self {
        visitor.exchange.socket.unwatch();
        visitor.port = None;
        Self(Some(visitor))
    }

    /// Makes the call a visitor of the worker `us`. The client is told who that is, or it would put
    /// its links to the listener's worker on this connection.
    pub(super) fn finish(
        mut self,
        id: VisitorId,
        us: Identity,
        reactor: &Arc<Reactor>,
    ) -> Result<Visitor, Error> {
        let Some(Visitor { exchange, stage: Stage::Requested(peer), .. }) = &mut self.0 else {
            return Err(NO_CALL);
        };
        if exchange.is_disturbed() {
            return Err(NO_CALL);
        }
        exchange.move_to(reactor, Source::Visitor(id))?;
        let credential = peer.session.prove(us.secret, Claim::Identity(Role::Acceptor));
        exchange.say(&Step::Handover { to: us.id, credential })?;
        self.0.take().ok_or(NO_CALL)
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        if let Some(visitor) = self.0.take() {
            visitor.exchange.refuse(Reason::Rejected);
        }
    }
}
