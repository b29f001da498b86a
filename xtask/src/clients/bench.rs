//! What the cases share: the installed library, compiled programs, and a folder to run in.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};

use super::cases::Transport;
use crate::capi::{self, Installation};
use crate::scratch::Scratch;
use crate::vm::Cluster;
use crate::{cargo, process, ucx};

/// A case's settings are all its own. Cargo sets `LD_LIBRARY_PATH` for us.
const FOREIGN: [&str; 7] = ["UCX_", "OMPI_", "PRTE_", "PMIX_", "MPIR_", "HYDRA_", "LD_"];

/// Something that is installed on first use. If that fails, each later use fails at once.
#[derive(Default)]
pub(super) struct Lazy(OnceCell<Result<PathBuf, String>>);

impl Lazy {
    pub(super) fn get(&self, find: impl FnOnce() -> Result<PathBuf>) -> Result<PathBuf> {
        let outcome = self.0.get_or_init(|| find().map_err(|error| format!("{error:#}")));
        outcome.clone().map_err(|error| anyhow!(error))
    }
}

pub(super) struct Bench {
    pub(super) installed: Installation,
    pub(super) target: PathBuf,
    pub(super) open_mpi_5: Lazy,
    pub(super) mpi4py: Lazy,
    pub(super) python: Lazy,
    pub(super) guests: Option<Cluster>,
    ucx: Lazy,
    folder: Scratch,
}

impl Bench {
    pub(super) fn new(library: Option<&Path>) -> Result<Self> {
        let target = cargo::workspace()?.target_directory;
        let folder = Scratch::new(&target.join("mpi"))?;
        let installed = Installation::new(&folder.path().join("prefix"), library)?;
        let (open_mpi_5, mpi4py, python, ucx) = Default::default();
        Ok(Self { installed, target, open_mpi_5, mpi4py, python, guests: None, ucx, folder })
    }

    /// Where UCX 1.22 is installed, with its headers and examples.
    pub(super) fn ucx(&self) -> Result<PathBuf> {
        self.ucx.get(ucx::prefix)
    }

    /// Has `compiler`, which has been given its sources, make the program `name` once.
    pub(super) fn compile(&self, name: &str, compiler: &mut Command) -> Result<PathBuf> {
        let program = self.folder.path().join(name);
        if !program.is_file() {
            process::run(compiler.args(["-O1", "-g", "-o"]).arg(&program))?;
        }
        Ok(program)
    }

    /// Builds a program against our installation alone.
    pub(super) fn compile_for_ucp(&self, source: &Path) -> Result<PathBuf> {
        let name = source.file_stem().and_then(OsStr::to_str).context("a source has no name")?;
        let mut cc = Command::new("cc");
        cc.arg(source).arg("-I").arg(self.installed.include());
        cc.arg("-L").arg(self.installed.lib()).args(["-lucp", "-luct", "-lucs", "-lpthread"]);
        self.compile(name, &mut cc)
    }

    /// An empty folder for one run.
    pub(super) fn site(&self, transport: Transport) -> Result<Site> {
        let folder = Scratch::new(self.folder.path())?;
        Ok(Site { folder, transport, ucx_run: self.installed.ucx_run() })
    }
}

/// The folder and the settings of the processes of one run.
pub(super) struct Site {
    folder: Scratch,
    transport: Transport,
    ucx_run: PathBuf,
}

impl Site {
    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Runs `program` here, with its traffic on loopback.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        process::forget_variables(&mut command, &FOREIGN);
        command.current_dir(self.path()).env("UCX_USAGE_LOG", self.path().join("usage"));
        command.env("UCX_TLS", self.transport.setting).env("UCX_NET_DEVICES", "lo");
        if let Some(level) = env::var_os("UCX_LOG_LEVEL") {
            command.env("UCX_LOG_LEVEL", level);
        }
        command.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
        command
    }

    /// `ucx-run`, still to be given its command.
    pub(super) fn ucx_run(&self) -> Command {
        let mut command = self.command(&self.ucx_run);
        command.arg("--no-local");
        command
    }

    /// What the library has written to its usage log.
    pub(super) fn log(&self) -> Result<String> {
        let log = self.path().join("usage");
        ensure!(log.is_file(), "no process used our library");
        Ok(fs::read_to_string(log)?)
    }

    /// Writes a shell script that a launcher can run in place of `rsh`.
    pub(super) fn write_agent(&self, script: &str) -> Result<PathBuf> {
        let path = self.path().join("agent");
        capi::write_executable(&path, format!("#!/bin/sh\n{script}\n").as_bytes())?;
        Ok(path)
    }
}

/// A path within the package `ucx-capi`.
pub(super) fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("ucx-capi").join(path)
}

/// The folder that an environment variable names, if it is set.
pub(super) fn overridden(variable: &str) -> Result<Option<PathBuf>> {
    let folder = env::var_os(variable).filter(|folder| !folder.is_empty());
    Ok(folder.map(std::path::absolute).transpose()?)
}
