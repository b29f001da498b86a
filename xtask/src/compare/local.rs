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
    let bench = Bench { programs, marks: cargo::build_release("xtask", "marks")? };
    let mut results: Vec<_> = cases.iter().map(|&case| (case, Vec::new())).collect();
    let measure = |case: &Case, reversed| bench.round(case, reversed);
    let outcome = alternate(&mut results, pairs, measure, table::progress);
    print!("{}", table::render(&results));
    outcome
}

struct Bench<'a> {
    programs: &'a Programs,
    marks: PathBuf,
}

impl Bench<'_> {
    fn round(&self, case: &Case, reversed: bool) -> Result<Round> {
        let mut probes = vec![self.probe()?];
        let (mut ours, mut default, mut tuned) = (0.0, 0.0, 0.0);
        let (programs, transport) = (self.programs, case.transport);
        let mut runs = [
            (&mut ours, &programs.ours, transport.selection().to_vec()),
            (&mut default, &programs.ucx, transport.ucx_selection().to_vec()),
            (&mut tuned, &programs.ucx, [transport.ucx_selection(), transport.tuning()].concat()),
        ];
        if reversed {
            runs.reverse();
        }
        for (rate, program, settings) in runs {
            *rate = perftest::run(program, case, &settings)?;
            probes.push(self.probe()?);
        }
        let (size, iterations) = (case.size.to_string(), case.iterations.to_string());
        let mark = case.mark.map(|mark| self.mark(&[mark, "-s", &size, "-n", &iterations]));
        let mark = mark.transpose()?;
        probes.sort_by(f64::total_cmp);
        Ok(Round { probes: [probes[0], probes[3]], ours, default, tuned, mark })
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
