//! Requests that complete at a given time.

use std::collections::BTreeMap;
use std::time::Instant;

use ucp_core::{Handle, Op};

use super::Engine;
use super::timers::Timer;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AlarmId(u64);

#[derive(Default)]
pub(super) struct Alarms {
    ops: BTreeMap<AlarmId, Op>,
    last: AlarmId,
}

impl Engine {
    /// Whoever gives up on it must [end](Self::end_alarm) it.
    pub(crate) fn set_alarm(&mut self, due: Instant) -> (Handle, AlarmId) {
        self.alarms.last.0 += 1;
        let (id, (handle, mut op)) = (self.alarms.last, self.start_wait());
        super::waiters::mark_as_alarm(&mut op);
        self.alarms.ops.insert(id, op);
        self.timers.set(Timer::Alarm(id), Some(due));
        (handle, id)
    }

    pub(crate) fn end_alarm(&mut self, id: AlarmId) {
        self.timers.set(Timer::Alarm(id), None);
        if let Some(op) = self.alarms.ops.remove(&id) {
            self.requests().finish(op, Ok(()));
        }
    }
}
