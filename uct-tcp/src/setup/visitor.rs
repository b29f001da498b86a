//! The acceptor's side of one handshake.

use std::net::SocketAddr;

use uct_api::{Identity, ListenerId};

use super::Established;
use super::exchange::Exchange;
use crate::net::{PortId, VisitorId};
use crate::session::{Claim, Nonce, Party, Peer, Role, Session};
use crate::wire::handshake::{Reason, Step};

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// It has not said hello.
    Silent,
    /// It owes us its request.
    Challenged(Session),
    /// Its request is in order, and we owe it an answer.
    Requested(Peer),
}

/// What a visitor has come to.
pub(super) enum Progress {
    Waiting,
    Challenged,
    Requested { peer: Peer, greeting: Vec<u8> },
}

/// An accepted socket whose handshake is not over.
pub(super) struct Visitor {
    pub(super) exchange: Exchange,
    pub(super) from: SocketAddr,
    /// `None` for a call that was handed over to us.
    pub(super) port: Option<PortId>,
    /// `None` on one of the worker's own ports.
    pub(super) listener: Option<ListenerId>,
    pub(super) stage: Stage,
}

impl Visitor {
    /// Handles the dialler's next message, if it has come.
    pub(super) fn advance(&mut self, id: VisitorId, us: Identity) -> Result<Progress, Reason> {
        if let Stage::Requested(_) = self.stage {
            let left = self.exchange.is_disturbed();
            return if left { Err(Reason::Garbled) } else { Ok(Progress::Waiting) };
        }
        let step = self.exchange.hear().map_err(|error| {
            ucs_log::debug!("the handshake of {} failed: {error}", self.from);
            Reason::Garbled
        })?;
        match (step, self.stage) {
            (None, _) => Ok(Progress::Waiting),
            (Some(Step::Hello { from, to }), Stage::Silent) => {
                if to != self.listener.is_none().then_some(us.id) {
                    return Err(Reason::WrongPort);
                }
                let nonce = Nonce::new(us.secret, Role::Acceptor, id.0);
                let session = Session { dialler: from, acceptor: Party { id: us.id, nonce } };
                let credential = session.prove(us.secret, Claim::Identity(Role::Acceptor));
                let challenge = Step::Challenge { from: session.acceptor, credential };
                self.exchange.say(&challenge).map_err(|_| Reason::Retry)?;
                self.stage = Stage::Challenged(session);
                Ok(Progress::Challenged)
            }
            (Some(Step::Request { credential, access, greeting }), Stage::Challenged(session)) => {
                if self.listener.is_none() && access != session.prove(us.secret, Claim::Access) {
                    return Err(Reason::WrongSecret);
                }
                let (id, address) = (session.dialler.id, self.from);
                let peer = Peer { id, address, role: Role::Dialler, session, credential };
                self.stage = Stage::Requested(peer);
                Ok(Progress::Requested { peer, greeting })
            }
            (Some(_), _) => Err(Reason::Garbled),
        }
    }

    /// The listener, if this is a call that waits for its answer.
    pub(super) fn called(&self) -> Option<ListenerId> {
        self.listener.filter(|_| matches!(self.stage, Stage::Requested(_)))
    }

    /// Grants the request, if there is one.
    pub(super) fn welcome(self, answer: &[u8]) -> Option<Established> {
        let Stage::Requested(peer) = self.stage else { return None };
        Some(self.exchange.finish(peer, Some(&Step::Welcome { answer: answer.to_vec() })))
    }
}
