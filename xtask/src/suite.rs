//! The tests in other surroundings: as an unprivileged user, under valgrind, and for a long time.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, TestBinary};
use crate::{netns, process};

const NOBODY: u32 = 65534;

/// The tests that run the compiler, which may be root's alone.
const COMPILERS: [&str; 2] = ["xtask xtask", "ucx-facade compile_fail"];

/// The tests of the unsafe code that are quick enough for valgrind, each binary with its filters.
/// Peers that a test starts run natively.
const UNSAFE: &[(&str, &[&str])] = &[
    ("ucs-async ucs_async", &["handoff"]),
    ("ucs-rcache ucs_rcache", &[]),
    ("ucs-rcache cache", &["lifetime", "limits", "lookup"]),
    ("uct-api uct_api", &[]),
    ("uct-shm uct_shm", &[]),
    ("uct-shm conformance", &[]),
    ("uct-tcp conformance", &[]),
    ("uct-ib-rc conformance", &[]),
    ("uct-ib-ud conformance", &[]),
    ("uct-ib-dc conformance", &[]),
    ("ucp-core ucp_core", &[]),
    ("ucx-facade messages", MESSAGES),
];
const MESSAGES: &[&str] = &[
    "active::",
    "cancel::",
    "datatypes::",
    "dropping::",
    "fuzzing::",
    "raw::",
    "streams::",
    "truncation::",
    "windows::",
];

/// Valgrind 3.19 has no `pidfd_open`, without which shared memory neither maps windows nor reads a sender.
const NEED_PIDFD: [&str; 4] = [
    "shm::a_denied_put_changes_nothing",
    "shm::a_window_is_reached_by_its_key",
    "shm::rndv_get_",
    "move_exactly_their_bytes::shm",
];

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Run only the test binaries whose "PACKAGE TARGET" contains this
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Soak {
    /// How long to run
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(20..))]
    seconds: u32,
}

pub(crate) fn unprivileged(options: &Options) -> Result<()> {
    let is_root = netns::is_root()?;
    run_each(options, |binary, name| {
        let mut command = Command::new(&binary.executable);
        if is_root {
            command.uid(NOBODY).gid(NOBODY).env_remove("HOME");
        }
        (!COMPILERS.contains(&name)).then_some(command)
    })
}

pub(crate) fn valgrind(options: &Options) -> Result<()> {
    let binaries = cargo::build_tests()?;
    for (name, filters) in UNSAFE {
        let binary = binaries.iter().find(|binary| name_of(binary) == *name);
        let binary = binary.with_context(|| format!("there is no test binary {name}"))?;
        filters.iter().try_for_each(|filter| require_tests(binary, filter))?;
    }
    run_each(options, |binary, name| {
        let (_, filters) = UNSAFE.iter().find(|row| row.0 == name)?;
        let mut command = Command::new("valgrind");
        // It runs one thread at a time, and by default a thread that polls keeps the turn.
        command.args(["--quiet", "--error-exitcode=99", "--fair-sched=yes"]);
        command.arg(concat!("--suppressions=", env!("CARGO_MANIFEST_DIR"), "/src/suite.supp"));
        command.arg(&binary.executable).args(*filters).arg("--test-threads=1");
        command.args(NEED_PIDFD.iter().flat_map(|test| ["--skip", test]));
        Some(command)
    })
}

pub(crate) fn soak(options: &Soak) -> Result<()> {
    let is_scale = |binary: &TestBinary| name_of(binary) == "ucx-facade scale";
    let binary = cargo::build_tests()?.into_iter().find(is_scale).context("the test is missing")?;
    require_tests(&binary, "soak::")?;
    let mut command = Command::new(binary.executable);
    command.args(["soak::", "--ignored", "--nocapture"]);
    process::show(command.env("SOAK_SECONDS", options.seconds.to_string()))
}

/// A run in which no test matches would pass.
fn require_tests(binary: &TestBinary, filter: &str) -> Result<()> {
    let list = process::run(Command::new(&binary.executable).args(["--list", filter]))?;
    ensure!(list.contains(": test"), "no test of {} matches {filter}", name_of(binary));
    Ok(())
}

fn name_of(binary: &TestBinary) -> String {
    format!("{} {}", binary.package, binary.target)
}

fn run_each(
    options: &Options,
    command: impl Fn(&TestBinary, &str) -> Option<Command>,
) -> Result<()> {
    let (mut count, mut failed) = (0, Vec::new());
    for binary in cargo::build_tests()? {
        let name = name_of(&binary);
        let wanted = options.only.is_empty() || options.only.iter().any(|text| name.contains(text));
        let Some(mut command) = command(&binary, &name).filter(|_| wanted) else { continue };
        println!("== {name}");
        command.arg("--quiet").current_dir(&binary.folder).env("UCX_NET_DEVICES", "lo");
        let hint = format!("cannot run {command:?}; is it there, and open to its user?");
        if !command.status().context(hint)?.success() {
            failed.push(name);
        }
        count += 1;
    }
    ensure!(count > 0, "no test binary has such a name");
    ensure!(failed.is_empty(), "these have failed: {}", failed.join(", "));
    Ok(())
}
