//! The results as Markdown.

use super::cases::Case;
use super::stats::{
    DropInRound, Pair, Placement, Round, SHARED_BELOW_NS, Second, Summary, Verdict,
};

const PAIRS_HEADER: &str = "\
| Case | Rounds | Ours | Rival | vs rival | Target | Result |
|---|--:|--:|--:|--:|--:|---|
";

const DROP_IN_HEADER: &str = "\
| Case | Rounds | Our libucp | UCX | Our Rust tool | vs UCX | vs Rust | Result |
|---|--:|--:|--:|--:|--:|--:|---|
";
/// How much of our Rust tool's speed UCX's tool should reach on our libucp.
const NEAR_RUST: f64 = 0.85;

const LEGEND: &str =
    "Figures are medians. Each ratio is the median of the rounds' ratios; above 1, ours is faster.";

/// One line about a round that has just ended.
pub(super) fn progress(case: &Case, round: &Round) -> String {
    let [ours, default, tuned] =
        [round.ours, round.default, round.tuned].map(|rate| case.show(rate));
    let mark =
        round.mark.map(|rate| format!(", no library {}", case.show(rate))).unwrap_or_default();
    let probes = probes(round.probes);
    format!("{}: ours {ours}, default {default}, tuned {tuned}{mark} ({probes})", case.name())
}

fn probes(probes @ [least, most]: [f64; 2]) -> String {
    let moved = if Placement::of(probes).is_none() { ", moved" } else { "" };
    format!("probes {least:.0} to {most:.0} ns{moved}")
}

pub(super) fn render(results: &[(Case, Vec<Round>)], second: Second) -> String {
    let name = format!("{second:?}").to_lowercase();
    let header = format!(
        "| Case | Rounds | Ours | UCX default | {name} | No library | vs default | vs {name} | Target | Result |\n\
         |---|--:|--:|--:|--:|--:|--:|--:|--:|---|\n"
    );
    let row = |case: &Case, rounds: &[Round], placement| {
        row(case, Summary::new(rounds, placement), second)
    };
    by_placement(results, &header, |round| round.probes, row)
}

/// A table for each placement of the CPUs.
fn by_placement<R>(
    results: &[(Case, Vec<R>)],
    header: &str,
    probes: fn(&R) -> [f64; 2],
    row: impl Fn(&Case, &[R], Placement) -> String,
) -> String {
    let rounds = results.iter().flat_map(|(_, rounds)| rounds);
    let probes: Vec<_> = rounds.map(probes).collect();
    let mut text = String::new();
    for placement in Placement::ALL {
        text += &format!("### {}\n\n", placement.title());
        if probes.iter().any(|&probes| placement.covers(probes)) {
            text += header;
            text.extend(results.iter().map(|(case, rounds)| row(case, rounds, placement)));
        } else {
            text += "This placement never held for a whole round, so it was not measured.\n";
        }
        text += "\n";
    }
    let moved = probes.iter().filter(|&&probes| Placement::of(probes).is_none()).count();
    text + &format!(
        "{LEGEND}\n\
         The CPUs share a cache if a bare ring takes under {SHARED_BELOW_NS} ns. They moved during \
         {moved} of {} rounds, which are only in the first table.\n",
        probes.len()
    )
}

fn row(case: &Case, summary: Option<Summary>, second: Second) -> String {
    let (name, target) = (case.name(), case.target);
    let Some(summary @ Summary { rounds, ours, default, tuned, mark, .. }) = summary else {
        return format!("| {name} | 0 | | | | | | | {target}x | not measured |\n");
    };
    let rates = [Some(ours), Some(default.rate), Some(tuned.rate), mark.map(|mark| mark.rate)];
    let rates = rates.map(|rate| rate.map(|rate| case.show(rate)).unwrap_or_default()).join(" | ");
    let result = match summary.verdict(target, second) {
        Verdict::Met => "met",
        Verdict::MetByMark => "met: within 5% of no library",
        Verdict::Missed => "**missed**",
        Verdict::BehindTuned => "**missed**: behind tuned UCX",
    };
    format!(
        "| {name} | {rounds} | {rates} | {:.2}x | {:.2}x | {target}x | {result} |\n",
        default.ratio, tuned.ratio
    )
}

pub(super) fn pair_progress(case: &Case, pair: &Pair) -> String {
    format!("{}: ours {}, rival {}", case.name(), case.show(pair.ours), case.show(pair.rival))
}

pub(super) fn render_pairs(results: &[(Case, Vec<Pair>)]) -> String {
    let rows: String = results.iter().map(|(case, pairs)| pairs_row(case, pairs)).collect();
    format!("{PAIRS_HEADER}{rows}\n{LEGEND}\n")
}

fn pairs_row(case: &Case, pairs: &[Pair]) -> String {
    let (name, target, rounds) = (case.name(), case.target, pairs.len());
    let Some((ours, rival)) = Pair::summary(pairs) else {
        return format!("| {name} | 0 | | | | {target}x | not measured |\n");
    };
    let rates = [ours, rival.rate].map(|rate| case.show(rate)).join(" | ");
    let result = if rival.ratio >= target { "met" } else { "**missed**" };
    format!("| {name} | {rounds} | {rates} | {:.2}x | {target}x | {result} |\n", rival.ratio)
}

pub(super) fn drop_in_progress(case: &Case, round: &DropInRound) -> String {
    let [drop_in, ucx, rust] = [round.drop_in, round.ucx, round.rust].map(|rate| case.show(rate));
    let probes = probes(round.probes);
    format!("{}: our libucp {drop_in}, UCX {ucx}, our Rust tool {rust} ({probes})", case.name())
}

pub(super) fn render_drop_in(results: &[(Case, Vec<DropInRound>)]) -> String {
    by_placement(results, DROP_IN_HEADER, |round| round.probes, drop_in_row)
}

fn drop_in_row(case: &Case, rounds: &[DropInRound], placement: Placement) -> String {
    let mut rounds = rounds.to_vec();
    rounds.retain(|round| placement.covers(round.probes));
    let (name, count) = (case.name(), rounds.len());
    let Some((drop_in, ucx, rust)) = DropInRound::summary(&rounds) else {
        return format!("| {name} | 0 | | | | | | not measured |\n");
    };
    let rates = [drop_in, ucx.rate, rust.rate].map(|rate| case.show(rate)).join(" | ");
    let result = match (ucx.ratio > 1.0, rust.ratio >= NEAR_RUST) {
        (true, true) => "met",
        (true, false) => "**missed**: over 15% behind Rust",
        (false, _) => "**missed**: not ahead of UCX",
    };
    format!("| {name} | {count} | {rates} | {:.2}x | {:.2}x | {result} |\n", ucx.ratio, rust.ratio)
}

#[cfg(test)]
mod tests;
