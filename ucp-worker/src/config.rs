//! What a context is made from.

use std::sync::Arc;
use std::time::Duration;

use ucp_core::Limits;
use ucp_wireup::Policy;
use ucs_async::{Clock, Helper};
use uct_api::{Component, Error, ErrorKind, Params};

use crate::{Absence, Thresholds};

/// The transports and tuning of a [`Context`](crate::Context). Start from the default.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The transports that each worker opens. One that fails to open as
    /// [`Unsupported`](ErrorKind::Unsupported) is left out.
    pub transports: Vec<Arc<dyn Component>>,
    /// Opened to listen and dial if none of the transports can. It carries no messages.
    pub spare_manager: Option<Arc<dyn Component>>,
    /// The sizes at which messages change protocol.
    pub thresholds: Thresholds,
    /// How many bytes of messages and streams a worker holds for its program before senders have to wait.
    pub unexpected_budget: usize,
    /// What that may grow to while the program waits for a sender that is held back. With `None`, the default
    /// budget may grow to a quarter of the memory that the process is allowed, and any other not at all.
    pub unexpected_max: Option<usize>,
    /// How many unmatched sends one endpoint may have announced to a worker. Further ones wait.
    pub max_offers: usize,
    /// How endpoints with several paths use them.
    pub paths: Policy,
    /// How long a peer's host may stay silent before its endpoints fail. `None` is for ever.
    pub keepalive: Option<Duration>,
    /// How long the drop of a worker and its endpoints, or the end of the process, waits to deliver what it has accepted.
    pub linger: Duration,
    /// How long a blocking call polls after the last event before it sleeps.
    pub spin: Duration,
    /// Transports that workers go without, for their [explanations](crate::Endpoint::explain).
    pub absent: Vec<Absence>,
    /// Whether each endpoint's explanation is logged when it has its transport, and its
    /// counters when it ends, at the level `INFO` and not `DEBUG`.
    pub report_endpoints: bool,
    /// After how long without traffic a worker logs its [dump](crate::Worker::dump) as a warning, once.
    pub dump_after: Option<Duration>,
    /// The size of each request's user area. See [`raw`](crate::raw).
    pub request_area: u32,
    /// The source of time. On a manual clock, a blocking call advances it instead of sleeping.
    pub clock: Clock,
    /// A [manual](Helper::manual) helper to use in place of a thread.
    pub helper: Option<Arc<Helper>>,
    /// Makes ids, secrets and hash seeds repeat, and so guessable. For simulations and tests.
    pub seed: Option<u64>,
}

impl Default for Config {
    fn default() -> Self {
        let limits = Limits::default();
        Self {
            transports: Vec::new(),
            spare_manager: None,
            thresholds: Thresholds::default(),
            unexpected_budget: limits.unexpected_bytes,
            unexpected_max: None,
            max_offers: limits.rts,
            paths: Policy::default(),
            keepalive: Some(Params::KEEPALIVE),
            linger: Duration::from_secs(2),
            spin: Duration::from_micros(50),
            absent: Vec::new(),
            report_endpoints: false,
            dump_after: None,
            request_area: 0,
            clock: Clock::system(),
            helper: None,
            seed: None,
        }
    }
}

impl Config {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let invalid = |cause| Err(Error::new(ErrorKind::InvalidInput, cause));
        let name_at =
            |index: usize| (self.transports[index].name(), self.transports[index].device());
        if self.transports.is_empty() {
            invalid("no transport is enabled")
        } else if (0..self.transports.len()).any(|a| (0..a).any(|b| name_at(a) == name_at(b))) {
            invalid("two transports have the same name and device")
        } else if self.keepalive.is_some_and(|time| time < Duration::from_millis(10)) {
            invalid("the keepalive is below its minimum of 10 ms")
        } else if self.dump_after.is_some_and(|time| time < Duration::from_millis(10)) {
            invalid("the time before a dump is below its minimum of 10 ms")
        } else {
            Ok(())
        }
    }

    /// `None` if the memory decides.
    pub(crate) fn budget_ceiling(&self) -> Option<usize> {
        let is_set = self.unexpected_budget != Limits::default().unexpected_bytes;
        self.unexpected_max.or(is_set.then_some(self.unexpected_budget))
    }

    pub(crate) fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.unexpected_bytes = self.unexpected_budget;
        limits.rts = self.max_offers;
        limits
    }
}
