//! The tests that need a real verbs driver.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Cluster, Echo, Machine, script};
use crate::cargo::{self, TestBinary};

const CARD: &[&str] = &["--ignored", "card", "--skip", "card_dc"];
const SERIAL: &str = "--test-threads=1";
const LOSSY: Machine<'static> = Machine::Two { netem: Some("loss 2%") };

#[rustfmt::skip]
const SUITE: &[Row] = &[
    //  package       test target    libtest arguments        machine
    row("uct-ib-sim", "agreement",   &["--ignored"],          Machine::One),
    row("uct-ib-rc",  "conformance", CARD,                    Machine::One),
    row("uct-ib-ud",  "conformance", CARD,                    Machine::One),
    row("ucx-facade", "messages",    CARD,                    Machine::One),
    row("ucx-facade", "clients",     CARD,                    Machine::One),
    row("ucx-facade", "rdma",        CARD,                    Machine::One),
    row("ucx-facade", "regressions", CARD,                    Machine::One),
    row("ucx-facade", "faults",      CARD,                    Machine::One),
    row("ucx-facade", "allocation",  CARD,                    Machine::One),
    // Last, and one test at a time, because it takes the port down.
    row("uct-ib-verbs", "card",      &["--ignored", SERIAL],  Machine::One),
    row("ucx-facade", "rdma",        &["--ignored", SERIAL, "two_hosts"], LOSSY),
];

/// One run of a test binary. With two guests both run it, and `HOST` tells them apart.
struct Row {
    package: &'static str,
    test: &'static str,
    args: &'static [&'static str],
    machine: Machine<'static>,
}

const fn row(
    package: &'static str,
    test: &'static str,
    args: &'static [&'static str],
    machine: Machine<'static>,
) -> Row {
    Row { package, test, args, machine }
}

impl Row {
    fn name(&self) -> String {
        let words = [&[self.package, self.test], self.args].concat();
        format!("{} ({})", words.join(" "), self.machine)
    }

    /// Runs the binary from its package's folder, as Cargo does.
    fn script(&self, binaries: &[TestBinary]) -> Result<String> {
        let Self { package, test, .. } = *self;
        let binary = binaries.iter().find(|b| b.package == package && b.target == test);
        let binary = binary.with_context(|| format!("{package} has no test target {test}"))?;
        let mut command = Command::new(&binary.executable);
        command.current_dir(&binary.folder).env("CARGO_MANIFEST_DIR", &binary.folder);
        script(command.args(self.args))
    }
}

/// Runs the rows whose names contain any of `only`, or all, giving each `limit`.
pub(super) fn run(only: &[String], limit: Duration) -> Result<()> {
    let rows = select(only)?;
    let binaries = cargo::build_tests()?;
    let scripts = rows.iter().map(|row| row.script(&binaries)).collect::<Result<Vec<_>>>()?;

    let (mut report, mut failures) = (String::new(), 0);
    let mut booted: Option<(Machine<'_>, Cluster)> = None;
    for (row, script) in rows.iter().zip(scripts) {
        booted.take_if(|(machine, cluster)| *machine != row.machine || !cluster.is_running());
        let (_, cluster) = match &mut booted {
            Some(booted) => booted,
            None => booted.insert((row.machine, Cluster::boot(row.machine)?)),
        };
        println!("Running {}", row.name());
        let start = Instant::now();
        let outcome = cluster.run(&script, limit, Echo::Live).and_then(|outputs| {
            ensure!(outputs.iter().all(|output| ran_a_test(output)), "no test ran");
            Ok(())
        });
        let verdict = if outcome.is_ok() { "ok" } else { "FAILED" };
        report += &format!("{verdict:6} {:6.1} s  {}\n", start.elapsed().as_secs_f64(), row.name());
        if let Err(error) = outcome {
            eprintln!("{}: {error:#}", row.name());
            failures += 1;
        }
    }
    print!("\n{report}");
    ensure!(failures == 0, "{failures} of {} rows failed", rows.len());
    Ok(())
}

/// The rows of one machine come together, so that they share a boot.
fn select(only: &[String]) -> Result<Vec<&'static Row>> {
    let wanted = |row: &&Row| only.is_empty() || only.iter().any(|part| row.name().contains(part));
    let mut rows: Vec<&Row> = SUITE.iter().filter(wanted).collect();
    let names: Vec<String> = SUITE.iter().map(Row::name).collect();
    ensure!(!rows.is_empty(), "no row matches; the rows are:\n  {}", names.join("\n  "));
    rows.sort_by_key(|row| SUITE.iter().position(|first| first.machine == row.machine));
    Ok(rows)
}

/// Only the last summary counts, since a test may run its own binary as a child.
fn ran_a_test(output: &str) -> bool {
    let summary = output.lines().rev().find_map(|line| line.strip_prefix("test result: ok. "));
    let passed = summary.and_then(|rest| rest.split_once(" passed")?.0.parse::<u32>().ok());
    passed.is_some_and(|count| count > 0)
}

#[cfg(test)]
mod tests;
