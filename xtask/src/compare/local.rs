//! The cases whose two sides run on this machine.
//!
//! A hypervisor may move the CPUs between sharing a cache and not. So each contender runs between
//! two probes of where the CPUs are.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::cases::Case;
use super::stats::Round;
use super::{Programs, alternate, perftest, table};
use crate::{cargo, process};

pub(super) fn compare(programs: &Programs, cases: &[Case], pairs: u32) -> Result<()> {
    let bench = Bench::new()?;
    let mut results: Vec<_> = cases.iter().map(|&case| (case, Vec::new())).collect();
    let measure = |case: &Case, reversed| round(&bench, programs, case, reversed);
    let outcome = alternate(&mut results, pairs, measure, table::progress);
    print!("{}", table::render(&results));
    outcome
}

fn round(bench: &Bench, programs: &Programs, case: &Case, reversed: bool) -> Result<Round> {
    let transport = case.transport;
    let tuning = [transport.ucx_selection(), transport.tuning()].concat();
    let ours = || perftest::run(&programs.ours, &[], case, transport.selection());
    let default = || perftest::run(&programs.ucx, &[], case, transport.ucx_selection());
    let tuned = || perftest::run(&programs.ucx, &[], case, &tuning);
    let ([ours, default, tuned], probes) = bench.measure([&ours, &default, &tuned], reversed)?;
    let (size, iterations) = (case.size.to_string(), case.iterations.to_string());
    let mark = case.mark.map(|mark| bench.mark(&[mark, "-s", &size, "-n", &iterations]));
    Ok(Round { probes, ours, default, tuned, mark: mark.transpose()? })
}

pub(super) struct Bench {
    marks: PathBuf,
}

impl Bench {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { marks: cargo::build_release("xtask", "marks")? })
    }

    /// Runs each contender between two probes. Returns their rates, and the least and the greatest
    /// probe.
    pub(super) fn measure(
        &self,
        contenders: [&dyn Fn() -> Result<f64>; 3],
        reversed: bool,
    ) -> Result<([f64; 3], [f64; 2])> {
        let (mut rates, mut probes) = ([0.0; 3], vec![self.probe()?]);
        for index in if reversed { [2, 1, 0] } else { [0, 1, 2] } {
            rates[index] = contenders[index]()?;
            probes.push(self.probe()?);
        }
        probes.sort_by(f64::total_cmp);
        Ok((rates, [probes[0], probes[3]]))
    }

    /// The latency of a bare ring between the two CPUs, in nanoseconds.
    fn probe(&self) -> Result<f64> {
        Ok(1e9 / self.mark(&["probe"])?)
    }

    fn mark(&self, args: &[&str]) -> Result<f64> {
        let output = process::run(Command::new(&self.marks).args(args))?;
        output.trim().parse().with_context(|| format!("marks printed {output:?}, not a rate"))
    }
}
