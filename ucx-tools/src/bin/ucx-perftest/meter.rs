//! Timing a run.
//!
//! Each iteration reads the cycle counter once, and the median comes from the latest differences.
//! All other figures come from [`Instant`], which also gives the counter's rate.

use std::time::{Duration, Instant};

use anyhow::Result;

const SAMPLES: usize = 2048;
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// The fewest ticks between two looks at the real clock.
const MIN_TICKS: u64 = 1 << 20;

/// Is shown a reading about once a second.
pub(crate) type Observer<'a> = &'a mut dyn FnMut(&Reading) -> Result<()>;

/// How long iterations take, in seconds each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub(crate) iterations: u64,
    /// Of the last 2048.
    pub(crate) median: f64,
    /// The mean since the previous reading.
    pub(crate) recent: f64,
    /// The mean since the start.
    pub(crate) overall: f64,
}

pub(crate) struct Meter<'a> {
    samples: [u64; SAMPLES],
    latest_tick: u64,
    /// When to see whether a report is due.
    alarm_tick: u64,
    start_tick: u64,
    start: Instant,
    /// The time and the iteration count of the previous reading.
    previous: (Duration, u64),
    observer: Observer<'a>,
}

impl<'a> Meter<'a> {
    pub(crate) fn start(observer: Observer<'a>) -> Self {
        let (samples, start, tick) = ([0; SAMPLES], Instant::now(), ticks());
        Self {
            samples,
            latest_tick: tick,
            alarm_tick: tick + MIN_TICKS,
            start_tick: tick,
            start,
            previous: (Duration::ZERO, 0),
            observer,
        }
    }

    /// Notes the end of an iteration, counted from 0.
    #[inline(always)]
    pub(crate) fn lap(&mut self, iteration: u64) -> Result<()> {
        let tick = ticks();
        self.samples[iteration as usize & (SAMPLES - 1)] = tick.wrapping_sub(self.latest_tick);
        self.latest_tick = tick;
        if tick >= self.alarm_tick { self.alarm(iteration + 1) } else { Ok(()) }
    }

    #[cold]
    #[inline(never)]
    fn alarm(&mut self, iterations: u64) -> Result<()> {
        if self.start.elapsed() >= self.previous.0 + REPORT_INTERVAL {
            let reading = self.read(iterations);
            (self.observer)(&reading)?;
        }
        let (elapsed, tick_time) = self.calibrate();
        let left = (self.previous.0 + REPORT_INTERVAL).saturating_sub(elapsed);
        let left = (left.as_secs_f64() / tick_time) as u64;
        self.alarm_tick = self.latest_tick.saturating_add(left.max(MIN_TICKS));
        Ok(())
    }

    /// The figures now, after `iterations` laps in all, of which there must be at least one.
    pub(crate) fn read(&mut self, iterations: u64) -> Reading {
        let (elapsed, tick_time) = self.calibrate();
        let (then, done) = std::mem::replace(&mut self.previous, (elapsed, iterations));
        let mut samples = self.samples[..iterations.min(SAMPLES as u64) as usize].to_vec();
        let middle = samples.len() / 2;
        let median = *samples.select_nth_unstable(middle).1 as f64 * tick_time;
        let overall = elapsed.as_secs_f64() / iterations as f64;
        let recent = match iterations - done {
            0 => overall,
            count => (elapsed - then).as_secs_f64() / count as f64,
        };
        Reading { iterations, median, recent, overall }
    }

    /// The time since the start, and the seconds in a tick.
    fn calibrate(&self) -> (Duration, f64) {
        let (elapsed, ticks) = (self.start.elapsed(), ticks().wrapping_sub(self.start_tick));
        (elapsed, elapsed.as_secs_f64() / ticks.max(1) as f64)
    }
}

#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code)]
#[inline(always)]
fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
#[expect(unsafe_code)]
#[inline(always)]
fn ticks() -> u64 {
    let ticks;
    // SAFETY: Linux lets every process read the virtual counter, and that touches no memory.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
    ticks
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
#[inline(always)]
fn ticks() -> u64 {
    static ORIGIN: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_nanos() as u64
}
