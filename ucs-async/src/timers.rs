//! Deadlines in order.
//!
//! An ordered map, keyed by the id itself. A binary heap would have to keep cancelled entries until
//! they surface, and most protocol timers are cancelled; a wheel would round deadlines.

use std::collections::BTreeMap;
use std::time::Instant;

/// Names one entry in the [`Timers`] that issued it. An id is never reused, so a stale one is
/// harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TimerId {
    due: Instant,
    sequence: u64,
}

impl TimerId {
    /// When its entry is due.
    pub fn due(self) -> Instant {
        self.due
    }
}

/// Values that come due at given times. It does no I/O and reads no clock.
///
/// Operations take logarithmic time. Entries due at the same time fire in insertion order.
#[derive(Debug)]
#[doc(alias = "ucs_timerq")]
pub struct Timers<T> {
    entries: BTreeMap<TimerId, T>,
    inserted: u64,
}

impl<T> Timers<T> {
    /// No timers. Does not allocate.
    pub const fn new() -> Self {
        Self { entries: BTreeMap::new(), inserted: 0 }
    }

    /// Schedules `value` for `due`, which may be in the past.
    pub fn insert(&mut self, due: Instant, value: T) -> TimerId {
        let id = TimerId { due, sequence: self.inserted };
        self.inserted += 1;
        self.entries.insert(id, value);
        id
    }

    /// Frees an entry and returns its value, unless it has already fired or been cancelled.
    pub fn cancel(&mut self, id: TimerId) -> Option<T> {
        self.entries.remove(&id)
    }

    /// The earliest deadline.
    pub fn next_due(&self) -> Option<Instant> {
        self.entries.first_key_value().map(|(id, _)| id.due)
    }

    /// Takes the earliest entry, if it is due at or before `now`.
    pub fn pop_due(&mut self, now: Instant) -> Option<T> {
        let first = self.entries.first_entry()?;
        (first.key().due <= now).then(|| first.remove())
    }

    /// How many entries are waiting.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether no entry is waiting.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests;
