//! From rounds to ratios.

use super::placement::Placement;

/// With fewer rounds, a placement counts as not measured.
const FEWEST_ROUNDS: usize = 3;

/// One turn of each contender.
#[derive(Clone, Debug)]
pub(super) struct Round {
    /// `None` if the CPUs moved during the round, or nobody looked.
    pub(super) placement: Option<Placement>,
    /// Messages a second: ours, and then each rival's.
    pub(super) rates: Vec<f64>,
}

/// The rounds of one case in one placement.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Summary {
    pub(super) rounds: usize,
    /// Each contender's median.
    pub(super) rates: Vec<f64>,
    /// For each rival, the median of the rounds' ratios of our rate to its.
    pub(super) ratios: Vec<f64>,
}

impl Summary {
    /// Of the rounds that stayed in `placement`, or of all for `None`.
    pub(super) fn new(rounds: &[Round], placement: Option<Placement>) -> Option<Self> {
        let counts = |round: &&Round| placement.is_none() || round.placement == placement;
        let rounds: Vec<&Round> = rounds.iter().filter(counts).collect();
        let contenders = rounds.first()?.rates.len();
        let median_of = |figure: &dyn Fn(&[f64]) -> f64| {
            median(rounds.iter().map(|round| figure(&round.rates)).collect())
        };
        (placement.is_none() || rounds.len() >= FEWEST_ROUNDS).then(|| Self {
            rounds: rounds.len(),
            rates: (0..contenders).map(|at| median_of(&|rates| rates[at])).collect(),
            ratios: (1..contenders).map(|at| median_of(&|rates| rates[0] / rates[at])).collect(),
        })
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2].midpoint(values[(values.len() - 1) / 2])
}

pub(super) fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

#[cfg(test)]
mod tests;
