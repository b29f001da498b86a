//! `cargo xtask sim`: builds `ucx-sim` in the release profile, and runs it.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo;

/// The options are the simulator's own, and so is their help.
#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Options {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let simulator = cargo::build_release("ucx-sim", "ucx-sim")?;
    let mut command = Command::new(simulator);
    // A large job goes all over gigabytes of heap, which is faster on huge pages.
    let status =
        command.env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1").args(&options.arguments).status();
    let status = status.context("cannot run ucx-sim")?;
    ensure!(status.success(), "the simulation has failed ({status})");
    Ok(())
}
