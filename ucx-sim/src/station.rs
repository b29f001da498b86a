//! What a rank runs on, and what outlives it: its ports and its helper.

use std::sync::Arc;
use std::time::Duration;

use uct_ib::verbs::Atomicity;
use uct_ib::{Device, Rdma, rcache};
use uct_ib_dc::IbDc;
use uct_ib_rc::IbRc;
use uct_ib_sim::{Fabric, Host};
use uct_ib_ud::IbUd;
use ucx_facade::sim::Helper;
use ucx_facade::{Context, Rights, Settings, Worker};

use crate::buffer::Lender;
use crate::failure::Verdict;
use crate::job::Job;
use crate::plan::{Plan, pick};
use crate::traffic::EAGER_LIMIT;
use crate::{Oracle, Transport, regions};

pub(crate) struct Station {
    /// The first listens and dials.
    pub(crate) devices: Vec<Device<Host>>,
    rank: usize,
    pub(crate) helper: Arc<Helper>,
    pub(crate) lender: Arc<Lender>,
    /// The longest that the rank takes to react to an event.
    pub(crate) lag: Duration,
    /// Whether its only port has ever been down.
    pub(crate) flapped: bool,
    /// Whether a fault may make registering fail.
    pub(crate) cramped: bool,
}

impl Station {
    /// Adds a host, opens a worker on it, and enrols that in the job.
    pub(crate) fn open(
        fabric: &Fabric,
        plan: &Plan,
        job: &mut Job,
    ) -> Result<(Self, Worker), Box<dyn std::error::Error>> {
        use Atomicity::{Device as Local, Global};
        let atomicity = pick(&mut job.rng, [Global, Global, Local]);
        let rank = job.members.len();
        let mut devices = Vec::new();
        for index in 0..job.scenario.ports {
            let host = fabric.add_host_with(|port| {
                port.name = format!("sim{index}:1");
                port.atomicity = atomicity;
                port.pkey -= if plan.has_planes { index as u16 } else { 0 };
                port.is_far = plan.far_port == Some(index);
            });
            let cache = rcache::Builder::new(rcache::Invalidation::Explicit).alignment(1);
            #[allow(unsafe_code)]
            // SAFETY: the software device pins no pages, so a region of it is never stale.
            devices.push(unsafe { Device::with_cache_unchecked(host, cache) }?);
        }
        let transports: &[Transport] = match &job.scenario.transport {
            Transport::Auto => &[Transport::Rc, Transport::Ud],
            one => std::slice::from_ref(one),
        };
        let names: Vec<_> = transports.iter().map(|transport| transport.name()).collect();
        let helper = Arc::new(Helper::manual(job.clock.clone()));

        // A seed replays alike whatever the environment sets.
        let mut builder = Context::builder()
            .settings(Settings::default())
            .transports(names.join(","))
            .net_devices("lo")
            // Faults and workloads cause warnings and errors on purpose.
            .set("UCX_LOG_LEVEL", "fatal")
            .keepalive(plan.keepalive)
            .eager_limit(EAGER_LIMIT)
            // No other rank runs while a worker is dropped, so nothing could be delivered meanwhile.
            .linger(Duration::from_micros(pick(&mut job.rng, [0, 50])))
            .simulated(job.clock.clone(), helper.clone(), job.rng.u64(..));
        if let Some(limits) = plan.limits {
            builder = limits.apply(builder);
        }
        if let Some(count) = plan.max_qps {
            builder = builder.set("UCX_RC_MAX_NUM_EPS", count);
        }
        let mut manages = !plan.workloads.is_empty();
        for (transport, device) in transports
            .iter()
            .flat_map(|transport| devices.iter().map(move |device| (transport, device.clone())))
        {
            let buffers = plan.receive_buffers.map(|counts| {
                if *transport == Transport::Ud { counts.ud } else { counts.reliable }
            });
            let manages = std::mem::take(&mut manages);
            builder = match transport {
                Transport::Ud => builder.component(set_up(IbUd::new(device), buffers, manages)),
                Transport::Dc => builder.component(set_up(IbDc::new(device), buffers, manages)),
                Transport::Rc | Transport::Auto => {
                    builder.component(set_up(IbRc::new(device), buffers, manages))
                }
            };
        }
        let context = builder.build()?;
        let worker = context.worker()?;
        // A rank may leave with its endpoints open, and receives from clients that have gone.
        ucx_facade::raw::loosen_endpoints(&worker);
        let bytes = vec![0; job.slot(job.scenario.ranks)];
        job.enrol(worker.address().clone(), context.map_window(bytes, Rights::ReadWrite)?);

        let lag = Duration::from_micros(pick(&mut job.rng, plan.lags));
        let lender = Lender::new(devices.clone());
        Ok((Self { devices, rank, helper, lender, lag, flapped: false, cramped: false }, worker))
    }

    pub(crate) fn host(&self) -> &Host {
        self.devices[0].verbs()
    }

    pub(crate) fn kill(&self) {
        self.devices.iter().for_each(|device| device.verbs().kill());
    }

    /// Whether nothing keeps the rank from registering memory.
    pub(crate) fn can_register(&self, job: &Job) -> bool {
        !self.cramped && !job.blame.is_lost(self.rank)
    }

    pub(crate) fn churn_regions(&self, goal: u64, job: &mut Job) -> Verdict {
        match regions::top_up(&self.devices[0], goal) {
            Ok(backlog) => job.report.peak_backlog = job.report.peak_backlog.max(backlog),
            Err(error) => Oracle::Blame.demand(!self.can_register(job), || {
                format!("registering on {}: {error}", self.host().id())
            })?,
        }
        Ok(())
    }
}

fn set_up<C>(rdma: Rdma<Host, C>, buffers: Option<u32>, manages: bool) -> Rdma<Host, C> {
    let rdma = rdma.connection_manager(manages);
    match buffers {
        Some(count) => rdma.receive_buffers(count).receive_budget(2 * count),
        // 512 SRQs that have grown to their default would take 16 GiB.
        None => rdma.receive_budget(256),
    }
}
