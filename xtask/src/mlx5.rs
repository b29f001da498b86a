//! `cargo xtask mlx5`: the tests for a card, on the real libmlx5 above a mock kernel and card.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cargo, packages};

/// The rig's devices, a package, its test target, and which of its tests.
const SUITE: [(&str, &str, &str, &[&str]); 7] = [
    ("ib", "uct-ib-rc", "conformance", &["card"]),
    ("ib", "uct-ib-ud", "conformance", &["card"]),
    ("ib", "uct-ib-dc", "conformance", &["card"]),
    ("roce", "uct-ib-dc", "conformance", &["card"]),
    ("ib", "ucx-facade", "regressions", &["card"]),
    ("ib", "ucx-facade", "messages", &["card"]),
    // The rig takes the overflow of a CQ for a misuse.
    ("ib", "uct-ib-verbs", "card", &["card::transfers", "card::windows", "--skip", "overflow"]),
];

pub(crate) fn run() -> Result<()> {
    packages::require_debian(&["gcc", "libibverbs-dev", "ibverbs-providers"])?;
    let binaries = cargo::build_tests()?;
    for (devices, package, target, filters) in SUITE {
        let binary = binaries.iter().find(|it| it.package == package && it.target == target);
        let binary = binary.with_context(|| format!("{package} has no test target {target}"))?;
        println!("Running {package} {target} on {devices}");
        let status = Command::new(cargo::root().join("uct-ib-verbs/tests/mlx5/rig/run"))
            .arg(devices)
            .arg(&binary.executable)
            // The rig has no rdmacm.
            .args(["--quiet", "--ignored", "--skip", "manager"])
            .args(filters)
            .current_dir(&binary.folder)
            .status()
            .context("starting the rig")?;
        ensure!(status.success(), "{package} {target} has failed on the rig");
    }
    Ok(())
}
