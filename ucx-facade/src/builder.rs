//! A context's settings.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use ucp_worker::Config;
use ucs_async::{Clock, Helper};
use uct_api::Component;

use crate::settings::{self, Setting};
use crate::transports::Choice;
use crate::{Context, SetupError};

/// The settings of a [`Context`]. What is set here takes precedence over the environment.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    transports: Option<String>,
    net_devices: Option<String>,
    tcp_ports: Option<RangeInclusive<u16>>,
    keepalive: Option<Option<Duration>>,
    components: Vec<Arc<dyn Component>>,
    config: Config,
}

impl Builder {
    /// Which transports to use, as in `UCX_TLS`: `all` (the default), a list such as `shm,tcp`, or
    /// a list to leave out such as `^tcp`.
    pub fn transports(mut self, list: impl Into<String>) -> Self {
        self.transports = Some(list.into());
        self
    }

    /// Which network interfaces TCP uses, as in `UCX_NET_DEVICES`: `all` (the default), a list such
    /// as `eth0,lo`, or a list to leave out such as `^docker0`.
    pub fn net_devices(mut self, list: impl Into<String>) -> Self {
        self.net_devices = Some(list.into());
        self
    }

    /// The ports at which workers listen for TCP peers, as in `UCX_TCP_PORT_RANGE`. Each worker
    /// takes one. By default the system picks.
    pub fn tcp_port_range(mut self, ports: RangeInclusive<u16>) -> Self {
        self.tcp_ports = Some(ports);
        self
    }

    /// How long a peer's host may stay silent before its endpoints fail, as in
    /// `UCX_KEEPALIVE_INTERVAL`: 20 s by default, and `None` for ever. A process that is only busy
    /// or stopped is not silent.
    pub fn keepalive(mut self, time: impl Into<Option<Duration>>) -> Self {
        self.keepalive = Some(time.into());
        self
    }

    /// Messages up to this long are sent without waiting for their receive: 256 KiB by default,
    /// which is also the maximum.
    pub fn eager_limit(mut self, bytes: usize) -> Self {
        self.config.eager_limit = bytes;
        self
    }

    /// How many bytes of messages a worker holds for receives that were not posted yet: 64 MiB by
    /// default. Beyond that, senders keep their messages, and their sends stay incomplete.
    pub fn unexpected_budget(mut self, bytes: usize) -> Self {
        self.config.unexpected_budget = bytes;
        self
    }

    /// How many such kept messages one endpoint may have announced to a worker: 4,194,304 by
    /// default. One more fails that endpoint.
    pub fn max_offers(mut self, count: usize) -> Self {
        self.config.max_offers = count;
        self
    }

    /// How long dropping a worker waits to deliver what it has accepted: 2 s by default.
    pub fn linger(mut self, time: Duration) -> Self {
        self.config.linger = time;
        self
    }

    /// How long a blocking call polls after the last event before it sleeps: 50 µs by default.
    pub fn spin(mut self, time: Duration) -> Self {
        self.config.spin = time;
        self
    }

    /// The size of each request's user area: see [`raw`](crate::raw). There is none by default.
    pub fn request_area(mut self, bytes: u16) -> Self {
        self.config.request_area = bytes;
        self
    }

    /// Adds a transport of your own. Its name can be used in [`transports`](Self::transports).
    pub fn component(mut self, component: impl Component + 'static) -> Self {
        self.components.push(Arc::new(component));
        self
    }

    /// Takes time from `clock`, background work from a [manual](Helper::manual) `helper`, and all
    /// randomness from `seed`, so that a run repeats exactly. Secrets are then guessable. Contexts
    /// that are to talk to each other need different seeds, because the same seed gives the same ids.
    pub fn simulated(mut self, clock: Clock, helper: Arc<Helper>, seed: u64) -> Self {
        (self.config.clock, self.config.helper, self.config.seed) =
            (clock, Some(helper), Some(seed));
        self
    }

    /// Reads the environment for what was not set here, checks it all, and makes the context.
    pub fn build(self) -> Result<Context, SetupError> {
        let mut config = self.config;
        let keepalive = || Setting::read("UCX_KEEPALIVE_INTERVAL", None).parse(settings::time);
        if let Some(keepalive) = self.keepalive.map_or_else(keepalive, |time| Ok(Some(time)))? {
            config.keepalive = keepalive;
        }
        let ports = || Setting::read("UCX_TCP_PORT_RANGE", None).parse(settings::ports);
        let choice = Choice {
            transports: Setting::read("UCX_TLS", self.transports),
            net_devices: Setting::read("UCX_NET_DEVICES", self.net_devices),
            tcp_ports: self.tcp_ports.map_or_else(ports, |ports| Ok(Some(ports)))?,
        };
        choice.apply(self.components, &mut config)?;
        Ok(Context(ucp_worker::Context::new(config)?))
    }
}
