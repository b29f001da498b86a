//! The receive path: which rings are polled, and when they stop being polled.

use std::time::Duration;

use ucs_async::barrier;
use uct_api::{Busy, Error, Flow, LinkId, Sink};

use super::backoff::Backoff;
use super::{Iface, Link};
use crate::distance::{self, Distance, Eviction};
use crate::doorbell::BELLS;
use crate::leases::{Leases, Term};
use crate::ring::{self, LINE, Mode};

/// How many rings are polled without a doorbell.
const MAX_HOT: usize = 8;
/// A hot ring that brought nothing for a whole such period goes cold.
const SWEEP: Duration = Duration::from_millis(50);
/// After this many messages a ring becomes [`Mode::Unfenced`]. Leaving that mode interrupts other
/// cores, which a worker that often sleeps should not do.
const STREAK: usize = 256;
/// A poll leaves a ring at the first release behind each multiple of this many bytes.
const BATCH: u64 = 64 << 10;

/// Whether a link's ring is polled, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Polling {
    /// Not polled: its producer rings the doorbell.
    Cold,
    /// Polled until it is empty: the doorbell rang, but the hot set is full.
    Draining,
    /// Polled, in this mode.
    Hot(Mode),
}

impl Link {
    /// Delivers a batch of messages.
    #[inline(always)]
    fn deliver(
        &mut self,
        link: LinkId,
        (leases, backoff): (&mut Leases, &mut Backoff),
        sink: &mut dyn Sink,
    ) -> Result<usize, Error> {
        let mut count = 0;
        let has_caught_up = loop {
            let Some(flow) = self.inbound.read(link, &self.eviction, leases, sink)? else {
                break self.inbound.was_long();
            };
            count += 1;
            if self.inbound.should_release() && self.release() || flow == Flow::Pause {
                break false;
            }
        };
        if has_caught_up {
            backoff.on_caught_up(link, self.gauge.distance)
        } else {
            backoff.on_other()
        }
        self.recent += count;
        if count == 0 {
            // It was only a jump, which a producer that has shrunk the ring may be waiting for.
            self.release();
        } else if self.polling == Polling::Hot(Mode::Polled) {
            self.count_streak(count);
        }
        Ok(count)
    }

    /// Says whether a batch is over.
    #[cold]
    pub(super) fn release(&mut self) -> bool {
        let before = self.inbound.released();
        if self.inbound.release() {
            self.outbound.wire.wake();
        }
        before / BATCH != self.inbound.position() / BATCH
    }

    #[cold]
    fn count_streak(&mut self, count: usize) {
        self.streak += count;
        if self.streak >= STREAK && barrier::is_ready() {
            self.set_hot(Mode::Unfenced);
        }
    }

    /// Takes a sample of the peer's distance.
    fn measure(&mut self) {
        if self.gauge.add(distance::sample(self.inbound.producers_word())) {
            let is_far = self.gauge.distance == Distance::Far;
            self.inbound.set_far(is_far);
            self.eviction = Eviction::detect().filter(|_| is_far);
        }
    }

    fn set_hot(&mut self, mode: Mode) {
        self.inbound.set_mode(mode);
        self.polling = Polling::Hot(mode);
    }
}

impl Iface {
    #[inline(always)]
    pub(super) fn poll_rings(&mut self, sink: &mut dyn Sink) -> usize {
        let mut events = 0;
        let is_slow = self.asleep
            | self.backoff.is_due()
            | matches!(self.leases.term, Term::Fresh | Term::Aged)
            | self.doorbell.is_rung()
            | (self.deferred.len() | self.blocked.len() != 0)
            | (self.polled.len() != self.hot);
        if is_slow {
            events += self.poll_slow(sink);
        }
        for &link in &self.polled {
            if let Some(state) = self.links.value_at(link.index())
                && state.inbound.is_ready()
            {
                match state.deliver(link, (&mut self.leases, &mut self.backoff), sink) {
                    Ok(count) => events += count,
                    Err(error) => return events + self.corrupt(link, error),
                }
                // Unless the peer is known to be near, the line may take so long that the worker's prefetch would be late.
                if state.gauge.distance != Distance::Near {
                    self.likely_reply.on_arrival();
                }
            }
        }
        events
    }

    #[inline(never)]
    fn poll_slow(&mut self, sink: &mut dyn Sink) -> usize {
        self.settle_leases();
        self.backoff.wait_unless(self.likely_reply.is_unanswered());
        if std::mem::take(&mut self.asleep) {
            self.doorbell.wake_up();
        }
        if self.polled.len() != self.hot {
            self.drop_drained();
        }
        if self.doorbell.is_rung() {
            self.drain_doorbell();
        }
        self.deliver_deferred(sink) + self.unblock(sink)
    }

    #[cold]
    fn corrupt(&mut self, link: LinkId, error: Error) -> usize {
        self.break_link(link, error);
        1
    }

    fn drain_doorbell(&mut self) {
        let Self { doorbell, links, polled, hot, deferred, .. } = self;
        doorbell.drain(|bell| {
            for index in (bell..links.span()).step_by(BELLS) {
                let Some(link) = links.at(index) else { continue };
                let state = links.get_mut(link).filter(|state| state.error.is_none());
                let Some(state) = state else { continue };
                if state.has_news() {
                    deferred.push_back(super::Deferred::News(link));
                }
                match state.polling {
                    Polling::Hot(_) => continue,
                    Polling::Draining => {}
                    Polling::Cold => polled.push(link),
                }
                state.inbound.next_line().prefetch_to_read(2 * LINE);
                state.polling = Polling::Draining;
                if *hot < MAX_HOT {
                    *hot += 1;
                    state.set_hot(Mode::Polled);
                    state.recent += 1;
                }
            }
        });
    }

    /// Starts to read a ring whose producer has our doorbell, or will have when it needs it.
    pub(super) fn start_reading(&mut self, link: LinkId) {
        let Some(state) = self.links.get_mut(link) else { return };
        state.inbound.set_mode(Mode::Cold);
        state.polling = Polling::Draining;
        self.polled.push(link);
        ring::mode_barrier(false);
    }

    /// Stops polling a link that has ended.
    pub(super) fn stop_reading(&mut self, link: LinkId) {
        let Some(state) = self.links.get_mut(link) else { return };
        match std::mem::replace(&mut state.polling, Polling::Cold) {
            Polling::Cold => return,
            Polling::Draining => {}
            Polling::Hot(_) => self.hot -= 1,
        }
        self.polled.retain(|&other| other != link);
    }

    /// Stops polling the draining links whose rings are empty. It touches no line of their producers', since with
    /// many peers this follows each message.
    fn drop_drained(&mut self) {
        self.polled.retain(|&link| {
            let Some(state) = self.links.get_mut(link) else { return false };
            if state.polling != Polling::Draining || state.inbound.is_ready() {
                return true;
            }
            state.polling = Polling::Cold;
            // A ring shrinks only once its producer knows that it is empty.
            if state.inbound.has_grown() {
                state.release();
            }
            if std::mem::replace(&mut state.is_audited, false) {
                self.unaudited.push(link);
            }
            false
        });
    }

    /// Checks that the rings which have gone cold are empty.
    pub(super) fn audit_cold(&mut self) {
        while let Some(link) = self.unaudited.pop() {
            let Some(state) = self.links.get_mut(link) else { continue };
            state.is_audited = true;
            if let Err(error) = state.inbound.audit() {
                self.break_link(link, error);
            }
        }
    }

    /// Demotes the hot links that `idle` picks, so that their producers use the doorbell again.
    fn demote(&mut self, mut idle: impl FnMut(&mut Link) -> bool) {
        let mut was_unfenced = false;
        for &link in &self.polled {
            if let Some(state) = self.links.get_mut(link)
                && let Polling::Hot(mode) = state.polling
                && idle(state)
            {
                was_unfenced |= mode == Mode::Unfenced;
                state.inbound.set_mode(Mode::Cold);
                state.polling = Polling::Draining;
                state.streak = 0;
                self.hot -= 1;
            }
        }
        ring::mode_barrier(was_unfenced);
    }

    pub(super) fn measure_distances(&mut self) {
        for &link in self.polled.iter().take(MAX_HOT) {
            if let Some(state) = self.links.get_mut(link) {
                state.measure();
            }
        }
    }

    /// Demotes the rings that have gone idle.
    pub(super) fn sweep(&mut self) {
        if self.hot > 0 && self.now >= self.next_sweep {
            self.next_sweep = self.now + SWEEP;
            self.demote(|state| std::mem::take(&mut state.recent) == 0);
        }
    }

    pub(super) fn fall_asleep(&mut self) -> Result<(), Busy> {
        let ready = |&link: &LinkId| self.links.get(link).is_some_and(|s| s.inbound.is_ready());
        if self.polled.iter().any(ready) {
            return Err(Busy);
        }
        self.let_leases_last();
        self.demote(|_| true);
        self.drop_drained();
        self.audit_cold();
        self.sleep_id = self.sleep_id.checked_add(1).unwrap_or(1);
        self.asleep = true;
        let no_room =
            |&link: &LinkId| self.links.get(link).is_none_or(|s| s.outbound.ring.await_room());
        let quiet = self.polled.is_empty()
            && self.deferred.is_empty()
            && self.blocked.iter().all(no_room)
            && self.doorbell.fall_asleep(self.sleep_id);
        if quiet { Ok(()) } else { Err(Busy) }
    }
}
