//! Asking Cargo about the workspace, and having it build.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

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

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Debug)]
pub(crate) struct TestBinary {
    pub(crate) package: String,
    pub(crate) target: String,
    /// The package's folder.
    pub(crate) folder: PathBuf,
    pub(crate) executable: PathBuf,
}

/// The top of the checkout.
pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is a folder of the checkout")
}

/// The Cargo that runs us, in `folder`.
pub(crate) fn command(folder: &Path) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(folder);
    command
}

pub(crate) fn workspace() -> Result<Workspace> {
    metadata()
}

/// The part of the workspace's metadata that `T` names.
pub(crate) fn metadata<T: DeserializeOwned>() -> Result<T> {
    let json = output(&["metadata", "--format-version=1", "--no-deps"])?;
    serde_json::from_str(&json).context("cannot understand cargo metadata")
}

/// Builds a binary in the release profile, and returns where it is.
pub(crate) fn build_release(package: &str, binary: &str) -> Result<PathBuf> {
    build_executable(package, "--bin", binary)
}

/// The same for a benchmark.
pub(crate) fn build_benchmark(package: &str, benchmark: &str) -> Result<PathBuf> {
    build_executable(package, "--bench", benchmark)
}

fn build_executable(package: &str, kind: &str, name: &str) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        target: Named,
        executable: PathBuf,
    }
    let format = "--message-format=json-render-diagnostics";
    let messages = output(&["build", "--release", "-p", package, kind, name, format])?;
    let mut artifacts =
        messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
    let artifact = artifacts.find(|artifact| artifact.target.name == name);
    Ok(artifact.with_context(|| format!("cargo did not say where {name} is"))?.executable)
}

/// Builds a package's shared library in the release profile, and returns where it is.
pub(crate) fn build_release_library(package: &str) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        filenames: Vec<PathBuf>,
    }
    let format = "--message-format=json-render-diagnostics";
    let messages = output(&["build", "--release", "-p", package, "--lib", format])?;
    let artifact =
        messages.lines().rev().find_map(|line| serde_json::from_str::<Artifact>(line).ok());
    let mut files = artifact.into_iter().flat_map(|artifact| artifact.filenames);
    let library = files.find(|file| file.extension().is_some_and(|ending| ending == "so"));
    library.with_context(|| format!("cargo did not say where the library of {package} is"))
}

/// Builds what `cargo test --workspace` does. Fewer packages would get other features, and so a
/// second build of everything.
pub(crate) fn build_tests() -> Result<Vec<TestBinary>> {
    let format = "--message-format=json-render-diagnostics";
    let messages = output(&["test", "--workspace", "--no-run", format])?;
    let packages = workspace()?.packages;
    Ok(messages.lines().filter_map(|message| test_binary(message, &packages)).collect())
}

fn test_binary(message: &str, packages: &[Package]) -> Option<TestBinary> {
    #[derive(Deserialize)]
    struct Artifact {
        manifest_path: PathBuf,
        target: Named,
        profile: Profile,
        executable: PathBuf,
    }
    #[derive(Deserialize)]
    struct Profile {
        test: bool,
    }
    let artifact = serde_json::from_str::<Artifact>(message).ok().filter(|a| a.profile.test)?;
    let package = packages.iter().find(|p| p.manifest_path == artifact.manifest_path)?;
    Some(TestBinary {
        package: package.name.clone(),
        target: artifact.target.name,
        folder: package.manifest_path.parent()?.to_owned(),
        executable: artifact.executable,
    })
}

fn output(args: &[&str]) -> Result<String> {
    let output = command(root()).args(args).stderr(Stdio::inherit()).output();
    let output = output.context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo {} failed", args.join(" "));
    Ok(String::from_utf8(output.stdout)?)
}

#[cfg(test)]
mod tests;
