//! The dialler's side of one handshake.

use std::net::SocketAddr;
use std::sync::Arc;

use uct_api::{Error, ErrorKind, Identity, Secret};

use super::Established;
use super::exchange::{CLOSED, Exchange};
use crate::net::{Reactor, Socket, Source};
use crate::session::{Party, Peer, Proof, Role, Session, Statement};
use crate::wire::handshake::{MALFORMED, Reason, Step};

const NO_REPLY: Error = Error::new(
    ErrorKind::Incompatible,
    "the peer closed the connection with no reply: it speaks another protocol, or has just exited",
);

/// What a dial connects to.
pub(crate) enum Target {
    Worker(Identity),
    /// With the client's private data, and its choice of a local address.
    Listener(Vec<u8>, Option<SocketAddr>),
}

/// The result of one step of an attempt.
pub(super) enum Progress {
    Waiting,
    /// The path leads to the target, and our request is on its way.
    Confirmed,
    /// With the server's private data.
    Accepted(Peer, Vec<u8>),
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
        target: &Target,
    ) -> Result<Self, Error> {
        let failed = |error: std::io::Error| match error.raw_os_error() {
            Some(libc::EADDRNOTAVAIL | libc::EAFNOSUPPORT) => {
                Error::os("finding a local address and port", error)
                    .with_kind(ErrorKind::Unreachable)
            }
            _ => Error::os("connecting", error),
        };
        let (to, local) = match *target {
            Target::Worker(worker) => (Some(worker.id), None),
            Target::Listener(_, local) => (None, local),
        };
        let socket = Socket::connect(reactor, local, path).map_err(failed)?;
        let mut exchange = Exchange::new(socket, source);
        exchange.send(&Step::Hello { from: us, to })?;
        Ok(Self { exchange, path, us, confirmed: None })
    }

    pub(super) fn local_address(&self) -> Option<SocketAddr> {
        self.exchange.socket.local_address()
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.confirmed.is_some()
    }

    /// Handles the acceptor's next message, if it has come.
    pub(super) fn advance(&mut self, target: &Target, secret: Secret) -> Result<Progress, Error> {
        let step = match self.exchange.receive() {
            Err(CLOSED) if self.confirmed.is_none() => return Err(NO_REPLY),
            result => result?,
        };
        match (step, self.confirmed) {
            (None, _) => Ok(Progress::Waiting),
            (Some(Step::Challenge { from, credential }), None) => {
                let session = Session { dialler: self.us, acceptor: from };
                let (id, address) = (from.id, self.path);
                let peer = Peer { id, address, role: Role::Acceptor, session, credential };
                self.request(peer, target, secret).map(|()| Progress::Confirmed)
            }
            (Some(Step::Handover { to, credential }), Some(peer))
                if matches!(target, Target::Listener(..)) =>
            {
                self.confirmed = Some(Peer { id: to, credential, ..peer });
                Ok(Progress::Waiting)
            }
            (Some(Step::Accept { data }), Some(peer)) => Ok(Progress::Accepted(peer, data)),
            (Some(Step::Refusal(Reason::Retry)), _) => Ok(Progress::Retry),
            (Some(Step::Refusal(reason)), _) => Err(reason.into()),
            (Some(_), _) => Err(MALFORMED),
        }
    }

    fn request(&mut self, peer: Peer, target: &Target, secret: Secret) -> Result<(), Error> {
        let (access, data) = match target {
            Target::Worker(worker) if peer.id != worker.id => return Err(Reason::WrongPort.into()),
            Target::Worker(worker) if !peer.is(*worker) => return Err(Reason::WrongSecret.into()),
            Target::Worker(worker) => {
                (peer.session.prove(worker.secret, Statement::Access), Vec::new())
            }
            Target::Listener(data, _) => (Proof([0; 16]), data.clone()),
        };
        let credential = peer.session.prove(secret, Statement::Identity(Role::Dialler));
        self.confirmed = Some(peer);
        // The acceptor may send as soon as it has the request, and we may be stopped by then.
        self.exchange.socket.grow_receive_buffer();
        self.exchange.send(&Step::Request { credential, access, data })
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
