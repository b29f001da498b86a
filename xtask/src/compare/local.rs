//! The cases whose two sides run on this machine.
//!
//! A hypervisor may move the CPUs between sharing a cache and not. So each contender runs between
//! two probes of where the CPUs are.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::cases::Case;
use super::stats::{Round, Second};
use super::{Programs, Report, alternate, perftest, table};
use crate::{cargo, process};

/// Each case with its rounds.
pub(super) type Results = Vec<(Case, Vec<Round>)>;

pub(super) fn compare(programs: &Programs, cases: &[Case], pairs: u32) -> Result<Report> {
    let (results, outcome) =
        gather(cases, pairs, |bench, case, reversed| round(bench, programs, case, reversed))?;
    Ok((table::render(&results, Second::Tuned), outcome))
}

/// The rounds that have ended, and why the others did not run.
pub(super) fn gather(
    cases: &[Case],
    pairs: u32,
    round: impl Fn(&Bench, &Case, bool) -> Result<Round>,
) -> Result<(Results, Result<()>)> {
    let bench = Bench::new()?;
    let mut results: Results = cases.iter().map(|&case| (case, Vec::new())).collect();
    let measure = |case: &Case, reversed| round(&bench, case, reversed);
    let outcome = alternate(&mut results, pairs, measure, table::progress);
    Ok((results, outcome))
}

/// A round of the two tools.
pub(super) fn round(
    bench: &Bench,
    programs: &Programs,
    case: &Case,
    reversed: bool,
) -> Result<Round> {
    let transport = case.transport;
    let tuning = [transport.ucx_selection(), transport.tuning()].concat();
    let ours = || perftest::run(&programs.ours, &[], case, transport.selection());
    let default = || perftest::run(&programs.ucx, &[], case, transport.ucx_selection());
    let tuned = || perftest::run(&programs.ucx, &[], case, &tuning);
    let ([ours, default, tuned], probes) = bench.measure([&ours, &default, &tuned], reversed)?;
    Ok(Round { probes, ours, default, tuned, mark: bench.mark_of(case)? })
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

    /// The case's rate with no library, if it has such a mark.
    pub(super) fn mark_of(&self, case: &Case) -> Result<Option<f64>> {
        let (size, iterations) = (case.size.to_string(), case.iterations.to_string());
        case.mark.map(|mark| self.mark(&[mark, "-s", &size, "-n", &iterations])).transpose()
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
