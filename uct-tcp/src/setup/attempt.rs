//! The dialler's side of one handshake.

use std::net::SocketAddr;
use std::sync::Arc;

use uct_api::{Error, ErrorKind, Identity, Secret};

use super::Established;
use super::exchange::{CLOSED, Exchange};
use crate::net::{Reactor, Socket, Source};
use crate::session::{Claim, Party, Peer, Proof, Role, Session};
use crate::wire::handshake::{MALFORMED, Reason, Step};

const SPEECHLESS: Error = Error::new(
    ErrorKind::Incompatible,
    "the peer closed the connection without a word: it speaks another protocol, or has just exited",
);

/// Whom a dial is for.
pub(crate) enum Goal {
    Worker(Identity),
    Listener { greeting: Vec<u8> },
}

/// What an attempt has come to.
pub(super) enum Progress {
    Waiting,
    /// The path leads to the goal, and our request is on its way.
    Confirmed,
    Welcomed {
        peer: Peer,
        answer: Vec<u8>,
    },
    /// The acceptor asks us to dial again.
    Retry,
}

/// A try at one path.
pub(super) struct Attempt {
    exchange: Exchange,
    pub(super) path: SocketAddr,
    us: Party,
    /// The acceptor, once it has our request.
    confirmed: Option<Peer>,
}

impl Attempt {
    pub(super) fn start(
        reactor: &Arc<Reactor>,
        source: Source,
        path: SocketAddr,
        us: Party,
        goal: &Goal,
    ) -> Result<Self, Error> {
        let socket =
            Socket::connect(reactor, path).map_err(|error| match error.raw_os_error() {
                Some(libc::EADDRNOTAVAIL | libc::EAFNOSUPPORT) => {
                    Error::os("finding a local address and port", error)
                        .with_kind(ErrorKind::Unreachable)
                }
                _ => Error::os("connecting", error),
            })?;
        let to = match goal {
            Goal::Worker(worker) => Some(worker.id),
            Goal::Listener { .. } => None,
        };
        let mut exchange = Exchange::new(socket, source);
        exchange.say(&Step::Hello { from: us, to })?;
        Ok(Self { exchange, path, us, confirmed: None })
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.confirmed.is_some()
    }

    /// Handles the acceptor's next message, if it has come.
    pub(super) fn advance(&mut self, goal: &Goal, secret: Secret) -> Result<Progress, Error> {
        let step = match self.exchange.hear() {
            Err(CLOSED) if self.confirmed.is_none() => return Err(SPEECHLESS),
            heard => heard?,
        };
        match (step, self.confirmed) {
            (None, _) => Ok(Progress::Waiting),
            (Some(Step::Challenge { from, credential }), None) => {
                let session = Session { dialler: self.us, acceptor: from };
                let (id, address) = (from.id, self.path);
                let peer = Peer { id, address, role: Role::Acceptor, session, credential };
                self.request(peer, goal, secret).map(|()| Progress::Confirmed)
            }
            (Some(Step::Handover { to, credential }), Some(peer))
                if matches!(goal, Goal::Listener { .. }) =>
            {
                self.confirmed = Some(Peer { id: to, credential, ..peer });
                Ok(Progress::Waiting)
            }
            (Some(Step::Welcome { answer }), Some(peer)) => Ok(Progress::Welcomed { peer, answer }),
            (Some(Step::Refusal(Reason::Retry)), _) => Ok(Progress::Retry),
            (Some(Step::Refusal(reason)), _) => Err(reason.into()),
            (Some(_), _) => Err(MALFORMED),
        }
    }

    fn request(&mut self, peer: Peer, goal: &Goal, secret: Secret) -> Result<(), Error> {
        let (access, greeting) = match goal {
            Goal::Worker(worker) if peer.id != worker.id => return Err(Reason::WrongPort.into()),
            Goal::Worker(worker) if !peer.is(*worker) => return Err(Reason::WrongSecret.into()),
            Goal::Worker(worker) => (peer.session.prove(worker.secret, Claim::Access), Vec::new()),
            Goal::Listener { greeting } => (Proof([0; 16]), greeting.clone()),
        };
        let credential = peer.session.prove(secret, Claim::Identity(Role::Dialler));
        self.confirmed = Some(peer);
        // The acceptor may send as soon as it has the request, and we may be stopped by then.
        self.exchange.socket.grow_receive_buffer();
        self.exchange.say(&Step::Request { credential, access, greeting })
    }

    pub(super) fn finish(self, peer: Peer) -> Established {
        self.exchange.finish(peer, None)
    }

    pub(super) fn abandon(self) {
        if self.is_confirmed() {
            self.exchange.withdraw();
        }
    }
}
