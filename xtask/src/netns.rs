//! `cargo xtask netns`: the tests whose hosts are network namespaces.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};

use crate::cargo;

/// The programs that the tests run, each with an argument that does nothing and its Debian package.
const TOOLS: [(&str, &str, &str); 2] = [("ip", "-V", "iproute2"), ("nft", "--version", "nftables")];
/// The tests call their namespaces `ucx-test-PID-NUMBER`.
pub(crate) const PREFIX: &str = "ucx-test-";

/// Checks that this machine can run the tests, and runs them.
pub(crate) fn run() -> anyhow::Result<()> {
    require_root()?;
    let missing: Vec<&str> = TOOLS
        .into_iter()
        .filter(|(tool, argument, _)| Command::new(tool).arg(argument).output().is_err())
        .map(|(_, _, package)| package)
        .collect();
    ensure!(
        missing.is_empty(),
        "tools are missing; on Debian: apt-get install {}",
        missing.join(" ")
    );

    let status = cargo::command(cargo::root())
        .args(["test", "--workspace", "--test", "netns", "--", "--ignored"])
        .status()
        .context("running cargo")?;
    remove_leftovers()?;
    ensure!(status.success(), "the network namespace tests failed");
    Ok(())
}

pub(crate) fn is_root() -> anyhow::Result<bool> {
    Ok(fs::metadata("/proc/self").context("finding the current user")?.uid() == 0)
}

pub(crate) fn require_root() -> anyhow::Result<()> {
    ensure!(is_root()?, "these tests make network namespaces, which needs root");
    Ok(())
}

/// A test removes its namespaces even when it fails, but cannot when it is killed.
pub(crate) fn remove_leftovers() -> anyhow::Result<()> {
    let list = Command::new("ip").args(["netns", "list"]).output().context("listing namespaces")?;
    for name in String::from_utf8_lossy(&list.stdout).split_whitespace() {
        if owner(name).is_some_and(|pid| !Path::new(&format!("/proc/{pid}")).exists()) {
            let status = Command::new("ip").args(["netns", "delete", name]).status()?;
            ensure!(status.success(), "the namespace {name} could not be removed");
        }
    }
    Ok(())
}

/// The process that made a namespace, if one of the tests did.
fn owner(namespace: &str) -> Option<u32> {
    namespace.strip_prefix(PREFIX)?.split_once('-')?.0.parse().ok()
}
