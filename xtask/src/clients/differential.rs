//! The scenarios of `ucx-capi/clients/scenarios.c`, on our library and on UCX's. Both must print the same.

use std::process::Command;

use anyhow::{Result, ensure};

use super::bench::{self, Bench};
use super::cases::Transport;
use crate::process;

/// Where UCX hangs, crashes or corrupts, with what we print. `docs/libucp.md` has the reasons.
const BETTER: [(&str, &str); 2] = [
    (
        "stream_at_close",
        "read of what was left: Success, 3 bytes; next: Connection reset by remote peer",
    ),
    ("adjacent", "put past the range, within its page: Address not valid"),
];

pub(super) fn run(bench: &mut Bench, transport: Transport) -> Result<()> {
    let (ucx, mut cc) = (bench.ucx()?, Command::new("cc"));
    cc.arg(bench::source("clients/scenarios.c")).arg("-I").arg(ucx.join("include"));
    let program = bench.compile(
        "scenarios",
        cc.arg("-L").arg(bench.installed.lib()).args(["-lucp", "-Wl,--no-as-needed", "-lucs"]),
    )?;
    let site = bench.site(Transport { setting: "self,sm,tcp", ..transport })?;
    let on = |libraries, name: &str| {
        let mut command = site.command(&program);
        command.envs([
            ("UCX_LOG_LEVEL", "fatal"),
            ("UCX_MM_ERROR_HANDLING", "y"),
            ("UCX_HANDLE_ERRORS", "none"),
        ]);
        process::run(command.env("LD_LIBRARY_PATH", libraries).arg(name))
            .map(|output| output.trim().to_owned())
    };
    let mut differences = String::new();
    for name in on(bench.installed.lib(), "list")?.lines() {
        let better = BETTER.iter().find(|it| it.0 == name);
        let due = better.map_or_else(|| on(ucx.join("lib"), name), |it| Ok(it.1.to_owned()))?;
        let ours = on(bench.installed.lib(), name)?;
        if ours != due {
            differences += &format!("{name}\n  due:  {due}\n  ours: {ours}\n");
        }
    }
    ensure!(differences.is_empty(), "these differ:\n{differences}");
    Ok(())
}
