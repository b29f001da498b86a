//! Watching the device, recovering the UD QP, and giving the device up.

#![forbid(unsafe_code)]

use std::time::Duration;

use uct_api::{Error, ErrorKind, LinkId};

use super::IbTransport;
use crate::Mishap;
use crate::link::Phase;
use crate::ops::{Peer, Time, TransportOps};
use crate::verbs::{Completion, Health, Verbs};
use crate::wire::WireupHeader;

/// How often a worker that does not sleep asks the system for the device's events.
const EVENT_PERIOD: Duration = Duration::from_millis(20);
/// How often it expires table entries and collects registrations.
const CHECK_PERIOD: Duration = Duration::from_millis(1);
/// How many wireup datagrams for unknown links are answered in each such period.
const MAX_STRAY_REPLIES: u32 = 256;
/// How long no AH is made for such an answer, after making one has failed.
const AH_HOLDOFF: Duration = Duration::from_secs(10);
/// After so many failures in a row to arm or to recover, the device is given up.
const MAX_FAILURES: u32 = 1000;

const PORT_DOWN: &str = "the local RDMA port is down";

#[derive(Debug)]
pub(super) struct Monitor {
    health: Health,
    /// Whether the descriptor may have been waited on since events were last taken.
    pub(super) armed: bool,
    next_check: Time,
    next_events: Time,
    stray_replies_left: u32,
    /// Until when those are answered only on hosts that we have an AH for.
    no_new_ah_until: Time,
    pub(super) failures: u32,
    pub(super) next_recovery: Time,
    /// Completions that were taken when there was no sink.
    pub(super) early: Vec<Completion>,
}

impl Default for Monitor {
    fn default() -> Self {
        Self {
            health: Health::Up,
            armed: false,
            next_check: Time::START,
            next_events: Time::START,
            stray_replies_left: MAX_STRAY_REPLIES,
            no_new_ah_until: Time::START,
            failures: 0,
            next_recovery: Time::NEVER,
            early: Vec::new(),
        }
    }
}

impl Monitor {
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

    /// Names a port that is down as the cause of a timeout.
    pub(super) fn explain(&self, error: Error) -> Error {
        let ours = self.health == Health::PortDown && error.kind() == ErrorKind::TimedOut;
        if ours { Error::new(ErrorKind::TimedOut, PORT_DOWN) } else { error }
    }

    pub(super) fn next_due(&self) -> Time {
        self.next_recovery
    }
}

impl<V: Verbs, C: TransportOps<V>> IbTransport<V, C> {
    /// The sender of a wireup datagram that belongs to no link, if it is to be answered. On RoCE, making
    /// the AH of an absent host blocks the worker for a second, so anyone could stall it by naming some.
    pub(super) fn stray_sender(&mut self, header: &WireupHeader) -> Option<Peer<V>> {
        self.monitor.stray_replies_left = self.monitor.stray_replies_left.checked_sub(1)?;
        if self.iface.now < self.monitor.no_new_ah_until
            && !self.iface.ahs.has(header.sender.location())
        {
            return None;
        }
        let peer = self.peer_at(header.sender, header.from());
        if peer.is_err() {
            self.monitor.no_new_ah_until = self.iface.now + AH_HOLDOFF;
        }
        peer.ok()
    }

    #[cold]
    pub(super) fn recover(&mut self) {
        self.monitor.next_recovery = Time::NEVER;
        if let Some(error) = self.iface.ud_qp.incurable() {
            return self.fail_device(error);
        }
        let outcome = match self.iface.ud_qp.reset(self.iface.backlog()) {
            Ok(stale) if !self.iface.has_polled(stale) => return,
            outcome => outcome.and_then(|_| self.iface.ud_qp.restart()),
        };
        match outcome {
            Ok(()) => {
                self.monitor.failures = 0;
                self.iface.device.note(Mishap::Recovered);
            }
            Err(error) => {
                self.monitor.next_recovery = self.iface.now + CHECK_PERIOD;
                self.count_failure(error);
            }
        }
    }

    pub(super) fn count_failure(&mut self, error: Error) {
        self.monitor.failures += 1;
        if self.monitor.failures >= MAX_FAILURES {
            self.fail_device(error);
        }
    }

    /// The device has failed for good, and with it every link.
    #[cold]
    pub(super) fn fail_device(&mut self, error: Error) {
        if self.monitor.is_fatal() {
            return;
        }
        ucs_log::error!(
            "the RDMA device of {} has failed: {error}",
            self.iface.verbs().port().name
        );
        self.monitor.health = Health::Fatal(error);
        self.monitor.next_recovery = Time::NEVER;
        self.iface.ud_qp.close();
        self.ops.close();
        let ids: Vec<LinkId> = self.links.0.iter_mut().map(|(id, _)| id).collect();
        for id in ids {
            match self.links.get(id) {
                Some(link) if link.phase == Phase::Stopping => self.ops.halt(&mut self.iface, link),
                Some(link) => self.iface.fail(link, error),
                None => {}
            }
        }
    }

    pub(super) fn run_checks(&mut self) {
        let now = self.iface.now;
        if now >= self.monitor.next_check {
            self.clean_up();
        }
        if std::mem::take(&mut self.monitor.armed) || now >= self.monitor.next_events {
            // Clients wait for the CM. Nobody is in a hurry to hear of a failure.
            let period = if self.listeners.has_cm() { CHECK_PERIOD } else { EVENT_PERIOD };
            self.monitor.next_events = now + period;
            self.check_device();
        }
    }

    fn clean_up(&mut self) {
        let now = self.iface.now;
        self.monitor.next_check = now + CHECK_PERIOD;
        self.monitor.stray_replies_left = MAX_STRAY_REPLIES;
        self.duplicates.tick(now);
        self.iface.ud_qp.tick();
        self.iface.device.collect();
        if self.iface.ud_qp.is_idle() {
            self.iface.ahs.sweep();
        }
    }

    fn check_device(&mut self) {
        match self.iface.device.verbs().take_events(&mut self.iface.cq) {
            Health::Fatal(_) if self.monitor.is_fatal() => {}
            Health::Fatal(error) => self.iface.give_up(error),
            health if health != self.monitor.health && !self.monitor.is_fatal() => {
                ucs_log::info!(
                    "the port {} has changed: {health:?}",
                    self.iface.verbs().port().name
                );
                self.monitor.health = health;
            }
            _ => {}
        }
        self.poll_cm();
    }
}
