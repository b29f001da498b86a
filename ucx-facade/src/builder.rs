//! A context's settings.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use ucp_worker::Config;
use ucs_async::{Clock, Helper};
use uct_api::Component;

use crate::transports::{Choice, RdmaSettings};
use crate::variables::Overrides;
use crate::{Context, SetupError, Variable, settings};

/// The settings of a [`Context`]. What is set here takes precedence over the environment.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    overrides: Overrides,
    keepalive: Option<Option<Duration>>,
    host_reports_unmaps: bool,
    components: Vec<Arc<dyn Component>>,
    config: Config,
}

impl Builder {
    /// Gives a variable the value that it would have in the environment. [`build`](Self::build) checks it.
    pub fn set(mut self, variable: &Variable, value: impl ToString) -> Self {
        self.keepalive.take_if(|_| variable.name() == Variable::KEEPALIVE.name());
        self.overrides.set(variable, value);
        self
    }

    /// Which transports to use, as in `UCX_TLS`: `all` (the default), a list such as `shm,tcp`, or
    /// a list to leave out such as `^tcp`.
    pub fn transports(self, list: impl Into<String>) -> Self {
        self.set(&Variable::TLS, list.into())
    }

    /// Which network interfaces and RDMA ports to use, as in `UCX_NET_DEVICES`: `all` (the default), a
    /// list such as `eth0,mlx5_0:1`, or a list to leave out such as `^docker0`. Of the RDMA ports, the
    /// first that works is used.
    pub fn net_devices(self, list: impl Into<String>) -> Self {
        self.set(&Variable::NET_DEVICES, list.into())
    }

    /// The ports at which workers listen for TCP peers, as in `UCX_TCP_PORT_RANGE`. Each worker
    /// takes one. By default the system picks.
    pub fn tcp_port_range(self, ports: RangeInclusive<u16>) -> Self {
        self.set(&Variable::TCP_PORT_RANGE, format!("{}-{}", ports.start(), ports.end()))
    }

    /// How to listen and dial, as in `UCX_SOCKADDR_TLS_PRIORITY`: the first of `tcp` (the default) and
    /// `rdmacm` in this list that is there. A client and its server must agree.
    pub fn connection_managers(self, list: impl Into<String>) -> Self {
        self.set(&Variable::MANAGERS, list.into())
    }

    /// The index of the RDMA port's GID, as in `UCX_IB_GID_INDEX`. By default RoCE v2 is preferred, and
    /// then IPv4.
    pub fn ib_gid_index(self, index: u8) -> Self {
        self.set(&Variable::GID_INDEX, index)
    }

    /// The service level of RDMA packets, as in `UCX_IB_SL`: from 0, the default, to 15.
    pub fn ib_service_level(self, level: u8) -> Self {
        self.set(&Variable::SERVICE_LEVEL, level)
    }

    /// Their traffic class, as in `UCX_IB_TRAFFIC_CLASS`: 0 by default.
    pub fn ib_traffic_class(self, class: u8) -> Self {
        self.set(&Variable::TRAFFIC_CLASS, class)
    }

    /// Their partition, as in `UCX_IB_PKEY`: by default the port's first.
    pub fn ib_pkey(self, pkey: u16) -> Self {
        self.set(&Variable::PKEY, pkey)
    }

    /// How many buffers each worker has for each RDMA transport's incoming packets, as in
    /// `UCX_IB_RX_QUEUE_LEN`: 256 by default, and kept between 64 and 16,384. Each pins 8 KiB.
    pub fn ib_receive_buffers(self, count: u32) -> Self {
        self.set(&Variable::RX_QUEUE_LEN, count)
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

    /// Promises that `report_unmap` is called whenever pages leave the process, as MPI libraries with
    /// memory hooks can. The cache of RDMA registrations then needs no userfaultfd. If a call is missed,
    /// the device may use pages that the program no longer sees.
    pub fn host_reports_unmaps(mut self) -> Self {
        self.host_reports_unmaps = true;
        self
    }

    /// Adds a transport of your own. Its name can be used in [`transports`](Self::transports), and it
    /// replaces any of ours with that name.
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
        let (mut config, values) = (self.config, self.overrides);
        let keepalive = || values.read(Variable::KEEPALIVE).parse(settings::time);
        if let Some(keepalive) = self.keepalive.map_or_else(keepalive, |time| Ok(Some(time)))? {
            config.keepalive = keepalive;
        }
        let rdma = RdmaSettings {
            gid_index: values.number(Variable::GID_INDEX)?,
            service_level: values.number(Variable::SERVICE_LEVEL)?,
            traffic_class: values.number(Variable::TRAFFIC_CLASS)?,
            pkey: values.number(Variable::PKEY)?,
            receive_buffers: values.number(Variable::RX_QUEUE_LEN)?,
            host_reports_unmaps: self.host_reports_unmaps,
        };
        let managers = values.read(Variable::MANAGERS);
        let choice = Choice {
            rdma,
            prefers_rdmacm: managers.parse(settings::prefers_rdmacm)?.unwrap_or(false),
            transports: values.read(Variable::TLS),
            net_devices: values.read(Variable::NET_DEVICES),
            tcp_ports: values.read(Variable::TCP_PORT_RANGE).parse(settings::ports)?,
        };
        let inventory = choice.apply(self.components, &mut config)?;
        Ok(Context(ucp_worker::Context::new(config)?, Arc::new(inventory)))
    }
}
