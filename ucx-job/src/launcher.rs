//! Finding out who has started this process, from the environment.

mod master;
#[allow(unsafe_code)]
mod pmi;
#[allow(unsafe_code)]
mod pmix;

use std::env;
use std::str::FromStr;
use std::time::{Duration, Instant};

use ucp_worker::Address;

use crate::JobError;

/// Rank 0 keeps some memory for each from the start.
const MAX_SIZE: usize = 1 << 24;
/// The wait between two looks for a rank 0 that has yet to come.
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) rank: usize,
    pub(crate) size: usize,
}

/// What carries rank 0's address to the others. It is dropped once they all have it.
pub(crate) trait Launcher {
    fn publish(&mut self, address: &Address) -> Result<(), JobError>;

    /// `None` at the deadline.
    fn look_up(&mut self, deadline: Instant) -> Result<Option<Address>, JobError>;
}

struct Nobody;

impl Launcher for Nobody {
    fn publish(&mut self, _: &Address) -> Result<(), JobError> {
        Ok(())
    }

    fn look_up(&mut self, _: Instant) -> Result<Option<Address>, JobError> {
        Ok(None)
    }
}

/// The four variables come first, since whatever sets them may itself run under another launcher.
pub(crate) fn find() -> Result<(Place, Box<dyn Launcher>), JobError> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let (place, launcher): (_, Box<dyn Launcher>) = if is_set("RANK")
        || is_set("WORLD_SIZE") && !is_set("PMIX_RANK") && !is_set("PMI_FD")
    {
        let place = Place { rank: variable("RANK")?, size: variable("WORLD_SIZE")? };
        (place, if place.size == 1 { Box::new(Nobody) } else { Box::new(master::Master::new()?) })
    } else if is_set("PMIX_RANK") {
        pmix::Pmix::start().map(|(place, pmix)| (place, Box::new(pmix) as _))?
    } else if is_set("PMI_FD") {
        (
            Place { rank: variable("PMI_RANK")?, size: variable("PMI_SIZE")? },
            Box::new(pmi::Pmi::start(variable("PMI_FD")?)?),
        )
    } else if variable("SLURM_STEP_NUM_TASKS").is_ok_and(|tasks: usize| tasks > 1) {
        return Err(JobError::Setup(
            "srun has started several tasks with no PMIx; give it --mpi=pmix".into(),
        ));
    } else if is_set("PMI_PORT") {
        return Err(JobError::Setup(
            "PMI over a port is not supported; start mpiexec without -pmi-port".into(),
        ));
    } else {
        (Place { rank: 0, size: 1 }, Box::new(Nobody))
    };
    let Place { rank, size } = place;
    if rank >= size || size > MAX_SIZE {
        return Err(JobError::Setup(format!(
            "the rank is {rank} and the size {size}: the rank must be less, and the size at most {MAX_SIZE}"
        )));
    }
    Ok((place, launcher))
}

/// How long the ranks wait for each other.
pub(crate) fn patience() -> Result<Duration, JobError> {
    const NAME: &str = "UCX_JOB_TIMEOUT";
    let seconds = if env::var_os(NAME).is_some() { variable(NAME)? } else { 300.0 };
    Duration::try_from_secs_f64(f64::min(seconds, 1e9))
        .map_err(|_| JobError::Setup(format!("{NAME} must be a number of seconds")))
}

fn variable<T: FromStr<Err: std::fmt::Display>>(name: &str) -> Result<T, JobError> {
    let text = env::var(name)
        .map_err(|_| JobError::Setup(format!("{name} is not set, and the job needs it")))?;
    text.trim().parse().map_err(|error| JobError::Setup(format!("{name}={text:?}: {error}")))
}

/// Repeats `look` until it finds something or the deadline has passed.
fn poll<T>(
    deadline: Instant,
    mut look: impl FnMut() -> Result<Option<T>, JobError>,
) -> Result<Option<T>, JobError> {
    loop {
        match look()? {
            None if Instant::now() < deadline => std::thread::sleep(PAUSE),
            found => return Ok(found),
        }
    }
}

fn parse_address(text: &str) -> Result<Address, JobError> {
    text.parse()
        .map_err(|error| JobError::Setup(format!("the address of rank 0 is of no use: {error}")))
}
