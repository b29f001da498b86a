//! mpi4py's own point-to-point tests, under conda-forge's Open MPI 5.
//!
//! That build has an RPATH and imports internals of the UCX beside it, so our library is preloaded
//! among them. Each module runs on that UCX first, which decides the tests that must pass.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::bench::{self, Bench, Site};
use super::cases::Transport;
use super::launcher::OVERSUBSCRIBE;
use super::usage::Expected;
use crate::packages;
use crate::process::{self, Process};
use crate::scratch::Scratch;

pub(super) const MODULES: [&str; 5] =
    ["test_p2p_buf", "test_p2p_buf_matched", PARTITIONED, "test_p2p_obj", "test_p2p_obj_matched"];
/// After partitioned calls, Open MPI 5.0.11 counts a reference to a communicator that
/// `MPI_Finalize` has freed, on any UCX. That overwrites a link of malloc's free list, unless the
/// block is still in the thread's cache. So this module runs with a cache that never overflows.
const PARTITIONED: &str = "test_p2p_buf_part";
const VERSION: &str = "4.1.2";
const RANKS: usize = 2;
const TIMEOUT: Duration = Duration::from_secs(300);
/// The tests say no more of their traffic than that there is some. Every module sends this much.
const LEAST_BYTES: u64 = 1000;
/// Keeps the ranks' reports apart, and lets the job go on whatever their verdict.
const WRAPPER: &str = r#""$@" 2>"report$OMPI_COMM_WORLD_RANK" || [ $? = 1 ]"#;

pub(super) fn run(bench: &Bench, module: &str, transport: Transport) -> Result<()> {
    let prefix = bench.open_mpi_5.get(|| environment(&bench.target))?;
    let source = bench.mpi4py.get(|| source(&bench.target, &prefix))?;
    let suite = Suite { prefix, source, module };

    let site = bench.site(transport)?;
    let mut command = site.ucx_run();
    // The same settings, without our library. The shell hides the launcher, which would otherwise
    // be told to forward the missing variables. UCX's own library never yields.
    command.args(["env", "-u", "LD_PRELOAD", "-u", "LD_LIBRARY_PATH", "-u", "UCX_USAGE_LOG"]);
    command.args(["OMPI_MCA_mpi_yield_when_idle=1", "sh", "-c", r#"exec "$0"/bin/mpirun "$@""#]);
    let reference = suite.reports(command.arg(&suite.prefix), &site).context("on UCX itself")?;
    ensure!(site.log().is_err(), "the run on UCX itself used our library");

    let site = bench.site(transport)?;
    let ours = suite.reports(site.ucx_run().arg(suite.prefix.join("bin/mpirun")), &site)?;
    for (rank, (reference, ours)) in reference.iter().zip(&ours).enumerate() {
        let (wanted, passed) = (passes(reference), passes(ours));
        ensure!(!wanted.is_empty(), "no test passed on UCX itself:\n{reference}");
        let missing: Vec<_> = wanted.difference(&passed).collect();
        ensure!(missing.is_empty(), "rank {rank} did not pass {missing:?}:\n{ours}");
    }
    Expected::new(RANKS, LEAST_BYTES, transport).check(&[site.log()?])
}

struct Suite<'a> {
    prefix: PathBuf,
    source: PathBuf,
    module: &'a str,
}

impl Suite<'_> {
    /// Completes and runs the launcher's command, and returns what each rank reported.
    fn reports(&self, mpirun: &mut Command, site: &Site) -> Result<Vec<String>> {
        mpirun.args(OVERSUBSCRIBE).args(["-n", &RANKS.to_string(), "sh", "-c", WRAPPER, "sh"]);
        mpirun.arg(self.prefix.join("bin/python")).arg(self.source.join("test/main.py"));
        mpirun.args(["--no-builddir", "--verbose", self.module]);
        if self.module == PARTITIONED {
            mpirun.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=65535");
        }
        let outcome = Process::start(mpirun)?.within(TIMEOUT).finish();
        let read = |rank| fs::read_to_string(site.path().join(format!("report{rank}")));
        let reports: Vec<String> = (0..RANKS).map(|rank| read(rank).unwrap_or_default()).collect();
        if let Err(error) = outcome {
            let unfinished = reports.iter().flat_map(|r| r.lines()).filter(|l| !l.ends_with(" ok"));
            bail!("{error:#}{}", unfinished.collect::<Vec<_>>().join("\n"));
        }
        Ok(reports)
    }
}

/// The tests that passed, from lines like `testProbe (module.Class.testProbe) ... ok`.
fn passes(report: &str) -> BTreeSet<&str> {
    report.lines().filter_map(|line| line.strip_suffix(") ... ok")?.split('(').nth(1)).collect()
}

/// The environment with Open MPI 5 and mpi4py.
pub(crate) fn environment(target: &Path) -> Result<PathBuf> {
    if let Some(prefix) = bench::overridden("OPENMPI5_DIR")? {
        return Ok(prefix);
    }
    let prefix = target.join("openmpi5");
    if !prefix.join("bin/mpirun").is_file() {
        let mpi4py = format!("mpi4py={VERSION}");
        let wanted = ["openmpi=5.0.11", "ucx=1.22.0", "python=3.12", "numpy", "pip", &mpi4py];
        packages::install_from_conda_forge(&prefix, &wanted)
            .context("there is no Open MPI 5: set OPENMPI5_DIR, or put micromamba on PATH")?;
    }
    Ok(prefix)
}

/// mpi4py's source, since its packages leave out the tests.
fn source(target: &Path, prefix: &Path) -> Result<PathBuf> {
    if let Some(source) = bench::overridden("MPI4PY_DIR")? {
        return Ok(source);
    }
    let name = format!("mpi4py-{VERSION}");
    let source = target.join(&name);
    if !source.join("test/main.py").is_file() {
        eprintln!("Fetching the source of {name} into {}", source.display());
        let download = Scratch::new(&target.join("mpi"))?;
        let mut pip = Command::new(prefix.join("bin/python"));
        pip.args(["-m", "pip", "download", "--no-deps", "--no-binary", "mpi4py"]);
        pip.arg(format!("mpi4py=={VERSION}")).current_dir(download.path());
        Process::start(&mut pip)?.within(TIMEOUT).finish().context("or set MPI4PY_DIR")?;
        let archive = download.path().join(format!("{name}.tar.gz"));
        process::run(Command::new("tar").arg("-xf").arg(archive).arg("-C").arg(target))?;
    }
    Ok(source)
}

#[cfg(test)]
mod tests;
