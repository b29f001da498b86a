//! Finding the real UCX.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cargo, packages};

const PROGRAM: &str = "ucx_perftest";
const PACKAGE: &str = "ucx=1.22.0";

/// The root of an installation of UCX 1.22 with its headers. It is installed under the target folder if need be.
pub(crate) fn prefix() -> Result<PathBuf> {
    let prefix = match from_environment() {
        Some(prefix) => prefix,
        None => {
            let prefix = cargo::workspace()?.target_directory.join("ucx");
            installed(&prefix)
                .context("there is no UCX: set UCX_DIR, or put micromamba on PATH")?;
            prefix
        }
    };
    checked(&prefix)
}

/// The absolute path of an installation, if that is of UCX 1.22.
pub(crate) fn checked(prefix: &Path) -> Result<PathBuf> {
    let prefix = std::path::absolute(prefix)?;
    let version = version(&within(&prefix)?);
    ensure!(version.starts_with("1.22."), "{} has UCX {version}, not 1.22", prefix.display());
    Ok(prefix)
}

fn from_environment() -> Option<PathBuf> {
    env::var_os("UCX_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from)
}

fn within(prefix: &Path) -> Result<PathBuf> {
    let found =
        [prefix.join("bin").join(PROGRAM), prefix.join(PROGRAM)].into_iter().find(|p| p.is_file());
    found
        .with_context(|| format!("there is no {PROGRAM} in {} or its bin folder", prefix.display()))
}

fn installed(prefix: &Path) -> Result<PathBuf> {
    if within(prefix).is_err() {
        packages::install_from_conda_forge(prefix, &[PACKAGE])?;
    }
    within(prefix)
}

/// The version that the `ucx_info` beside `perftest` reports.
pub(crate) fn version(perftest: &Path) -> String {
    let output = Command::new(perftest.with_file_name("ucx_info")).arg("-v").output();
    let text = String::from_utf8(output.map(|output| output.stdout).unwrap_or_default());
    let text = text.unwrap_or_default();
    let version = text.lines().find_map(|line| line.strip_prefix("# Library version: "));
    version.unwrap_or("of unknown version").to_owned()
}
