//! Explanations, counters and dumps in the log, for programs that cannot ask for them.
//!
//! The watchdog is one more timer of the engine. So it runs for an owner that spins, wakes one that
//! sleeps, and is served by the helper for one that is away. It compares counts that are kept anyway,
//! which leaves the path of a message without a clock.

use std::time::{Duration, Instant};

use ucp_core::{Notice, Protocol};
use ucp_rndv::Rendezvous;
use ucp_wireup::Role;
use ucs_log::{Level, REPORT_TARGET};
use uct_api::EndpointId;

use super::{Counters, Engine, Router, Timer};

/// How often the watchdog looks within its time. A dump is late by at most one look.
const LOOKS: u32 = 4;

#[derive(Debug)]
pub(super) struct Watchdog {
    timeout: Duration,
    due: Option<Instant>,
    traffic: u64,
    /// When `traffic` was first seen, until the silence has been reported.
    silent_since: Option<Instant>,
}

impl Watchdog {
    pub(super) fn new(timeout: Option<Duration>, now: Instant) -> Self {
        let due = timeout.and_then(|time| now.checked_add(time / LOOKS));
        Self { timeout: timeout.unwrap_or_default(), due, traffic: 0, silent_since: Some(now) }
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Says how long the silence has lasted, if it is to be reported now.
    fn look(&mut self, traffic: u64, now: Instant) -> Option<Duration> {
        self.due = now.checked_add(self.timeout / LOOKS);
        if std::mem::replace(&mut self.traffic, traffic) != traffic {
            self.silent_since = Some(now);
        }
        self.silent_since.take_if(|since| now - *since >= self.timeout).map(|since| now - since)
    }
}

impl Engine {
    pub(super) fn run_watchdog(&mut self, now: Instant) {
        let traffic = self.traffic();
        if let Some(silence) = self.watchdog.look(traffic, now) {
            let dump = self.dump();
            ucs_log::warn!(target: REPORT_TARGET, "no progress for {silence:.1?} in {dump}");
        }
        self.timers.set(Timer::Watchdog, self.watchdog.due());
    }

    /// A number that changes whenever something moves. A transport's own keepalives do not count.
    fn traffic(&mut self) -> u64 {
        let Router { core, protocols, activity, .. } = &self.router;
        let counts = core.endpoints.iter().map(|endpoint| {
            let (sent, arrived) = endpoint.tallies(|_| true);
            sent.messages
                + arrived.messages
                + endpoint.operations
                + protocols.moved(Rendezvous::ID, endpoint.id())
        });
        counts.fold(*activity, u64::wrapping_add)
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
        let worker = self.interfaces.worker();
        if self.config.report_endpoints {
            ucs_log::info!(target: REPORT_TARGET, "worker {worker}: {report}");
        } else {
            ucs_log::debug!(target: REPORT_TARGET, "worker {worker}: {report}");
        }
    }

    /// Logs the explanation of an endpoint of the program's that has got its transport.
    pub(super) fn report_choice(&mut self, ep: EndpointId) {
        if self.router.wireup.connection(ep).is_some_and(|it| it.role() != Role::Passive) {
            self.report_explanation(ep);
        }
    }

    /// The endpoint may have found no transport.
    pub(super) fn report_explanation(&mut self, ep: EndpointId) {
        let peer = self.router.core.endpoints.get(ep).map(|endpoint| endpoint.name());
        if let Some(peer) = peer.filter(|_| self.reports()) {
            let explanation = self.explain(ep, peer);
            self.report(explanation);
        }
    }

    /// Logs the counters of an endpoint whose last lane has drained.
    pub(super) fn report_end(&mut self, ep: EndpointId) {
        let role = self
            .router
            .wireup
            .connection(ep)
            .filter(|it| it.transport().is_some())
            .map(|it| it.role());
        let counters = self.router.core.endpoints.get(ep).map(|endpoint| Counters::of(endpoint));
        if let Some((role, counters)) = role.zip(counters).filter(|_| self.reports()) {
            let way = if role == Role::Passive { "from" } else { "to" };
            self.report(format_args!("end of the link {way} {counters}"));
        }
    }
}

#[cfg(test)]
mod tests;
