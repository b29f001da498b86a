//! The programs that tasks need from Debian and from conda-forge.

use std::io::stderr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Names those of Debian's `packages` that are not installed.
pub(crate) fn require_debian(packages: &[&str]) -> Result<()> {
    let format = "--showformat=${Package} ${db:Status-Status}\n";
    // It fails if it has never heard of one, but still lists the others.
    let list = Command::new("dpkg-query").args(["--show", format]).args(packages).output();
    let list = list.with_context(|| format!("this needs Debian, with {}", packages.join(" ")))?;
    let missing = missing(packages, &String::from_utf8_lossy(&list.stdout)).join(" ");
    ensure!(missing.is_empty(), "packages are missing: apt-get install {missing}");
    Ok(())
}

fn missing<'a>(packages: &[&'a str], list: &str) -> Vec<&'a str> {
    let installed: Vec<&str> =
        list.lines().filter_map(|line| line.strip_suffix(" installed")).collect();
    packages.iter().copied().filter(|package| !installed.contains(package)).collect()
}

/// Makes a new environment at `prefix`.
pub(crate) fn install_from_conda_forge(prefix: &Path, packages: &[&str]) -> Result<()> {
    eprintln!("Installing {} from conda-forge into {}", packages.join(" "), prefix.display());
    let mut command = Command::new("micromamba");
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    let status = command.arg("--prefix").arg(prefix).args(packages).stdout(stderr()).status();
    let status = status.context("cannot run micromamba")?;
    ensure!(status.success(), "micromamba ended with {status}");
    Ok(())
}

#[cfg(test)]
mod tests;
