//! `cargo xtask instructions`: what the library itself executes for a short message.
//!
//! Callgrind names each function with all its callers, so a cost can be given to the sender, to the
//! receiver or to the device.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::capi::Installation;
use crate::{cargo, packages, process, ucx};

const MESSAGES: u64 = 16_000;
/// How many messages are sent between two rounds of progress.
const BURSTS: [u64; 2] = [64, 1];
const SIDES: [&str; 2] = ["sender_turn", "receiver_turn"];
/// The software device's implementation of `Verbs`.
const DEVICE: &str = "uct_ib_sim::device::";
const PROGRAM: &str = "short_path";

/// The most that a send and a receive may cost through libucp on shared memory, for each burst. They are
/// 4 to 10% above the counts, for other compilers.
const CEILINGS: [(&str, [[u64; 2]; 2]); 4] = [
    ("expected", [[182, 335], [182, 543]]),
    ("unexpected", [[182, 356], [182, 740]]),
    ("synchronous", [[545, 477], [770, 677]]),
    ("active", [[238, 262], [238, 580]]),
];

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Only check our libucp against its ceilings, and leave UCX and RDMA out
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    packages::require_debian(&["valgrind"])?;
    let out = cargo::workspace()?.target_directory.join("instructions");
    let (ours, ucx) = (Installation::new(&out, None)?.lib(), ucx::prefix()?);
    let program = out.join(PROGRAM);
    let mut cc = Command::new("cc");
    cc.args(["-O0", "-Wall", "-Wextra", "-Werror", "-isystem"]).arg(ucx.join("include"));
    cc.arg(cargo::root().join("xtask/src/instructions/short_path.c")).arg("-o").arg(&program);
    process::run(cc.arg("-L").arg(&ours).arg("-lucp"))?;

    println!("| Case | Messages a poll | Send | Receive |\n|---|--:|--:|--:|");
    let mut excess = Vec::new();
    for (kind, ceilings) in CEILINGS {
        for (burst, ceiling) in BURSTS.into_iter().zip(ceilings) {
            let on = |lib: &Path| count(&program, kind, burst, &out, Some(lib));
            let is_over = |costs: [u64; 2]| costs[0] > ceiling[0] || costs[1] > ceiling[1];
            // On a busy host the helper may take a worker over, which only ever adds to a count.
            let mut costs = on(&ours)?;
            for _ in 0..2 {
                if is_over(costs) {
                    costs = on(&ours)?;
                }
            }
            print_row(&format!("shm, {kind}"), burst, costs);
            excess.extend(
                is_over(costs).then(|| format!("{kind}, {burst} a poll: {costs:?} > {ceiling:?}")),
            );
            if !options.check {
                print_row("the same on UCX", burst, on(&ucx.join("lib"))?);
            }
        }
    }
    if !options.check {
        let program = cargo::build_benchmark("ucx-sim", "instructions")?;
        for (transport, burst) in
            ["rc", "ud", "dc"].into_iter().flat_map(|it| BURSTS.map(|burst| (it, burst)))
        {
            print_row(transport, burst, count(&program, transport, burst, &out, None)?);
        }
    }
    ensure!(excess.is_empty(), "the short path has grown:\n  {}", excess.join("\n  "));
    Ok(())
}

fn print_row(case: &str, burst: u64, [send, receive]: [u64; 2]) {
    println!("| {case} | {burst} | {send} | {receive} |");
}

/// What one message costs each side. It also leaves the profile in `out`.
fn count(
    program: &Path,
    case: &str,
    burst: u64,
    out: &Path,
    libucp: Option<&Path>,
) -> Result<[u64; 2]> {
    let file = out.join(format!("callgrind.{case}.{burst}"));
    let mut command = Command::new("valgrind");
    command.args(["--tool=callgrind", "--separate-callers=40", "--compress-strings=no"]);
    command.arg(format!("--callgrind-out-file={}", file.display()));
    command.arg(program).args([case, &burst.to_string(), &(MESSAGES / burst).to_string()]);
    process::forget_variables(&mut command, &["UCX_", "LD_"]);
    if let Some(lib) = libucp {
        command.env("LD_LIBRARY_PATH", lib).env("UCX_TLS", "sm");
    }
    process::run(command.env("UCX_NET_DEVICES", "lo"))?;
    let profile = std::fs::read_to_string(file)?;
    let costs = SIDES.map(|side| cost_of(side, &profile) / MESSAGES);
    ensure!(!costs.contains(&0), "the profile does not name both of {SIDES:?}");
    Ok(costs)
}

/// The instructions of `side` and of all that it calls, but for the device and the C program.
fn cost_of(side: &str, profile: &str) -> u64 {
    let (mut total, mut counts, mut lines) = (0, false, profile.lines());
    let mut is_program = false;
    while let Some(line) = lines.next() {
        if let Some(object) = line.strip_prefix("ob=") {
            is_program = object.ends_with(PROGRAM);
        } else if let Some(stack) = line.strip_prefix("fn=") {
            counts = !is_program && stack.contains(side) && !stack.contains(DEVICE);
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
