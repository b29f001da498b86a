//! This host's CPUs and memory.

use std::fs;

use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The CPUs that this thread may run on.
pub(crate) fn allowed_cpus() -> Result<Vec<usize>> {
    let set = sched_getaffinity(None).context("cannot read the CPU affinity")?;
    Ok((0..CpuSet::MAX_CPU).filter(|cpu| set.is_set(*cpu)).collect())
}

/// Confines this thread, and those that it starts, to `cpus` unless that is empty.
pub(crate) fn pin(cpus: &[usize]) -> Result<()> {
    if cpus.is_empty() {
        return Ok(());
    }
    let allowed = allowed_cpus()?;
    let problem = || format!("-c: cannot run on CPUs {cpus:?}; this process has {allowed:?}");
    let mut set = CpuSet::new();
    for &cpu in cpus {
        ensure!(cpu < CpuSet::MAX_CPU, problem());
        set.set(cpu);
    }
    sched_setaffinity(None, &set).with_context(problem)
}

/// Fails unless there is room for `count` buffers of `size` bytes. The allocator alone would agree
/// to more, and the kernel would then kill the process for touching it.
pub(crate) fn ensure_memory(count: usize, size: usize) -> Result<()> {
    let needed = count as u128 * size as u128;
    let available = [free_memory(), container_limit()].into_iter().flatten().min();
    let available = available.unwrap_or(isize::MAX as u128);
    ensure!(
        needed <= available,
        "not enough memory for {count} x {size} bytes of buffers, with {} MiB available; lower -s{}",
        available >> 20,
        if count > 2 { " or -O" } else { "" },
    );
    Ok(())
}

fn free_memory() -> Option<u128> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    let kib = text.split_once("MemAvailable:")?.1.split_whitespace().next()?;
    Some(kib.parse::<u128>().ok()? << 10)
}

fn container_limit() -> Option<u128> {
    fs::read_to_string("/sys/fs/cgroup/memory.max").ok()?.trim().parse().ok()
}
