//! `cargo xtask mlx5`: the tests for a card, on the real libmlx5 above a mock kernel and card.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cargo, packages};

/// The rig's devices, a package, and its test target. The rig has one process, and no rdmacm.
const SUITE: [(&str, &str, &str); 7] = [
    ("ib", "uct-ib-rc", "conformance"),
    ("ib", "uct-ib-ud", "conformance"),
    ("ib", "uct-ib-dc", "conformance"),
    ("roce", "uct-ib-dc", "conformance"),
    ("ib", "ucx-facade", "regressions"),
    ("ib", "ucx-facade", "messages"),
    ("ib", "uct-ib-verbs", "card"),
];

pub(crate) fn run() -> Result<()> {
    packages::require_debian(&["gcc", "libibverbs-dev", "ibverbs-providers"])?;
    let binaries = cargo::build_tests()?;
    for (devices, package, target) in SUITE {
        let binary = binaries.iter().find(|it| it.package == package && it.target == target);
        let binary = binary.with_context(|| format!("{package} has no test target {target}"))?;
        println!("Running {package} {target} on {devices}");
        let status = Command::new(cargo::root().join("uct-ib-verbs/tests/mlx5/rig/run"))
            .arg(devices)
            .arg(&binary.executable)
            .args([
                "--quiet",
                "--ignored",
                "card",
                "--skip",
                "manager",
                "--skip",
                "card::cm",
                "--skip",
                "card::link",
            ])
            .current_dir(&binary.folder)
            .status()
            .context("starting the rig")?;
        ensure!(status.success(), "{package} {target} has failed on the rig");
    }
    Ok(())
}
