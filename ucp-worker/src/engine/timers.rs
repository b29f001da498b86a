//! The engine's one timer queue.

use super::AlarmId;
use std::collections::BTreeMap;
use std::time::Instant;

use ucs_async::{TimerId, Timers};
use uct_api::EndpointId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// That of a connect or a close.
    Deadline(EndpointId),
    /// The flush of this epoch stops waiting for the peer's answer.
    FlushAnswer(EndpointId, u64),
    /// One that a future has set.
    Alarm(AlarmId),
    Keepalive,
    /// The next tick of the multipath endpoints.
    Paths,
    Watchdog,
    /// The next look at senders that are held back.
    Stall,
}

/// Each timer is set at most once.
#[derive(Debug, Default)]
pub(super) struct TimerQueue {
    queue: Timers<Timer>,
    ids: BTreeMap<Timer, TimerId>,
}

impl TimerQueue {
    pub(super) fn set(&mut self, timer: Timer, due: Option<Instant>) {
        if let Some(id) = self.ids.remove(&timer) {
            self.queue.cancel(id);
        }
        self.ids.extend(due.map(|due| (timer, self.queue.insert(due, timer))));
    }

    pub(super) fn pop_due(&mut self, now: Instant) -> Option<Timer> {
        self.queue.pop_due(now).inspect(|timer| _ = self.ids.remove(timer))
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.queue.next_due()
    }
}
