//! The messages that set a connection up.
//!
//! ```text
//! dialler                        acceptor
//!    Hello ─────────────────────────►
//!      ◄───────────────────────── Challenge     is this the right worker?
//!    Request ───────────────────────►           may this dialler connect?
//!      ◄───────────────────────── Accept        frames follow
//! ```
//!
//! The acceptor may send a refusal in place of either reply. If the request has moved to another
//! worker, that sends a handover before it accepts. Each message is
//!
//! ```text
//! magic: [u8; 8] | version: u16 | step: u16 | length: u32 | body
//! ```
//!
//! and every version keeps the first two fields, so that each side can name a mismatch.

use uct_api::{Error, ErrorKind, MAX_PRIVATE_DATA, WorkerId};

use super::{Fields, VERSION};
use crate::session::{Nonce, Party, Proof};

/// It ends in an empty line, so a server of a text protocol answers at once instead of waiting.
const MAGIC: [u8; 8] = *b"UCXr\r\n\r\n";
const PREFIX: usize = 16;
const MAX_BODY: usize = MAX_PRIVATE_DATA + 2 * size_of::<Proof>();

const HELLO: u16 = 0;
const CHALLENGE: u16 = 1;
const REQUEST: u16 = 2;
const ACCEPT: u16 = 3;
const REFUSAL: u16 = 4;
const HANDOVER: u16 = 5;

const FOREIGN: Error = Error::new(
    ErrorKind::Incompatible,
    "the peer speaks another protocol, such as HTTP or that of the C library",
);
const OTHER_VERSION: Error =
    Error::new(ErrorKind::Incompatible, "the peer has another wire version");
pub(crate) const MALFORMED: Error =
    Error::protocol("a handshake message is malformed or out of turn");

/// One step of a handshake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// `to` is the worker that is wanted, or `None` for a listener.
    Hello {
        from: Party,
        to: Option<WorkerId>,
    },
    Challenge {
        from: Party,
        credential: Proof,
    },
    /// A listener looks only at the private data, and a worker's port only at `access`.
    Request {
        credential: Proof,
        access: Proof,
        data: Vec<u8>,
    },
    /// The connection now leads to this worker, and not to the one that sent the challenge.
    Handover {
        to: WorkerId,
        credential: Proof,
    },
    Accept {
        data: Vec<u8>,
    },
    Refusal(Reason),
}

/// Why an acceptor ends a handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// Dial again soon: the dialler was slow, or our own connection to it has crossed this one.
    Retry,
    /// The port belongs to another worker, or is not the kind of port that was wanted.
    WrongPort,
    WrongSecret,
    Rejected,
    TimedOut,
    Closing,
    BadMessage,
}

impl Reason {
    pub(super) const ALL: [Self; 7] = [
        Self::Retry,
        Self::WrongPort,
        Self::WrongSecret,
        Self::Rejected,
        Self::TimedOut,
        Self::Closing,
        Self::BadMessage,
    ];
}

impl From<Reason> for Error {
    fn from(reason: Reason) -> Self {
        let (kind, cause) = match reason {
            Reason::Retry => (ErrorKind::Limit, "the peer dropped the handshake again and again"),
            Reason::WrongPort => (ErrorKind::Refused, "another worker or listener has the port"),
            Reason::WrongSecret => (ErrorKind::Rejected, "the worker has another secret"),
            Reason::Rejected => (ErrorKind::Rejected, "the server rejected the connection request"),
            Reason::TimedOut => (ErrorKind::TimedOut, "the server left the request unanswered"),
            Reason::Closing => (ErrorKind::Refused, "the peer has stopped listening"),
            Reason::BadMessage => (ErrorKind::Incompatible, "the peer did not understand us"),
        };
        Self::new(kind, cause)
    }
}

/// What the bytes so far amount to.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Decoded {
    Step(Step),
    /// At least this many more bytes belong to the message.
    Missing(usize),
}

impl Step {
    pub(crate) fn encode(&self, bytes: &mut Vec<u8>) {
        let id = |party: &Party| party.id.get().to_le_bytes();
        let (step, body) = match self {
            Self::Hello { from, to } => {
                let to = to.map_or(0, WorkerId::get).to_le_bytes();
                (HELLO, [&id(from)[..], &from.nonce.0, &to].concat())
            }
            Self::Challenge { from, credential } => {
                (CHALLENGE, [&id(from)[..], &from.nonce.0, &credential.0].concat())
            }
            Self::Request { credential, access, data } => {
                (REQUEST, [&credential.0[..], &access.0, data].concat())
            }
            Self::Handover { to, credential } => {
                (HANDOVER, [&to.get().to_le_bytes()[..], &credential.0].concat())
            }
            Self::Accept { data } => (ACCEPT, data.clone()),
            Self::Refusal(reason) => (REFUSAL, vec![*reason as u8]),
        };
        bytes.extend(MAGIC);
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend(step.to_le_bytes());
        bytes.extend((body.len() as u32).to_le_bytes());
        bytes.extend(body);
    }

    /// Decodes the message at the front of `bytes`. The first wrong byte of the magic is an error.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Decoded, Error> {
        if bytes.iter().zip(MAGIC).any(|(&byte, magic)| byte != magic) {
            return Err(FOREIGN);
        }
        let mut fields = Fields(bytes.get(MAGIC.len()..).unwrap_or_default());
        if fields.u16().is_some_and(|version| version != VERSION) {
            return Err(OTHER_VERSION);
        }
        let (Some(step), Some(len)) = (fields.u16(), fields.u32()) else {
            return Ok(Decoded::Missing(PREFIX - bytes.len()));
        };
        let len = usize::try_from(len).ok().filter(|&len| len <= MAX_BODY).ok_or(MALFORMED)?;
        match fields.0.get(..len) {
            Some(body) => Self::read(step, Fields(body)).map(Decoded::Step).ok_or(MALFORMED),
            None => Ok(Decoded::Missing(len - fields.0.len())),
        }
    }

    fn read(step: u16, mut fields: Fields<'_>) -> Option<Self> {
        let step = match step {
            HELLO => Self::Hello { from: party(&mut fields)?, to: WorkerId::new(fields.u64()?) },
            CHALLENGE => {
                Self::Challenge { from: party(&mut fields)?, credential: Proof(fields.array()?) }
            }
            REQUEST => Self::Request {
                credential: Proof(fields.array()?),
                access: Proof(fields.array()?),
                data: private_data(&mut fields)?,
            },
            HANDOVER => Self::Handover {
                to: WorkerId::new(fields.u64()?)?,
                credential: Proof(fields.array()?),
            },
            ACCEPT => Self::Accept { data: private_data(&mut fields)? },
            REFUSAL => Self::Refusal(*Reason::ALL.get(usize::from(fields.u8()?))?),
            _ => return None,
        };
        fields.0.is_empty().then_some(step)
    }
}

fn party(fields: &mut Fields<'_>) -> Option<Party> {
    Some(Party { id: WorkerId::new(fields.u64()?)?, nonce: Nonce(fields.array()?) })
}

/// Private data, which is the rest of its message.
fn private_data(fields: &mut Fields<'_>) -> Option<Vec<u8>> {
    (fields.0.len() <= MAX_PRIVATE_DATA).then(|| std::mem::take(&mut fields.0).to_vec())
}
