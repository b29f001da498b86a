//! Latency and bandwidth at every size, to find cliffs.

use std::path::Path;

use anyhow::Result;

use super::cases::{Case, KIB, MIB, Transport, case};
use super::stats::{Placement, Round, Second, Summary};
use super::{Programs, Report, chart, local, table};

/// Powers of four, with both sides of the eager limit.
#[rustfmt::skip]
const SIZES: [usize; 14] = [
    1, 16, 64, 256, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, 512 * KIB, MIB, 4 * MIB, 16 * MIB, 64 * MIB,
];
const TESTS: [&str; 4] = ["tag_lat", "tag_bw", "ucp_am_lat", "ucp_am_bw"];
/// About how long default UCX should take, in seconds.
const RUN_TIME: f64 = 0.05;
/// With fewer, the tools do not warm up.
const FEWEST_ITERATIONS: u64 = 10;

pub(super) fn cases() -> Vec<Case> {
    let curves =
        [Transport::Shm, Transport::Tcp].into_iter().flat_map(|t| TESTS.map(|test| (t, test)));
    curves.flat_map(|(transport, test)| SIZES.map(|size| point(transport, test, size))).collect()
}

fn point(transport: Transport, test: &'static str, size: usize) -> Case {
    let is_latency = test.ends_with("_lat");
    // Rough seconds for a message and for a byte, which only set the number of iterations.
    let (each, byte, mark) = match (transport, is_latency) {
        (Transport::Tcp, true) => (12e-6, 2e-9, "tcp-latency"),
        (Transport::Tcp, false) => (3e-6, 1e-9, "tcp-stream"),
        (_, true) => (400e-9, 0.25e-9, "two-copy-latency"),
        (_, false) => (60e-9, 0.125e-9, "two-copy"),
    };
    let iterations = (RUN_TIME / (each + byte * size as f64)) as u64;
    case(transport, test, size, iterations.max(FEWEST_ITERATIONS), 1.0, Some(mark))
}

pub(super) fn compare(
    programs: &Programs,
    cases: &[Case],
    pairs: u32,
    out: &Path,
) -> Result<Report> {
    let round = |bench: &_, case: &_, reversed| local::round(bench, programs, case, reversed);
    let (results, outcome) = local::gather(cases, pairs, round)?;
    let mut text = table::render(&results, Second::Tuned);
    text += "\n| Geometric mean | Cases | vs default | vs tuned |\n|---|--:|--:|--:|\n";
    for results in results.chunk_by(|a, b| a.0.transport == b.0.transport) {
        for placement in Placement::ALL {
            let points = summaries(results, placement);
            let Some([default, tuned]) = geometric_means(&points) else { continue };
            let (transport, title) =
                (results[0].0.transport.name(), placement.title().to_lowercase());
            text += &format!(
                "| {transport}, {title} | {} | {default:.2}x | {tuned:.2}x |\n",
                points.len()
            );
            let file = out.join(format!("{transport}-{placement:?}.svg").to_lowercase());
            chart::draw(&file, &format!("{transport}, {title}"), &points)?;
        }
    }
    Ok((text, outcome))
}

fn summaries(results: &[(Case, Vec<Round>)], placement: Placement) -> Vec<(Case, Summary)> {
    let summary =
        |(case, rounds): &(Case, Vec<Round>)| Some((*case, Summary::new(rounds, placement)?));
    results.iter().filter_map(summary).collect()
}

/// Of the ratios to default UCX, and to tuned.
fn geometric_means(points: &[(Case, Summary)]) -> Option<[f64; 2]> {
    let mean = |ratio: fn(&Summary) -> f64| {
        (points.iter().map(|(_, summary)| ratio(summary).ln()).sum::<f64>() / points.len() as f64)
            .exp()
    };
    (!points.is_empty()).then(|| [mean(|s| s.default.ratio), mean(|s| s.tuned.ratio)])
}

#[cfg(test)]
mod tests;
