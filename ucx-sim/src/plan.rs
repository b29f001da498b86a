//! What a seed makes of a job: its settings, and the faults with their moments.

use std::time::Duration;

use fastrand::Rng;
use uct_ib::verbs::Status;
use uct_ib_sim::{Call, Faults, QueueKind};

use crate::blame::Way;
use crate::workload::Limits;
use crate::{Scenario, Transport, Workload};

/// The most faults of one run.
const MAX_FAULTS: u32 = 4;

/// What a fault cuts off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outage {
    Cut(Way),
    PortDown(usize),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// For this long, or for good.
    Outage(Outage, Option<Duration>),
    /// The same for the ports with this index, where hosts have others. It accounts for no error.
    PathOutage(Outage, usize, Option<Duration>),
    /// The device of this rank's port fails for good, where it has others.
    FatalPort(usize, usize),
    ErrorCompletion(usize, QueueKind, Status),
    FailingCalls(usize, Call, u32),
    /// The rank may lock this many bytes beyond what it has.
    LockLimit(usize, usize),
    FatalDevice(usize),
    Death(usize),
    DropWorker(usize),
    /// All endpoints that the rank has, or only those in use.
    ForceClose {
        rank: usize,
        all: bool,
    },
    /// The rank leaves its worker to the helper, for longer than the keepalive.
    Compute(usize, Duration),
}

/// What a fault waits for, before its delay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cue {
    /// So many exchanges have begun.
    Step(usize),
    /// The workload at this position begins.
    Workload(usize),
    Teardown,
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) keepalive: Duration,
    /// How many peers a rank exchanges with at a time.
    pub(crate) window: usize,
    /// How long the job is idle before it closes.
    pub(crate) rest: Duration,
    /// Whether a second barrier lies between the closes and the drops of the workers, as in MPI's finalize.
    pub(crate) exit_together: bool,
    /// Each rank's longest reaction is one of these, in microseconds.
    pub(crate) lags: [u64; 8],
    /// `None` is the library's default, here and in the next.
    pub(crate) receive_buffers: Option<ReceiveBuffers>,
    pub(crate) max_qps: Option<usize>,
    /// Whether each port is in a partition with only those of the same index.
    pub(crate) has_planes: bool,
    /// The index of the ports that are on another NUMA node.
    pub(crate) far_port: Option<usize>,
    pub(crate) workloads: Vec<Workload>,
    /// Without workloads, the library's defaults.
    pub(crate) limits: Option<Limits>,
    pub(crate) network: Faults,
    /// The same in words.
    pub(crate) weather: String,
    /// The last is the first to come.
    pub(crate) faults: Vec<(Cue, Duration, Fault)>,
}

impl Plan {
    pub(crate) fn new(scenario: Scenario, rng: &mut Rng) -> Self {
        let mut plan = Self {
            keepalive: Duration::from_secs(20),
            window: 16,
            // Long enough for the transports to forget their handshakes.
            rest: Duration::from_secs(3),
            exit_together: true,
            // A rank's state has left the processor's caches by its next turn, so turns should be few.
            lags: [100, 100, 100, 100, 100, 100, 100, 300],
            // Few, to save memory. With fewer still, UD would spend its time sending packets again.
            receive_buffers: (scenario.transport != Transport::Auto || scenario.ranks > 512)
                .then_some(ReceiveBuffers { ud: 128, reliable: 64 }),
            max_qps: None,
            has_planes: rng.bool(),
            far_port: pick(rng, [None, Some(0), Some(1)]),
            workloads: Vec::new(),
            limits: None,
            network: Faults::new(),
            weather: String::new(),
            faults: Vec::new(),
        };
        if let Some(workload) = scenario.workload {
            plan.workloads.push(workload);
        } else if scenario.ranks <= plan.window {
            plan.workloads.extend(Workload::ALL.into_iter().filter(|_| rng.u8(..3) == 0));
        }
        if !plan.workloads.is_empty() {
            plan.limits = Some(Limits::draw(&plan.workloads, rng));
        }
        if scenario.faults {
            plan.add_faults(scenario, rng);
        }
        plan
    }

    fn add_faults(&mut self, scenario: Scenario, rng: &mut Rng) {
        // A large job that is probed often, or has few peers at a time, only takes longer.
        if scenario.ranks <= self.window {
            self.keepalive = Duration::from_secs(pick(rng, [1, 4, 20]));
            self.window = rng.usize(1..=scenario.ranks);
            self.exit_together = rng.u8(..4) == 0;
            self.lags = [1, 2, 2, 5, 10, 10, 30, 300];
            let count = pick(rng, [64, 256]);
            self.receive_buffers = Some(ReceiveBuffers { ud: count, reliable: count });
            self.max_qps = pick(rng, [None, None, Some(0), Some(4), Some(8)]);
            self.rest = pick(rng, [Duration::ZERO, Duration::ZERO, self.keepalive / 3]);
        }
        let late = Duration::from_micros(pick(rng, [20, 300, 15_000]));
        let [loss, duplication, reordering, delay] =
            [(); 4].map(|()| pick(rng, [0.0, 0.002, 0.02, 0.1]));
        let network = Faults::new().loss(loss).duplication(duplication);
        self.network = network.reordering(reordering, late).reliable_delay(delay, late);
        self.weather = format!(
            "loss {loss}, duplication {duplication}, reordering {reordering} and delay {delay} by {late:?}"
        );

        // With one victim, it is plain whose fault an endpoint has failed of.
        let victim = rng.usize(..scenario.ranks);
        for _ in 0..rng.u32(..=MAX_FAULTS) {
            let cue = match rng.u8(..5) {
                0 => Cue::Teardown,
                1 | 2 if !self.workloads.is_empty() => {
                    Cue::Workload(rng.usize(..self.workloads.len()))
                }
                _ => Cue::Step(rng.usize(..scenario.ranks.pow(2))),
            };
            let longest = match cue {
                // Some workloads stall for a while.
                Cue::Workload(_) => pick(rng, [100_000, 1_000_000, 5_000_000, 400_000_000]),
                _ => pick(rng, [10_000, 100_000, 1_000_000]),
            };
            let delay = Duration::from_nanos(rng.u64(..longest));
            self.faults.push((cue, delay, self.draw_fault(scenario, victim, rng)));
        }
        self.faults.sort_by_key(|fault| std::cmp::Reverse(fault.0));
    }

    fn draw_fault(&self, scenario: Scenario, victim: usize, rng: &mut Rng) -> Fault {
        let rank = rng.usize(..scenario.ranks);
        let other = (rank + rng.usize(1..scenario.ranks)) % scenario.ranks;
        let cut = Outage::Cut(Way { from: rank.min(other), to: rank.max(other) });
        let outage = pick(rng, [cut, Outage::PortDown(rank)]);
        // A client that dials has only the first port.
        let port = rng
            .usize(usize::from(!self.workloads.is_empty() && scenario.ports > 1)..scenario.ports);
        match rng.u8(..if scenario.ports > 1 { 24 } else { 16 }) {
            2 | 16.. if scenario.ports > 1 => {
                let length = self.keepalive.mul_f64(rng.f64() * pick(rng, [0.01, 0.3, 2.0]));
                Fault::PathOutage(
                    outage,
                    port,
                    pick(rng, [None, Some(length), Some(length), Some(length)]),
                )
            }
            10 if scenario.ports > 1 => Fault::FatalPort(rank, port),
            0 | 1 if scenario.ports > 1 => Fault::PathOutage(outage, port, None),
            0 | 1 => {
                // A device may give up after a third of the keepalive, and outages may follow each other.
                let longest = self.keepalive / 4 / MAX_FAULTS / pick(rng, [1, 100]);
                Fault::Outage(outage, Some(longest.mul_f64(rng.f64())))
            }
            2 => Fault::Outage(outage, None),
            3..6 => error_completion(scenario.transport, victim, rng),
            6..9 => {
                use Call::{Arm, CreateAh, CreateQp, Modify, PostRecv, PostSend};
                let (shared, register) = (Call::PostSharedRecv, Call::Register);
                let calls = [register, CreateAh, CreateQp, Modify, PostSend, PostRecv, shared, Arm];
                Fault::FailingCalls(victim, pick(rng, calls), rng.u32(1..=3))
            }
            9 => Fault::LockLimit(rank, pick(rng, [0, 4 << 10, 40 << 10])),
            10 => Fault::FatalDevice(rank),
            11 => Fault::Death(rank),
            12 => Fault::DropWorker(rank),
            13 | 14 => Fault::ForceClose { rank, all: rng.bool() },
            _ => Fault::Compute(rank, self.keepalive.mul_f64(1.0 + rng.f64())),
        }
    }
}

fn error_completion(transport: Transport, victim: usize, rng: &mut Rng) -> Fault {
    use Status as S;
    let local = pick(rng, [S::LOCAL_PROTECTION, S::LOCAL_OPERATION, S::GENERAL]);
    let any = pick(rng, [local, S::RETRIES_EXCEEDED, S::REMOTE_ACCESS, S::REMOTE_OPERATION]);
    // RC and DC send datagrams too, for their handshakes.
    match (transport, rng.u8(..4)) {
        (Transport::Ud, _) | (_, 0) => Fault::ErrorCompletion(victim, QueueKind::Datagram, local),
        (Transport::Rc | Transport::Auto, _) => {
            Fault::ErrorCompletion(victim, QueueKind::Connected, any)
        }
        (Transport::Dc, _) => Fault::ErrorCompletion(victim, QueueKind::Dci, any),
    }
}

pub(crate) fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

/// How many receives each transport of a rank starts with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReceiveBuffers {
    pub(crate) ud: u32,
    pub(crate) reliable: u32,
}
