//! The settings of flow control, which all ranks of a job share.

use fastrand::Rng;
use ucx_facade::Builder;

use super::Workload;
use crate::plan::pick;
use crate::traffic::EAGER_LIMIT;

/// A budget that no workload fills.
const AMPLE: usize = 32 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) budget: usize,
    /// What the budget may grow to.
    pub(crate) max: usize,
    pub(crate) max_offers: usize,
    pub(crate) eager: usize,
}

impl Limits {
    /// Limits under which these workloads can finish.
    pub(crate) fn draw(workloads: &[Workload], rng: &mut Rng) -> Self {
        let budget = pick(rng, [1 << 10, 16 << 10, 16 << 10, 64 << 10, AMPLE]);
        let max = match workloads.contains(&Workload::Ring) {
            true => AMPLE,
            false => pick(rng, [budget, budget, 4 * budget, AMPLE]),
        };
        let eager = match rng.u8(..12) {
            0 => usize::MAX,
            1 => 512 << 10,
            _ => EAGER_LIMIT,
        };
        Self { budget, max, max_offers: pick(rng, [4, 64, 1 << 20]), eager }
    }

    pub(super) fn is_ample(self) -> bool {
        self.budget >= AMPLE
    }

    pub(crate) fn apply(self, builder: Builder) -> Builder {
        let mut builder = builder.unexpected_budget(self.budget).max_offers(self.max_offers);
        if self.max > self.budget {
            builder = builder.set("UCX_UNEXPECTED_MAX", self.max);
        }
        match self.eager {
            usize::MAX => builder.set("UCX_RNDV_THRESH", "inf"),
            bytes => builder.eager_limit(bytes),
        }
    }
}
