//! The ids that the layers above a transport share.

use std::fmt;

use crate::WorkerId;

/// Names an endpoint within its worker: a dense index, and a generation that changes when that is reused.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EndpointId(u64);

impl EndpointId {
    /// An id that no endpoint has.
    pub const NONE: Self = Self::new(u32::MAX, 0);

    /// The id with this index and generation.
    #[inline]
    pub const fn new(index: u32, generation: u32) -> Self {
        Self((generation as u64) << 32 | index as u64)
    }

    /// The index.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as u32 as usize
    }

    /// The id of the index's next endpoint.
    #[must_use]
    pub const fn successor(self) -> Self {
        Self(self.0.wrapping_add(1 << 32))
    }
}

impl fmt::Debug for EndpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "endpoint {}.{}", self.index(), self.0 >> 32)
    }
}

/// Names two endpoints that belong together: our nth to a worker, and its nth to us. They share their streams.
#[doc(alias = "conn_sn")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PairId {
    /// The other worker.
    pub peer: WorkerId,
    /// Which of the pairs with that worker it is, from 0.
    pub number: u32,
}

impl PairId {
    /// The first pair with `peer`.
    pub const fn first(peer: WorkerId) -> Self {
        Self { peer, number: 0 }
    }
}

/// The position of a transport among those that a worker has opened.
#[doc(alias = "rsc_index")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransportId(pub u8);

impl TransportId {
    /// The position.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// Names one of an endpoint's lanes. Both ends use the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneId(pub u16);

/// What an endpoint with several paths sends on a lane. Anything may arrive on any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneUse {
    /// Nothing but probes and their answers.
    Standby,
    /// Its messages, and a share of its bulk data.
    Ordered,
    /// A share of its bulk data.
    Rail,
}
