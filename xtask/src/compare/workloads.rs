//! One C program, `programs/workloads.c`, on our libucp and on its rivals.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::cases::{Case, KIB, MIB, Transport, case};
use super::local::{self, Bench};
use super::stats::{Round, Second};
use super::{Programs, Report, drop_in, table};
use crate::{cargo, mpi, process};

const fn shm(test: &'static str, size: usize, messages: u64, target: f64) -> Case {
    case(Transport::Shm, test, size, messages, target, None)
}

const fn tcp(test: &'static str, size: usize, messages: u64) -> Case {
    case(Transport::Tcp, test, size, messages, 1.0, None)
}

#[rustfmt::skip]
pub(super) const ON_UCP: &[Case] = &[
    shm("touched_lat", 8,        200_000, 1.0),
    shm("touched_lat", 64 * KIB, 4_000,   1.0),
    shm("touched_lat", MIB,      300,     1.0),
    shm("touched_bw",  8,        800_000, 1.0),
    shm("touched_bw",  4 * KIB,  80_000,  1.0),
    shm("touched_bw",  MIB,      300,     1.0),
    shm("both_ways",   8,        800_000, 1.0),
    shm("both_ways",   64 * KIB, 4_000,   1.0),
    shm("both_ways",   MIB,      300,     1.0),
    shm("computing",   64 * KIB, 250,     1.0),
    shm("computing",   MIB,      200,     1.0),
    shm("unexpected",  8,        500_000, 1.0),
    shm("unexpected",  64 * KIB, 3_000,   1.0),
    shm("unexpected",  MIB,      200,     1.0),
    shm("crowded",     8,        200_000, 1.0),
    shm("crowded",     64 * KIB, 5_000,   1.0),
    tcp("touched_lat", MIB,      60),
    tcp("touched_bw",  MIB,      80),
    tcp("both_ways",   MIB,      80),
    tcp("computing",   MIB,      60),
    tcp("unexpected",  4 * KIB,  10_000),
    tcp("crowded",     4 * KIB,  10_000),
];

#[rustfmt::skip]
pub(super) const ON_MPI: &[Case] = &[
    shm("plain_lat",   8,   400_000,   1.0),
    shm("plain_bw",    8,   1_500_000, 1.3),
    shm("plain_bw",    MIB, 1_000,     1.8),
    shm("touched_lat", MIB, 400,       1.3),
];

const ON_UCX: [(&str, &str); 4] = [
    ("OMPI_MCA_pml", "ucx"),
    ("OMPI_MCA_btl", "self"),
    ("OMPI_MCA_opal_common_ucx_tls", "any"),
    ("OMPI_MCA_opal_common_ucx_devices", "any"),
];
const ON_ITS_OWN: [(&str, &str); 2] = [("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,sm")];

pub(super) fn compare_on_ucp(
    programs: &Programs,
    cases: &[Case],
    pairs: u32,
    out: &Path,
) -> Result<Report> {
    let prefix = programs.ucx.ancestors().nth(2).context("UCX's tool is in no installation")?;
    let (library, lib) = (our_library()?, prefix.join("lib"));
    let mut cc = Command::new("cc");
    cc.arg("-isystem").arg(prefix.join("include")).arg("-L").arg(&lib);
    cc.arg(format!("-Wl,-rpath,{}", lib.display()));
    let program = compile(&mut cc, "ucp", &["-lucp", "-lpthread"], out)?;

    let round = |bench: &Bench, case: &Case, reversed| {
        let run = |settings: &[(&str, &str)]| rate(&mut Command::new(&program), case, settings);
        let (selection, ranks) =
            (case.transport.selection(), if case.test == "crowded" { 8 } else { 2 });
        let ours = || drop_in::preloaded(&library, case, ranks, run);
        let tuned = || run(&[selection, case.transport.tuning()].concat());
        let ([ours, default, tuned], probes) =
            bench.measure([&ours, &|| run(selection), &tuned], reversed)?;
        Ok(Round { probes, ours, default, tuned, mark: None })
    };
    let (results, outcome) = local::gather(cases, pairs, round)?;
    Ok((table::render(&results, Second::Tuned), outcome))
}

pub(super) fn compare_on_mpi(cases: &[Case], pairs: u32, out: &Path) -> Result<Report> {
    let bin = mpi::open_mpi_5(&cargo::workspace()?.target_directory)?.join("bin");
    let library = our_library()?;
    let program = compile(Command::new(bin.join("mpicc")).env("OMPI_CC", "cc"), "mpi", &[], out)?;

    let round = |bench: &Bench, case: &Case, reversed| {
        let run = |settings: &[(&str, &str)]| {
            let mut mpirun = Command::new(bin.join("mpirun"));
            mpirun.args(["--allow-run-as-root", "-n", "2", "--bind-to", "core"]).arg(&program);
            rate(&mut mpirun, case, settings)
        };
        let ours = || drop_in::preloaded(&library, case, 2, |ours| run(&[ours, &ON_UCX].concat()));
        let ([ours, default, tuned], probes) =
            bench.measure([&ours, &|| run(&ON_UCX), &|| run(&ON_ITS_OWN)], reversed)?;
        Ok(Round { probes, ours, default, tuned, mark: None })
    };
    let (results, outcome) = local::gather(cases, pairs, round)?;
    Ok((table::render(&results, Second::Ob1), outcome))
}

fn our_library() -> Result<String> {
    drop_in::locate(&cargo::build_release_library("ucx-capi")?)
}

/// Builds the workloads over one of their two back ends.
fn compile(
    compiler: &mut Command,
    back_end: &str,
    libraries: &[&str],
    out: &Path,
) -> Result<PathBuf> {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/compare/programs");
    let program = out.join(format!("workloads-{back_end}"));
    compiler.args(["-O3", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program);
    compiler.args([sources.join("workloads.c"), sources.join(format!("{back_end}.c"))]);
    process::run(compiler.args(libraries)).map(|_| program)
}

/// Completes and runs a command that prints `rate N`.
pub(super) fn rate(command: &mut Command, case: &Case, settings: &[(&str, &str)]) -> Result<f64> {
    process::forget_variables(command, &["UCX_", "OMPI_", "LD_"]);
    command.env("UCX_NET_DEVICES", "lo").envs(settings.iter().copied());
    command.args([case.test, &case.size.to_string(), &case.iterations.to_string()]);
    let output = process::run(command)?;
    let rate = output.lines().find_map(|line| line.strip_prefix("rate ")?.parse().ok());
    rate.with_context(|| format!("the program printed no rate:\n{output}"))
}
