//! From rounds to a verdict.

use anyhow::Result;

/// A bare ring takes about 70 ns through a shared cache and about 300 ns between separate ones.
pub(super) const SHARED_BELOW_NS: f64 = 150.0;
/// With separate caches, this much of the no-library mark meets any target.
const NEAR_MARK: f64 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    Shared,
    Separate,
}

impl Placement {
    pub(super) const ALL: [Self; 2] = [Self::Shared, Self::Separate];

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Shared => "Shared cache",
            Self::Separate => "Separate caches",
        }
    }

    /// From a round's least and greatest probe. There is none if the CPUs moved during the round.
    pub(super) fn of(probes: [f64; 2]) -> Option<Self> {
        match probes.map(|latency| latency < SHARED_BELOW_NS) {
            [true, true] => Some(Self::Shared),
            [false, false] => Some(Self::Separate),
            _ => None,
        }
    }
}

/// One run of each contender, in messages a second.
#[derive(Clone, Copy, Debug)]
pub(super) struct Round {
    /// The bare ring's least and greatest latency between the runs, in nanoseconds.
    pub(super) probes: [f64; 2],
    pub(super) ours: f64,
    pub(super) default: f64,
    /// Through MPI, it is Open MPI's own shared memory.
    pub(super) tuned: f64,
    pub(super) mark: Option<f64>,
}

/// One run of each contender of `--libucp`, in messages a second.
#[derive(Clone, Copy, Debug)]
pub(super) struct DropInRound {
    pub(super) probes: [f64; 2],
    /// UCX's tool on our libucp.
    pub(super) drop_in: f64,
    /// The same tool on UCX.
    pub(super) ucx: f64,
    /// Our own tool.
    pub(super) rust: f64,
}

impl DropInRound {
    /// The drop-in's median rate, and how UCX and our own tool compare. There is none if there are
    /// no rounds.
    pub(super) fn summary(rounds: &[Self]) -> Option<(f64, Rival, Rival)> {
        let rival = |rate: fn(&Self) -> f64| {
            Rival::new(rounds.iter().map(|round| (round.drop_in, rate(round))))
        };
        let drop_in = median(rounds.iter().map(|round| round.drop_in))?;
        Some((drop_in, rival(|round| round.ucx)?, rival(|round| round.rust)?))
    }
}

/// One run of ours and one of its rival, in messages a second.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pair {
    pub(super) ours: f64,
    pub(super) rival: f64,
}

impl Pair {
    /// `run` is given 0 for ours, and 1 for the rival.
    pub(super) fn measure(
        reversed: bool,
        mut run: impl FnMut(usize) -> Result<f64>,
    ) -> Result<Self> {
        let (first, second) = (run(reversed.into())?, run((!reversed).into())?);
        Ok(if reversed {
            Self { ours: second, rival: first }
        } else {
            Self { ours: first, rival: second }
        })
    }

    /// Our median rate, and how the rival compares. There is none if there are no pairs.
    pub(super) fn summary(pairs: &[Self]) -> Option<(f64, Rival)> {
        let rival = Rival::new(pairs.iter().map(|pair| (pair.ours, pair.rival)))?;
        Some((median(pairs.iter().map(|pair| pair.ours))?, rival))
    }
}

/// A contender's median rate, and the median of the rounds' ratios of ours to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rival {
    pub(super) rate: f64,
    pub(super) ratio: f64,
}

impl Rival {
    /// From our rate and the contender's in each round.
    fn new(rates: impl Iterator<Item = (f64, f64)> + Clone) -> Option<Self> {
        let ratio = median(rates.clone().map(|(ours, theirs)| ours / theirs))?;
        Some(Self { rate: median(rates.map(|(_, theirs)| theirs))?, ratio })
    }
}

/// The rounds of one case in one placement.
#[derive(Clone, Copy, Debug)]
pub(super) struct Summary {
    placement: Placement,
    pub(super) rounds: usize,
    pub(super) ours: f64,
    pub(super) default: Rival,
    pub(super) tuned: Rival,
    pub(super) mark: Option<Rival>,
}

/// The rival that is not default UCX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Second {
    /// It only must not be ahead.
    Tuned,
    /// Open MPI's own shared memory, against which the whole target holds.
    Ob1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Met,
    MetByMark,
    Missed,
    BehindTuned,
}

impl Summary {
    /// There is none if no round had this placement.
    pub(super) fn new(rounds: &[Round], placement: Placement) -> Option<Self> {
        let rounds =
            || rounds.iter().filter(|round| Placement::of(round.probes) == Some(placement));
        let rival = |rate: fn(&Round) -> Option<f64>| {
            Rival::new(rounds().filter_map(|round| Some((round.ours, rate(round)?))))
        };
        Some(Self {
            placement,
            rounds: rounds().count(),
            ours: median(rounds().map(|round| round.ours))?,
            default: rival(|round| Some(round.default))?,
            tuned: rival(|round| Some(round.tuned))?,
            mark: rival(|round| round.mark),
        })
    }

    pub(super) fn verdict(&self, target: f64, second: Second) -> Verdict {
        let near_mark = self.mark.is_some_and(|mark| mark.ratio >= NEAR_MARK);
        if second == Second::Ob1 && self.tuned.ratio < target {
            Verdict::Missed
        } else if self.tuned.ratio < 1.0 {
            Verdict::BehindTuned
        } else if self.default.ratio >= target {
            Verdict::Met
        } else if near_mark && self.placement == Placement::Separate {
            Verdict::MetByMark
        } else {
            Verdict::Missed
        }
    }
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

#[cfg(test)]
mod tests {
    use super::Placement::{Separate, Shared};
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
}
