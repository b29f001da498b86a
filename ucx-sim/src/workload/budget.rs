//! The bound on the unexpected messages that a rank holds.

use ucx_facade::Worker;

use super::{Limits, Script};
use crate::Oracle;
use crate::failure::Verdict;

/// What each link and protocol may add to the budget.
const SLACK: usize = 352 << 10;
/// The slack has room for one message this long.
const LONGEST: usize = 256 << 10;
/// A flow of so few bytes is no flood. It may still take a chunk of a stream.
const FEW: usize = 1 << 10;
const FEW_HELD: usize = 16 << 10;

pub(super) struct Bound {
    limits: Limits,
    slack: usize,
    /// Whether the program has had an open request, which lets the budget grow.
    may_grow: bool,
}

impl Bound {
    /// `broken` is how many links faults have ended. What was under way on them may still come.
    pub(super) fn new(me: usize, script: &Script, worker: &Worker, broken: usize) -> Self {
        let leftovers = worker.unexpected_bytes();
        let mut slack = leftovers + broken * SLACK;
        for flow in script.flows.iter().filter(|flow| flow.link.way().to == me) {
            slack += match flow.bytes.len() <= FEW {
                true => FEW_HELD,
                false => SLACK + flow.longest().saturating_sub(LONGEST),
            };
        }
        // A budget that has grown shrinks only as the queue drains.
        Self { limits: script.limits, slack, may_grow: leftovers > 0 }
    }

    /// To be called whenever the program is about to make progress or to sleep.
    pub(super) fn check(&mut self, me: usize, worker: &Worker) -> Verdict {
        let budget = if self.may_grow { self.limits.max } else { self.limits.budget };
        let (held, slack) = (worker.unexpected_bytes(), self.slack);
        self.may_grow = self.may_grow || worker.open_requests() > 0;
        Oracle::Budget.demand(held <= budget + slack, || {
            format!("rank {me} holds {held} bytes, with a budget of {budget} and {slack} of slack")
        })
    }
}
