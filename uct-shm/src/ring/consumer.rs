//! The reading end of a ring.

use uct_api::{CacheLine, Error};

use super::{CORRUPT, Hold, LINE, Memory, Mode, Stamp, payload_offset, record_size};
use crate::atomic::{AtomicU32, Ordering, fence};

/// A message in the ring. It lies wholly within a tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) offset: usize,
    pub(crate) kind: u8,
    pub(crate) len: usize,
    /// The offsets of its payload, and of the next record.
    pub(crate) payload: usize,
    next: usize,
}

/// The oldest pinned record of the latest tier that has any.
#[derive(Clone, Copy, Debug)]
struct Pin {
    position: u64,
    tier_end: usize,
    is_lasting: bool,
    /// Whether it has had a part in what was published.
    is_published: bool,
}

#[derive(Debug)]
pub(crate) struct Consumer<M> {
    pub(crate) memory: M,
    /// Where the next record is. A whole line lies between it and `end`.
    offset: usize,
    end: usize,
    sequence: u32,
    /// The position of `end` in this lap.
    lap_end: u64,
    /// The offset from which on another [`release`](Self::release) is due.
    release_at: usize,
    batch: usize,
    released: u64,
    pin: Option<Pin>,
    /// The sequence number behind the last record of several lines.
    after_long: u32,
}

impl<M: Memory> Consumer<M> {
    pub(crate) fn new(memory: M) -> Self {
        let tier = &M::TIERS[0];
        let (lap_end, batch) = (tier.len() as u64, tier.len() / 8);
        let (offset, end) = (tier.start, tier.end);
        Self {
            memory,
            offset,
            end,
            sequence: 1,
            lap_end,
            release_at: offset + batch,
            batch,
            released: 0,
            pin: None,
            after_long: 0,
        }
    }

    /// Whether a record is there: the whole cost of polling an idle ring.
    #[inline]
    pub(crate) fn is_ready(&self) -> bool {
        Stamp(self.memory.stamp(self.offset).load(Ordering::Relaxed)).sequence() == self.sequence
    }

    /// The next message. It stays there until [`advance`](Self::advance).
    #[inline]
    pub(crate) fn peek(&mut self) -> Result<Option<Record>, Error> {
        let Some(stamp) = self.load() else { return Ok(None) };
        match self.record(stamp) {
            Some(record) => Ok(Some(record)),
            None => Ok(self.follow(stamp)?.and_then(|stamp| self.record(stamp))),
        }
    }

    /// Consumes the message that [`peek`](Self::peek) returned.
    #[inline]
    pub(crate) fn advance(&mut self, record: Record) {
        self.offset = record.next;
        self.sequence = self.sequence.wrapping_add(1);
    }

    #[inline]
    fn load(&self) -> Option<Stamp> {
        // Acquires the store in `Producer::stamp`.
        let stamp = Stamp(self.memory.stamp(self.offset).load(Ordering::Acquire));
        (stamp.sequence() == self.sequence).then_some(stamp)
    }

    /// `None` for a jump, or a record that does not fit.
    #[inline(always)]
    fn record(&self, stamp: Stamp) -> Option<Record> {
        let (offset, len) = (self.offset, stamp.len());
        let (payload, next) = (offset + payload_offset(len), offset + record_size(len));
        (next < self.end).then_some(Record { offset, kind: stamp.kind(), len, payload, next })
    }

    /// Follows jumps, and gives the stamp of the message behind them. A correct producer never makes more in a row than a growth through every
    /// tier, a shrink, and a wrap.
    #[cold]
    fn follow(&mut self, mut stamp: Stamp) -> Result<Option<Stamp>, Error> {
        for _ in 0..M::TIERS.len() + 2 {
            let index = stamp.jump_target().filter(|&tier| tier < M::TIERS.len()).ok_or(CORRUPT)?;
            self.memory.enter(index)?;
            let tier = &M::TIERS[index];
            self.offset = tier.start;
            self.end = tier.end;
            self.sequence = self.sequence.wrapping_add(1);
            self.lap_end += tier.len() as u64;
            self.batch = tier.len() / 8;
            // A producer that has shrunk the ring may be waiting for just this jump to be passed.
            self.release_at = 0;
            match self.load() {
                Some(next) if self.record(next).is_some() => return Ok(Some(next)),
                Some(next) => stamp = next,
                None => return Ok(None),
            }
        }
        Err(CORRUPT)
    }

    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.lap_end - (self.end - self.offset) as u64
    }

    /// The line of the next stamp.
    pub(crate) fn next_line(&self) -> CacheLine {
        self.memory.hint(self.offset)
    }

    /// Whether it is beyond the first tier.
    pub(crate) fn has_grown(&self) -> bool {
        self.end != M::TIERS[0].end
    }

    /// Whether enough was read to publish the consumer's position.
    #[inline]
    pub(crate) fn should_release(&self) -> bool {
        self.offset >= self.release_at
    }

    /// The position that was last published.
    pub(crate) fn released(&self) -> u64 {
        self.released
    }

    /// Publishes the consumer's position. Returns true if the producer must be woken.
    #[must_use]
    pub(crate) fn release(&mut self) -> bool {
        let hold;
        (self.released, hold) = match self.pin {
            None => (self.position(), Hold::Free),
            Some(pin) if pin.tier_end != self.end => (self.position(), Hold::Behind),
            Some(pin) => (pin.position, if pin.is_lasting { Hold::Stuck } else { Hold::Free }),
        };
        if let Some(pin) = &mut self.pin {
            pin.is_published = true;
        }
        self.release_at = self.offset + self.batch;
        let room = &self.memory.control().room.0;
        room.consumed.store(self.released + hold as u64, Ordering::Release);
        // Pairs with the fence in `Producer::await_room`.
        fence(Ordering::SeqCst);
        room.wanted.load(Ordering::Relaxed) != 0 && room.wanted.swap(0, Ordering::Relaxed) != 0
    }

    /// Notes that the record which was just consumed has several lines.
    #[inline]
    pub(crate) fn note_long(&mut self) {
        self.after_long = self.sequence;
    }

    /// Whether that was noted of the last record.
    #[inline]
    pub(crate) fn was_long(&self) -> bool {
        self.after_long == self.sequence
    }

    /// Whether the producer has a tier to move on to.
    #[inline]
    pub(crate) fn can_pin(&self) -> bool {
        self.end != M::TIERS[M::TIERS.len() - 1].end
    }

    /// Keeps the record that was just consumed, and all later ones of its tier, from being overwritten.
    #[inline]
    pub(crate) fn pin(&mut self, record: Record) {
        if self.pin.is_none_or(|pin| pin.tier_end != self.end) {
            let position = self.lap_end - (self.end - record.offset) as u64;
            let is_published = self.pin.is_some_and(|pin| pin.is_published);
            self.pin = Some(Pin { position, tier_end: self.end, is_lasting: false, is_published });
        }
    }

    /// Has the producer wait for the pinned records no longer. A release may be due afterwards.
    pub(crate) fn make_pin_lasting(&mut self) {
        if let Some(pin) = &mut self.pin {
            pin.is_lasting = true;
            self.release_at = 0;
        }
    }

    /// Ends all pins. A release may be due afterwards.
    #[inline]
    pub(crate) fn unpin(&mut self) {
        if self.pin.take().is_some_and(|pin| pin.is_published) {
            self.release_at = 0;
        }
    }

    /// Publishes the polling mode. After [`Mode::Cold`], call [`mode_barrier`](super::mode_barrier)
    /// and poll the ring once more.
    pub(crate) fn set_mode(&self, mode: Mode) {
        self.memory.control().reader.0.mode.store(mode as u32, Ordering::Release);
    }

    /// A word that the producer writes with each record, and that polling does not read.
    pub(crate) fn producers_word(&self) -> &AtomicU32 {
        // This brings its page into the TLB. A load would teach the processor to fetch the word along with it.
        self.memory.hint(M::TIERS[0].end - LINE).prefetch_to_read(1);
        &self.memory.control().produced.0
    }

    pub(crate) fn set_reply(&self, reply: u64) {
        self.memory.control().reader.0.reply.store(reply, Ordering::Release);
    }

    /// Says that we have ended the link. All that we wrote is visible by then.
    pub(crate) fn set_ended(&self) {
        self.memory.control().reader.0.has_ended.store(1, Ordering::Release);
    }

    /// Tells the producer whether it shares no cache with us.
    pub(crate) fn set_far(&self, is_far: bool) {
        self.memory.control().reader.0.is_far.store(is_far.into(), Ordering::Relaxed);
    }

    /// Checks that a ring which looks empty is empty. A stamp that was overwritten looks like no
    /// stamp at all, and both sides would wait for ever.
    pub(crate) fn audit(&self) -> Result<(), Error> {
        let produced = self.memory.control().produced.0.load(Ordering::Acquire);
        // The count is stored after the stamp, so it may be one behind what we have read.
        let behind = self.sequence.wrapping_sub(1).wrapping_sub(produced);
        if behind <= 1 || self.is_ready() { Ok(()) } else { Err(CORRUPT) }
    }
}
