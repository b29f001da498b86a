//! The library against UCX's headers: its exports and its own headers, and the C programs in `ucx-capi/tests`.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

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

/// Each of our functions has the type that UCX's headers give it. The layouts are checked by `ucx-capi`'s own test.
pub(super) fn headers(bench: &mut Bench) -> Result<()> {
    let names = [
        "ucp/api/ucp.h",
        "ucp/api/ucp_compat.h",
        "uct/api/uct.h",
        "ucm/api/ucm.h",
        "ucs/memory/memtype_cache.h",
        "ucs/sys/sock.h",
        "ucs/sys/string.h",
        "ucs/debug/memtrack.h",
    ];
    let mut source: String = names.iter().map(|name| format!("#include <{name}>\n")).collect();
    for name in names {
        let header = fs::read_to_string(bench.installed.include().join(name))?;
        let mut is_within = false;
        for line in header.lines() {
            is_within |= line.starts_with(char::is_lowercase)
                && line.contains('(')
                && !line.starts_with("static")
                && !line.starts_with("typedef");
            source.extend(is_within.then(|| format!("{line}\n")));
            is_within &= !line.ends_with(';');
        }
    }
    ensure!(source.matches(");").count() > 100, "the headers declare too little:\n{source}");
    let site = bench.site(super::cases::SHM)?;
    fs::write(site.path().join("both.c"), source)?;
    process::run(
        site.command("cc")
            .args(["-fsyntax-only", "both.c", "-I"])
            .arg(bench.ucx()?.join("include")),
    )?;
    let mut as_cpp = site.command("c++");
    process::run(
        as_cpp
            .args(["-fsyntax-only", "-Wall", "-Werror", "-xc++", "both.c", "-I"])
            .arg(bench.installed.include()),
    )
    .map(drop)
}

/// ThreadSanitizer fails a program that it has reported on.
pub(super) fn under_sanitizer(bench: &mut Bench, transport: Transport) -> Result<()> {
    let mut cc = Command::new("cc");
    cc.arg("-fsanitize=thread")
        .arg(bench::source("clients/sanitized.c"))
        .arg("-I")
        .arg(bench.installed.include());
    let program = bench.compile("sanitized", cc.arg(bench.installed.library()).arg("-pthread"))?;
    let site = bench.site(transport)?;
    // Its runtime needs the addresses that a kernel's randomisation may take.
    process::run(
        site.command("setarch")
            .arg("-R")
            .arg(program)
            .env("LD_LIBRARY_PATH", bench.installed.lib()),
    )
    .map(drop)
}
