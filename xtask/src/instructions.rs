//! `cargo xtask instructions`: what the library itself executes for a short message on RDMA.
//!
//! Callgrind names each function with all its callers, so a cost can be given to the sender, to the
//! receiver or to the device.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cargo, packages, process};

const MESSAGES: u64 = 64_000;
/// How many messages are sent between two rounds of progress.
const BURSTS: [u64; 2] = [64, 1];
const SIDES: [&str; 2] = ["::sender_turn", "::receiver_turn"];
/// The software device's implementation of `Verbs`.
const DEVICE: &str = "uct_ib_sim::device::";

pub(crate) fn run() -> Result<()> {
    packages::require_debian(&["valgrind"])?;
    let program = cargo::build_benchmark("ucx-sim", "instructions")?;
    let out = cargo::workspace()?.target_directory;
    println!("| Transport | Messages a poll | Send | Receive |\n|---|--:|--:|--:|");
    for transport in ["rc", "ud", "dc"] {
        for burst in BURSTS {
            let profile = profile(&program, transport, burst, &out)?;
            let [send, receive] = SIDES.map(|side| cost_of(side, &profile) / MESSAGES);
            ensure!(send > 0 && receive > 0, "the profile does not name both of {SIDES:?}");
            println!("| {transport} | {burst} | {send} | {receive} |");
        }
    }
    Ok(())
}

/// Also leaves the profile in `out`.
fn profile(program: &Path, transport: &str, burst: u64, out: &Path) -> Result<String> {
    let file = out.join(format!("callgrind.{transport}.{burst}"));
    let mut command = Command::new("valgrind");
    command.args(["--tool=callgrind", "--separate-callers=40", "--compress-strings=no"]);
    command.arg(format!("--callgrind-out-file={}", file.display()));
    command.arg(program).args([transport, &burst.to_string(), &(MESSAGES / burst).to_string()]);
    process::forget_variables(&mut command, &["UCX_"]);
    process::run(command.env("UCX_NET_DEVICES", "lo"))?;
    Ok(std::fs::read_to_string(file)?)
}

/// The instructions of `side` and of all that it calls, but for the device.
fn cost_of(side: &str, profile: &str) -> u64 {
    let (mut total, mut counts, mut lines) = (0, false, profile.lines());
    while let Some(line) = lines.next() {
        if let Some(stack) = line.strip_prefix("fn=") {
            counts = stack.contains(side) && !stack.contains(DEVICE);
        } else if line.starts_with("calls=") {
            // The next line has the callee's cost, which stands again under its own name.
            lines.next();
        } else if counts && line.starts_with(|c: char| c.is_ascii_digit() || "+-*".contains(c)) {
            total += line.split(' ').nth(1).and_then(|cost| cost.parse().ok()).unwrap_or(0);
        }
    }
    total
}

#[cfg(test)]
mod tests;
