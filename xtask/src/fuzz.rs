//! `cargo xtask fuzz`: libFuzzer on the targets in `fuzz/`, with the stable toolchain.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::{cargo, process};

const TARGETS: [&str; 9] =
    ["formats", "parsers", "settings", "messages", "shm", "tcp", "rc", "ud", "dc"];

/// What `cargo fuzz` passes, less the sanitizers, which need a nightly compiler.
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

/// Nothing that is forged can leave a network of its own, and closed connections keep no ports there.
const ISOLATED: &str =
    r#"ip link set lo up && echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets && exec "$0" "$@""#;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Which to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(TARGETS))]
    targets: Vec<String>,
    /// How long to run each
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// Run one saved input instead
    #[arg(long, value_name = "FILE", requires = "targets")]
    replay: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let home = cargo::workspace()?.target_directory.join("fuzz");
    let program = build(&home)?;
    let wanted =
        |name: &&str| options.targets.is_empty() || options.targets.iter().any(|t| t == name);
    for target in TARGETS.into_iter().filter(wanted) {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net", "sh", "-c", ISOLATED]).arg(&program);
        process::forget_variables(&mut command, &["UCX_"]);
        command.env("FUZZ_TARGET", target);
        if let Some(input) = &options.replay {
            process::show(command.arg(input))?;
            continue;
        }
        let (corpus, log) = (home.join("corpus").join(target), home.join(format!("{target}.log")));
        fs::create_dir_all(&corpus)?;
        command.arg(&corpus).args(["-max_len=600", "-len_control=0", "-timeout=600"]);
        command.arg(format!("-max_total_time={}", options.seconds));
        command.arg(format!("-artifact_prefix={}/{target}-", home.display()));
        let status =
            command.stderr(fs::File::create(&log)?).status().context("cannot run unshare")?;
        let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
        let (progress, rest): (Vec<_>, Vec<_>) =
            text.lines().partition(|line| line.starts_with('#'));
        ensure!(status.success(), "the target {target} has failed:\n{}", rest.join("\n"));
        let summary = progress.iter().find(|line| line.contains("DONE"));
        println!("{target:<9}{}", summary.context("libFuzzer gave no summary")?);
    }
    Ok(())
}

fn build(home: &Path) -> Result<PathBuf> {
    let (root, host) =
        (cargo::root(), process::run(Command::new("rustc").arg("--print=host-tuple"))?);
    // So that the versions are those of the tests.
    fs::copy(root.join("Cargo.lock"), root.join("fuzz/Cargo.lock"))?;
    let mut build = cargo::command(&root.join("fuzz"));
    // Naming the target keeps the flags from build scripts.
    build.args(["build", "--release", "--target", host.trim(), "--target-dir"]).arg(home);
    process::show(build.env("RUSTFLAGS", COVERAGE))?;
    Ok(home.join(host.trim()).join("release/ucx-fuzz"))
}
