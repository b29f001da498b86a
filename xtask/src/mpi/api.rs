//! The library against UCX's headers: its exports, and the C programs in `ucx-capi/tests`.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};

use super::bench::{self, Bench};
use super::cases::Transport;
use crate::{capi, process};

/// The names of the programs.
pub(super) fn tests() -> Result<BTreeSet<String>> {
    let folder = bench::source("tests");
    let entries = fs::read_dir(&folder);
    let mut names = BTreeSet::new();
    for entry in entries.with_context(|| format!("cannot read {}", folder.display()))? {
        names.extend(entry?.file_name().to_string_lossy().strip_suffix(".c").map(str::to_owned));
    }
    Ok(names)
}

/// Runs a program with no other UCX in its process.
pub(super) fn run(bench: &Bench, test: &str, transport: Transport) -> Result<()> {
    let program = bench.compile_for_ucp(&bench::source(&format!("tests/{test}.c")))?;
    let site = bench.site(transport)?;
    let mut command = site.command(program);
    command.env("LD_LIBRARY_PATH", bench.installed.lib()).env_remove("UCX_USAGE_LOG");
    process::run(&mut command).map(drop)
}

/// We export every function that UCX's libucp exports and its public headers declare.
pub(super) fn exports(bench: &mut Bench) -> Result<()> {
    let ucx = bench.ucx()?;
    let mut headers = String::new();
    for name in ["ucp.h", "ucp_compat.h"] {
        let path = ucx.join("include/ucp/api").join(name);
        headers += &fs::read_to_string(&path).with_context(|| format!("no {}", path.display()))?;
    }
    let mut public = capi::exports(&ucx.join("lib/libucp.so.0"))?;
    public.retain(|name| headers.contains(&format!("{name}(")));
    ensure!(!public.is_empty(), "the headers declare nothing that the library exports");
    let ours = capi::exports(&bench.installed.library())?;
    public.retain(|name| !ours.contains(name));
    ensure!(public.is_empty(), "we do not export {}", public.join(", "));
    Ok(())
}
