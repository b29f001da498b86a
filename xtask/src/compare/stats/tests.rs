use super::Placement::{Separate, Shared};
use super::*;

fn round(placement: Option<Placement>, ours: f64, rival: f64) -> Round {
    Round { placement, rates: vec![ours, rival] }
}

#[test]
fn means_and_medians() {
    assert_eq!(median(vec![9.0, 1.0, 2.0]), 2.0);
    assert_eq!(median(vec![9.0, 1.0, 4.0, 2.0]), 3.0);
    assert!((geometric_mean(&[0.5, 8.0]) - 2.0).abs() < 1e-9);
}

#[test]
fn the_ratio_is_the_median_of_ratios_and_not_the_ratio_of_medians() {
    let rounds = [(2.0, 1.0), (3.0, 6.0), (8.0, 4.0)].map(|(a, b)| round(Some(Shared), a, b));
    let summary = Summary::new(&rounds, Some(Shared));
    assert_eq!(summary, Some(Summary { rounds: 3, rates: vec![3.0, 4.0], ratios: vec![2.0] }));
}

#[test]
fn a_placement_needs_several_rounds_that_stayed_in_it() {
    let mut rounds = vec![round(Some(Shared), 1.0, 1.0); 3];
    rounds.extend(vec![round(None, 9.0, 1.0); 4]);
    rounds.push(round(Some(Separate), 9.0, 1.0));
    assert_eq!(Summary::new(&rounds, Some(Shared)).unwrap().ratios, [1.0]);
    assert_eq!(Summary::new(&rounds, Some(Separate)), None);
    assert_eq!(Summary::new(&rounds, None).unwrap().ratios, [9.0]);
    assert_eq!(Summary::new(&[], None), None);
}
