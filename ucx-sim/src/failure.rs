//! How a run fails.

use crate::Scenario;

/// A promise of the library that a run checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Oracle {
    /// Each operation is over when its endpoint or worker is, and has taken effect at most once.
    Completion,
    /// Messages match in order and are intact, and so are streams, puts and gets.
    Payload,
    /// What a successful flush or close covers is complete, and arrives even if its sender dies.
    Delivery,
    /// A short active message has its data. A long one that no handler takes fails at its sender.
    Handling,
    /// A worker's unexpected messages stay within its budget.
    Budget,
    /// The device is done with a buffer that has come back, and is never misused.
    Device,
    /// No region, request, buffer or other object of the device is left at the end.
    Leak,
    /// Each error has a fault that accounts for it.
    Blame,
    /// Every wait ends in bounded virtual time.
    Liveness,
}

impl Oracle {
    pub(crate) fn breach(self, what: impl Into<String>) -> Breach {
        Breach { oracle: self, what: what.into() }
    }

    pub(crate) fn demand(self, holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
        if holds { Ok(()) } else { Err(self.breach(otherwise())) }
    }
}

#[derive(Debug)]
pub(crate) struct Breach {
    oracle: Oracle,
    what: String,
}

pub(crate) type Verdict<T = ()> = Result<T, Breach>;

impl Breach {
    pub(crate) fn of(self, scenario: Scenario, faults: Vec<String>) -> Failure {
        Failure { scenario, oracle: self.oracle, what: self.what, faults }
    }
}

/// A run in which an oracle has failed. It displays with the command that replays it.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "seed {}: the {oracle:?} oracle fails: {what}\n{}  replay: cargo xtask sim {scenario}",
    scenario.seed,
    faults.iter().map(|fault| format!("  fault: {fault}\n")).collect::<String>()
)]
#[non_exhaustive]
pub struct Failure {
    /// The run.
    pub scenario: Scenario,
    /// The first oracle that failed.
    pub oracle: Oracle,
    /// What it saw.
    pub what: String,
    /// The faults up to then.
    pub faults: Vec<String>,
}
