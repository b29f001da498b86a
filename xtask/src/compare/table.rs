//! The results as Markdown.

use super::cases::Case;
use super::stats::{Pair, Placement, Round, SHARED_BELOW_NS, Summary, Verdict};

const HEADER: &str = "\
| Case | Rounds | Ours | UCX default | UCX tuned | No library | vs default | vs tuned | Target | Result |
|---|--:|--:|--:|--:|--:|--:|--:|--:|---|
";

const PAIRS_HEADER: &str = "\
| Case | Rounds | Ours | UCX | vs UCX | Target | Result |
|---|--:|--:|--:|--:|--:|---|
";
const LEGEND: &str =
    "Figures are medians. Each ratio is the median of the rounds' ratios; above 1, ours is faster.";

/// One line about a round that has just ended.
pub(super) fn progress(case: &Case, round: &Round) -> String {
    let [ours, default, tuned] =
        [round.ours, round.default, round.tuned].map(|rate| case.show(rate));
    let mark =
        round.mark.map(|rate| format!(", no library {}", case.show(rate))).unwrap_or_default();
    let [least, most] = round.probes;
    let dropped = if round.placement().is_none() { ", dropped" } else { "" };
    format!(
        "{}: ours {ours}, default {default}, tuned {tuned}{mark} \
         (probes {least:.0} to {most:.0} ns{dropped})",
        case.name()
    )
}

pub(super) fn render(results: &[(Case, Vec<Round>)]) -> String {
    let rounds = || results.iter().flat_map(|(_, rounds)| rounds);
    let mut text = String::new();
    for (placement, title, side) in [
        (Placement::Shared, "Shared cache", "under"),
        (Placement::Separate, "Separate caches", "over"),
    ] {
        text += &format!("### {title} (bare ring latency {side} {SHARED_BELOW_NS} ns)\n\n");
        if rounds().any(|round| round.placement() == Some(placement)) {
            text += HEADER;
            text.extend(
                results.iter().map(|(case, rounds)| row(case, Summary::new(rounds, placement))),
            );
        } else {
            text += "This placement never held for a whole round, so it was not measured.\n";
        }
        text += "\n";
    }
    let dropped = rounds().filter(|round| round.placement().is_none()).count();
    text + &format!(
        "{LEGEND}\n\
         {dropped} of {} rounds were dropped because the placement changed during them.\n",
        rounds().count()
    )
}

fn row(case: &Case, summary: Option<Summary>) -> String {
    let (name, target) = (case.name(), case.target);
    let Some(summary @ Summary { rounds, ours, default, tuned, mark, .. }) = summary else {
        return format!("| {name} | 0 | | | | | | | {target}x | not measured |\n");
    };
    let rates = [Some(ours), Some(default.rate), Some(tuned.rate), mark.map(|mark| mark.rate)];
    let rates = rates.map(|rate| rate.map(|rate| case.show(rate)).unwrap_or_default()).join(" | ");
    let result = match summary.verdict(target) {
        Verdict::Met => "met",
        Verdict::MetByMark => "met: within 5% of no library",
        Verdict::Missed => "**missed**",
        Verdict::BehindTuned => "**missed**: behind tuned",
    };
    format!(
        "| {name} | {rounds} | {rates} | {:.2}x | {:.2}x | {target}x | {result} |\n",
        default.ratio, tuned.ratio
    )
}

pub(super) fn pair_progress(case: &Case, pair: &Pair) -> String {
    format!("{}: ours {}, UCX {}", case.name(), case.show(pair.ours), case.show(pair.ucx))
}

pub(super) fn render_pairs(results: &[(Case, Vec<Pair>)]) -> String {
    let rows: String = results.iter().map(|(case, pairs)| pairs_row(case, pairs)).collect();
    format!("### Soft-RoCE between two QEMU guests\n\n{PAIRS_HEADER}{rows}\n{LEGEND}\n")
}

fn pairs_row(case: &Case, pairs: &[Pair]) -> String {
    let (name, target, rounds) = (case.name(), case.target, pairs.len());
    let Some((ours, ucx)) = Pair::summary(pairs) else {
        return format!("| {name} | 0 | | | | {target}x | not measured |\n");
    };
    let rates = [ours, ucx.rate].map(|rate| case.show(rate)).join(" | ");
    let result = if ucx.ratio >= target { "met" } else { "**missed**" };
    format!("| {name} | {rounds} | {rates} | {:.2}x | {target}x | {result} |\n", ucx.ratio)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::cases::CASES;

    #[test]
    fn a_row_of_pairs_is_judged_by_its_own_target() {
        let case = CASES.iter().find(|case| case.netem.is_some()).unwrap();
        let row = |ours| pairs_row(case, &[Pair { ours, ucx: 16.0 }]);
        let met = "| ud tag_bw 64 KiB, loss 1% | 1 | 3.0 MiB/s | 1.0 MiB/s | 3.00x | 3x | met |\n";
        assert_eq!(row(48.0), met);
        assert!(row(47.0).contains("missed"));
        assert!(pairs_row(case, &[]).contains("not measured"));
    }
}
