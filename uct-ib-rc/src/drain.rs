//! The end of a link: draining its QP, and destroying that later.
//!
//! A drain needs nothing from the peer. The QP goes to the error state, which flushes its WRs, and the link
//! has stopped when the last of them has completed.

use std::collections::VecDeque;
use std::mem::take;
use std::time::Duration;

use uct_ib::ops::{Backlog, Iface, LINK_ENDED, Time};
use uct_ib::verbs::Verbs;

use crate::Link;
use crate::ops::RcOps;

/// How long packets for a link that has ended may still arrive.
const QUARANTINE: Duration = Duration::from_millis(4);
/// How long a device may take to report `LAST_WQE_REACHED`. Not all do.
const LAST_WQE_TIME: Duration = Duration::from_secs(2);
/// How many QPs one tick destroys, since each takes a system call.
const BATCH: usize = 256;

impl<V: Verbs, X> RcOps<V, X> {
    /// Fails the link's flushes and ends its rkeys. It is reported as stopped once it has no WR left.
    pub fn start_drain(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) {
        link.state.is_draining = true;
        link.state.finish_flushes(iface, link.id(), Err(LINK_ENDED), |_| true);
        if take(&mut link.state.rkeys) > 0 {
            self.rkeys.release_all(iface.device(), link.id());
        }
        check_drained(iface, link);
    }

    /// Destroys the QP, which ends its WRs with no completion.
    pub(crate) fn drain_by_force(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) {
        if link.state.is_draining {
            link.state.qp = None;
            while let Some((_, work)) = self.sends.ledger.take(&mut link.state.sends.list) {
                self.finish(iface, link, work, Err(LINK_ENDED));
            }
            self.sends.on_retired(iface, link);
            check_drained(iface, link);
        }
    }
}

pub(crate) fn check_drained<V: Verbs, X>(iface: &mut Iface<V>, link: &mut Link<V, X>) {
    if link.state.is_idle() && take(&mut link.state.is_draining) {
        iface.stopped(link.id());
    }
}

/// The QPs of links that have ended, and the credits that their peers had.
#[derive(Debug)]
struct Remains<V: Verbs> {
    qps: Vec<V::Qp>,
    credits: usize,
}

impl<V: Verbs> Remains<V> {
    const NONE: Self = Self { qps: Vec::new(), credits: 0 };

    fn is_empty(&self) -> bool {
        self.qps.is_empty() && self.credits == 0
    }
}

/// Destroying a QP erases its completions that have not been polled, so a receive that it had taken from
/// the SRQ would never come back. Nor may such a receive be granted to another link. So both wait for
/// `LAST_WQE_REACHED`, for the quarantine, and then until everything in the CQ has been polled.
#[derive(Debug)]
pub(crate) struct DeferredDestroy<V: Verbs> {
    /// The QPs that may still hold receives, oldest first, each with its credits and the end of the wait.
    flushing: VecDeque<(V::Qp, usize, Time)>,
    /// What has come since the present quarantine began.
    new: Remains<V>,
    quarantined: Remains<V>,
    until: Time,
    /// What waits for the completions of `backlog`.
    polling: Remains<V>,
    backlog: Backlog,
}

impl<V: Verbs> DeferredDestroy<V> {
    pub(crate) fn new() -> Self {
        let [new, quarantined, polling] = [Remains::NONE; 3];
        Self {
            flushing: VecDeque::new(),
            new,
            quarantined,
            until: Time::NEVER,
            polling,
            backlog: Backlog::default(),
        }
    }

    pub(crate) fn add(&mut self, iface: &Iface<V>, qp: Option<V::Qp>, credits: usize) {
        match qp {
            Some(qp) => self.flushing.push_back((qp, credits, iface.now() + LAST_WQE_TIME)),
            None => self.new.credits += credits,
        }
        self.take_flushed(iface);
    }

    fn take_flushed(&mut self, iface: &Iface<V>) {
        while self
            .flushing
            .front()
            .is_some_and(|(qp, _, until)| *until <= iface.now() || iface.verbs().has_left_srq(qp))
            && let Some((qp, credits, _)) = self.flushing.pop_front()
        {
            self.new.qps.push(qp);
            self.new.credits += credits;
        }
    }

    /// Destroys some QPs, and returns how many credits are free again.
    pub(crate) fn tick(&mut self, iface: &Iface<V>) -> usize {
        self.take_flushed(iface);
        let mut credits = 0;
        if iface.has_polled(self.backlog) {
            self.polling.qps.truncate(self.polling.qps.len().saturating_sub(BATCH));
            credits = take(&mut self.polling.credits);
        }
        if self.polling.is_empty() && self.until <= iface.now() {
            self.polling = std::mem::replace(&mut self.quarantined, Remains::NONE);
            self.backlog = iface.backlog();
            self.until = Time::NEVER;
        }
        if self.quarantined.is_empty() && !self.new.is_empty() {
            std::mem::swap(&mut self.quarantined, &mut self.new);
            self.until = iface.now() + QUARANTINE;
        }
        credits
    }

    pub(crate) fn deadline(&self) -> Time {
        let at_once =
            !self.polling.is_empty() || self.quarantined.is_empty() && !self.new.is_empty();
        if at_once {
            Time::START
        } else {
            self.until.min(self.flushing.front().map_or(Time::NEVER, |oldest| oldest.2))
        }
    }
}
