//! Ordered, exactly-once delivery over datagrams that are lost, doubled and reordered. It does no I/O.
//!
//! A packet has a *number*, which orders it, and each transmission of it has a *stamp*, which only ever
//! grows. An acknowledgement says which numbers have come, and echoes the highest stamp. So a packet whose
//! stamp is well below the echo, and which has not come, is lost: also if it was itself a retransmission,
//! and without waiting for a timer. The timer is left with the last packets of a burst.

#![forbid(unsafe_code)]

mod congestion;
mod receiver;
mod round_trip;
mod sender;

pub(crate) use receiver::{Arrival, Owed, Receiver};
pub(crate) use sender::{Flight, Sender, Transmission, Verdict};

use std::time::Duration;

/// The most packets that are under way on one link.
pub(crate) const WINDOW: usize = 256;
/// How long a receiver may wait for more to acknowledge, unless it is asked not to. The answer to a
/// message seldom goes on the same link, so in a dialogue each acknowledgement is a packet more.
pub(crate) const ACK_DELAY: Duration = Duration::from_millis(20);

/// A count that wraps around: a packet's number, or a stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Serial(pub(crate) u32);

impl Serial {
    /// Shortly before the wrap, so that every busy link goes through it, and not one in a month.
    pub(crate) const FIRST: Self = Self(u32::MAX - 99);

    #[inline]
    pub(crate) fn plus(self, count: usize) -> Self {
        Self(self.0.wrapping_add(count as u32))
    }

    /// How far this is after `other`: negative if it is before.
    #[inline]
    pub(crate) fn after(self, other: Self) -> i32 {
        self.0.wrapping_sub(other.0) as i32
    }
}

/// What a receiver has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ack {
    /// All packets before this one.
    pub(crate) next: Serial,
    /// The highest stamp.
    pub(crate) echo: Serial,
    /// A bit for each packet from `next` on.
    pub(crate) beyond: [u8; WINDOW / 8],
}

#[cfg(test)]
mod tests;
