//! Work requests (WRs).

use uct_api::DeviceAtomic;

use super::{DcKey, QpNumber};

/// The bytes in front of each received datagram. They count in the completion's length, and may be
/// left unwritten.
pub const GRH: usize = 40;
/// The most segments of one send.
pub const MAX_SEGMENTS: usize = 2;

/// An lkey: what the local device needs to use a region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct LocalKey(pub u32);

/// An rkey: what a peer needs to use a region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RemoteKey(pub u32);

/// A region's keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Keys {
    /// For our own WRs.
    pub local: LocalKey,
    /// For those of peers.
    pub remote: RemoteKey,
}

/// An SGE: local memory, laid out as `ibv_sge`. It is never empty, since some devices take that for 2 GiB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Segment {
    /// The first byte, with its provenance exposed.
    pub address: u64,
    /// How many bytes.
    pub len: u32,
    /// The key of a region that covers them.
    pub key: LocalKey,
}

/// A peer's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RemotePlace {
    /// The first byte.
    pub address: u64,
    /// The key of a region that covers the access. An access of no bytes needs none.
    pub key: RemoteKey,
}

/// What a send WR does with its segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Sends them to a posted receive.
    Send,
    /// Writes them to the peer's memory.
    Write(RemotePlace),
    /// Fills the one segment from the peer's memory.
    Read(RemotePlace),
    /// Changes an aligned word, and fills the one segment of 8 bytes with its old value.
    Atomic(RemotePlace, DeviceAtomic),
}

/// Where a send WR goes.
#[derive(Debug)]
pub enum Target<'a, Ah> {
    /// To the far end of the connection.
    Connected,
    /// To a UD QP.
    Datagram(&'a Ah, QpNumber),
    /// To a DCT.
    Dc(&'a Ah, QpNumber, DcKey),
}

impl<Ah> Clone for Target<'_, Ah> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Ah> Copy for Target<'_, Ah> {}

/// A WR for a send queue.
#[derive(Debug)]
pub struct SendRequest<'a, Ah> {
    /// Comes back in its completion.
    pub id: u64,
    /// What to do.
    pub operation: Operation,
    /// With whom.
    pub target: Target<'a, Ah>,
    /// With which memory: at most [`MAX_SEGMENTS`].
    pub segments: &'a [Segment],
    /// Whether success gives a completion. If not, the WR holds its place in the queue until a
    /// later one's completion has been polled.
    pub signalled: bool,
    /// Whether the bytes of a send or a write are copied by the call, and so need no key.
    pub inline: bool,
    /// Whether it waits until all earlier reads and atomics are done.
    pub fenced: bool,
}

/// A WR for a receive queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RecvRequest {
    /// Comes back in its completion.
    pub id: u64,
    /// Where the message goes.
    pub segment: Segment,
}
