//! What the pieces of a rank's part work with.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ucx_facade::{Error, Worker};

use super::Script;
use super::flow::{Flow, Gate};
use crate::buffer::Lender;
use crate::failure::Verdict;
use crate::job::Job;

pub(super) struct Turn<'a> {
    pub(super) me: usize,
    pub(super) worker: &'a Worker,
    pub(super) lender: &'a Arc<Lender>,
    pub(super) script: &'a Script,
    pub(super) job: &'a mut Job,
    pub(super) now: Instant,
    /// Whether something was started or has ended. Either can complete another request.
    pub(super) moved: bool,
    /// The earliest time that something waits for.
    pub(super) alarm: Option<Instant>,
}

impl Turn<'_> {
    /// Whether it is `time` yet. If not, the rank is woken then.
    pub(super) fn has_reached(&mut self, time: Instant) -> bool {
        if time > self.now {
            self.alarm = Some(self.alarm.map_or(time, |alarm| alarm.min(time)));
        }
        time <= self.now
    }

    /// The same for a time since the start of the workload.
    pub(super) fn has_passed(&mut self, time: Duration) -> bool {
        self.has_reached(self.script.start + time)
    }

    pub(super) fn may_receive(&mut self, flow: &Flow) -> bool {
        match flow.gate {
            Gate::At(time) => self.has_passed(time),
            Gate::Sent(other, time) => {
                self.script.flows[other].record.sent.get() && self.has_passed(time)
            }
            Gate::Gone(latest) => {
                self.job.blame.is_lost(flow.link.way().from)
                    || latest.is_some_and(|time| self.has_passed(time))
            }
        }
    }

    /// Counts an operation that has ended as it should.
    pub(super) fn succeed(&mut self, flow: &Flow) {
        self.moved = true;
        self.job.count(flow.link.way(), None);
    }

    /// Counts an operation that has failed, if a fault accounts for that.
    pub(super) fn fail(&mut self, flow: &Flow, what: &str, error: Error) -> Verdict {
        self.moved = true;
        self.job.count(flow.link.way(), Some(error.kind()));
        self.job.blame.judge_link(flow.link, || format!("{what} of {flow}"), error)
    }

    pub(super) fn end_sending(&mut self, flow: &Flow) {
        if !flow.record.sent.replace(true) {
            self.moved = true;
            self.job.blame.tell(flow.link.way().to);
        }
    }

    pub(super) fn end_receiving(&mut self, flow: &Flow) {
        self.moved |= !flow.record.received.replace(true);
    }
}
