//! The acceptor's side of one handshake.

use std::net::SocketAddr;

use uct_api::{Identity, ListenerId};

use super::Established;
use super::exchange::Exchange;
use crate::net::{IncomingId, PortId};
use crate::session::{Nonce, Party, Peer, Role, Session, Statement};
use crate::wire::handshake::{Reason, Step};

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// Waiting for its hello.
    Silent,
    /// Waiting for its request.
    Challenged(Session),
    /// Its request is valid, and waits for our reply.
    Requested(Peer),
}

/// The result of one step of the handshake.
pub(super) enum Progress {
    Waiting,
    Challenged,
    Requested { peer: Peer, data: Vec<u8> },
}

/// An accepted socket whose handshake is not over.
pub(super) struct Incoming {
    pub(super) exchange: Exchange,
    pub(super) from: SocketAddr,
    /// `None` for a request that was handed over to us.
    pub(super) port: Option<PortId>,
    /// `None` on one of the worker's own ports.
    pub(super) listener: Option<ListenerId>,
    pub(super) stage: Stage,
}

impl Incoming {
    /// Handles the dialler's next message, if it has come.
    pub(super) fn advance(&mut self, id: IncomingId, us: Identity) -> Result<Progress, Reason> {
        if let Stage::Requested(_) = self.stage {
            let left = self.exchange.has_input();
            return if left { Err(Reason::BadMessage) } else { Ok(Progress::Waiting) };
        }
        let step = self.exchange.receive().map_err(|error| {
            ucs_log::debug!("the handshake of {} failed: {error}", self.from);
            Reason::BadMessage
        })?;
        match (step, self.stage) {
            (None, _) => Ok(Progress::Waiting),
            (Some(Step::Hello { from, to }), Stage::Silent) => {
                if to != self.listener.is_none().then_some(us.id) {
                    return Err(Reason::WrongPort);
                }
                let nonce = Nonce::new(us.secret, Role::Acceptor, id.0);
                let session = Session { dialler: from, acceptor: Party { id: us.id, nonce } };
                let credential = session.prove(us.secret, Statement::Identity(Role::Acceptor));
                let challenge = Step::Challenge { from: session.acceptor, credential };
                self.exchange.send(&challenge).map_err(|_| Reason::Retry)?;
                self.stage = Stage::Challenged(session);
                Ok(Progress::Challenged)
            }
            (Some(Step::Request { credential, access, data }), Stage::Challenged(session)) => {
                let is_worker_port = self.listener.is_none();
                if is_worker_port && access != session.prove(us.secret, Statement::Access) {
                    return Err(Reason::WrongSecret);
                }
                let (id, address) = (session.dialler.id, self.from);
                let peer = Peer { id, address, role: Role::Dialler, session, credential };
                self.stage = Stage::Requested(peer);
                Ok(Progress::Requested { peer, data })
            }
            (Some(_), _) => Err(Reason::BadMessage),
        }
    }

    /// The listener, if this is a pending connection request.
    pub(super) fn pending_listener(&self) -> Option<ListenerId> {
        self.listener.filter(|_| matches!(self.stage, Stage::Requested(_)))
    }

    /// Accepts the request, if there is one.
    pub(super) fn accept(self, data: &[u8]) -> Option<Established> {
        let Stage::Requested(peer) = self.stage else { return None };
        Some(self.exchange.finish(peer, Some(&Step::Accept { data: data.to_vec() })))
    }
}
