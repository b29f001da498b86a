//! The engine: everything that a worker's owner and its helper take turns at.
//!
//! One round of progress polls the transports, whose events the [`Router`] hands to the protocols,
//! and then serves what those have queued. No user code runs in here.

#[allow(unsafe_code)]
mod access;
#[allow(unsafe_code)]
mod active;
mod cancel;
mod choices;
mod clients;
mod counters;
mod dump;
mod ends;
mod explanation;
mod flush;
mod groups;
#[allow(unsafe_code)]
mod inherited;
#[allow(unsafe_code)]
mod kept;
mod life;
mod open;
mod probes;
mod pump;
mod referrals;
mod reports;
#[allow(unsafe_code)]
mod router;
mod sleep;
mod sleepers;
mod stall;
#[allow(unsafe_code)]
mod start;
#[allow(unsafe_code)]
mod stream;
mod trim;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use ucp_core::{Port, TransportId, WIRE_VERSION};
use ucp_rma::Windows;
use ucp_wireup::Address;
use ucs_async::Timers;
use uct_api::{Attributes, Component, Error, ErrorKind, Identity, LinkId, Params};

pub use self::cancel::Cancel;
pub use self::choices::Absence;
use self::choices::Choices;
pub(crate) use self::clients::Call;
pub use self::counters::Counters;
pub use self::dump::Dump;
pub use self::explanation::Explanation;
use self::groups::Groups;
pub(crate) use self::referrals::Referred;
use self::reports::Watchdog;
use self::router::Router;
pub(crate) use self::sleep::Bell;
use self::sleep::Sleep;
pub(crate) use self::sleepers::{Cause, Way};
use self::stall::Stall;
pub(crate) use self::start::Storage;
use crate::Config;
use crate::entropy::Entropy;

/// How many polls in a row may find nothing before the slow work is looked at: some tens of microseconds.
const IDLE_POLLS: u32 = 1024;
/// The same between checks for senders that may have stalled, of which a sender may miss several. As a count of
/// polls it follows the processor's speed.
const STALL_POLLS: u32 = 128;

/// The transports, and the sink for their events.
#[derive(Debug)]
struct Plane {
    /// First, so that transports are dropped before the requests whose buffers they may use.
    ports: Vec<Port>,
    router: Router,
    /// The transports that have links.
    polled: Vec<TransportId>,
}

impl Plane {
    #[inline(always)]
    fn poll(&mut self) -> usize {
        let mut events = 0;
        for &transport in &self.polled {
            self.router.current = transport;
            events += self.ports[transport.index()].transport.poll(&mut self.router);
        }
        events
    }
}

/// What the engine knows of a transport besides its [`Port`].
#[derive(Debug)]
struct Usage {
    /// False if it was opened only for its connection manager.
    carries_data: bool,
    /// The name of its memory domain, if it has one.
    domain: Option<&'static str>,
    /// It is polled only while it has some, so an unused transport costs nothing.
    links: usize,
}

pub(crate) struct Engine {
    plane: Plane,
    idle_polls: u32,
    idle_limit: u32,
    /// Events that were handled outside [`progress`](Self::progress), for its next call to count.
    unreported: usize,
    usage: Vec<Usage>,
    /// The latest links, oldest first. They have not been trimmed yet.
    newest: VecDeque<LinkId>,
    timers: Timers<LinkId>,
    next_probe: Option<Instant>,
    watchdog: Watchdog,
    stall: Stall,
    choices: Choices,
    groups: Groups,
    sleep: Sleep,
    params: Params,
    entropy: Entropy,
    config: Arc<Config>,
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
        (params.seed, params.keepalive) = (entropy.word()?, config.keepalive);
        params.defer_listen = true;
        let mut engine = Self {
            plane: Plane {
                ports: Vec::new(),
                router: Router::new(&config, windows, params.seed),
                polled: Vec::new(),
            },
            idle_polls: 0,
            // With no thread to nudge it, the owner never skips the slow work.
            idle_limit: if config.helper.is_some() { 1 } else { IDLE_POLLS },
            unreported: 0,
            usage: Vec::new(),
            newest: VecDeque::new(),
            timers: Timers::default(),
            next_probe: None,
            watchdog: Watchdog::new(config.dump_after, params.now),
            stall: Stall::default(),
            choices: Choices::default(),
            groups: Groups::default(),
            sleep: Sleep::new()?,
            params,
            entropy,
            config: config.clone(),
        };
        for component in &config.transports {
            match engine.add_port(&**component, true) {
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    ucs_log::info!("{} is left out: {error}", component.name());
                    engine.choices.left_out.push(Absence::new(component.name(), error));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(engine)
    }

    fn add_port(
        &mut self,
        component: &dyn Component,
        carries_data: bool,
    ) -> Result<TransportId, Error> {
        let too_many = Error::new(ErrorKind::Limit, "a worker has at most 256 transports");
        let id = TransportId(self.plane.ports.len().try_into().map_err(|_| too_many)?);
        let mut params = self.params;
        params.now = self.now();
        let mut port = Port::new(component.name(), component.open(&params)?);
        self.config.thresholds.apply(&mut port);
        if port.attributes.max_message < Attributes::MIN_MESSAGE {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "a transport's messages are too short",
            ));
        }
        if let Some(fd) = port.transport.event_fd() {
            self.sleep.watch(fd)?;
        }
        self.plane.router.actives.raise_whole_limit(port.eager_limit());
        self.plane.router.pulls.push(port.attributes.rndv_get);
        self.plane.ports.push(port);
        let domain = component.domain().map(|domain| domain.name());
        self.usage.push(Usage { carries_data, domain, links: 0 });
        Ok(id)
    }

    /// The transports that may carry data, each with its position.
    fn carriers(&self) -> impl Iterator<Item = (usize, &Port)> {
        self.plane.ports.iter().enumerate().filter(|&(index, _)| self.usage[index].carries_data)
    }

    /// The worker's address, with all its transports but `except`. That is the manager of a call, whose
    /// greeting also leaves out the transports that do not listen.
    pub(crate) fn address(&self, except: Option<TransportId>) -> Result<Address, Error> {
        let wanted = self.carriers().filter(|&(index, port)| {
            except.is_none_or(|t| t.index() != index && port.transport.is_listening())
        });
        let entries: Vec<_> =
            wanted.map(|(_, port)| (port.name, port.transport.address())).collect();
        let entries = entries.iter().map(|(name, address)| (*name, &address[..]));
        Address::pack(self.params.identity, WIRE_VERSION, entries)
    }

    /// Has the transports in the worker's address take links.
    pub(crate) fn publish(&mut self) {
        let ports = self.plane.ports.iter_mut().zip(&self.usage);
        for (port, _) in ports.filter(|(_, usage)| usage.carries_data) {
            port.transport.publish();
        }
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
        self.idle_polls += 1;
        self.stall.has_polled = true;
        if events > 0 && self.idle_limit > 1 {
            self.idle_polls = 0;
        } else if self.idle_polls >= self.idle_limit {
            events += self.housekeep();
        } else if self.idle_polls.is_multiple_of(STALL_POLLS) {
            self.check_stalls();
        }
        events += std::mem::take(&mut self.unreported);
        if events > 0 {
            self.requests().has_news = true;
        }
        events
    }

    #[inline(always)]
    fn step(&mut self) -> usize {
        let events = self.plane.poll();
        if self.plane.router.has_work() { events + self.serve() } else { events }
    }

    #[cold]
    fn check_stalls(&mut self) {
        let router = &mut self.plane.router;
        router.transfers.check_stalls(&mut router.core, false);
    }

    /// The slow work: sockets, timers, and senders that have stalled.
    #[cold]
    fn housekeep(&mut self) -> usize {
        self.idle_polls = 0;
        let now = self.now();
        let mut events = 0;
        let Plane { ports, router, .. } = &mut self.plane;
        for (index, port) in ports.iter_mut().enumerate() {
            router.current = TransportId(index as u8);
            events += port.transport.tick(now, router);
        }
        self.check_stalls();
        self.sleep.reset_alarm(now);
        self.run_watchdog(now);
        self.watch_for_stall(now);
        events += self.run_timers(now) + self.serve();
        self.pass_log_on();
        events
    }

    /// A round with the slow work, for an owner that was nudged or has slept, and for the helper.
    #[cold]
    pub(crate) fn catch_up(&mut self) {
        let events = self.housekeep() + self.step();
        self.count_events(events);
    }

    /// Counts events that were handled outside [`progress`](Self::progress).
    #[inline]
    fn count_events(&mut self, events: usize) {
        self.unreported += events;
        self.requests().has_news |= events > 0;
    }

    /// Counts a link on `transport`, which is polled from now on.
    fn link_added(&mut self, transport: TransportId) {
        self.usage[transport.index()].links += 1;
        if self.usage[transport.index()].links == 1 {
            self.list_polled();
        }
    }

    fn link_removed(&mut self, transport: TransportId) {
        self.usage[transport.index()].links -= 1;
        if self.usage[transport.index()].links == 0 {
            self.list_polled();
        }
    }

    fn list_polled(&mut self) {
        let used = (0..=u8::MAX).zip(&self.usage).filter(|(_, usage)| usage.links > 0);
        self.plane.polled = used.map(|(index, _)| TransportId(index)).collect();
    }

    /// Closes the transports of a worker whose endpoints have all ended.
    pub(crate) fn close_transports(&mut self) {
        self.plane.polled.clear();
        for port in self.plane.ports.drain(..) {
            port.transport.event_fd().into_iter().for_each(|fd| self.sleep.unwatch(fd));
        }
        self.usage.clear();
        self.next_probe = None;
        self.watchdog.stop();
        self.stall = Stall::default();
    }

    /// Has the transports leave what they have accepted where it arrives without this process.
    pub(crate) fn before_exit(&mut self) {
        for port in &mut self.plane.ports {
            port.transport.before_exit();
        }
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    #[inline]
    pub(crate) fn requests(&mut self) -> &mut ucp_core::Requests {
        &mut self.plane.router.core.requests
    }

    /// The bytes of unexpected messages that count against the budget.
    pub(crate) fn held_bytes(&self) -> usize {
        self.plane.router.core.lanes.held_bytes()
    }

    fn now(&self) -> Instant {
        self.config.clock.now()
    }
}
