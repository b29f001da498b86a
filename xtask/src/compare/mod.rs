//! `cargo xtask compare`: our `ucx-perftest` beside UCX's `ucx_perftest`.
//!
//! The speed of a machine drifts. So figures are compared only within a *round*, which runs every
//! contender once. All figures are held as messages a second.

mod cases;
mod drop_in;
mod guests;
mod local;
mod perftest;
mod stats;
mod table;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::cases::{CASES, Case, Transport};
use crate::{cargo, ucx};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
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

    /// Measure this build of our libucp instead, preloaded into UCX's own tool (shm and tcp only)
    #[arg(long, value_name = "FILE")]
    libucp: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let cases = select(options)?;
    let cpus = std::thread::available_parallelism()?.get();
    ensure!(cpus >= 2, "the comparison needs two CPUs, and this process has one");
    let in_guests = options.transport.is_some_and(Transport::needs_guests);
    ensure!(!in_guests || options.libucp.is_none(), "--libucp has only the shm and tcp cases");
    let library = options.libucp.as_deref().map(drop_in::locate).transpose()?;
    let ucx = ucx::find(options.ucx.as_deref())?;
    println!("UCX {} ({})\n", ucx::version(&ucx), ucx.display());
    let ours = cargo::build_release("ucx-tools", "ucx-perftest")?;
    let programs = Programs { ours, ucx };
    match library {
        Some(library) => drop_in::compare(&programs, &library, &cases, options.pairs),
        None if in_guests => guests::compare(&programs, &cases, options.pairs),
        None => local::compare(&programs, &cases, options.pairs),
    }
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

fn select(options: &Options) -> Result<Vec<Case>> {
    let wanted = |case: &Case| {
        options.transport.map_or(!case.transport.needs_guests(), |named| named == case.transport)
            && (options.case.is_empty()
                || options.case.iter().any(|part| case.name().contains(part)))
    };
    let cases: Vec<Case> = CASES.iter().copied().filter(wanted).collect();
    let names: Vec<String> = CASES.iter().map(Case::name).collect();
    ensure!(
        !cases.is_empty(),
        "no case matches (rc and ud need --transport); the cases are:\n  {}",
        names.join("\n  ")
    );
    Ok(cases)
}

struct Programs {
    ours: PathBuf,
    ucx: PathBuf,
}
