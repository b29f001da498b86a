//! The engine: everything that a worker's owner and its helper take turns at.
//!
//! One round of progress polls the transports, whose events the [`Router`] hands to the protocols and to the
//! wireup. It then carries out the wireup's commands, and has the core send what the protocols have queued.
//! No user code runs in here.
//!
//! The other modules start the program's operations, one for each kind.

#[allow(unsafe_code)]
mod access;
#[allow(unsafe_code)]
mod active;
mod alarms;
#[allow(unsafe_code)]
mod commands;
mod counters;
mod dump;
mod endpoints;
mod explanation;
#[allow(unsafe_code)]
mod inherited;
mod interfaces;
mod listeners;
mod paths;
mod reports;
#[allow(unsafe_code)]
mod requests;
#[allow(unsafe_code)]
mod router;
mod sleep;
mod sleepers;
mod stall;
#[allow(unsafe_code)]
mod stream;
#[allow(unsafe_code)]
mod tagged;
mod timers;
mod waiters;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use ucp_core::Requests;
use ucp_rma::Windows;
use ucp_wireup::Input;
use uct_api::{Component, EndpointId, Error, ErrorKind, Identity, Params, TransportId};

pub(crate) use self::alarms::AlarmId;
use self::alarms::Alarms;
pub use self::counters::Counters;
pub use self::dump::Dump;
pub(crate) use self::endpoints::Opened;
pub use self::explanation::{Explanation, LaneInfo, Network};
pub use self::interfaces::Absence;
use self::interfaces::Interfaces;
use self::reports::Watchdog;
pub use self::requests::Cancel;
use self::router::{Protocols, Router};
pub(crate) use self::sleep::Bell;
use self::sleep::Sleep;
pub(crate) use self::sleepers::{Cause, Way};
use self::stall::Stall;
pub use self::tagged::Receipt;
use self::timers::{Timer, TimerQueue};
use crate::Config;
use crate::entropy::Entropy;
use crate::lifetime::Clones;

/// How many polls in a row may find nothing before the slow work is looked at: some tens of microseconds.
const IDLE_POLLS: u32 = 1024;
/// The same between checks for senders that may have stalled, of which a sender may miss several. As a count of
/// polls it follows the processor's speed.
const STALL_POLLS: u32 = 128;

pub(crate) struct Engine {
    /// First, so that transports are dropped before the requests whose buffers they may use.
    pub(crate) interfaces: Interfaces,
    router: Router,
    /// How many more polls may find nothing before the slow work, and what that is set to by one that does.
    idle_polls_left: u32,
    idle_limit: u32,
    /// Events that were handled outside [`progress`](Self::progress), for its next call to count.
    unreported: usize,
    /// The latest endpoints, oldest first. They have not been trimmed yet.
    newest: VecDeque<EndpointId>,
    timers: TimerQueue,
    watchdog: Watchdog,
    stall: Stall,
    warned: paths::Warned,
    sleep: Sleep,
    entropy: Entropy,
    config: Arc<Config>,
    /// Whether this is a forked child's copy, which has been [disowned](Self::disown).
    pub(crate) is_inherited: bool,
    /// Whether a peer has just hung up. The program is to hear of it before that peer's close is over.
    is_hung_up_on: bool,
    alarms: Alarms,
    pub(crate) clones: Clones,
    /// Within a dial: the local address that was asked for, and then the one that it has.
    local_socket: Option<std::net::SocketAddr>,
}

impl Engine {
    /// Opens the transports. One that this machine does not support is left out.
    pub(crate) fn open(
        config: Arc<Config>,
        windows: Arc<Windows>,
        mut entropy: Entropy,
    ) -> Result<Self, Error> {
        let identity = Identity { id: entropy.worker_id()?, secret: entropy.secret()? };
        let mut params = Params::new(identity, config.clock.now());
        params.seed = entropy.word()?;
        params.keepalive = config.keepalive;
        params.defer_listen = true;
        let mut engine = Self {
            interfaces: Interfaces::new(params, config.absent.clone()),
            router: Router::new(&config, windows, &params),
            idle_polls_left: 1,
            // With no thread to nudge it, the owner never skips the slow work.
            idle_limit: if config.helper.is_some() { 0 } else { IDLE_POLLS - 1 },
            unreported: 0,
            newest: VecDeque::new(),
            timers: TimerQueue::default(),
            watchdog: Watchdog::new(config.dump_after, params.now),
            stall: Stall::default(),
            warned: Default::default(),
            sleep: Sleep::new()?,
            entropy,
            config: config.clone(),
            is_inherited: false,
            local_socket: None,
            is_hung_up_on: false,
            alarms: Alarms::default(),
            clones: Clones::default(),
        };
        engine.timers.set(Timer::Watchdog, engine.watchdog.due());
        for component in &config.transports {
            match engine.add_interface(&**component, true) {
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    engine.interfaces.leave_out(component.name(), error);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(engine)
    }

    fn add_interface(
        &mut self,
        component: &dyn Component,
        carries_data: bool,
    ) -> Result<TransportId, Error> {
        let (id, interface) =
            self.interfaces.open(component, carries_data, &self.config, &self.sleep)?;
        self.router.protocols.am.raise_fetch_limit(interface.eager_limit());
        self.router.wireup.add_transport(interface.name, interface.attributes, carries_data);
        Ok(id)
    }

    /// One round of progress. Returns the number of events since the last.
    #[inline]
    pub(crate) fn progress(&mut self) -> usize {
        self.progress_in_line()
    }

    /// The same, for a caller that does little else. A second frame would add a tenth to an idle round.
    #[inline(always)]
    pub(crate) fn progress_in_line(&mut self) -> usize {
        let mut events = self.step();
        self.stall.has_polled = true;
        self.idle_polls_left = if events > 0 { self.idle_limit } else { self.idle_polls_left - 1 };
        if self.idle_polls_left.is_multiple_of(STALL_POLLS) {
            events += self.look_around();
        }
        events += std::mem::take(&mut self.unreported);
        if events > 0 {
            self.requests().has_news = true;
            if !self.has_deliveries() {
                self.interfaces.likely_reply.on_arrival();
            }
        } else {
            self.interfaces.likely_reply.on_idle();
        }
        events
    }

    #[cold]
    fn look_around(&mut self) -> usize {
        if self.idle_polls_left == 0 {
            return self.housekeep();
        }
        self.router.check_stalls(false);
        0
    }

    #[inline(always)]
    fn step(&mut self) -> usize {
        if self.interfaces.all.has_multipaths() {
            return self.step_with_paths();
        }
        let events = self.interfaces.poll(&mut self.router);
        if self.router.has_work() { events + self.serve_after_poll() } else { events }
    }

    #[inline(never)]
    fn serve_after_poll(&mut self) -> usize {
        let events = self.serve();
        if std::mem::take(&mut self.is_hung_up_on) { events + self.step() } else { events }
    }

    #[inline(never)]
    fn step_with_paths(&mut self) -> usize {
        let mut events = self.interfaces.poll_paths(&mut self.router);
        if self.interfaces.all.has_news() {
            events += self.run_deferred();
        }
        if self.router.has_work() { events + self.serve_after_poll() } else { events }
    }

    /// Returns how many things were done.
    #[inline(never)]
    fn serve(&mut self) -> usize {
        let done = if self.router.has_deferred() { self.run_deferred() } else { 0 };
        done + self.router.core.serve(&mut self.router.protocols, &mut self.interfaces.all)
    }

    /// Sends what a call has queued without waiting for the next round of progress.
    #[inline]
    fn serve_now(&mut self) {
        if self.router.has_work() {
            let events = self.serve();
            self.count_events(events);
        }
    }

    /// The slow work: sockets, timers, and senders that have stalled.
    #[cold]
    fn housekeep(&mut self) -> usize {
        self.idle_polls_left = self.idle_limit + 1;
        let now = self.now();
        let mut events = self.interfaces.tick(now, &mut self.router) + self.run_deferred();
        self.router.check_stalls(false);
        self.sleep.reset_alarm(now);
        self.sleep.bell.workers_per_cpu.store(self.interfaces.workers_per_cpu(), Ordering::Relaxed);
        while let Some(timer) = self.timers.pop_due(now) {
            match timer {
                Timer::Deadline(ep) => {
                    self.tell_wireup(ep, Input::Deadline);
                    events += 1;
                }
                Timer::FlushAnswer(ep, epoch) => self.router.core.endpoints.note_answer(ep, epoch),
                Timer::Keepalive => {
                    self.router.wireup.keepalive(now);
                    self.run_commands();
                }
                Timer::Paths => self.tick_paths(),
                Timer::Watchdog => self.run_watchdog(now),
                Timer::Alarm(id) => {
                    self.end_alarm(id);
                    events += 1;
                }
                Timer::Stall => {}
            }
        }
        self.watch_for_stall(now);
        events += self.serve();
        self.pass_log_on();
        events
    }

    /// A round with the slow work, for an owner that was nudged or has slept, and for the helper.
    #[cold]
    pub(crate) fn catch_up(&mut self) {
        let events = self.housekeep() + self.step();
        self.count_events(events);
    }

    /// The same in place of a call of [`progress`](Self::progress). Says whether messages wait for their handlers.
    #[cfg(feature = "tokio")]
    pub(crate) fn catch_up_and_look(&mut self) -> bool {
        self.catch_up();
        self.unreported = 0;
        self.has_deliveries()
    }

    /// Counts events that were handled outside [`progress`](Self::progress).
    #[inline]
    fn count_events(&mut self, events: usize) {
        self.unreported += events;
        self.requests().has_news |= events > 0;
    }

    /// Looks for something and, if it is not there, again after a round of progress.
    pub(crate) fn look<T>(&mut self, find: impl Fn(&mut Self) -> Option<T>) -> Option<T> {
        find(self).or_else(|| {
            let events = self.progress();
            self.count_events(events);
            let found = find(self);
            self.stall.was_refused |= found.is_none();
            found
        })
    }

    /// Closes the transports of a worker whose endpoints have all ended.
    pub(crate) fn close_transports(&mut self) {
        self.router.core.endpoints.drop_writers();
        self.interfaces.close(&self.sleep);
        self.timers = TimerQueue::default();
        self.stall = Stall::default();
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    #[inline]
    pub(crate) fn requests(&mut self) -> &mut Requests {
        &mut self.router.core.requests
    }

    /// The bytes of unexpected messages that count against the budget.
    pub(crate) fn held_bytes(&self) -> usize {
        self.router.core.endpoints.held_bytes() + self.router.protocols.am.batched_bytes()
    }

    fn now(&self) -> Instant {
        self.config.clock.now()
    }
}
