//! Ordered, exactly-once delivery over datagrams that are lost, doubled and reordered. It does no I/O.
//!
//! A packet has a sequence *number*, and each transmission of it has a *stamp*, which only ever grows. An
//! [`Ack`] has a SACK bitmap of the numbers that have arrived, and echoes the highest stamp. So a missing
//! packet whose stamp is well below the echo is lost: also if it was itself a retransmission, and without
//! waiting for a timer. The timer is needed only for the last packets of a burst.
//!
//! Each direction of a connection is a [`Sender`] at one end and a [`Receiver`] at the other. Their owner
//! encodes a [`Transmission`] with each packet, carries the [`Ack`]s back, and tells the time. Nothing that
//! a peer sends can make either panic, or hold more than [`WINDOW`] packets. The example `udp_socket` has
//! the whole loop.

#![forbid(unsafe_code)]

mod congestion;
mod receiver;
mod round_trip;
mod sender;

pub use receiver::{AckDue, Arrival, Receiver};
pub use sender::{Sender, Storage, Timer, Transmission};

use std::time::Duration;

/// The most packets that are in flight in one direction.
pub const WINDOW: usize = 256;
/// How long a receiver may delay an acknowledgement that was not requested. The reply to a message seldom
/// goes on the same link, so in a dialogue each acknowledgement is a packet more.
pub const ACK_DELAY: Duration = Duration::from_millis(20);

/// A time, as the nanoseconds since any start. It is smaller than an `Instant`, and every link keeps two.
pub type Nanos = u64;

const NEVER: Nanos = Nanos::MAX;

/// How long a [`Sender`] waits for a silent peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// The longest wait between two retransmissions.
    pub longest_wait: Duration,
    /// It gives up when its waits add up to this, if ever. Time for which its own process was stopped
    /// does not count.
    pub give_up: Option<Duration>,
}

/// A count that wraps around: a packet's number, or a stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Serial(pub u32);

impl Serial {
    /// Shortly before the wrap, so that every busy link goes through it, and not one in a month.
    pub const FIRST: Self = Self(u32::MAX - 99);

    /// The one that is `count` later.
    #[inline]
    #[must_use]
    pub fn plus(self, count: usize) -> Self {
        Self(self.0.wrapping_add(count as u32))
    }

    /// How far this is after `other`: negative if it is before.
    #[inline]
    pub fn after(self, other: Self) -> i32 {
        self.0.wrapping_sub(other.0) as i32
    }
}

/// An acknowledgement: what has reached a receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ack {
    /// All packets before this one.
    pub next: Serial,
    /// The highest stamp.
    pub echo: Serial,
    /// The SACK bitmap: a bit for each packet from `next` on.
    pub sack: [u8; WINDOW / 8],
}

#[cfg(test)]
mod tests;
