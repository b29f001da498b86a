//! The kinds of message, and the tokens of transport operations.
//!
//! A message is a kind, one word and a payload. Words in a payload are little-endian.

use uct_api::{Header, Token};

use crate::Id;

/// The version of the messages below. Worker addresses carry it, and workers that differ in it
/// refuse to connect.
pub const WIRE_VERSION: u8 = 2;

/// Every message that protocols exchange. The numbers are part of the wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[non_exhaustive]
pub enum Kind {
    /// Word: tag. Payload: the whole message.
    Eager = 1,
    /// Word: tag. Payload: the message's length, and its first bytes.
    EagerFirst = 2,
    /// Payload: the next bytes of the message that `EagerFirst` began.
    EagerMore = 3,
    /// Word: tag. Payload: the send's id, and the whole message. A match is answered by `Done`.
    EagerSync = 4,
    /// Word: tag. Payload: an [`Offer`](crate::Offer).
    Offer = 5,
    /// Word: the send's id. Payload: the receive's id, and how many bytes it wants.
    Clear = 6,
    /// Word: the receive's id. Payload: its next bytes.
    Data = 7,
    /// Word: a send's id. Payload: further ids. The receiver needs nothing more of these sends.
    Done = 8,
    /// Word: tag. Payload: the send's id. Asks to withdraw the send if it is still unmatched.
    Retract = 9,
    /// Word: the send's id. It was withdrawn, and no receive will see it.
    Retracted = 10,
    /// Word: how many more bytes may be sent. Payload: their [`Class`](crate::Class).
    Credit = 11,
    /// Word: a class. No credit will come for now: once it is spent, wait or defer.
    Throttle = 12,
    /// The sender closes the link in an orderly way.
    Goodbye = 13,
    /// Word: offset. Payload: the window's key, and the bytes.
    Put = 14,
    /// Word: offset. Payload: the window's key, the access's id, and the length.
    Get = 15,
    /// Word: the access's id. Payload: its next bytes.
    Got = 16,
    /// Word: offset. Payload: the window's key, the access's id, the opcode, and two operands.
    Atomic = 17,
    /// Word: the access's id. Payload: the old value.
    Fetched = 18,
    /// Word: the access's id. Payload: the reason.
    Denied = 19,
    /// Word: a flush's id. Payload: a count. Asks for `Synced` once all earlier accesses are done.
    Sync = 20,
    /// Word: the flush's id. Payload: the count, and why an access with no id was denied, or zero.
    Synced = 21,
    /// Word: id, lengths and flags. Payload: the first bytes of the header and of eager data.
    Active = 22,
    /// Payload: the next bytes of what `Active` began.
    ActiveMore = 23,
    /// Payload: an [`Offer`](crate::Offer) of the data whose header came last.
    ActiveOffer = 24,
    /// Payload: the stream's next bytes.
    Stream = 25,
    /// Word: a send's id. Payload: the handler's code, or zero. Its active message was not wanted.
    Rejected = 26,
    /// The stream has no more bytes.
    StreamEnd = 27,
    /// Word: offset. Payload: the window's key. Says where the next `PutMore` belongs.
    PutAt = 28,
    /// Payload: the next bytes of a long put.
    PutMore = 29,
    /// Like `Offer`, for a send that should not wait for its receive: it may be answered by `Fetch`.
    Deferred = 30,
    /// The same for a synchronous send. After a `Fetch`, its match is answered by `Done`.
    DeferredSync = 31,
    /// Like `Clear`, but no receive has matched: the receiver holds the bytes.
    Fetch = 32,
    /// Word: an epoch. A flush waits for the deferred sends, and asks which others have matched.
    Flush = 33,
    /// Word: the send's id. It has matched, and is being pulled. Sent only in answer to `Flush`.
    Pulling = 34,
    /// Word: the epoch. All matches so far have been told.
    Flushed = 35,
    /// Word: the sender's cap on announcements. It has reached that, and asks for more.
    AtCap = 36,
    /// Word: the new cap.
    Cap = 37,
}

impl Kind {
    /// The kind with this number.
    #[inline]
    pub fn from_wire(number: u8) -> Option<Self> {
        Some(match number {
            1 => Self::Eager,
            2 => Self::EagerFirst,
            3 => Self::EagerMore,
            4 => Self::EagerSync,
            5 => Self::Offer,
            6 => Self::Clear,
            7 => Self::Data,
            8 => Self::Done,
            9 => Self::Retract,
            10 => Self::Retracted,
            11 => Self::Credit,
            12 => Self::Throttle,
            13 => Self::Goodbye,
            14 => Self::Put,
            15 => Self::Get,
            16 => Self::Got,
            17 => Self::Atomic,
            18 => Self::Fetched,
            19 => Self::Denied,
            20 => Self::Sync,
            21 => Self::Synced,
            22 => Self::Active,
            23 => Self::ActiveMore,
            24 => Self::ActiveOffer,
            25 => Self::Stream,
            26 => Self::Rejected,
            27 => Self::StreamEnd,
            28 => Self::PutAt,
            29 => Self::PutMore,
            30 => Self::Deferred,
            31 => Self::DeferredSync,
            32 => Self::Fetch,
            33 => Self::Flush,
            34 => Self::Pulling,
            35 => Self::Flushed,
            36 => Self::AtCap,
            37 => Self::Cap,
            _ => return None,
        })
    }

    /// The header of a message of this kind.
    #[inline]
    pub const fn header(self, word: u64) -> Header {
        Header::new(self as u8, word)
    }
}

/// A short message that carries no user data. It needs no credit, and overtakes queued sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control {
    /// The kind and the word.
    pub header: Header,
    words: [[u8; 8]; 2],
    count: u8,
}

impl Control {
    /// A message with no payload.
    pub const fn new(kind: Kind, word: u64) -> Self {
        Self { header: kind.header(word), words: [[0; 8]; 2], count: 0 }
    }

    /// Appends a word to the payload, which has room for two.
    #[must_use]
    pub const fn and(mut self, word: u64) -> Self {
        self.words[self.count as usize] = word.to_le_bytes();
        self.count += 1;
        self
    }

    /// The payload.
    pub fn payload(&self) -> &[u8] {
        self.words[..usize::from(self.count)].as_flattened()
    }
}

/// Why an operation was handed to a transport. It travels there and back as a [`Token`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// Streams part of this rendezvous send.
    Stream(Id),
    /// Pulls part of this rendezvous receive.
    Pull(Id),
    /// Carries out this flush.
    Flush(Id),
    /// Carries out this access to a window.
    Access(Id),
    /// A flush that confirms a new link, or ends a graceful close.
    Wireup,
}

impl From<Purpose> for Token {
    fn from(purpose: Purpose) -> Self {
        let (number, id) = match purpose {
            Purpose::Stream(id) => (0, id.to_wire()),
            Purpose::Pull(id) => (1, id.to_wire()),
            Purpose::Flush(id) => (2, id.to_wire()),
            Purpose::Access(id) => (3, id.to_wire()),
            Purpose::Wireup => (4, 0),
        };
        Self(number << Id::BITS | id)
    }
}

impl From<Token> for Purpose {
    fn from(token: Token) -> Self {
        let id = Id::from_wire(token.0 & ((1 << Id::BITS) - 1));
        match token.0 >> Id::BITS {
            0 => Self::Stream(id),
            1 => Self::Pull(id),
            2 => Self::Flush(id),
            3 => Self::Access(id),
            _ => Self::Wireup,
        }
    }
}
