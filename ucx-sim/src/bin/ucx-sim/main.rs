//! Runs simulated jobs from the command line.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod heap;

use std::panic::catch_unwind;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{fs, thread};

use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use ucx_sim::{Report, Scenario, Transport, Workload};

/// A run of seeds stops after so many have failed.
const MAX_FAILURES: u64 = 20;

/// Runs a whole job on the software RDMA device and a virtual clock, and checks it.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask sim")]
struct Options {
    /// The transport [default: chosen by the seed]
    #[arg(long)]
    transport: Option<Transport>,
    /// How many ranks [default: 2 to 8, chosen by the seed]
    #[arg(long, value_parser = clap::value_parser!(u16).range(2..))]
    ranks: Option<u16>,
    /// How many ports each host has [default: 1 with --ranks, and otherwise 1 to 3, chosen by the seed]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=8))]
    ports: Option<u8>,
    /// The seed, or the first of them
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Run this many consecutive seeds, and print only failures and a summary
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    seeds: Option<u64>,
    /// Add loss, outages, device errors and ranks that die, as the seed chooses
    #[arg(long)]
    faults: bool,
    /// Run this workload after the all-to-all [default: some, chosen by the seed, with up to 16 ranks]
    #[arg(long)]
    workload: Option<Workload>,
}

impl Options {
    fn scenario(&self, offset: u64) -> Scenario {
        let mut scenario = Scenario::small(self.seed.wrapping_add(offset)).with_faults(self.faults);
        scenario.transport = self.transport.unwrap_or(scenario.transport);
        scenario.ranks = self.ranks.map_or(scenario.ranks, usize::from);
        scenario.ports = self.ports.or(self.ranks.and(Some(1))).map_or(scenario.ports, usize::from);
        scenario.workload = self.workload;
        scenario
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    // If this fails and the limit is too low, opening a rank says so.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let watchdog = watchdog();
    let passed = match options.seeds {
        Some(count) => run_many(&options, count, &watchdog),
        None => run_one(options.scenario(0), &watchdog),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run_one(scenario: Scenario, watchdog: &SyncSender<Scenario>) -> bool {
    let Some(report) = run(scenario, watchdog) else { return false };
    println!("scenario     {scenario}\n{report}");
    if let Some(kib) = peak_resident_kib() {
        println!("peak RSS     {} MiB", kib >> 10);
    }
    true
}

fn run_many(options: &Options, count: u64, watchdog: &SyncSender<Scenario>) -> bool {
    let (start, mut digest) = (Instant::now(), 0_u64);
    let (mut passed, mut failed, mut successes, mut errors) = (0, 0, 0, 0);
    while passed + failed < count && failed < MAX_FAILURES {
        match run(options.scenario(passed + failed), watchdog) {
            Some(report) => {
                (passed, digest) = (passed + 1, digest.rotate_left(1) ^ report.digest);
                (successes, errors) = (successes + report.successes, errors + report.errors);
            }
            None => failed += 1,
        }
    }
    println!("seeds        {passed} passed, {failed} failed\ndigest       {digest:016x}");
    println!("operations   {successes} succeeded, {errors} failed");
    println!("total        {:.2?} wall", start.elapsed());
    failed == 0
}

/// Prints why, if the run fails.
fn run(scenario: Scenario, watchdog: &SyncSender<Scenario>) -> Option<Report> {
    let _ = watchdog.send(scenario);
    let outcome = catch_unwind(|| {
        let before = heap::live();
        let report = scenario.run_metered(heap::live)?;
        // The lists of faults and workloads are all that a report has on the heap.
        let faults = &report.faults;
        let own = faults.capacity() * size_of::<String>()
            + report.workloads.capacity() * size_of::<Workload>()
            + faults.iter().map(String::capacity).sum::<usize>();
        Ok::<_, ucx_sim::Failure>((heap::live().wrapping_sub(before + own), report))
    });
    match outcome {
        Ok(Ok((0, report))) => return Some(report),
        Ok(Ok((left, _))) => complain(scenario, &format!("{left} bytes of the heap are leaked")),
        Ok(Err(failure)) => eprintln!("{failure}"),
        Err(_) => complain(scenario, "the run has panicked"),
    }
    None
}

fn complain(scenario: Scenario, what: &str) {
    eprintln!("seed {}: {what}\n  replay: cargo xtask sim {scenario}", scenario.seed);
}

/// Ends the process if a run takes far too long: a call that never returns escapes the virtual clock.
/// Each run is to be announced through the result.
fn watchdog() -> SyncSender<Scenario> {
    let (sender, runs) = mpsc::sync_channel::<Scenario>(1);
    thread::spawn(move || {
        let Ok(mut scenario) = runs.recv() else { return };
        loop {
            let limit = Duration::from_millis(60_000 + 2 * scenario.ranks.pow(2) as u64);
            match runs.recv_timeout(limit) {
                Ok(next) => scenario = next,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    complain(scenario, &format!("the run is stuck after {limit:?} of real time"));
                    std::process::exit(1);
                }
            }
        }
    });
    sender
}

fn peak_resident_kib() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    line.split_whitespace().next()?.parse().ok()
}
