//! Growing the budget of a worker whose program waits for what its held-back senders cannot send.
//!
//! That is a deadlock wherever ranks all send before they receive. A program that computes, or waits for
//! nothing, is only slow, so its senders go on waiting.

use std::time::{Duration, Instant};

use ucp_core::Protocol;
use ucp_rndv::Rendezvous;

use super::{Engine, Router, Timer};
use crate::memory;

const PERIOD: Duration = Duration::from_millis(25);
/// How many periods in a row nothing must move. Only those count in which the program polls or sleeps.
const PERIODS: u8 = 4;

#[derive(Debug, Default)]
pub(super) struct Stall {
    /// Whether the program has made progress since the last look.
    pub(super) has_polled: bool,
    /// Whether it has asked in vain since then, as by a probe.
    pub(super) was_refused: bool,
    next_look: Option<Instant>,
    /// Whether the next look is a timer.
    is_watching: bool,
    /// What had arrived and what was held at the last look, and for how many periods before.
    traffic: (u64, usize),
    periods: u8,
    has_logged_growth: bool,
    has_logged_limit: bool,
}

impl Stall {
    fn due(&self) -> Option<Instant> {
        self.next_look.filter(|_| self.is_watching)
    }
}

impl Engine {
    pub(super) fn watch_for_stall(&mut self, now: Instant) {
        let before = self.stall.due();
        self.update_stall(now);
        if self.stall.due() != before {
            self.timers.set(Timer::Stall, self.stall.due());
        }
    }

    fn update_stall(&mut self, now: Instant) {
        if !self.router.core.endpoints.holds_senders_back() {
            // The count goes on: `recheck` empties the list for a moment, and a sender that was really let
            // go shows in the traffic.
            self.stall.is_watching = false;
            return;
        }
        let is_present = self.stall.has_polled || self.sleep.sleepers.any_asleep();
        self.stall.is_watching = is_present && self.program_waits();
        if is_present && !self.stall.is_watching {
            self.stall.periods = 0;
        }
        let is_due = self.stall.next_look.is_none_or(|look| look <= now);
        if self.stall.is_watching && is_due {
            self.look_for_stall();
            self.stall.next_look = Some(now + PERIOD);
        }
        if is_due {
            self.stall.has_polled = false;
            self.stall.was_refused = false;
        }
    }

    fn look_for_stall(&mut self) {
        let traffic = (self.arrivals(), self.held_bytes());
        let has_moved = std::mem::replace(&mut self.stall.traffic, traffic) != traffic;
        self.stall.periods = if has_moved { 0 } else { self.stall.periods + 1 };
        match self.stall.periods {
            // Senders are woken only at some margin, so there may be room already.
            1 => self.router.core.endpoints.recheck(),
            PERIODS => {
                self.stall.periods = 0;
                self.grow_budget();
            }
            _ => {}
        }
    }

    fn grow_budget(&mut self) {
        let ceiling = self.config.budget_ceiling().unwrap_or_else(memory::share);
        let (endpoints, worker) = (&mut self.router.core.endpoints, self.interfaces.worker());
        if endpoints.grow_budget(ceiling) {
            if !std::mem::replace(&mut self.stall.has_logged_growth, true) {
                ucs_log::warn!(
                    "worker {worker} waits while its senders are held back, so its budget for \
                     unexpected messages grows to {} bytes, and may double up to {ceiling}",
                    endpoints.budget(),
                );
            }
        } else if !std::mem::replace(&mut self.stall.has_logged_limit, true) {
            ucs_log::warn!(
                "worker {worker} waits while its senders are held back, and its budget for \
                 unexpected messages is at its limit of {} bytes; if the job stands still, receive \
                 earlier, or raise UCX_UNEXPECTED_MAX",
                endpoints.budget(),
            );
        }
    }

    /// Whether the program has a request that a peer's message could end.
    fn program_waits(&mut self) -> bool {
        let Router { core, protocols, .. } = &self.router;
        self.stall.was_refused
            || self.sleep.sleepers.any_awaits_a_request()
            || core.requests.waiting_tasks() > 0
            || protocols.is_awaited()
            || core.endpoints.iter().any(|endpoint| endpoint.queued() + endpoint.flushes().0 > 0)
    }

    /// A number that changes whenever a message, or a part of one, comes.
    fn arrivals(&mut self) -> u64 {
        let Router { core, protocols, .. } = &self.router;
        let counts = core.endpoints.iter().map(|endpoint| {
            endpoint.tallies(|_| true).1.messages + protocols.moved(Rendezvous::ID, endpoint.id())
        });
        counts.fold(0, u64::wrapping_add)
    }
}
