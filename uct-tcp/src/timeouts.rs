//! Timers that start at the next tick.
//!
//! The transport reads no clock, and the last time that it was told may be hours old. A timeout
//! counted from then could be over before it began.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ucs_async::{TimerId, Timers};

/// At most one timeout for each key.
pub(crate) struct Timeouts<K> {
    waiting: BTreeMap<K, Duration>,
    running: BTreeMap<K, TimerId>,
    timers: Timers<K>,
    last_tick: Instant,
}

impl<K: Copy + Ord> Timeouts<K> {
    pub(crate) fn new(now: Instant) -> Self {
        let (waiting, running, timers) = Default::default();
        Self { waiting, running, timers, last_tick: now }
    }

    /// Replaces the key's timeout with one that ends `after` the next tick.
    pub(crate) fn set(&mut self, key: K, after: Duration) {
        self.cancel(key);
        self.waiting.insert(key, after);
    }

    pub(crate) fn cancel(&mut self, key: K) {
        self.waiting.remove(&key);
        if let Some(timer) = self.running.remove(&key) {
            self.timers.cancel(timer);
        }
    }

    /// Starts the timeouts that wait for a tick, and takes one that is over.
    pub(crate) fn pop_due(&mut self, now: Instant) -> Option<K> {
        self.last_tick = now;
        while let Some((key, after)) = self.waiting.pop_first() {
            self.running.insert(key, self.timers.insert(now + after, key));
        }
        let key = self.timers.pop_due(now)?;
        self.running.remove(&key);
        Some(key)
    }

    /// When the next tick is needed: at once, if a timeout waits to start.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        if self.waiting.is_empty() { self.timers.next_due() } else { Some(self.last_tick) }
    }
}
