//! A context's settings.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use ucp_worker::Config;
use ucs_async::{Clock, Helper};
use uct_api::Component;

use crate::context::Inventory;
use crate::settings::Draft;
use crate::transports::Choice;
use crate::{Context, Settings, SetupError, log};

/// The settings of a [`Context`]. What is set here takes precedence over the environment and files.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    base: Option<Draft>,
    /// Names and values, of which later ones win.
    overrides: Vec<(String, String)>,
    host_reports_unmaps: bool,
    components: Vec<Arc<dyn Component>>,
    /// What has no variable.
    config: Config,
}

impl Builder {
    /// Gives any variable the value that it would have in the environment, as in
    /// `set("UCX_RCACHE_MAX_SIZE", "1G")`. [`build`](Self::build) checks both.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.overrides.push((name.to_owned(), value.to_string()));
        self
    }

    /// Takes what is not set on this builder from `settings`, and reads no environment or file.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.base = Some(settings.draft);
        self
    }

    fn set_time(self, name: &str, time: Option<Duration>) -> Self {
        self.set(name, time.map_or("inf".to_owned(), time_as_text))
    }

    /// Which transports to use, as in `UCX_TLS`: `all` (the default), a list such as `shm,tcp`, or
    /// a list to leave out such as `^tcp`.
    pub fn transports(self, list: impl Into<String>) -> Self {
        self.set("UCX_TLS", list.into())
    }

    /// Which network interfaces and RDMA ports to use, as in `UCX_NET_DEVICES`: `all` (the default), a
    /// list such as `eth0,mlx5_0:1`, or a list to leave out such as `^docker0`.
    pub fn net_devices(self, list: impl Into<String>) -> Self {
        self.set("UCX_NET_DEVICES", list.into())
    }

    /// Over how many paths an endpoint spreads long messages, puts and gets, as in `UCX_MAX_RNDV_RAILS`: 2 by default.
    pub fn max_rails(self, count: usize) -> Self {
        self.set("UCX_MAX_RNDV_RAILS", count)
    }

    /// How many endpoints each worker will make, which decides who gets an RC QP. `UCX_NUM_EPS` takes precedence.
    pub fn estimated_endpoints(mut self, count: usize) -> Self {
        self.config.paths.estimated_endpoints = Some(count);
        self
    }

    /// The ports at which workers listen for TCP peers, as in `UCX_TCP_PORT_RANGE`. Each worker
    /// takes one. By default the system picks.
    pub fn tcp_port_range(self, ports: RangeInclusive<u16>) -> Self {
        self.set("UCX_TCP_PORT_RANGE", format!("{}-{}", ports.start(), ports.end()))
    }

    /// How to listen and dial, as in `UCX_SOCKADDR_TLS_PRIORITY`: the first of `tcp` (the default) and
    /// `rdmacm` in this list that is there. A client and its server must agree.
    pub fn connection_managers(self, list: impl Into<String>) -> Self {
        self.set("UCX_SOCKADDR_TLS_PRIORITY", list.into())
    }

    /// The index of the RDMA port's GID, as in `UCX_IB_GID_INDEX`. By default RoCE v2 is preferred, and
    /// then IPv4.
    pub fn ib_gid_index(self, index: u8) -> Self {
        self.set("UCX_IB_GID_INDEX", index)
    }

    /// The service level of RDMA packets, as in `UCX_IB_SL`: from 0, the default, to 15.
    pub fn ib_service_level(self, level: u8) -> Self {
        self.set("UCX_IB_SL", level)
    }

    /// Their traffic class, as in `UCX_IB_TRAFFIC_CLASS`. By default it is the port's own or 106 on RoCE v2,
    /// and otherwise 0.
    pub fn ib_traffic_class(self, class: u8) -> Self {
        self.set("UCX_IB_TRAFFIC_CLASS", class)
    }

    /// Their partition, as in `UCX_IB_PKEY`: by default the first of which the port is a full member.
    pub fn ib_pkey(self, pkey: u16) -> Self {
        self.set("UCX_IB_PKEY", pkey)
    }

    /// How many buffers each worker has for each RDMA transport's incoming packets, as in
    /// `UCX_IB_RX_QUEUE_LEN`: 256 by default, and kept between 64 and 16,384. Each pins 8 KiB.
    pub fn ib_receive_buffers(self, count: u32) -> Self {
        self.set("UCX_IB_RX_QUEUE_LEN", count)
    }

    /// Whether buffers stay registered with the RDMA device between messages where that is possible, as
    /// in `UCX_RCACHE_ENABLE`. They do by default. Without that, userfaultfd is not used.
    pub fn registration_cache(self, enabled: bool) -> Self {
        self.set("UCX_RCACHE_ENABLE", if enabled { "try" } else { "n" })
    }

    /// How long a peer's host may stay silent before its endpoints fail, as in
    /// `UCX_KEEPALIVE_INTERVAL`: 20 s by default, and `None` for ever. A process that is only busy
    /// or stopped is not silent, except on UD or while an RDMA link is being set up.
    pub fn keepalive(self, time: impl Into<Option<Duration>>) -> Self {
        self.set_time("UCX_KEEPALIVE_INTERVAL", time.into())
    }

    /// Messages up to this long are sent without waiting for their receive: one less than
    /// `UCX_RNDV_THRESH`. It is 256 KiB by default.
    pub fn eager_limit(self, bytes: usize) -> Self {
        self.set("UCX_RNDV_THRESH", bytes.saturating_add(1))
    }

    /// How many bytes of messages and streams a worker holds for its program, as in
    /// `UCX_UNEXPECTED_BUDGET`. Beyond that, sends stay incomplete. A budget that is set is a hard limit,
    /// whereas the default of 64 MiB grows if the job would stand still.
    pub fn unexpected_budget(self, bytes: usize) -> Self {
        self.set("UCX_UNEXPECTED_BUDGET", bytes)
    }

    /// How many unmatched sends one endpoint may have announced to a worker, as in
    /// `UCX_MAX_OFFERS`: 4,194,304 by default. Further ones wait.
    pub fn max_offers(self, count: usize) -> Self {
        self.set("UCX_MAX_OFFERS", count)
    }

    /// How long the drop of a worker and its endpoints, or the end of the process, waits to deliver what it has accepted, as in `UCX_LINGER`: 2 s by
    /// default.
    pub fn linger(self, time: Duration) -> Self {
        self.set_time("UCX_LINGER", Some(time))
    }

    /// How long a blocking call polls after the last event before it sleeps, as in `UCX_SPIN`: 50 µs
    /// by default.
    pub fn spin(self, time: Duration) -> Self {
        self.set_time("UCX_SPIN", Some(time))
    }

    /// The size of each request's user area: see [`raw`](crate::raw). There is none by default.
    pub fn request_area(mut self, bytes: u32) -> Self {
        self.config.request_area = bytes;
        self
    }

    /// Has the cache of RDMA registrations rely on `report_unmap`, which exists with any of the RDMA features.
    /// It then needs no userfaultfd.
    ///
    /// # Safety
    /// `report_unmap` must be called whenever pages leave the process, as MPI libraries with memory hooks
    /// can. If a call is missed, the device may use pages that the program no longer sees.
    #[allow(unsafe_code)]
    pub unsafe fn host_reports_unmaps(mut self) -> Self {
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

    /// [Reads](Settings::read) what was not set here, checks it all, and makes the context.
    ///
    /// A misspelt name in the environment or a file is a warning: through `tracing` or, if the program
    /// has no subscriber, on standard error or in `UCX_LOG_FILE`.
    ///
    /// # Errors
    /// If a setting has a bad value, or a file cannot be read. The error names it.
    pub fn build(self) -> Result<Context, SetupError> {
        let mut draft = self.base.map_or_else(|| Draft::of_rust_program(None, None), Ok)?;
        self.overrides.iter().try_for_each(|(name, value)| draft.set(name, value))?;
        let (mut settings, mut config) = (draft.finish()?, self.config);
        if settings.values.log.is_asked_for {
            settings.start_log()?;
        }
        // First, since a misspelt name may be the cause of an error below.
        log::once(&settings.notes, &settings.values.log);
        settings.values.tune(&mut config);
        let choice = Choice { settings: &settings, host_reports_unmaps: self.host_reports_unmaps };
        let (present, notes) = log::delivered(choice.apply(self.components, &mut config))?;
        log::once(&notes, &settings.values.log);
        settings.notes.extend(notes);
        let absent = config.absent.clone();
        let inventory = Arc::new(Inventory { settings, present, absent });
        Ok(Context(ucp_worker::Context::new(config)?, inventory))
    }
}

/// Exactly, in the largest unit that allows it.
pub(crate) fn time_as_text(time: Duration) -> String {
    let nanos = time.as_nanos();
    let mut units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1000, "us")].into_iter();
    let (scale, unit) = units.find(|unit| nanos.is_multiple_of(unit.0)).unwrap_or((1, "ns"));
    format!("{}{unit}", nanos / scale)
}
