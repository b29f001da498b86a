//! `cargo xtask compare`: our `ucx-perftest` beside UCX's `ucx_perftest`.
//!
//! The speed of a machine drifts, and a hypervisor may move its CPUs between sharing a cache and
//! not. So figures are compared only within a *round*, which runs every contender once, each between two
//! probes of where the CPUs are. All figures are held as messages a second.

mod cases;
mod perftest;
mod process;
mod stats;
mod table;
mod ucx;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::cases::{CASES, Case, Transport};
use self::process::Process;
use self::stats::Round;
use crate::cargo;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Only the cases on this transport
    #[arg(long)]
    transport: Option<Transport>,

    /// Only the cases whose names contain this, such as "tag_bw 1 MiB"; may be repeated
    #[arg(long, value_name = "SUBSTRING")]
    case: Vec<String>,

    /// How many rounds of each case to run
    #[arg(long, value_name = "N", default_value_t = 9, value_parser = clap::value_parser!(u32).range(1..))]
    pairs: u32,

    /// Where UCX is installed [default: $UCX_DIR, else on PATH, else installed from conda-forge]
    #[arg(long, value_name = "DIR")]
    ucx: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let mut results: Vec<_> = select(options)?.into_iter().map(|case| (case, Vec::new())).collect();
    let cpus = std::thread::available_parallelism()?.get();
    ensure!(cpus >= 2, "the comparison needs two CPUs, and this process has one");
    let ucx = ucx::find(options.ucx.as_deref())?;
    println!("UCX {} ({})\n", ucx::version(&ucx), ucx.display());
    let ours = cargo::build_release("ucx-tools", "ucx-perftest")?;
    let programs = Programs { ours, ucx, marks: cargo::build_release("xtask", "marks")? };

    // Each case's rounds are spread over the whole time, so that each may see both placements.
    let outcome = (1..=options.pairs).try_for_each(|number| {
        results.iter_mut().try_for_each(|(case, rounds)| {
            let round = programs.round(case, number % 2 == 0).with_context(|| case.name())?;
            eprintln!("[{number}/{}] {}", options.pairs, table::progress(case, &round));
            rounds.push(round);
            Ok(())
        })
    });
    print!("{}", table::render(&results));
    outcome
}

fn select(options: &Options) -> Result<Vec<Case>> {
    let wanted = |case: &Case| {
        options.transport.is_none_or(|transport| transport == case.transport)
            && (options.case.is_empty()
                || options.case.iter().any(|part| case.name().contains(part)))
    };
    let cases: Vec<Case> = CASES.iter().copied().filter(wanted).collect();
    let names: Vec<String> = CASES.iter().map(Case::name).collect();
    ensure!(!cases.is_empty(), "no case matches; the cases are:\n  {}", names.join("\n  "));
    Ok(cases)
}

struct Programs {
    ours: PathBuf,
    ucx: PathBuf,
    marks: PathBuf,
}

impl Programs {
    fn round(&self, case: &Case, reversed: bool) -> Result<Round> {
        let mut probes = vec![self.probe()?];
        let (mut ours, mut default, mut tuned) = (0.0, 0.0, 0.0);
        let mut runs = [
            (&mut ours, &self.ours, &[][..]),
            (&mut default, &self.ucx, &[]),
            (&mut tuned, &self.ucx, case.transport.tuning()),
        ];
        if reversed {
            runs.reverse();
        }
        for (rate, program, settings) in runs {
            *rate = perftest::run(program, case, settings)?;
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
        let output = Process::start(Command::new(&self.marks).args(args))?.finish()?;
        output.trim().parse().with_context(|| format!("marks printed {output:?}, not a rate"))
    }
}
