//! The memory that a worker may spend on what its program has not taken yet.
//!
//! A fixed bound deadlocks a program whose ranks all send before they receive. So the worker
//! [grows](crate::Endpoints::grow_budget) the budget while its program waits in vain, and the budget shrinks
//! again as the messages are taken.

/// How many RTSs a worker holds before it stops raising its senders' caps. It grows as the
/// budget does.
const BASE_RTS: usize = 1 << 20;
const NEVER: i64 = -1;

/// How much of the budget a message may use that is fetched before its receive is posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// As much as a sender with credit could.
    Normal,
    /// All of it, since a flush or a close waits.
    Flushing,
}

/// What a worker holds and has promised to hold, over all endpoints.
///
/// Five eighths may be held before anyone is throttled, and one eighth may be out as allowances beyond the
/// base. The last quarter covers each sender's base allowance and last message.
#[derive(Debug)]
pub(crate) struct Budget {
    pub(super) held: i64,
    /// Once `held` is down to this, there are senders to wake or the budget shrinks.
    alarm: i64,
    base: i64,
    size: i64,
    /// Whether it could not grow when it had to, so that every fetch is urgent.
    strained: bool,
    spare_allowance: i64,
    /// The part of `held` that came from endpoints which have ended, and so cannot be throttled.
    pub(super) left_behind: i64,
    pub(super) rts: usize,
    max_rts: usize,
}

fn signed(bytes: usize) -> i64 {
    bytes.min(i64::MAX as usize / 32) as i64
}

fn throttle_level(size: i64) -> i64 {
    size / 8 * 5
}

impl Budget {
    pub(crate) fn new(bytes: usize) -> Self {
        let size = signed(bytes);
        Self {
            held: 0,
            alarm: NEVER,
            base: size,
            size,
            strained: false,
            spare_allowance: size / 8,
            left_behind: 0,
            rts: 0,
            max_rts: BASE_RTS,
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.size as usize
    }

    pub(crate) fn is_full(&self) -> bool {
        self.held >= throttle_level(self.size)
    }

    pub(crate) fn has_room_for(&self, len: usize) -> bool {
        self.held + signed(len) < throttle_level(self.size)
    }

    pub(crate) fn has_room_for_peers(&self) -> bool {
        self.left_behind < (16 * self.base).max(1 << 30)
    }

    pub(crate) fn has_room_for_rts(&self) -> bool {
        self.rts < self.max_rts
    }

    /// Takes up to `wanted` bytes of what allowances may grow by, and says how many.
    pub(crate) fn reserve(&mut self, wanted: i64) -> i64 {
        let reserved = wanted.min(self.spare_allowance);
        self.spare_allowance -= reserved;
        reserved
    }

    pub(crate) fn take_back(&mut self, reserved: i64) {
        self.spare_allowance += reserved;
    }

    /// Whether a message of `len` bytes may be fetched. If not, the alarm is set for when it may.
    pub(crate) fn admits(&mut self, len: usize, urgency: Urgency) -> bool {
        let is_urgent = urgency == Urgency::Flushing || self.strained;
        let level = if is_urgent { self.size } else { throttle_level(self.size) };
        let level = level - super::tally::cost(signed(len) as usize);
        if self.held > level {
            self.alarm = self.alarm.max(if is_urgent { level } else { level.min(self.recovery()) });
        }
        self.held <= level
    }

    /// Sets the alarm for when throttled senders may go on.
    pub(crate) fn await_recovery(&mut self) {
        self.alarm = self.alarm.max(self.recovery());
    }

    /// The margin below the level of throttling prevents flapping.
    fn recovery(&self) -> i64 {
        throttle_level(self.size) / 4 * 3
    }

    #[inline]
    pub(crate) fn is_alarm_due(&self) -> bool {
        self.held <= self.alarm
    }

    /// Shrinks as far as what is held allows, and clears the alarm of whoever has waited.
    pub(crate) fn reset_alarm(&mut self) {
        while self.held <= self.shrink_level() {
            self.size = (self.size / 2).max(self.base);
        }
        self.strained &= self.held > self.recovery();
        self.alarm = self.shrink_level();
    }

    /// At this level half the size would be half full.
    fn shrink_level(&self) -> i64 {
        if self.size > self.base { throttle_level(self.size) / 4 } else { NEVER }
    }

    /// Doubles what is spent, up to `ceiling` bytes, and says whether anything has grown.
    pub(crate) fn grow(&mut self, ceiling: usize) -> bool {
        let size = (2 * self.size).max(1 << 16).min(signed(ceiling)).max(self.size);
        let grows = size > self.size || !self.has_room_for_rts();
        if !self.has_room_for_rts() {
            self.max_rts *= 2;
        }
        self.strained = size == self.size;
        self.size = size;
        self.alarm = self.shrink_level();
        grows
    }
}
