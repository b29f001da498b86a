use super::Placement::{Any, Separate, Shared};
use super::*;

fn round(probes: [f64; 2], ours: f64, default: f64) -> Round {
    Round { probes, ours, default, tuned: default, mark: None }
}

#[test]
fn medians_of_none_odd_and_even() {
    assert_eq!(median([].into_iter()), None);
    assert_eq!(median([9.0, 1.0, 2.0].into_iter()), Some(2.0));
    assert_eq!(median([9.0, 1.0, 4.0, 2.0].into_iter()), Some(3.0));
}

#[test]
fn the_ratio_is_the_median_of_ratios_and_not_the_ratio_of_medians() {
    let rounds = [(2.0, 1.0), (3.0, 6.0), (8.0, 4.0)].map(|(a, b)| round([70.0; 2], a, b));
    let summary = Summary::new(&rounds, Shared).unwrap();
    assert_eq!((summary.ours, summary.default), (3.0, Rival { rate: 4.0, ratio: 2.0 }));
}

#[test]
fn a_round_counts_only_where_both_probes_agree() {
    let rounds = [round([70.0, 80.0], 1.0, 1.0), round([70.0, 300.0], 9.0, 1.0)];
    let shared = Summary::new(&rounds, Shared).unwrap();
    assert_eq!((shared.rounds, shared.ours), (1, 1.0));
    assert!(Summary::new(&rounds, Separate).is_none());
    let all = Summary::new(&rounds, Any).unwrap();
    assert_eq!((all.rounds, all.ours), (2, 5.0));
}

#[test]
fn the_whole_target_holds_against_ob1() {
    let round = Round { probes: [70.0; 2], ours: 6.0, default: 2.0, tuned: 4.0, mark: None };
    let summary = Summary::new(&[round], Shared).unwrap();
    assert_eq!(summary.verdict(1.5, Second::Ob1), Verdict::Met);
    assert_eq!(summary.verdict(1.8, Second::Ob1), Verdict::Missed);
}

#[test]
fn verdicts() {
    let verdict = |placement, tuned, mark, target| {
        let probes = [if placement == Shared { 70.0 } else { 300.0 }; 2];
        let round = Round { probes, ours: 96.0, default: 48.0, tuned, mark };
        Summary::new(&[round], placement).unwrap().verdict(target, Second::Tuned)
    };
    assert_eq!(verdict(Shared, 90.0, None, 2.0), Verdict::Met);
    assert_eq!(verdict(Shared, 97.0, None, 2.0), Verdict::BehindTuned);
    assert_eq!(verdict(Shared, 90.0, Some(100.0), 3.0), Verdict::Missed);
    assert_eq!(verdict(Separate, 90.0, Some(100.0), 3.0), Verdict::MetByMark);
    assert_eq!(verdict(Separate, 90.0, Some(102.0), 3.0), Verdict::Missed);
    assert_eq!(verdict(Separate, 97.0, Some(100.0), 3.0), Verdict::BehindTuned);
}
