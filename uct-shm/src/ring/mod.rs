//! A single-producer, single-consumer ring of variable-length records.
//!
//! # Records
//!
//! A record starts on a cache line. Its first word is the *stamp*, which is stored last; then come
//! the message's word and its payload. So a tag and 48 bytes take one line, and the consumer learns
//! of them from that line alone, with no index to fetch first.
//!
//! The stamp holds the record's sequence number, which tells it from the last lap's. Old payload
//! could hold anything, so before the producer publishes a record it makes sure that the line
//! behind it does not look like the next one. That line is always kept free.
//!
//! # Tiers
//!
//! The memory is several areas of rising size, and pages cost nothing until they are touched. A
//! *jump* record sends the consumer to the start of a tier: the same one to wrap, another to grow
//! or shrink. So the ring changes size with no agreement and no pause.
//!
//! # Pins
//!
//! The consumer may *pin* a record that it has passed, and then publishes no position behind it. If that lasts, it says
//! so in the [`Hold`], and a producer that runs out of room moves on to the next tier. The last tier is only for that, and
//! nothing is pinned in it.
//!
//! # Notification
//!
//! The consumer says in the [`Mode`] whether it is polling. If not, the producer must ring the
//! doorbell. The two sides store and then load, which needs a fence on both. On a busy ring the
//! producer's would cost more than the rest of the send, so there it uses the light half of an
//! asymmetric barrier, and the consumer pays the heavy half once, when it stops polling.

mod consumer;
mod producer;

use std::ops::Range;
use std::time::Duration;

pub(crate) use consumer::Consumer;
#[cfg(not(ucx_loom))]
pub(crate) use consumer::Record;
pub(crate) use producer::{NoRoom, Producer};
use ucs_async::barrier;
use uct_api::{CacheLine, Error};

use crate::atomic::{AtomicU32, AtomicU64, Ordering, fence};

pub(crate) const LINE: usize = 64;
/// The stamp and the message's word.
const HEADER: usize = 16;
/// The longest payload of a record that takes one line.
pub(crate) const ONE_LINE: usize = LINE - HEADER;

const CORRUPT: Error = Error::protocol("the shared-memory ring is corrupt");

/// Where a ring lies. Offsets are multiples of [`LINE`] within one of the tiers.
pub(crate) trait Memory {
    /// The tiers, smallest first.
    const TIERS: &[Range<usize>];

    fn control(&self) -> &Control;

    /// The first word of a line.
    fn stamp(&self, offset: usize) -> &AtomicU64;

    /// Makes a tier's lines accessible. Those of larger tiers may not be from then on.
    fn enter(&mut self, _tier: usize) -> Result<(), Error> {
        Ok(())
    }

    /// For prefetching a line. The offset may be anything.
    fn hint(&self, _offset: usize) -> CacheLine {
        CacheLine::default()
    }
}

/// The words beside the records. Any bit pattern is valid, and zero is the state of a new ring.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Control {
    /// Read at every send, and seldom written.
    reader: Line<Reader>,
    /// Written at every send, and seldom read: how many records were published.
    produced: Line<AtomicU32>,
    room: Line<Room>,
}

impl Control {
    pub(crate) const REPLY_AT: usize = std::mem::offset_of!(Reader, reply);
}

#[derive(Debug, Default)]
#[repr(C)]
struct Reader {
    mode: AtomicU32,
    /// Not zero if the consumer has found that it shares no cache with the producer.
    is_far: AtomicU32,
    /// For a link with no socket: the reply to its connection request, and whether the consumer has ended it.
    reply: AtomicU64,
    has_ended: AtomicU32,
}

#[derive(Debug, Default)]
#[repr(C)]
struct Room {
    /// The consumer's position: bytes passed since the ring was made, plus its [`Hold`]. It is published in batches.
    consumed: AtomicU64,
    /// Not zero if the producer sleeps until `consumed` changes.
    wanted: AtomicU32,
}

/// What a pinned record means for the producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hold {
    /// Nothing: there is none, or it will soon be gone.
    Free = 0,
    /// The position stays at the record, so waiting for room in its tier may be in vain.
    Stuck = 1,
    /// It is in a tier that the consumer has left, so the ring must not shrink.
    Behind = 2,
}

impl Hold {
    /// Splits [`Room::consumed`].
    fn and_position(word: u64) -> Option<(Self, u64)> {
        let hold = *[Self::Free, Self::Stuck, Self::Behind].get(word as usize % LINE)?;
        Some((hold, word - hold as u64))
    }
}

/// Two cache lines, since processors fetch them in pairs.
#[derive(Debug, Default)]
#[repr(C, align(128))]
struct Line<T>(T);

/// Whether the consumer polls the ring, and so what a send must do to be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Mode {
    /// It has not mapped the ring yet, and will poll when it does.
    Unaccepted = 0,
    /// It polls only after the doorbell rings.
    Cold = 1,
    /// It polls. A send needs a fence, and so does leaving this mode.
    Polled = 2,
    /// It polls. A send needs no fence, because leaving this mode takes the heavy barrier.
    Unfenced = 3,
}

/// Follows [`Consumer::set_mode`] to [`Mode::Cold`], for any number of rings. Afterwards, each record
/// is either visible to the consumer or followed by the doorbell.
pub(crate) fn mode_barrier(was_unfenced: bool) {
    if !was_unfenced {
        // Pairs with the fence in `Producer::needs_bell`.
        fence(Ordering::SeqCst);
    } else if !barrier::heavy_global() {
        // Seccomp has denied the barrier since start-up, so no ring becomes unfenced again. This
        // once, a delay replaces it: no store stays in a store buffer for so long.
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The first word of a record: sequence number, payload length or tier, kind, and the jump flag.
#[derive(Clone, Copy, Debug)]
struct Stamp(u64);

impl Stamp {
    const JUMP: u64 = 1 << 63;
    const LEN_BITS: u32 = 23;

    #[inline]
    fn message(sequence: u32, kind: u8, len: usize) -> Self {
        Self(u64::from(sequence) | u64::from(kind) << 32 | (len as u64) << 40)
    }

    fn jump(sequence: u32, tier: usize) -> Self {
        Self(Self::message(sequence, 0, tier).0 | Self::JUMP)
    }

    #[inline]
    fn sequence(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    fn kind(self) -> u8 {
        (self.0 >> 32) as u8
    }

    /// The payload length of a message. That of a jump is longer than any tier.
    #[inline]
    fn len(self) -> usize {
        (self.0 >> 40) as usize
    }

    fn jump_target(self) -> Option<usize> {
        (self.0 & Self::JUMP != 0).then_some(self.len() & ((1 << Self::LEN_BITS) - 1))
    }
}

/// The payload's offset in its record. A long payload skips the first line: the consumer polls
/// that, and would steal it back while the producer waits for the next line.
#[inline]
pub(crate) const fn payload_offset(len: usize) -> usize {
    if len <= ONE_LINE { HEADER } else { LINE }
}

/// The bytes that a record with this much payload takes.
#[inline]
pub(crate) const fn record_size(len: usize) -> usize {
    if len <= ONE_LINE { LINE } else { (LINE + len).next_multiple_of(LINE) }
}

#[cfg(all(test, ucx_loom))]
mod loom_tests;
#[cfg(test)]
mod model;
#[cfg(all(test, not(ucx_loom)))]
mod tests;
