//! Authentication of the peer of a connection.
//!
//! A proof is a MAC: SipHash-2-4, keyed with a worker's secret, of a statement and of both sides'
//! ids and nonces. It reveals nothing of the secret, and is useless in another session or for
//! another statement. Each side proves its *own* secret, too. The other may not know that secret
//! yet; it keeps the proof, and checks it when it opens a link to that worker. So a client that
//! merely gives a worker's id never gets that worker's links.

use std::hash::Hasher;
use std::net::SocketAddr;

use siphasher::sip128::{Hasher128, SipHasher24};
use uct_api::{Identity, Secret, Ticket, WorkerId};

use crate::wire::Channel;

/// Which side of a connection a worker is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Dialler,
    Acceptor,
}

/// What makes a session unlike any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Nonce(pub(crate) [u8; 16]);

impl Nonce {
    /// The `serial`th nonce of a worker in this role. Nobody can predict it without the secret.
    pub(crate) fn new(secret: Secret, role: Role, serial: u64) -> Self {
        Self(keyed_hash(secret, &[b"nonce", &[role as u8], &serial.to_le_bytes()]))
    }
}

/// Shows that whoever made it knows a secret.
#[derive(Clone, Copy, Debug, Eq)]
pub(crate) struct Proof(pub(crate) [u8; 16]);

impl PartialEq for Proof {
    /// Takes the same time however much of a guess is right, as comparing secrets does.
    fn eq(&self, other: &Self) -> bool {
        Secret::new(self.0) == Secret::new(other.0)
    }
}

/// What a proof says.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Statement {
    /// "I am the worker that I named", under the sender's own secret.
    Identity(Role),
    /// "I may connect to you", under the acceptor's secret.
    Access,
    /// "I may open this link to you", under the receiver's secret.
    Link(Channel, Ticket),
}

/// One side's part in a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Party {
    pub(crate) id: WorkerId,
    pub(crate) nonce: Nonce,
}

/// What both sides of a connection know.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Session {
    pub(crate) dialler: Party,
    pub(crate) acceptor: Party,
}

impl Session {
    pub(crate) fn prove(&self, secret: Secret, statement: Statement) -> Proof {
        let (label, channel, ticket) = match statement {
            Statement::Identity(Role::Dialler) => (b"dial", 0, 0),
            Statement::Identity(Role::Acceptor) => (b"acpt", 0, 0),
            Statement::Access => (b"door", 0, 0),
            Statement::Link(channel, ticket) => (b"link", channel.0, ticket.0),
        };
        let parts: [&[u8]; 7] = [
            label,
            &channel.to_le_bytes(),
            &ticket.to_le_bytes(),
            &self.dialler.id.get().to_le_bytes(),
            &self.dialler.nonce.0,
            &self.acceptor.id.get().to_le_bytes(),
            &self.acceptor.nonce.0,
        ];
        Proof(keyed_hash(secret, &parts))
    }
}

/// The far side of a connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Peer {
    /// The worker that it says it is. After a handover, that is not the session's acceptor.
    pub(crate) id: WorkerId,
    pub(crate) address: SocketAddr,
    pub(crate) role: Role,
    pub(crate) session: Session,
    /// Its proof of [`Statement::Identity`], which may be false.
    pub(crate) credential: Proof,
}

impl Peer {
    /// Whether it has proved to be this worker.
    pub(crate) fn is(&self, worker: Identity) -> bool {
        self.id == worker.id
            && self.credential == self.session.prove(worker.secret, Statement::Identity(self.role))
    }
}

fn keyed_hash(secret: Secret, parts: &[&[u8]]) -> [u8; 16] {
    let mut hasher = SipHasher24::new_with_key(&secret.to_bytes());
    for part in parts {
        hasher.write(part);
    }
    hasher.finish128().as_bytes()
}
