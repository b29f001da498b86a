//! The writing end of a ring.

use std::ops::Range;

use ucs_async::barrier;
use uct_api::{CacheLine, Error};

use super::{CORRUPT, Hold, LINE, Memory, Mode, Stamp, record_size};
use crate::atomic::{Ordering, fence};

/// How far ahead of the next record lines are prefetched, for records of one line and for longer ones.
const SHORT_LEAD: usize = 5 * LINE;
const LEAD: usize = 16 * LINE;
const SELF_PREFETCHING: usize = 4 << 10;

/// Why a record cannot be written now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoRoom {
    /// The consumer has to read more first.
    Full,
    /// The tier is too small for it.
    TooLarge,
    Corrupt(Error),
}

/// Positions count bytes since the ring was made, including what jumps skip.
#[derive(Debug)]
pub(crate) struct Producer<M> {
    pub(crate) memory: M,
    /// Where the next record goes. This line is always free.
    offset: usize,
    /// The end of the free room behind `offset`, as last known.
    limit: usize,
    sequence: u32,
    tier: usize,
    /// The position of the tier's start in this lap.
    lap: u64,
    /// The position at which this tier was entered. What lies before it takes no room here.
    entered: u64,
    /// The consumer's position and hold, as last read.
    consumed: u64,
    hold: Hold,
    /// The position that the consumer must reach before the larger tiers can be used again.
    vacated: u64,
}

impl<M: Memory> Producer<M> {
    pub(crate) fn new(memory: M) -> Self {
        let Range { start: offset, end: limit } = M::TIERS[0];
        let (lap, entered, consumed, vacated) = (0, 0, 0, 0);
        Self {
            memory,
            offset,
            limit,
            sequence: 1,
            tier: 0,
            lap,
            entered,
            consumed,
            hold: Hold::Free,
            vacated,
        }
    }

    /// The offset for a record of `size` bytes, if there is known to be room.
    #[inline]
    pub(crate) fn reserve(&self, size: usize) -> Option<usize> {
        (self.offset + size < self.limit).then_some(self.offset)
    }

    /// Reads the consumer's position and wraps, so that [`reserve`](Self::reserve) succeeds.
    pub(crate) fn make_room(&mut self, size: usize) -> Result<(), NoRoom> {
        if !Self::holds(self.tier, size) {
            return Err(NoRoom::TooLarge);
        }
        self.refresh().map_err(NoRoom::Corrupt)?;
        let at_end = self.offset + size >= M::TIERS[self.tier].end;
        if at_end && self.tail() > self.lap + size as u64 {
            self.jump(self.tier);
        }
        self.reserve(size).map(drop).ok_or(NoRoom::Full)
    }

    /// Whether a drained tier always has room for such a record. The consumer may hold back an
    /// eighth of it unreleased, and a wrap may skip as much as the record.
    pub(crate) fn holds(tier: usize, size: usize) -> bool {
        size <= M::TIERS[tier].len() * 3 / 8
    }

    /// Reads the consumer's position, and checks that records of up to `size` bytes each and
    /// `total` together can be written without a wait.
    pub(crate) fn check_room(&mut self, total: usize, size: usize) -> Result<(), NoRoom> {
        if !Self::holds_all(self.tier, total, size) {
            return Err(NoRoom::TooLarge);
        }
        self.refresh().map_err(NoRoom::Corrupt)?;
        let free = M::TIERS[self.tier].len() - (self.position() - self.tail()) as usize;
        // A wrap may skip as much as a record.
        if total + size < free { Ok(()) } else { Err(NoRoom::Full) }
    }

    /// As [`holds`](Self::holds), for the records of [`check_room`](Self::check_room).
    pub(crate) fn holds_all(tier: usize, total: usize, size: usize) -> bool {
        Self::holds(tier, size) && total + size < M::TIERS[tier].len() * 7 / 8
    }

    /// Publishes the record that was written at the reserved offset.
    #[inline]
    pub(crate) fn publish(&mut self, kind: u8, len: usize) {
        self.stamp(Stamp::message(self.sequence, kind, len), self.offset + record_size(len));
    }

    /// Whether the consumer says that it shares no cache with us.
    #[inline]
    pub(crate) fn is_far(&self) -> bool {
        self.memory.control().reader.0.is_far.load(Ordering::Relaxed) != 0
    }

    pub(crate) fn reply(&self) -> u64 {
        self.memory.control().reader.0.reply.load(Ordering::Acquire)
    }

    /// Whether the consumer has ended the link.
    pub(crate) fn has_ended(&self) -> bool {
        self.memory.control().reader.0.has_ended.load(Ordering::Acquire) != 0
    }

    /// Prefetches lines for the next records, which are likely to be of this size. A stamp must wait for the
    /// other lines of its record and for the check of the line behind them, and all are in the consumer's cache.
    #[inline(always)]
    pub(crate) fn prefetch_ahead(&self, size: usize, is_overwritten: bool) {
        let prefetch = |ahead| self.memory.hint(self.offset + ahead).prefetch();
        match size {
            LINE => [LINE, SHORT_LEAD].into_iter().for_each(prefetch),
            // Such a copy overlaps its own misses.
            _ if is_overwritten || size >= SELF_PREFETCHING => prefetch(size),
            _ if self.reserve(LEAD + size).is_some() => {
                (1..size / LINE + 1).for_each(|line| prefetch(LEAD + line * LINE))
            }
            _ => {}
        }
    }

    /// The line of the next stamp.
    #[inline]
    pub(crate) fn next_line(&self) -> CacheLine {
        self.memory.hint(self.offset)
    }

    /// The lines that a next record of this size would write or check, and their length. Without `payload` that is only the
    /// line behind it. The consumer's prefetcher takes the first line of a payload along with the stamp's, so it is left out.
    #[inline]
    pub(crate) fn unpolled_lines(&self, size: usize, payload: bool) -> (CacheLine, usize) {
        let from = if payload { 2 * LINE } else { size };
        (self.memory.hint(self.offset + from), size + LINE - from)
    }

    #[inline]
    fn stamp(&mut self, stamp: Stamp, next: usize) {
        let following = self.sequence.wrapping_add(1);
        let lookalike = self.memory.stamp(next);
        if Stamp(lookalike.load(Ordering::Relaxed)).sequence() == following {
            lookalike.store(u64::from(!following), Ordering::Relaxed);
        }
        // Acquired by `Consumer::peek` and `Consumer::audit`.
        self.memory.stamp(self.offset).store(stamp.0, Ordering::Release);
        self.memory.control().produced.0.store(self.sequence, Ordering::Release);
        self.offset = next;
        self.sequence = following;
    }

    /// Whether the consumer is sure to see what was published, without a fence. If not, call
    /// [`needs_bell`](Self::needs_bell).
    #[inline]
    pub(crate) fn is_unfenced(&self) -> bool {
        // Pairs with the heavy barrier in `mode_barrier`.
        barrier::light();
        self.memory.control().reader.0.mode.load(Ordering::Relaxed) == Mode::Unfenced as u32
            && barrier::is_ready()
    }

    /// A guess at [`needs_bell`](Self::needs_bell), without its fence.
    pub(crate) fn seems_cold(&self) -> bool {
        self.memory.control().reader.0.mode.load(Ordering::Relaxed) == Mode::Cold as u32
    }

    /// Whether the consumer must be told of what was published, given whether it is known to have
    /// `accepted` the ring.
    pub(crate) fn needs_bell(&self, accepted: bool) -> Result<bool, Error> {
        // Pairs with the fence in `mode_barrier`.
        fence(Ordering::SeqCst);
        match self.memory.control().reader.0.mode.load(Ordering::Acquire) {
            mode if mode == Mode::Cold as u32 => Ok(true),
            mode if mode == Mode::Polled as u32 || mode == Mode::Unfenced as u32 => Ok(false),
            mode if mode == Mode::Unaccepted as u32 && !accepted => Ok(false),
            _ => Err(CORRUPT),
        }
    }

    /// Whether the consumer has moved since its position was last read.
    #[inline]
    pub(crate) fn consumer_moved(&self) -> bool {
        self.memory.control().room.0.consumed.load(Ordering::Relaxed)
            != self.consumed + self.hold as u64
    }

    /// Asks to be woken when the consumer moves, and returns false if it has already.
    pub(crate) fn await_room(&self) -> bool {
        self.memory.control().room.0.wanted.store(1, Ordering::Relaxed);
        // Pairs with the fence in `Consumer::release`.
        fence(Ordering::SeqCst);
        !self.consumer_moved()
    }

    /// Whether a full ring has to grow, because the consumer keeps a record in its tier.
    pub(crate) fn is_stuck(&self) -> bool {
        self.hold == Hold::Stuck && self.consumed >= self.entered
    }

    pub(crate) fn tier(&self) -> usize {
        self.tier
    }

    pub(crate) fn position(&self) -> u64 {
        self.lap + (self.offset - M::TIERS[self.tier].start) as u64
    }

    /// Whether [`grow`](Self::grow) is allowed: a shrink leaves its jump in a larger tier.
    pub(crate) fn may_grow(&mut self) -> Result<bool, Error> {
        self.refresh()?;
        Ok(self.consumed >= self.vacated)
    }

    /// Moves on to a larger tier.
    pub(crate) fn grow(&mut self, tier: usize) {
        debug_assert!(tier > self.tier && self.consumed >= self.vacated);
        self.jump(tier);
    }

    /// Goes back to the smallest tier if the ring is empty. Returns the offset of the one line in
    /// the larger tiers that the consumer still has to read.
    pub(crate) fn shrink(&mut self) -> Option<usize> {
        if self.tier == 0
            || self.refresh().is_err()
            || (self.consumed, self.hold) != (self.position(), Hold::Free)
        {
            return None;
        }
        let jump = self.offset;
        self.jump(0);
        self.vacated = self.entered;
        Some(jump)
    }

    /// Makes [`reserve`](Self::reserve) fail, until the consumer's position is read again.
    pub(crate) fn stop(&mut self) {
        self.limit = 0;
    }

    fn jump(&mut self, tier: usize) {
        self.stamp(Stamp::jump(self.sequence, tier), M::TIERS[tier].start);
        self.lap += M::TIERS[self.tier].len() as u64;
        if std::mem::replace(&mut self.tier, tier) != tier {
            self.entered = self.lap;
        }
        self.set_limit();
    }

    fn refresh(&mut self) -> Result<(), Error> {
        // Acquires the store in `Consumer::release`: the consumer is done with what it has passed.
        let word = self.memory.control().room.0.consumed.load(Ordering::Acquire);
        let is_possible =
            |(_, consumed): &(Hold, u64)| (self.consumed..=self.position()).contains(consumed);
        (self.hold, self.consumed) = Hold::and_position(word).filter(is_possible).ok_or(CORRUPT)?;
        self.set_limit();
        Ok(())
    }

    /// The position of the oldest byte in this tier that may still be unread.
    fn tail(&self) -> u64 {
        self.consumed.max(self.entered)
    }

    fn set_limit(&mut self) {
        let tier = &M::TIERS[self.tier];
        self.limit = tier.end - self.lap.saturating_sub(self.tail()) as usize;
    }
}
