//! How often the helper looks in on a busy worker.
//!
//! Each look may take the processor from the worker's own thread. That costs a few microseconds on
//! hardware, but a hundred in an emulator, where it doubled the latency of a message. So where looks are
//! that costly, the period is a hundred times their cost.
//!
//! With more workers than CPUs, an owner that only waits for its turn looks idle. Standing in for it would make
//! each message a wake-up, and the others' turns longer still. So there the period grows with the crowd.

use std::sync::Mutex;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The period on hardware. An idle worker is taken over after one to two periods.
pub(crate) const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_millis(16);
/// The period while a task drives a quiet worker. That does the slow work at each wakeup, and the helper is needed only if
/// its runtime blocks.
pub(crate) const BEHIND_A_DRIVER: Duration = Duration::from_millis(25);
/// Looks that cost less than this keep the shortest period.
const COSTLY: Duration = Duration::from_micros(20);
const COSTS_PER_PERIOD: u32 = 100;
/// How many looks are timed. The cheapest counts, since the thread may have done other work in between.
const SAMPLES: u32 = 32;

/// The period on a host that has so many workers for each CPU.
pub(crate) fn among(workers_per_cpu: usize) -> Duration {
    match workers_per_cpu {
        0 | 1 => SHORTEST,
        crowd => 2 * SHORTEST * crowd.min(32) as u32,
    }
}

#[derive(Debug)]
struct Timing {
    /// The thread's processor time at the last look.
    last: Option<Duration>,
    cheapest: Duration,
    samples_left: u32,
}

#[derive(Debug)]
pub(crate) struct Pace(Mutex<Timing>);

impl Pace {
    /// With no thread there is nothing to time, and a run must repeat.
    pub(crate) fn new(has_thread: bool) -> Self {
        let (cheapest, samples_left) =
            if has_thread { (LONGEST, SAMPLES) } else { (Duration::ZERO, 0) };
        Self(Mutex::new(Timing { last: None, cheapest, samples_left }))
    }

    /// Counts a look that has found the owner busy, and says when the next is due.
    pub(crate) fn after_look(&self) -> Duration {
        let Ok(mut timing) = self.0.lock() else { return SHORTEST };
        if timing.samples_left == 0 {
            let period = (timing.cheapest * COSTS_PER_PERIOD).min(LONGEST);
            return if timing.cheapest < COSTLY { SHORTEST } else { period };
        }
        let now = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        if let Some(last) = timing.last.replace(now) {
            timing.cheapest = timing.cheapest.min(now.saturating_sub(last));
            timing.samples_left -= 1;
        }
        SHORTEST
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_grows_with_the_crowd_up_to_64_ms() {
        let periods = [1, 2, 16, 32, usize::MAX].map(|crowd| among(crowd).as_millis());
        assert_eq!(periods, [1, 4, 32, 64, 64]);
    }
}
