//! A whole job on the software RDMA device: full workers, one thread and a virtual clock.
//!
//! Every rank exchanges messages with every rank, accesses its window, churns the registration cache, and
//! then all close at once. Before they close, small jobs run some [`Workload`]s. [`Oracle`] lists what is checked meanwhile.
//!
//! # Invariants
//!
//! - A [`Scenario`] decides everything. The same one gives the same [digest](Report::digest) in any process.
//! - A rank runs only when its device or a timer wakes it, so a wakeup that the library forgets is a hang.
//! - An error needs a fault that accounts for it. Loss, delay and short outages account for none.
//!
//! # Example
//!
//! ```
//! use ucx_sim::{Scenario, Transport};
//!
//! let scenario = Scenario::new(Transport::Dc, 4, 7).with_faults(true);
//! assert_eq!(scenario.run()?.digest, scenario.run()?.digest);
//! # Ok::<(), ucx_sim::Failure>(())
//! ```

#![deny(unsafe_code)]

mod agenda;
mod blame;
#[allow(unsafe_code)]
mod buffer;
mod exchange;
mod failure;
mod job;
mod plan;
mod rank;
mod regions;
mod report;
mod running;
mod scenario;
mod station;
mod traffic;
mod workload;
mod world;

pub use failure::{Failure, Oracle};
pub use report::{Heap, Report};
pub use running::running_rank;
pub use scenario::{Scenario, Transport};
pub use workload::Workload;
