//! `--libucp`: UCX's own tool on our libucp, beside the same tool on UCX and beside our tool.
//!
//! The loader only warns about a library that it cannot preload, and UCX would then be compared
//! with itself. So every such run must show, in the library's usage log, that it was ours.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs, process};

use anyhow::{Context, Result, bail, ensure};

use super::cases::Case;
use super::local::Bench;
use super::stats::DropInRound;
use super::{Programs, Report, alternate, perftest, table};

/// The value of `LD_PRELOAD` for the library at `path`.
pub(super) fn locate(path: &Path) -> Result<String> {
    let path = fs::canonicalize(path).with_context(|| format!("cannot find {}", path.display()))?;
    let text = path.to_str().filter(|text| !text.contains([' ', ':']));
    let advice = || format!("move {} to a UTF-8 path without spaces or colons", path.display());
    text.map(str::to_owned).with_context(advice)
}

pub(super) fn compare(
    programs: &Programs,
    library: &str,
    cases: &[Case],
    pairs: u32,
) -> Result<Report> {
    let bench = Bench::new()?;
    let mut results: Vec<_> = cases.iter().map(|&case| (case, Vec::new())).collect();
    let measure = |case: &Case, reversed| {
        let transport = case.transport;
        let drop_in = || {
            preloaded(library, case, 2, |settings| {
                perftest::run(&programs.ucx, &[], case, settings)
            })
        };
        let ucx = || perftest::run(&programs.ucx, &[], case, transport.ucx_selection());
        let rust =
            || perftest::run(&programs.ours, &["--library-buffers"], case, transport.selection());
        let ([drop_in, ucx, rust], probes) = bench.measure([&drop_in, &ucx, &rust], reversed)?;
        Ok(DropInRound { probes, drop_in, ucx, rust })
    };
    let outcome = alternate(&mut results, pairs, measure, table::drop_in_progress);
    Ok((table::render_drop_in(&results), outcome))
}

/// Has `run` run a job of so many `processes`, with the settings that put them on `library`.
pub(super) fn preloaded(
    library: &str,
    case: &Case,
    processes: usize,
    run: impl FnOnce(&[(&str, &str)]) -> Result<f64>,
) -> Result<f64> {
    let log = env::temp_dir().join(format!("ucx-compare-usage-{}", process::id()));
    let log = log.to_str().context("the temporary folder's path is not UTF-8")?;
    fs::File::create_new(log).with_context(|| format!("cannot create {log}"))?;
    let preload = [("LD_PRELOAD", library), ("UCX_USAGE_LOG", log)];
    let rate = run(&[case.transport.selection(), &preload].concat());
    let usage = fs::read_to_string(log).and_then(|usage| fs::remove_file(log).map(|()| usage));
    let (rate, usage) = (rate?, usage.with_context(|| format!("cannot collect {log}"))?);
    prove(&usage, case, processes)
        .with_context(|| format!("the run was not on {library}; it logged {usage:?}"))?;
    Ok(rate)
}

/// Checks that so many processes logged their workers, and that those used the case's transport.
fn prove(usage: &str, case: &Case, count: usize) -> Result<()> {
    let wanted = case.transport.name();
    let (mut processes, mut used) = (BTreeSet::new(), false);
    for line in usage.lines().filter(|line| !line.ends_with(" connected")) {
        let words: Vec<&str> = line.split([' ', ',']).collect();
        let ["pid", pid, "sent", _, "received", _, "transports", ref transports @ ..] = words[..]
        else {
            bail!("{line:?} is not a line of a usage log");
        };
        processes.insert(pid);
        used |= transports.contains(&wanted.as_str());
    }
    ensure!(
        processes.len() == count,
        "{} processes used the library, not {count}",
        processes.len()
    );
    ensure!(used, "no worker used {wanted}");
    Ok(())
}

#[cfg(test)]
mod tests;
