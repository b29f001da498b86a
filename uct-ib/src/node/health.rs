//! Watching the device, recovering the channel, and giving the device up.

#![forbid(unsafe_code)]

use std::time::Duration;

use uct_api::{Error, ErrorKind, LinkId};

use super::Node;
use crate::Mishap;
use crate::carrier::{Carrier, Peer, Time};
use crate::link::Phase;
use crate::verbs::{Completion, Health, Verbs};
use crate::wire::Letter;

/// How often a worker that does not sleep asks the system for the device's events.
const EVENT_PERIOD: Duration = Duration::from_millis(20);
/// How often it tidies up.
const CHECK_PERIOD: Duration = Duration::from_millis(1);
/// How many letters from strangers are answered in each such period.
const STRANGERS: u32 = 256;
/// How long no route is made for a stranger, after one could not be.
const WARINESS: Duration = Duration::from_secs(10);
/// After so many failures in a row to arm or to recover, the device is given up.
const MAX_FAILURES: u32 = 1000;

const PORT_DOWN: &str = "the local RDMA port is down";

#[derive(Debug)]
pub(super) struct Watch {
    health: Health,
    /// Whether the descriptor may have been waited on since events were last taken.
    pub(super) armed: bool,
    next_check: Time,
    next_events: Time,
    strangers_left: u32,
    /// Until when strangers are answered only on hosts that we have a route to.
    wary_until: Time,
    pub(super) failures: u32,
    pub(super) next_recovery: Time,
    /// Completions that were taken when there was no sink.
    pub(super) early: Vec<Completion>,
}

impl Default for Watch {
    fn default() -> Self {
        Self {
            health: Health::Up,
            armed: false,
            next_check: Time::START,
            next_events: Time::START,
            strangers_left: STRANGERS,
            wary_until: Time::START,
            failures: 0,
            next_recovery: Time::NEVER,
            early: Vec::new(),
        }
    }
}

impl Watch {
    pub(super) fn is_fatal(&self) -> bool {
        matches!(self.health, Health::Fatal(_))
    }

    /// Whether new links may start. If not, another transport may serve them.
    pub(super) fn check_usable(&self) -> Result<(), Error> {
        match self.health {
            Health::Up => Ok(()),
            Health::PortDown => Err(Error::new(ErrorKind::Unreachable, PORT_DOWN)),
            Health::Fatal(error) => Err(error),
        }
    }

    /// Links ride out a port that is down for as long as their retries last, but then it is the cause.
    pub(super) fn explain(&self, error: Error) -> Error {
        let ours = self.health == Health::PortDown && error.kind() == ErrorKind::TimedOut;
        if ours { Error::new(ErrorKind::TimedOut, PORT_DOWN) } else { error }
    }

    pub(super) fn next_due(&self) -> Time {
        self.next_recovery
    }
}

impl<V: Verbs, C: Carrier<V>> Node<V, C> {
    /// The sender of a letter that belongs to no link, if it is to be answered. On RoCE, the route to an
    /// absent host blocks the worker for a second, so anyone could stall it by naming some.
    pub(super) fn stranger(&mut self, letter: &Letter) -> Option<Peer<V>> {
        self.watch.strangers_left = self.watch.strangers_left.checked_sub(1)?;
        if self.hub.now < self.watch.wary_until && !self.hub.routes.has(letter.sender.location()) {
            return None;
        }
        let peer = self.peer_at(letter.sender, letter.from());
        if peer.is_err() {
            self.watch.wary_until = self.hub.now + WARINESS;
        }
        peer.ok()
    }

    #[cold]
    pub(super) fn recover(&mut self) {
        self.watch.next_recovery = Time::NEVER;
        if let Some(error) = self.hub.channel.incurable() {
            return self.collapse(error);
        }
        let outcome = match self.hub.channel.reset(self.hub.backlog()) {
            Ok(stale) if !self.hub.has_polled(stale) => return,
            outcome => outcome.and_then(|_| self.hub.channel.restart()),
        };
        match outcome {
            Ok(()) => {
                self.watch.failures = 0;
                self.hub.device.note(Mishap::Recovered);
            }
            Err(error) => {
                self.watch.next_recovery = self.hub.now + CHECK_PERIOD;
                self.count_failure(error);
            }
        }
    }

    pub(super) fn count_failure(&mut self, error: Error) {
        self.watch.failures += 1;
        if self.watch.failures >= MAX_FAILURES {
            self.collapse(error);
        }
    }

    /// The device has failed for good, and with it every link.
    #[cold]
    pub(super) fn collapse(&mut self, error: Error) {
        if self.watch.is_fatal() {
            return;
        }
        ucs_log::error!("the RDMA device of {} has failed: {error}", self.hub.verbs().port().name);
        (self.watch.health, self.watch.next_recovery) = (Health::Fatal(error), Time::NEVER);
        self.hub.channel.close();
        self.carrier.close();
        let ids: Vec<LinkId> = self.links.0.iter_mut().map(|(id, _)| id).collect();
        for id in ids {
            match self.links.get(id) {
                Some(link) if link.phase == Phase::Stopping => {
                    self.carrier.halt(&mut self.hub, link)
                }
                Some(link) => self.hub.fail(link, error),
                None => {}
            }
        }
    }

    pub(super) fn run_checks(&mut self) {
        let now = self.hub.now;
        if now >= self.watch.next_check {
            self.tidy_up();
        }
        if std::mem::take(&mut self.watch.armed) || now >= self.watch.next_events {
            // Clients wait for the resolver. Nobody is in a hurry to hear of a failure.
            let period = if self.calls.has_resolver() { CHECK_PERIOD } else { EVENT_PERIOD };
            self.watch.next_events = now + period;
            self.check_device();
        }
    }

    fn tidy_up(&mut self) {
        let now = self.hub.now;
        (self.watch.next_check, self.watch.strangers_left) = (now + CHECK_PERIOD, STRANGERS);
        self.acquaintances.tick(now);
        self.hub.channel.tick();
        self.hub.device.collect();
        if self.hub.channel.is_idle() {
            self.hub.routes.sweep();
        }
    }

    fn check_device(&mut self) {
        match self.hub.device.verbs().take_events(&mut self.hub.cq) {
            Health::Fatal(error) => self.collapse(error),
            health if health != self.watch.health && !self.watch.is_fatal() => {
                ucs_log::warn!("the port {} has changed: {health:?}", self.hub.verbs().port().name);
                self.watch.health = health;
            }
            _ => {}
        }
        self.hear_resolver();
    }
}
