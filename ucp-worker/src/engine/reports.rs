//! Explanations, counters and dumps in the log, for programs that cannot ask for them.
//!
//! The watchdog is one more timer of the engine. So it runs for an owner that spins, wakes one that
//! sleeps, and is served by the helper for one that is away. It compares counts that are kept anyway,
//! which leaves the path of a message without a clock.

use std::time::{Duration, Instant};

use ucp_core::Notice;
use ucp_wireup::State;
use ucs_log::{Level, REPORT_TARGET};
use uct_api::LinkId;

use super::ends::Role;
use super::{Counters, Engine};

/// How often the watchdog looks within its time. A dump is late by at most one look.
const LOOKS: u32 = 4;

#[derive(Debug)]
pub(super) struct Watchdog {
    patience: Duration,
    due: Option<Instant>,
    traffic: u64,
    /// When `traffic` was first seen, until the silence has been reported.
    silent_since: Option<Instant>,
}

impl Watchdog {
    pub(super) fn new(patience: Option<Duration>, now: Instant) -> Self {
        let due = patience.and_then(|time| now.checked_add(time / LOOKS));
        Self { patience: patience.unwrap_or_default(), due, traffic: 0, silent_since: Some(now) }
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }

    pub(super) fn stop(&mut self) {
        self.due = None;
    }

    /// Says how long the silence has lasted, if it is to be reported now.
    fn look(&mut self, traffic: u64, now: Instant) -> Option<Duration> {
        self.due = now.checked_add(self.patience / LOOKS);
        if std::mem::replace(&mut self.traffic, traffic) != traffic {
            self.silent_since = Some(now);
        }
        self.silent_since.take_if(|since| now - *since >= self.patience).map(|since| now - since)
    }
}

impl Engine {
    pub(super) fn run_watchdog(&mut self, now: Instant) {
        if self.watchdog.due.is_none_or(|due| now < due) {
            return;
        }
        let traffic = self.traffic();
        if let Some(silence) = self.watchdog.look(traffic, now) {
            let dump = self.dump();
            ucs_log::warn!(target: REPORT_TARGET, "no progress for {silence:.1?} in {dump}");
        }
    }

    /// A number that changes whenever something moves. A transport's own probes do not count.
    fn traffic(&mut self) -> u64 {
        let router = &mut self.plane.router;
        let links = router.ends.table.iter_mut().filter_map(|(link, _)| {
            let lane = router.core.lanes.get(link)?;
            let (sent, arrived) = lane.tallies();
            Some(sent.messages + arrived.messages + lane.sent + router.transfers.moved(link))
        });
        links.fold(router.activity, u64::wrapping_add)
    }

    /// Has what was logged go to the program's subscriber when the call leaves the engine. What a poll or a
    /// send has logged waits for the next slow work, so that those need not look.
    pub(super) fn pass_log_on(&mut self) {
        let notices = self.requests().notices();
        if ucs_log::is_pending() && !matches!(notices.back(), Some(Notice::Call(_))) {
            notices.push_back(Notice::Call(ucs_log::deliver));
        }
    }

    fn reports(&self) -> bool {
        self.config.report_endpoints || ucs_log::enabled!(target: REPORT_TARGET, Level::DEBUG)
    }

    fn report(&self, report: impl std::fmt::Display) {
        let worker = self.params.identity.id;
        if self.config.report_endpoints {
            ucs_log::info!(target: REPORT_TARGET, "worker {worker}: {report}");
        } else {
            ucs_log::debug!(target: REPORT_TARGET, "worker {worker}: {report}");
        }
    }

    /// Logs the explanation of an endpoint, if its transport is settled.
    pub(super) fn report_choice(&mut self, link: LinkId) {
        let end = self.plane.router.ends.get(link);
        if end.is_some_and(|e| e.role != Role::Passive && e.machine.state() != State::Connecting) {
            self.report_explanation(link);
        }
    }

    /// Logs the explanation of a lane, which may have found no transport.
    pub(super) fn report_explanation(&mut self, link: LinkId) {
        let peer = self.plane.router.core.lanes.get(link).map(|lane| lane.name());
        if let Some(peer) = peer.filter(|_| self.reports()) {
            let explanation = self.explain(link, peer);
            self.report(explanation);
        }
    }

    /// Logs the counters of a link that its last transport is letting go of.
    pub(super) fn report_end(&mut self, link: LinkId) {
        let router = &mut self.plane.router;
        let role = router.ends.get(link).filter(|end| end.transports == 1).map(|end| end.role);
        let counters = router.core.lanes.get(link).map(|lane| Counters::of(lane));
        if let Some((role, counters)) = role.zip(counters).filter(|_| self.reports()) {
            let way = if role == Role::Passive { "from" } else { "to" };
            self.report(format_args!("end of the link {way} {counters}"));
        }
    }
}

#[cfg(test)]
mod tests;
