//! Why a job fails.

use std::time::Duration;

use ucp_worker::Error;

/// Why a job could not be joined, or cannot go on.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// These ranks have not joined in time.
    #[error(
        "{} did not join the job within {waited:?}; UCX_JOB_TIMEOUT gives it longer",
        list(ranks)
    )]
    Missing {
        /// In order.
        ranks: Vec<usize>,
        /// For how long they were awaited.
        waited: Duration,
    },
    /// A rank has died, has left, or cannot be reached.
    #[error("rank {rank} is lost: {cause}")]
    Lost {
        /// Which one.
        rank: usize,
        /// What was seen of it.
        cause: String,
    },
    /// The launcher or its variables are of no use, or the program has asked for the impossible.
    #[error("{0}")]
    Setup(String),
    /// Something has failed that is no rank's fault.
    #[error(transparent)]
    Other(#[from] Error),
}

/// As `Display`, since that is what `main` prints of its error.
impl std::fmt::Debug for JobError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl JobError {
    pub(crate) fn lost(rank: usize, cause: impl ToString) -> Self {
        Self::Lost { rank, cause: cause.to_string() }
    }
}

fn list(ranks: &[usize]) -> String {
    const SHOWN: usize = 16;
    let names: Vec<_> = ranks.iter().take(SHOWN).map(|rank| format!("rank {rank}")).collect();
    let more = ranks
        .len()
        .checked_sub(SHOWN)
        .filter(|&more| more > 0)
        .map(|more| format!(" and {more} more"));
    names.join(", ") + &more.unwrap_or_default()
}
