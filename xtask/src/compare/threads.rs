//! Threads, tokio and library-allocated buffers, each beside the one rival that suits it.

use std::process::Command;

use anyhow::{Context, Result};

use super::cases::{Case, MIB, Transport, case};
use super::local::Bench;
use super::stats::Pair;
use super::{Programs, Report, alternate, perftest, table, workloads};
use crate::cargo;

/// All but the first are those of the benchmark `threads` of `ucx-tools`.
#[rustfmt::skip]
pub(super) const CASES: &[Case] = &[
    case(Transport::Shm, "library_bw",  MIB, 4_000,     0.9, Some("memcpy")),
    case(Transport::Shm, "two_threads", 8,   3_000_000, 1.8, None),
    case(Transport::Shm, "shared_lat",  8,   200_000,   1.0, None),
    case(Transport::Shm, "shared_bw",   8,   1_000_000, 1.0, None),
    case(Transport::Shm, "tokio_lat",   8,   20_000,    1.0, None),
    case(Transport::Shm, "tokio_bw",    8,   300_000,   1.0, None),
];

const RIVALS: &str = "The rival of `library_bw` is one core's `memcpy`, and that of `two_threads` is one thread. \
Those of `shared_*` are `ucx_perftest -M multi`, and of `tokio_*` `ucx_perftest -I -E sleep`.";

pub(super) fn compare(programs: &Programs, cases: &[Case], pairs: u32) -> Result<Report> {
    let (bench, program) = (Bench::new()?, cargo::build_benchmark("ucx-tools", "threads")?);
    let tagged =
        |case: &Case| Case { test: if case.is_latency() { "tag_lat" } else { "tag_bw" }, ..*case };
    let benchmark = |case: &Case| workloads::rate(&mut Command::new(&program), case, &[]);
    let ours = |case: &Case| match case.test {
        "library_bw" => perftest::run(&programs.ours, &["--library-buffers"], &tagged(case), &[]),
        _ => benchmark(case),
    };
    let rival = |case: &Case| match case.test {
        "library_bw" => bench.mark_of(case)?.context("the case has no mark"),
        "two_threads" => benchmark(&Case { test: "one_thread", ..*case }),
        "shared_lat" | "shared_bw" => {
            perftest::run(&programs.ucx, &["-M", "multi"], &tagged(case), &[])
        }
        _ => perftest::run(&programs.ucx, &["-I", "-E", "sleep"], &tagged(case), &[]),
    };
    let mut results: Vec<_> = cases.iter().map(|&case| (case, Vec::new())).collect();
    let measure = |case: &Case, reversed| {
        Pair::measure(reversed, |index| if index == 0 { ours(case) } else { rival(case) })
    };
    let outcome = alternate(&mut results, pairs, measure, table::pair_progress);
    Ok((format!("{RIVALS}\n\n{}", table::render_pairs(&results)), outcome))
}
