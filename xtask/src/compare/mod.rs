//! `cargo xtask compare`: this stack beside UCX.
//!
//! The speed of a machine drifts. So figures are compared only within a *round*, which runs every
//! contender once. All figures are held as messages a second.

mod cases;
mod chart;
mod drop_in;
mod guests;
mod local;
mod perftest;
mod stats;
mod sweep;
mod table;
mod threads;
mod workloads;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::cases::{CASES, Case, Transport};
use crate::{cargo, ucx};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Only this suite; may be repeated [default: all; with --libucp or guests, tools]
    #[arg(long)]
    suite: Vec<Suite>,

    /// Only the cases on this transport. Those on rc and ud run in QEMU guests, and only if named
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

    /// For the tools: measure this build of our libucp, preloaded into UCX's own tool (shm and tcp only)
    #[arg(long, value_name = "FILE")]
    libucp: Option<PathBuf>,

    /// Where to write the tables and the charts [default: target/compare]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Suite {
    /// Every test of ucx-perftest beside that of ucx_perftest
    Tools,
    /// The same for tags and active messages from 1 B to 64 MiB, with charts
    Sweep,
    /// A C program that works as programs do, on our libucp and on UCX
    Programs,
    /// That program through Open MPI 5, also on Open MPI's own shared memory
    Mpi,
    /// Threads, tokio and library-allocated buffers
    Threads,
}

impl Suite {
    fn cases(self) -> Vec<Case> {
        match self {
            Self::Tools => CASES.to_vec(),
            Self::Sweep => sweep::cases(),
            Self::Programs => workloads::ON_UCP.to_vec(),
            Self::Mpi => workloads::ON_MPI.to_vec(),
            Self::Threads => threads::CASES.to_vec(),
        }
    }
}

/// The tables of the rounds that have ended, and why the others did not run.
type Report = (String, Result<()>);

pub(crate) fn run(options: &Options) -> Result<()> {
    let plan = select(options)?;
    let cpus = std::thread::available_parallelism()?.get();
    ensure!(cpus >= 2, "the comparison needs two CPUs, and this process has one");
    ensure!(
        !options.in_guests() || options.libucp.is_none(),
        "--libucp has only the shm and tcp cases"
    );
    let library = options.libucp.as_deref().map(drop_in::locate).transpose()?;
    let ucx = ucx::find(options.ucx.as_deref())?;
    println!("UCX {} ({})\n", ucx::version(&ucx), ucx.display());
    let programs = Programs { ours: cargo::build_release("ucx-tools", "ucx-perftest")?, ucx };
    let out = match &options.out {
        Some(out) => std::path::absolute(out)?,
        None => cargo::workspace()?.target_directory.join("compare"),
    };
    fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;

    let pairs = options.pairs;
    for (suite, cases) in plan {
        let (tables, outcome) = match (suite, &library) {
            (Suite::Tools, Some(library)) => drop_in::compare(&programs, library, &cases, pairs),
            (Suite::Tools, None) if options.in_guests() => {
                Ok(guests::compare(&programs, &cases, pairs))
            }
            (Suite::Tools, None) => local::compare(&programs, &cases, pairs),
            (Suite::Sweep, _) => sweep::compare(&programs, &cases, pairs, &out),
            (Suite::Programs, _) => workloads::compare_on_ucp(&programs, &cases, pairs, &out),
            (Suite::Mpi, _) => workloads::compare_on_mpi(&cases, pairs, &out),
            (Suite::Threads, _) => threads::compare(&programs, &cases, pairs),
        }?;
        publish(suite, &tables, &out)?;
        outcome?;
    }
    Ok(())
}

fn publish(suite: Suite, tables: &str, out: &Path) -> Result<()> {
    let (text, name) =
        (format!("## {suite:?}\n\n{tables}"), format!("{suite:?}.md").to_lowercase());
    println!("{text}");
    fs::write(out.join(&name), text)
        .with_context(|| format!("cannot write {name} in {}", out.display()))
}

/// Adds `pairs` rounds to each case. `measure` is told to reverse its order in every other one.
///
/// Each case's rounds are spread over the whole time, so that all see the same changes.
fn alternate<R>(
    results: &mut [(Case, Vec<R>)],
    pairs: u32,
    mut measure: impl FnMut(&Case, bool) -> Result<R>,
    progress: fn(&Case, &R) -> String,
) -> Result<()> {
    for number in 1..=pairs {
        for (case, rounds) in &mut *results {
            let round = measure(case, number % 2 == 0).with_context(|| case.name())?;
            eprintln!("[{number}/{pairs}] {}", progress(case, &round));
            rounds.push(round);
        }
    }
    Ok(())
}

impl Options {
    fn in_guests(&self) -> bool {
        self.transport.is_some_and(Transport::needs_guests)
    }

    fn wants(&self, case: &Case) -> bool {
        self.transport.map_or(!case.transport.needs_guests(), |named| named == case.transport)
            && (self.case.is_empty() || self.case.iter().any(|part| case.name().contains(part)))
    }
}

/// The suites that have cases to run, with those.
fn select(options: &Options) -> Result<Vec<(Suite, Vec<Case>)>> {
    let suites = match &options.suite[..] {
        [] if options.libucp.is_some() => &[Suite::Tools],
        [] => Suite::value_variants(),
        named => named,
    };
    let mut plan: Vec<_> = suites.iter().map(|&suite| (suite, suite.cases())).collect();
    let names: Vec<String> = plan.iter().flat_map(|(_, cases)| cases).map(Case::name).collect();
    plan.retain_mut(|(_, cases)| {
        cases.retain(|case| options.wants(case));
        !cases.is_empty()
    });
    ensure!(
        !plan.is_empty(),
        "no case matches (rc and ud need --transport); the cases are:\n  {}",
        names.join("\n  ")
    );
    Ok(plan)
}

struct Programs {
    ours: PathBuf,
    ucx: PathBuf,
}
