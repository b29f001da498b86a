//! NIXL, UCXX and Dask from PyPI, with the scripts in `ucx-capi/clients`. None needs a GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::bench::{self, Bench};
use super::cases::Transport;
use crate::process::{self, Process};

pub(super) const SCRIPTS: [&str; 3] = ["nixl_agents", "ucxx_echo", "dask_shuffle"];
const PACKAGES: [&str; 2] = [
    "numpy ucxx-cu12==0.52.0 distributed-ucxx-cu12==0.52.0",
    "--no-deps nixl==1.5.1 nixl-cu12==1.5.1",
];

pub(super) fn run(bench: &Bench, script: &str, transport: Transport) -> Result<()> {
    let python = bench.python.get(|| environment(&bench.target))?.join("bin/python");
    let site = bench.site(transport)?;
    let mut command = site.ucx_run();
    command.arg("--beside").arg(python).arg(bench::source(&format!("clients/{script}.py")));
    // Our log has only what is wrong, which the scripts must not meet.
    Process::start(command.env("UCX_LOG_FILE", "log"))?
        .within(Duration::from_secs(120))
        .finish()?;
    ensure!(site.log()?.matches(" connected").count() >= 2, "it did not use our library");
    let log = fs::read_to_string(site.path().join("log")).unwrap_or_default();
    ensure!(log.is_empty() || script == "nixl_agents", "a clean run has logged:\n{log}");
    Ok(())
}

fn environment(target: &Path) -> Result<PathBuf> {
    if let Some(prefix) = bench::overridden("PYTHON_CLIENTS_DIR")? {
        return Ok(prefix);
    }
    let prefix = target.join("python-clients");
    if !prefix.join("installed").exists() {
        process::run(Command::new("python3").args(["-m", "venv"]).arg(&prefix))
            .context("this needs Python 3.11 or later")?;
        for packages in PACKAGES {
            let mut pip = Command::new(prefix.join("bin/pip"));
            Process::start(pip.args(["install", "--quiet"]).args(packages.split(' ')))?
                .within(Duration::from_secs(900))
                .finish()?;
        }
        fs::write(prefix.join("installed"), "")?;
    }
    Ok(prefix)
}
