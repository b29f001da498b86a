//! Polling, the slow work, sleeping, and the health of the device.

use std::mem::MaybeUninit;
use std::time::Duration;

use uct_api::{Busy, Error, ErrorKind, LinkId, Sink};

use super::Node;
use crate::link::Phase;
use crate::request_id::Queue;
use crate::verbs::{Completion, Health, Verbs};
use crate::{Carrier, Mishap, Time};

/// How many completions one poll handles.
const BATCH: usize = 16;
/// How many polls a tick makes before it runs timers, which must not miss an answer that has come.
const POLLS_PER_TICK: usize = 4;
/// How often a worker that does not sleep asks the system for the device's events.
const EVENT_PERIOD: Duration = Duration::from_millis(20);
/// How often it tidies up.
const CHECK_PERIOD: Duration = Duration::from_millis(1);
/// How many letters from strangers are answered in each such period.
const STRANGERS: u32 = 256;
/// After so many failures in a row to arm or to recover, the device is given up.
const MAX_FAILURES: u32 = 1000;
/// How many empty polls the drop of a transport waits for its last letters to leave.
const LAST_POLLS: usize = 2000;

const PORT_DOWN: &str = "the local RDMA port is down";

#[derive(Debug)]
pub(super) struct Watch {
    health: Health,
    /// Whether the descriptor may have been waited on since events were last taken.
    armed: bool,
    next_check: Time,
    next_events: Time,
    strangers_left: u32,
    failures: u32,
    next_recovery: Time,
    /// Completions that were taken while arming, when there was no sink.
    early: Vec<Completion>,
}

impl Default for Watch {
    fn default() -> Self {
        Self {
            health: Health::Up,
            armed: false,
            next_check: Time::START,
            next_events: Time::START,
            strangers_left: STRANGERS,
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

    pub(super) fn may_answer_stranger(&mut self) -> bool {
        self.strangers_left.checked_sub(1).map(|left| self.strangers_left = left).is_some()
    }

    pub(super) fn next_due(&self) -> Time {
        self.next_recovery
    }
}

impl<V: Verbs, C: Carrier<V>> Node<V, C> {
    /// Says whether there were any completions.
    #[inline]
    pub(super) fn poll_once(&mut self, sink: &mut dyn Sink) -> bool {
        self.push_gathered();
        let mut room = [MaybeUninit::uninit(); BATCH];
        let any = if self.watch.early.is_empty() {
            let completions = self.take_completions(&mut room);
            completions.iter().for_each(|completion| self.on_completion(completion, sink));
            !completions.is_empty()
        } else {
            let early = std::mem::take(&mut self.watch.early);
            early.iter().for_each(|completion| self.on_completion(completion, sink));
            true
        };
        if any || self.carrier.is_behind(&mut self.hub) {
            self.catch_up();
        }
        if !self.hub.events.is_empty() {
            self.report(sink);
        }
        any
    }

    #[inline]
    fn take_completions<'r>(
        &mut self,
        room: &'r mut [MaybeUninit<Completion>],
    ) -> &'r [Completion] {
        let completions = self.hub.device.verbs().poll(&mut self.hub.cq, room);
        let completions = completions.unwrap_or_else(|error| {
            self.collapse(error);
            &[]
        });
        let all = u64::from(self.hub.cq_entries);
        self.hub.polled += if completions.is_empty() { all } else { completions.len() as u64 };
        completions
    }

    #[inline]
    fn on_completion(&mut self, completion: &Completion, sink: &mut dyn Sink) {
        let Self { hub, links, carrier, .. } = self;
        match Queue::of(completion.id) {
            (Queue::DatagramReceive, number) => {
                // SAFETY: the channel reposts and recovers only after the batch.
                let Some(datagram) = (unsafe { hub.channel.on_received(number, completion) })
                else {
                    return;
                };
                match { datagram }.take() {
                    Some([0]) => self.read_letter(datagram, sink),
                    Some(_) => carrier.on_datagram(hub, links, datagram, sink),
                    None => hub.device.note(Mishap::Malformed),
                }
            }
            (Queue::DatagramSend, number) => {
                if let Some((owner, error)) = hub.channel.on_sent(number, completion.status)
                    && let Some(link) = links.get(owner)
                {
                    hub.fail(link, error);
                }
            }
            _ => carrier.on_completion(hub, links, completion, sink),
        }
    }

    #[inline]
    fn catch_up(&mut self) {
        self.hub.channel.repost();
        if self.hub.channel.is_broken() && self.watch.next_recovery == Time::NEVER {
            self.recover();
        }
        if self.mail.waiting() > 0 {
            self.mail.catch_up(&mut self.hub.channel);
        }
        self.carrier.catch_up(&mut self.hub, &mut self.links);
    }

    #[cold]
    fn recover(&mut self) {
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

    fn count_failure(&mut self, error: Error) {
        self.watch.failures += 1;
        if self.watch.failures >= MAX_FAILURES {
            self.collapse(error);
        }
    }

    /// The device has failed for good, and with it every link.
    #[cold]
    fn collapse(&mut self, error: Error) {
        if self.watch.is_fatal() {
            return;
        }
        tracing::error!(%error, port = self.hub.verbs().port().name, "the RDMA device has failed");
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

    pub(super) fn do_slow_work(&mut self, sink: &mut dyn Sink) {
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
        let _ = (0..POLLS_PER_TICK).all(|_| self.poll_once(sink));
        self.run_timers(sink);
        self.carrier.tick(&mut self.hub, &mut self.links);
        if let Some(error) = self.hub.fatal.take() {
            self.collapse(error);
        }
        if self.hub.now >= self.watch.next_recovery {
            self.watch.next_recovery = Time::NEVER;
        }
        self.catch_up();
        self.report(sink);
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
                tracing::warn!(
                    port = self.hub.verbs().port().name,
                    ?health,
                    "the port has changed"
                );
                self.watch.health = health;
            }
            _ => {}
        }
        self.hear_resolver();
    }

    pub(super) fn prepare_to_sleep(&mut self) -> Result<(), Busy> {
        self.push_gathered();
        self.watch.armed = true;
        if !self.watch.is_fatal() && self.watch.early.is_empty() {
            if let Err(error) = self.hub.device.verbs().arm(&mut self.hub.cq) {
                self.count_failure(error);
                return Err(Busy);
            }
            if !self.hub.channel.is_broken() {
                self.watch.failures = 0;
            }
            let mut room = [MaybeUninit::uninit(); BATCH];
            self.watch.early = self.take_completions(&mut room).to_vec();
        }
        let must_recover = self.hub.channel.is_broken() && self.watch.next_recovery == Time::NEVER;
        let pending = !self.watch.early.is_empty() || !self.hub.events.is_empty() || must_recover;
        if pending || self.carrier.is_behind(&mut self.hub) { Err(Busy) } else { Ok(()) }
    }

    /// Waits for a moment until the letters have left, and says whether they have. It ignores all else, so
    /// it is only for the drop.
    pub(super) fn see_mail_off(&mut self) -> bool {
        let (mut room, mut polls_left) = ([MaybeUninit::uninit(); BATCH], LAST_POLLS);
        let mut completions = std::mem::take(&mut self.watch.early);
        while polls_left > 0 && !self.watch.is_fatal() {
            polls_left -= 1;
            for completion in completions.drain(..) {
                if let (Queue::DatagramSend, number) = Queue::of(completion.id) {
                    self.hub.channel.on_sent(number, completion.status);
                    polls_left = LAST_POLLS;
                }
            }
            self.mail.catch_up(&mut self.hub.channel);
            if self.hub.channel.is_settled() {
                return true;
            }
            completions.extend(self.take_completions(&mut room));
        }
        false
    }
}
