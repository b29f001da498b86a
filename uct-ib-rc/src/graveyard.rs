//! Queue pairs that wait to be destroyed.
//!
//! Destroying one erases its completions that have not been polled. A buffer that it had taken from the
//! shared receive queue would then never come back. So it first gets a moment to finish what it was
//! receiving, and then everything in the completion queue is polled.

use std::time::Duration;

use uct_ib::carrier::{Backlog, Hub, Time};
use uct_ib::verbs::Verbs;

const MOMENT: Duration = Duration::from_millis(1);
/// How many one tick destroys, since each takes a system call.
const BATCH: usize = 256;

pub(crate) struct Graveyard<V: Verbs> {
    /// Those that have come since the last tick.
    new: Vec<V::Qp>,
    /// Those that have their moment, and when that is over.
    finishing: Vec<V::Qp>,
    finished_at: Time,
    /// Those that wait for completions to be polled.
    polling: Vec<V::Qp>,
    backlog: Backlog,
}

impl<V: Verbs> Graveyard<V> {
    pub(crate) fn new() -> Self {
        let (new, finishing, polling) = (Vec::new(), Vec::new(), Vec::new());
        Self { new, finishing, finished_at: Time::NEVER, polling, backlog: Backlog::default() }
    }

    pub(crate) fn bury(&mut self, qp: V::Qp) {
        self.new.push(qp);
    }

    pub(crate) fn tick(&mut self, hub: &Hub<V>) {
        if hub.has_polled(self.backlog) {
            self.polling.truncate(self.polling.len().saturating_sub(BATCH));
        }
        if self.polling.is_empty() && self.finished_at <= hub.now() {
            self.polling = std::mem::take(&mut self.finishing);
            (self.backlog, self.finished_at) = (hub.backlog(), Time::NEVER);
        }
        if self.finishing.is_empty() && !self.new.is_empty() {
            self.finishing = std::mem::take(&mut self.new);
            self.finished_at = hub.now() + MOMENT;
        }
    }

    pub(crate) fn deadline(&self) -> Time {
        let at_once = !self.polling.is_empty() || self.finishing.is_empty() && !self.new.is_empty();
        if at_once { Time::START } else { self.finished_at }
    }
}
