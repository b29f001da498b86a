//! A rank's view of its job.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use ucp_worker::{
    Address, Context, Endpoint, Error, Local, PeerName, Shared, Threading, Worker, WorkerId,
};

use crate::JobError;
use crate::star::Star;

/// A [`Job`] whose worker many threads and tasks can use.
pub type SharedJob = Job<Shared>;

/// This process's place among those that a launcher has started, and its worker.
///
/// All ranks must call [`barrier`](Self::barrier) and [`all_gather`](Self::all_gather) in the same order, one at a time.
pub struct Job<M: Threading = Local> {
    endpoints: Mutex<HashMap<usize, Endpoint<M>>>,
    worker: Worker<M>,
    addresses: Vec<Address>,
    ranks: HashMap<WorkerId, usize>,
    star: Star,
}

impl Job {
    /// Makes a worker, and waits until all ranks have. With no launcher, this process is a job of one.
    ///
    /// # Errors
    /// If a rank does not come within `UCX_JOB_TIMEOUT` seconds, 300 by default, or the launcher cannot be used.
    pub fn join(context: impl AsRef<Context>) -> Result<Self, JobError> {
        Self::with_worker(context.as_ref(), context.as_ref().worker()?)
    }
}

impl Job<Shared> {
    /// Like [`Job::join`], with a shared worker. It blocks too.
    ///
    /// # Errors
    /// As there.
    pub fn join_shared(context: impl AsRef<Context>) -> Result<Self, JobError> {
        Self::with_worker(context.as_ref(), context.as_ref().shared_worker()?)
    }
}

impl<M: Threading> Job<M> {
    fn with_worker(context: &Context, worker: Worker<M>) -> Result<Self, JobError> {
        let (star, addresses) = Star::form(context.shared_worker()?, worker.address())?;
        let ranks = addresses.iter().map(Address::worker).zip(0..).collect();
        Ok(Self { endpoints: Mutex::default(), worker, addresses, ranks, star })
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.star.rank
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.addresses.len()
    }

    /// Where the messages of other ranks arrive.
    pub fn worker(&self) -> &Worker<M> {
        &self.worker
    }

    /// The endpoint to a rank, which may be this one. It is made on first use.
    ///
    /// # Errors
    /// If there is no such rank, or no transport reaches it.
    pub fn endpoint(&self, rank: usize) -> Result<Endpoint<M>, JobError> {
        let no_such =
            || JobError::Setup(format!("there is no rank {rank} in a job of {}", self.size()));
        let mut endpoints = self.endpoints.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(made) = endpoints.get(&rank) {
            return Ok(made.clone());
        }
        let new = self.worker.connect(self.addresses.get(rank).ok_or_else(no_such)?);
        Ok(endpoints
            .entry(rank)
            .or_insert(new.map_err(|error| JobError::lost(rank, error))?)
            .clone())
    }

    /// The rank that a message's source is.
    pub fn rank_of(&self, worker: WorkerId) -> Option<usize> {
        self.ranks.get(&worker).copied()
    }

    /// Puts the rank into the error of an operation on one of the job's endpoints.
    pub fn blame(&self, error: impl Into<Error>) -> JobError {
        use ucp_worker::ErrorKind::{PeerClosed, Refused, Reset, TimedOut, Unreachable};
        let error = error.into();
        match (error.peer(), error.kind()) {
            (Some(PeerName::Worker(id)), PeerClosed | Refused | Reset | TimedOut | Unreachable) => {
                self.rank_of(id).map_or(error.into(), |rank| JobError::lost(rank, error))
            }
            _ => error.into(),
        }
    }

    /// Gives every rank's `value`, by rank. One may have up to [`MAX_GATHERED`](crate::MAX_GATHERED) bytes.
    ///
    /// # Errors
    /// If a rank has died or left, or a value is too long. All ranks that call it get the error.
    pub async fn all_gather(&self, value: &[u8]) -> Result<Vec<Vec<u8>>, JobError> {
        self.star.all_gather(value).await
    }

    /// Like [`all_gather`](Self::all_gather), and blocks. The worker's handlers run meanwhile.
    ///
    /// # Errors
    /// As there.
    pub fn all_gather_blocking(&self, value: &[u8]) -> Result<Vec<Vec<u8>>, JobError> {
        pollster::block_on(self.while_serving(self.all_gather(value)))
    }

    /// Waits until all ranks have called it. It flushes nothing.
    ///
    /// # Errors
    /// If a rank has died or left.
    pub async fn barrier(&self) -> Result<(), JobError> {
        self.all_gather(&[]).await.map(drop)
    }

    /// Like [`barrier`](Self::barrier), and blocks. The worker's handlers run meanwhile.
    ///
    /// # Errors
    /// As there.
    pub fn barrier_blocking(&self) -> Result<(), JobError> {
        self.all_gather_blocking(&[]).map(drop)
    }

    /// A rank that is yet to come may be waiting for one of our handlers.
    async fn while_serving<T>(&self, work: impl Future<Output = T>) -> T {
        let serving = async {
            while ucp_worker::raw::run_next_handlers(&self.worker).await.is_ok() {}
            std::future::pending().await
        };
        futures_util::future::select(std::pin::pin!(work), std::pin::pin!(serving))
            .await
            .factor_first()
            .0
    }
}

impl<M: Threading> fmt::Debug for Job<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
