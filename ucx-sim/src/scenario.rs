//! What to run.

use std::fmt;

use fastrand::Rng;

use crate::plan::pick;
use crate::traffic::mix;
use crate::world::World;
use crate::{Failure, Report, Workload};

/// The transport that all ranks use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Transport {
    /// Unreliable datagrams.
    Ud,
    /// A connected queue pair for each link.
    Rc,
    /// A pool of DC initiators.
    Dc,
    /// The library's default: RC within its budget of QPs, and UD beyond that.
    Auto,
}

impl Transport {
    /// Each of them.
    pub const ALL: [Self; 4] = [Self::Ud, Self::Rc, Self::Dc, Self::Auto];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ud => "ud",
            Self::Rc => "rc",
            Self::Dc => "dc",
            Self::Auto => "auto",
        }
    }
}

/// One run. It displays as the options of `cargo xtask sim` that repeat it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scenario {
    /// The transport.
    pub transport: Transport,
    /// How many ranks there are. Each has an endpoint to each, itself included.
    pub ranks: usize,
    /// How many ports each rank's host has.
    pub ports: usize,
    /// The source of every choice.
    pub seed: u64,
    /// Whether the seed also chooses faults.
    pub faults: bool,
    /// The one workload to run. Otherwise the seed chooses some, if there are at most 16 ranks.
    pub workload: Option<Workload>,
}

impl Scenario {
    /// A run with no faults.
    pub fn new(transport: Transport, ranks: usize, seed: u64) -> Self {
        Self { transport, ranks, ports: 1, seed, faults: false, workload: None }
    }

    /// A run with no faults, whose transport, 2 to 8 ranks and 1 to 3 ports follow from the seed.
    pub fn small(seed: u64) -> Self {
        let mut rng = Rng::with_seed(mix(seed, 0));
        let scenario = Self::new(pick(&mut rng, Transport::ALL), rng.usize(2..=8), seed);
        Self { ports: pick(&mut rng, [1, 1, 2, 2, 3]), ..scenario }
    }

    /// The same, with or without faults.
    #[must_use]
    pub fn with_faults(self, faults: bool) -> Self {
        Self { faults, ..self }
    }

    /// The same, with just this workload.
    #[must_use]
    pub fn with_workload(self, workload: Workload) -> Self {
        Self { workload: Some(workload), ..self }
    }

    /// Runs it on this thread. Each rank takes about five file descriptors.
    ///
    /// # Errors
    /// If a check of the run fails.
    ///
    /// # Panics
    /// With fewer than two ranks, or if the library does.
    pub fn run(self) -> Result<Report, Failure> {
        self.run_metered(|| 0)
    }

    /// Like [`run`](Self::run), and fills in [`Report::heap`] from `heap`, which says how many bytes the
    /// process has allocated and not freed.
    ///
    /// # Errors
    /// If a check of the run fails.
    pub fn run_metered(self, heap: fn() -> usize) -> Result<Report, Failure> {
        assert!(self.ranks >= 2, "a job has at least two ranks");
        World::new(self, heap).map_err(|breach| breach.of(self, Vec::new()))?.run()
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { transport, ranks, ports, seed, faults, workload } = self;
        let faults = if *faults { " --faults" } else { "" };
        write!(
            f,
            "--transport {} --ranks {ranks} --ports {ports} --seed {seed}{faults}",
            transport.name()
        )?;
        match workload {
            Some(workload) => write!(f, " --workload {}", workload.name()),
            None => Ok(()),
        }
    }
}
