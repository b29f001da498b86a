//! The names of workers, links and operations.

use std::fmt;
use std::num::NonZeroU64;

use crate::LaneId;

/// Names a worker among all hosts. It is drawn at random, so a restarted process has a new one.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkerId(NonZeroU64);

impl WorkerId {
    /// The id with these bits. Zero is no id.
    #[inline]
    pub const fn new(bits: u64) -> Option<Self> {
        match NonZeroU64::new(bits) {
            Some(bits) => Some(Self(bits)),
            None => None,
        }
    }

    /// The id's bits.
    #[inline]
    pub const fn get(self) -> u64 {
        self.0.get()
    }
}

impl From<NonZeroU64> for WorkerId {
    fn from(bits: NonZeroU64) -> Self {
        Self(bits)
    }
}

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Debug for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WorkerId({self})")
    }
}

/// The random part of a worker's address. A peer must present it to connect.
#[derive(Clone, Copy, Eq)]
pub struct Secret([u8; 16]);

impl Secret {
    /// The secret with these bytes.
    pub const fn new(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    /// The secret's bytes.
    pub const fn to_bytes(self) -> [u8; 16] {
        self.0
    }
}

impl PartialEq for Secret {
    /// Compares as one integer, so the time taken does not tell how much of a guess was right.
    fn eq(&self, other: &Self) -> bool {
        std::hint::black_box(u128::from_ne_bytes(self.0) ^ u128::from_ne_bytes(other.0)) == 0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Names one end of a link within its worker: a small dense index, and a generation that detects
/// stale ids.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[doc(alias = "uct_ep")]
pub struct LinkId(u64);

impl LinkId {
    /// The id with this index and generation.
    #[inline]
    pub const fn new(index: u32, generation: u32) -> Self {
        Self((generation as u64) << 32 | index as u64)
    }

    /// The index, which is reused after the link has drained.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as u32 as usize
    }

    /// The generation, which changes with each reuse.
    #[inline]
    pub const fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

impl fmt::Debug for LinkId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "link {}.{}", self.index(), self.generation())
    }
}

/// The caller's name for an operation, handed back when it completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "uct_completion")]
pub struct Token(pub u64);

/// The caller's name for a listener.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "uct_listener")]
pub struct ListenerId(pub u64);

/// A connection manager's id for a pending connection request. It is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "uct_conn_request")]
pub struct CallId(pub u64);

/// An opaque word that travels with a new link, so that the passive side can identify the link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[doc(alias = "cookie")]
pub struct Ticket(pub u64);

impl Ticket {
    /// The ticket of a link that nobody expects.
    pub const NONE: Self = Self(0);
}

/// What the passive side learns about a new link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "wireup_request")]
pub struct Hello {
    /// The connecting worker. It is not authenticated: whoever knows our secret can give any id.
    pub from: WorkerId,
    /// The ticket that it passed to [`Transport::connect`](crate::Transport::connect).
    pub ticket: Ticket,
}

impl Hello {
    /// A hello from this worker.
    pub const fn new(from: WorkerId, ticket: Ticket) -> Self {
        Self { from, ticket }
    }
}

/// What every message carries besides its payload. Transports give neither field a meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Which protocol message this is.
    pub kind: u8,
    /// The message's first argument, such as a tag.
    pub word: u64,
}

impl Header {
    /// A header of this kind.
    #[inline]
    pub const fn new(kind: u8, word: u64) -> Self {
        Self { kind, word }
    }
}

/// A remote key that lets the peer read one send buffer. See
/// [`Transport::expose`](crate::Transport::expose).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rkey {
    /// Where the buffer is, in the transport's own terms.
    pub address: u64,
    /// What the transport checks to tell whether the rkey is still valid.
    pub key: NonZeroU64,
    /// Whether a get of this buffer beats a send, even where [`RndvGet`](crate::RndvGet) says not.
    pub prefer_get: bool,
    /// The lane that it works on, if the endpoint has several. Transports ignore it.
    pub lane: LaneId,
}

impl Rkey {
    /// An rkey with these fields.
    pub const fn new(address: u64, key: NonZeroU64, prefer_get: bool) -> Self {
        Self { address, key, prefer_get, lane: LaneId(0) }
    }
}
