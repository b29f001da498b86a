//! Two threads, on the CPUs that the compared tools use.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;
use std::{process, thread};

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, sched_setaffinity};

/// A count that one thread raises and the other reads, far enough from its neighbours that not even
/// the prefetcher shares it.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    /// Releases all that this thread has done to the thread that [`reach`](Self::reach)es `count`.
    pub(crate) fn publish(&self, count: u64) {
        self.0.store(count, Ordering::Release);
    }

    /// Spins until the count is at least `count`, and returns it. A pause would add to the latency.
    pub(crate) fn reach(&self, count: u64) -> u64 {
        loop {
            let seen = self.0.load(Ordering::Acquire);
            if seen >= count {
                return seen;
            }
        }
    }
}

/// Has each side take its step, with numbers from 1, and returns the steps a second in each batch.
/// A batch ends when both sides have finished it.
pub(crate) fn time(
    batches: &[u64],
    client: impl FnMut(u64) -> Result<()>,
    server: impl FnMut(u64) -> Result<()> + Send,
) -> Result<Vec<f64>> {
    let barriers = <[Counter; 2]>::default();
    // The other thread would spin for ever, so an error ends the process.
    let or_exit = |result: Result<Vec<f64>>| {
        result.unwrap_or_else(|error| {
            eprintln!("marks: {error:#}");
            process::exit(1)
        })
    };
    thread::scope(|scope| {
        let serve = || or_exit(side(0, &barriers, batches, server));
        thread::Builder::new().spawn_scoped(scope, serve).context("cannot start a thread")?;
        Ok(or_exit(side(1, &barriers, batches, client)))
    })
}

fn side(
    cpu: usize,
    barriers: &[Counter; 2],
    batches: &[u64],
    mut step: impl FnMut(u64) -> Result<()>,
) -> Result<Vec<f64>> {
    let mut cpus = CpuSet::new();
    cpus.set(cpu);
    sched_setaffinity(None, &cpus).with_context(|| format!("cannot run on CPU {cpu}"))?;
    let meet = |number| {
        barriers[cpu].publish(number);
        barriers[1 - cpu].reach(number);
    };
    let (mut next, mut rates) = (1, Vec::with_capacity(batches.len()));
    meet(next);
    for &count in batches {
        let start = Instant::now();
        for number in next..next + count {
            step(number)?;
        }
        next += count;
        meet(next);
        rates.push(count as f64 / start.elapsed().as_secs_f64());
    }
    Ok(rates)
}
