//! Whether the two CPUs share a cache. A hypervisor may change that several times a second.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_utils::CachePadded;
use rustix::thread::{CpuSet, sched_setaffinity};

/// A line takes about 50 ns through a shared cache, and about 250 ns between separate ones.
const SHARED_BELOW: Duration = Duration::from_nanos(130);
const ATTEMPTS: u32 = 10;
const NAP: Duration = Duration::from_millis(3);
const BATCHES: u32 = 4;
const ROUND_TRIPS: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    Shared,
    Separate,
}

impl Placement {
    pub(super) const BOTH: [Self; 2] = [Self::Shared, Self::Separate];

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Shared => "shared cache",
            Self::Separate => "separate caches",
        }
    }

    /// Tries for a moment to have the CPUs placed like this. A hypervisor places a CPU anew when that wakes up.
    pub(super) fn seek(self) -> Result<()> {
        for attempt in 0..ATTEMPTS {
            if Self::after_nap(Some(attempt % 2))? == self {
                break;
            }
        }
        Ok(())
    }

    /// Passes a line between the CPUs.
    pub(super) fn now() -> Result<Self> {
        Self::after_nap(None)
    }

    /// One CPU may sleep first, while the other spins.
    fn after_nap(sleeper: Option<u32>) -> Result<Self> {
        let ball = &CachePadded::new(AtomicU32::new(0));
        let [first, second] = thread::scope(|scope| {
            let players =
                [0, 1].map(|cpu| scope.spawn(move || play(ball, cpu, sleeper == Some(cpu))));
            players.map(|player| player.join().expect("it does not panic"))
        });
        let one_way = first?.min(second?) / (2 * ROUND_TRIPS);
        Ok(if one_way < SHARED_BELOW { Self::Shared } else { Self::Separate })
    }
}

/// Returns the time of the quickest batch, which nothing has interrupted.
fn play(ball: &AtomicU32, cpu: u32, naps: bool) -> Result<Duration> {
    let mut cpus = CpuSet::new();
    cpus.set(cpu as usize);
    // It plays even so, or the other would wait for ever.
    let pinned = sched_setaffinity(None, &cpus).with_context(|| format!("cannot run on CPU {cpu}"));
    if naps {
        thread::sleep(NAP);
    }
    let mut quickest = Duration::MAX;
    let mut mine = cpu;
    for _ in 0..BATCHES {
        let (start, end) = (Instant::now(), mine + 2 * ROUND_TRIPS);
        while mine < end {
            while ball.load(Ordering::Relaxed) != mine {}
            ball.store(mine + 1, Ordering::Relaxed);
            mine += 2;
        }
        quickest = quickest.min(start.elapsed());
    }
    pinned.map(|()| quickest)
}
