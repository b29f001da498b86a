//! What a rank runs on, and what outlives it: its host, its device and its helper.

use std::sync::Arc;
use std::time::Duration;

use uct_ib::verbs::Atomicity;
use uct_ib::{Device, rcache};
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
    pub(crate) device: Device<Host>,
    pub(crate) helper: Arc<Helper>,
    pub(crate) lender: Arc<Lender>,
    /// The longest that the rank takes to react to an event.
    pub(crate) lag: Duration,
    /// Whether its port has ever been down.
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
        let host = fabric.add_host_with(|port| port.atomicity = atomicity);
        let cache = rcache::Builder::new(rcache::Invalidation::Explicit).alignment(1);
        #[allow(unsafe_code)]
        // SAFETY: the software device pins no pages, so a region of it is never stale.
        let device = unsafe { Device::with_cache_unchecked(host, cache) }?;
        let helper = Arc::new(Helper::manual(job.clock.clone()));

        // A seed replays alike whatever the environment sets.
        let mut builder = Context::builder()
            .settings(Settings::default())
            .transports(job.scenario.transport.name())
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
        let (buffers, rdmacm) = (plan.receive_buffers, !plan.workloads.is_empty());
        let context = match job.scenario.transport {
            Transport::Ud => builder.component(
                IbUd::new(device.clone()).receive_buffers(buffers).connection_manager(rdmacm),
            ),
            Transport::Rc => builder.component(
                IbRc::new(device.clone())
                    .receive_buffers(buffers)
                    .receive_budget(2 * buffers)
                    .connection_manager(rdmacm),
            ),
            Transport::Dc => builder.component(
                IbDc::new(device.clone())
                    .receive_buffers(buffers)
                    .receive_budget(2 * buffers)
                    .connection_manager(rdmacm),
            ),
        };
        let context = context.build()?;
        let worker = context.worker()?;
        let bytes = vec![0; job.slot(job.scenario.ranks)];
        job.enrol(worker.address().clone(), context.map_window(bytes, Rights::ReadWrite)?);

        let lag = Duration::from_micros(pick(&mut job.rng, plan.lags));
        let lender = Lender::new(device.clone());
        Ok((Self { device, helper, lender, lag, flapped: false, cramped: false }, worker))
    }

    pub(crate) fn host(&self) -> &Host {
        self.device.verbs()
    }

    /// Whether nothing keeps the rank from registering memory.
    pub(crate) fn can_register(&self, job: &Job) -> bool {
        !self.cramped && !job.blame.is_lost(self.host().id().index())
    }

    pub(crate) fn churn_regions(&self, goal: u64, job: &mut Job) -> Verdict {
        match regions::top_up(&self.device, goal) {
            Ok(backlog) => job.report.peak_backlog = job.report.peak_backlog.max(backlog),
            Err(error) => Oracle::Blame.demand(!self.can_register(job), || {
                format!("registering on {}: {error}", self.host().id())
            })?,
        }
        Ok(())
    }
}
