//! The frames of an established connection.
//!
//! ```text
//! kind: 8 bits, class: 2 bits, length: 22 bits | channel: u32 | word: u64 | body
//! ```
//!
//! In a message or a chunk, the kind and the word are the caller's [`Header`].

use uct_api::{Error, Header, Ticket};

use super::Fields;
use crate::limits::{MAX_CHUNK, MAX_MESSAGE};
use crate::session::{Proof, Role};

/// The length of a frame without its body.
pub(crate) const HEAD: usize = 16;

const MESSAGE: u32 = 0;
const CHUNK: u32 = 1;
const CONTROL: u32 = 2;

const OPEN: u8 = 0;
const ACCEPT: u8 = 1;
const DECLINE: u8 = 2;
const CLOSE: u8 = 3;
const ACK_REQUEST: u8 = 4;
const ACK: u8 = 5;
const FIN: u8 = 6;
const PADDING: u8 = 7;

/// The body of [`Control::Padding`], which is the longest of any control frame.
const BLANK: [u8; 128 - 2 * HEAD] = [0; 128 - 2 * HEAD];

/// The most bytes that go with a message or a chunk besides its body: its head, and padding.
pub(crate) const OVERHEAD: usize = 2 * HEAD + BLANK.len();

/// Names a link within a connection. The dialler opens even channels, and the acceptor odd ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Channel(pub(crate) u32);

impl Channel {
    /// The link of an accepted connection request.
    pub(crate) const CM: Self = Self(0);

    /// The side that may open this channel.
    pub(crate) fn opener(self) -> Role {
        if self.0.is_multiple_of(2) { Role::Dialler } else { Role::Acceptor }
    }
}

/// A frame, or the start of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Frame<'a> {
    Message(Channel, Header, &'a [u8]),
    /// The head of a chunk. Its body is passed on as it arrives.
    Chunk(Chunk),
    Control(Control),
}

/// A fragment of a zero-copy send, of which `len` bytes are still to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Chunk {
    pub(crate) channel: Channel,
    pub(crate) header: Header,
    pub(crate) len: usize,
}

/// A control frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    /// Asks for a link. The opener sends nothing on it until it is accepted.
    Open(Channel, Ticket, Proof),
    Accept(Channel),
    Decline(Channel),
    /// The link was aborted. There is no reply.
    Close(Channel),
    /// Asks for an `Ack`, and gives its own offset in the sender's output. The reply also carries
    /// the TCP ACK that a flush waits for, without delay.
    AckRequest(u64),
    /// The sender has read up to the ack request with this offset. Acks are cumulative.
    Ack(u64),
    /// The sender has no links left and reads no more. A link that it has not accepted by now has
    /// left no trace there, and may be opened again on another connection.
    Fin,
    /// Means nothing. It puts the body of the next frame 128 bytes into a write, and so into one of the kernel's
    /// pages. On AMD's Zen 3, the kernel's copy takes three times as long if its target is 1 to 31 bytes further
    /// into a page than its source, and a head alone would make that so for any buffer that starts a page.
    Padding,
}

/// The head of a message of `len` bytes.
#[inline]
pub(crate) fn message_head(channel: Channel, header: Header, len: usize) -> [u8; HEAD] {
    head(MESSAGE, channel, header, len)
}

impl Chunk {
    pub(crate) fn head(&self) -> [u8; HEAD] {
        head(CHUNK, self.channel, self.header, self.len)
    }
}

impl Control {
    pub(crate) fn encode(&self, bytes: &mut Vec<u8>) {
        let (kind, channel, word, body): (_, _, _, &[u8]) = match self {
            Self::Open(channel, ticket, proof) => (OPEN, *channel, ticket.0, &proof.0),
            Self::Accept(channel) => (ACCEPT, *channel, 0, &[]),
            Self::Decline(channel) => (DECLINE, *channel, 0, &[]),
            Self::Close(channel) => (CLOSE, *channel, 0, &[]),
            Self::AckRequest(offset) => (ACK_REQUEST, Channel(0), *offset, &[]),
            Self::Ack(offset) => (ACK, Channel(0), *offset, &[]),
            Self::Fin => (FIN, Channel(0), 0, &[]),
            Self::Padding => (PADDING, Channel(0), 0, &BLANK),
        };
        bytes.extend_from_slice(&head(CONTROL, channel, Header::new(kind, word), body.len()));
        bytes.extend_from_slice(body);
    }

    fn decode(channel: Channel, header: Header, body: &[u8]) -> Option<Self> {
        match header.kind {
            OPEN => Some(Self::Open(channel, Ticket(header.word), Proof(body.try_into().ok()?))),
            PADDING if body.len() == BLANK.len() => Some(Self::Padding),
            _ if !body.is_empty() => None,
            ACCEPT => Some(Self::Accept(channel)),
            DECLINE => Some(Self::Decline(channel)),
            CLOSE => Some(Self::Close(channel)),
            ACK_REQUEST => Some(Self::AckRequest(header.word)),
            ACK => Some(Self::Ack(header.word)),
            FIN => Some(Self::Fin),
            _ => None,
        }
    }
}

#[inline]
fn head(class: u32, channel: Channel, header: Header, len: usize) -> [u8; HEAD] {
    let first = u32::from(header.kind) | class << 8 | (len as u32) << 10;
    (u128::from(first) | u128::from(channel.0) << 32 | u128::from(header.word) << 64).to_le_bytes()
}

/// A frame that no correct peer sends. It is smaller than an [`Error`], which the hot path notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::protocol("a frame has an unknown type or a wrong length")
    }
}

/// The frame at the front of `bytes` and how many of them it takes, or `None` if more must come.
#[inline]
pub(crate) fn decode(bytes: &[u8]) -> Result<Option<(Frame<'_>, usize)>, Malformed> {
    let mut fields = Fields(bytes);
    let (Some(first), Some(channel), Some(word)) = (fields.u32(), fields.u32(), fields.u64())
    else {
        return Ok(None);
    };
    let (channel, header) = (Channel(channel), Header::new(first as u8, word));
    let len = (first >> 10) as usize;
    let body = fields.0.get(..len);
    match first >> 8 & 3 {
        MESSAGE if len <= MAX_MESSAGE => {
            Ok(body.map(|body| (Frame::Message(channel, header, body), HEAD + len)))
        }
        CHUNK if (1..=MAX_CHUNK).contains(&len) => {
            Ok(Some((Frame::Chunk(Chunk { channel, header, len }), HEAD)))
        }
        CONTROL if len <= BLANK.len() => {
            let Some(body) = body else { return Ok(None) };
            let control = Control::decode(channel, header, body).ok_or(Malformed)?;
            Ok(Some((Frame::Control(control), HEAD + len)))
        }
        _ => Err(Malformed),
    }
}
