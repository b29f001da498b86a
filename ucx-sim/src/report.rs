//! What a run has cost.

use std::fmt;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::Workload;

/// The heap, in bytes. It is all zero unless the run was [metered](crate::Scenario::run_metered).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Heap {
    /// What a rank takes before it has an endpoint: its worker, buffers, window and host.
    pub per_rank: usize,
    /// What the job has grown by once it is at rest with all endpoints open, for each endpoint. That
    /// covers both link ends in all layers, the growth of buffer pools, and the software device.
    pub per_endpoint: usize,
}

/// A run in which all oracles held.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// A hash of every turn of a rank and every completion, with their virtual times.
    pub digest: u64,
    /// The faults that were injected.
    pub faults: Vec<String>,
    /// The workloads that were run.
    pub workloads: Vec<Workload>,
    /// How many endpoints were made.
    pub endpoints: u64,
    /// How many operations succeeded.
    pub successes: u64,
    /// How many failed, each because of a fault.
    pub errors: u64,
    /// The bytes that were received or read, and checked.
    pub bytes: u64,
    /// The fewest regions that a rank has registered and invalidated, among those that no fault kept
    /// from it.
    pub regions_per_rank: u64,
    /// The most regions that a rank was seen to have invalidated and not yet deregistered.
    pub peak_backlog: usize,
    /// The most queue pairs that a rank has had at once.
    pub peak_queue_pairs: u64,
    /// The heap.
    pub heap: Heap,
    /// From the first close until the last worker is gone, on the virtual clock.
    pub virtual_teardown: Duration,
    /// The same in processor time, user and system.
    pub processor_teardown: Duration,
    /// How many requests the devices were given to send meanwhile.
    pub teardown_requests: u64,
    /// The whole run, on the virtual clock.
    pub virtual_time: Duration,
    /// The same on the system's clock.
    pub wall_time: Duration,
    /// The same in processor time.
    pub processor_time: Duration,
}

/// What this thread has used so far. Unlike the clock, it does not count the machine's other work.
pub(crate) fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("it is not negative")
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoints = self.endpoints.max(1) as f64;
        self.faults.iter().try_for_each(|fault| writeln!(f, "fault        {fault}"))?;
        for workload in &self.workloads {
            writeln!(f, "workload     {}", workload.name())?;
        }
        writeln!(f, "digest       {:016x}", self.digest)?;
        writeln!(f, "endpoints    {}", self.endpoints)?;
        let Self { successes, errors, bytes, regions_per_rank, peak_backlog, heap, .. } = self;
        writeln!(f, "operations   {successes} succeeded, {errors} failed; {bytes} bytes checked")?;
        writeln!(f, "regions      {regions_per_rank} or more a rank; peak backlog {peak_backlog}")?;
        writeln!(f, "queue pairs  {} a rank at the peak", self.peak_queue_pairs)?;
        if *heap != Heap::default() {
            writeln!(
                f,
                "heap         {} bytes an endpoint (both link ends, pools and device); {} a rank",
                heap.per_endpoint, heap.per_rank
            )?;
        }
        let cost = |used: Duration, simulated: Duration| {
            let share = used.div_f64(endpoints);
            format!("{used:.2?} processor ({share:.1?} an endpoint), {simulated:.2?} virtual")
        };
        let teardown = cost(self.processor_teardown, self.virtual_teardown);
        let requests = self.teardown_requests as f64 / endpoints;
        writeln!(f, "teardown     {teardown}, {requests:.1} requests an endpoint")?;
        let total = cost(self.processor_time, self.virtual_time);
        write!(f, "total        {total}, {:.2?} wall", self.wall_time)
    }
}
