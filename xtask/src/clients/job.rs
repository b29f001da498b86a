//! The programs that run under Debian's MPI libraries, and how each shows that it passed.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::bench::{self, Bench, Site};
use super::cases::Transport;
use super::launcher::Mpi;
use super::usage::Expected;
use crate::packages;
use crate::process::Process;

/// Five checked round trips at each size.
const NETPIPE: [&str; 5] = ["-i", "-n", "5", "-u", "4194304"];
/// The last size that NetPIPE takes below that bound.
const NETPIPE_LARGEST: u64 = (3 << 20) + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Program {
    NetPipe,
    PointToPoint,
    Collective,
    OneSided,
    PingPong,
    Cuts,
}

impl fmt::Display for Program {
    /// All but NetPIPE's is that of a file in `ucx-capi/clients`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NetPipe => "netpipe",
            Self::PointToPoint => "point_to_point",
            Self::Collective => "collective",
            Self::OneSided => "one_sided",
            Self::PingPong => "ping_pong",
            Self::Cuts => "cuts",
        })
    }
}

impl Program {
    /// Its command line, once it has been compiled.
    pub(super) fn words(self, bench: &Bench, mpi: Mpi) -> Result<Vec<PathBuf>> {
        packages::require_debian(mpi.packages())?;
        if self == Self::NetPipe {
            return Ok([mpi.netpipe()].into_iter().chain(NETPIPE).map(PathBuf::from).collect());
        }
        let mut compiler = Command::new(mpi.compiler());
        compiler.args(["-Wall", "-Wextra", "-Werror"]);
        compiler.arg(bench::source(&format!("clients/{self}.c")));
        Ok(vec![bench.compile(&format!("{mpi}-{self}"), &mut compiler)?])
    }

    /// Checks what a job that succeeded has printed, and the usage log of each of its hosts.
    pub(super) fn verify(
        self,
        output: &str,
        logs: &[String],
        ranks: usize,
        transport: Transport,
    ) -> Result<()> {
        let bytes = match self {
            Self::NetPipe => netpipe_bytes(output),
            _ => checked_bytes(output, ranks),
        };
        let bytes = bytes.with_context(|| format!("the job printed:\n{output}"))?;
        // Users would see these, although the job succeeds.
        let lower = output.to_lowercase();
        let complains = ["warn", "error"].iter().any(|word| lower.contains(word));
        ensure!(!complains, "the job complained:\n{output}");
        Expected::new(ranks, bytes, transport).check(logs)
    }
}

/// A job on this host.
pub(super) fn run(
    bench: &Bench,
    mpi: Mpi,
    program: Program,
    ranks: usize,
    transport: Transport,
) -> Result<()> {
    let site = bench.site(transport)?;
    let mut command = site.ucx_run();
    mpi.launch(&mut command, ranks);
    command.args(program.words(bench, mpi)?);
    finish(&mut command, &site, program, ranks, transport)
}

/// A job whose ranks find all three libraries by `LD_LIBRARY_PATH` alone.
pub(super) fn run_without_preload(bench: &Bench, mpi: Mpi, transport: Transport) -> Result<()> {
    let (site, program) = (bench.site(transport)?, Program::Collective);
    let mut command = site.ucx_run();
    mpi.launch(&mut command, 2);
    command.args(["env", "-u", "LD_PRELOAD"]).args(program.words(bench, mpi)?);
    finish(&mut command, &site, program, 2, transport)
}

/// Runs a job whose ranks all write to the log of `site`.
pub(super) fn finish(
    command: &mut Command,
    site: &Site,
    program: Program,
    ranks: usize,
    transport: Transport,
) -> Result<()> {
    let output = Process::start(command)?.finish_with_errors()?.concat();
    program.verify(&output, &[site.log()?], ranks, transport)
}

/// Checks a run of [`Program::Cuts`], which must have given up each of these paths.
pub(super) fn verify_cuts(output: &str, ranks: usize, paths: &[&str]) -> Result<()> {
    checked_bytes(output, ranks).with_context(|| format!("the job printed:\n{output}"))?;
    let has_warned = |path: &&str| output.contains(&format!("does without {path}"));
    ensure!(
        paths.iter().all(has_warned) && !output.contains("ERROR"),
        "the job printed:\n{output}"
    );
    Ok(())
}

/// The sum of the line that each rank of one of our programs prints last.
fn checked_bytes(output: &str, ranks: usize) -> Result<u64> {
    let count = |line: &str| line.strip_prefix("checked ")?.strip_suffix(" bytes")?.parse().ok();
    let counts: Vec<u64> = output.lines().filter_map(count).collect();
    ensure!(counts.len() == ranks, "{} of {ranks} ranks finished", counts.len());
    Ok(counts.iter().sum())
}

/// What NetPIPE sent both ways, from rows like `3: 13 bytes 5 times --> Integrity check passed`.
fn netpipe_bytes(output: &str) -> Result<u64> {
    let (mut total, mut largest) = (0, 0);
    for line in output.lines().filter(|line| line.contains("-->")) {
        ensure!(line.ends_with("Integrity check passed"), "a check did not pass");
        let mut numbers = line.split_whitespace().filter_map(|word| word.parse::<u64>().ok());
        let (size, times) = numbers.next().zip(numbers.next()).context("a row has no size")?;
        total += 2 * size * times;
        largest = size;
    }
    ensure!(largest == NETPIPE_LARGEST, "NetPIPE stopped at {largest} bytes");
    Ok(total)
}

#[cfg(test)]
mod tests;
