//! Asking Cargo about the workspace, and having it build.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub(crate) struct Workspace {
    pub(crate) packages: Vec<Package>,
    pub(crate) target_directory: PathBuf,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) manifest_path: PathBuf,
    pub(crate) dependencies: Vec<Dependency>,
    pub(crate) targets: Vec<Target>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Dependency {
    /// The package's name, even if the dependency renames it.
    pub(crate) name: String,
    /// `dev`, `build`, or none for a normal one.
    pub(crate) kind: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Target {
    pub(crate) kind: Vec<String>,
}

pub(crate) fn workspace() -> Result<Workspace> {
    let json = output(&["metadata", "--format-version=1", "--no-deps"])?;
    serde_json::from_str(&json).context("cannot understand cargo metadata")
}

/// Builds a binary in the release profile, and returns where it is.
pub(crate) fn build_release(package: &str, binary: &str) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        executable: PathBuf,
    }
    let format = "--message-format=json-render-diagnostics";
    let messages = output(&["build", "--release", "-p", package, "--bin", binary, format])?;
    let artifact =
        messages.lines().rev().find_map(|line| serde_json::from_str::<Artifact>(line).ok());
    Ok(artifact.with_context(|| format!("cargo did not say where {binary} is"))?.executable)
}

fn output(args: &[&str]) -> Result<String> {
    let cargo = std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    let output = Command::new(cargo).args(args).stderr(Stdio::inherit()).output();
    let output = output.context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo {} failed", args.join(" "));
    Ok(String::from_utf8(output.stdout)?)
}
