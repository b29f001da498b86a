//! From rounds to a verdict.

use anyhow::Result;

/// A bare ring takes about 70 ns through a shared cache and about 300 ns between separate ones.
pub(super) const SHARED_BELOW_NS: f64 = 150.0;
/// With separate caches, this much of the no-library mark meets any target.
const NEAR_MARK: f64 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    /// Wherever the CPUs were, also if they moved. Some hosts move them several times a second.
    Any,
    Shared,
    Separate,
}

impl Placement {
    pub(super) const ALL: [Self; 3] = [Self::Any, Self::Shared, Self::Separate];

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Any => "Any placement",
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

    /// Whether a round with these probes counts for this placement.
    pub(super) fn covers(self, probes: [f64; 2]) -> bool {
        self == Self::Any || Self::of(probes) == Some(self)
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
        let rounds = || rounds.iter().filter(|round| placement.covers(round.probes));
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
mod tests;
