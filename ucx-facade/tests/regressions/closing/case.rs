//! The ways in which a client and a server can part.

use std::time::Duration;

use crate::common::TIMEOUT;

/// One that is sent in place, one that is sent in fragments, and one that waits for its receive.
const SIZES: [usize; 3] = [8, 100 << 10, LONG];
pub(super) const LONG: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Force,
    Graceful,
    /// The side stays alive, and only watches.
    Never,
}

/// When the first side closes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Moment {
    /// The client has only just dialled.
    Dialling,
    /// The server has the client's request.
    BeforeAccept,
    /// The server has accepted, and the client does not know yet.
    MidConnect,
    /// Both are connected. The second side closes once the first is done.
    Connected,
    /// Both are connected, and close before either can know of the other.
    Simultaneous,
}

/// What one side does.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub(super) ending: Ending,
    /// The size of the messages that it sends just before, if any.
    pub(super) sends: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Case {
    pub(super) moment: Moment,
    pub(super) client_is_first: bool,
    pub(super) first: Plan,
    pub(super) second: Plan,
    pub(super) receives_posted: bool,
    pub(super) has_deadline: bool,
}

impl Case {
    pub(crate) fn all() -> Vec<Self> {
        use Moment::*;
        let mut cases = Vec::new();
        for moment in [Dialling, BeforeAccept, MidConnect, Connected, Simultaneous] {
            for (first, second) in plans() {
                for bits in 0..8 {
                    let [client_is_first, receives_posted, has_deadline] =
                        [1, 2, 4].map(|bit| bits & bit != 0);
                    cases.push(Self {
                        moment,
                        client_is_first,
                        first,
                        second,
                        receives_posted,
                        has_deadline,
                    });
                }
            }
        }
        cases.retain(Self::makes_sense);
        cases
    }

    fn makes_sense(&self) -> bool {
        let server_exists = !matches!(self.moment, Moment::Dialling | Moment::BeforeAccept);
        let is_graceful = [self.first, self.second].iter().any(|p| p.ending == Ending::Graceful);
        (self.client_is_first || server_exists)
            && (is_graceful || !self.has_deadline)
            && (self.has_deadline || !self.needs_deadline())
    }

    /// Whether this side's close waits for a receive that is never posted.
    pub(super) fn is_held_up(&self, plan: Plan) -> bool {
        plan.ending == Ending::Graceful && plan.sends == Some(LONG) && !self.receives_posted
    }

    /// Whether only a deadline can end it, since data is never abandoned without being asked.
    pub(super) fn needs_deadline(&self) -> bool {
        self.is_held_up(self.first)
            && (self.second.ending == Ending::Never || self.is_held_up(self.second))
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        let time = if self.needs_deadline() { Duration::from_millis(5) } else { TIMEOUT / 2 };
        self.has_deadline.then_some(time)
    }
}

/// Every mix of endings, and of direction and size of traffic.
fn plans() -> Vec<(Plan, Plan)> {
    let directions = |size| [(Some(size), None), (None, Some(size)), (Some(size), Some(size))];
    let mut plans = Vec::new();
    for traffic in SIZES.into_iter().flat_map(directions).chain([(None, None)]) {
        for first in [Ending::Force, Ending::Graceful] {
            for second in [Ending::Force, Ending::Graceful, Ending::Never] {
                plans.push((
                    Plan { ending: first, sends: traffic.0 },
                    Plan { ending: second, sends: traffic.1 },
                ));
            }
        }
    }
    plans
}
