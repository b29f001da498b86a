//! Joins the job that a launcher has started.
//!
//! # Invariants
//!
//! - A launcher is asked only for the rank, the size and rank 0's address, and is left at once.
//! - The job's own messages have a worker of their own. No receive of the program's can take one.
//! - No call waits for a rank that has died. Its error names that rank.
//!
//! # Example
//!
//! ```
//! # let mut config = ucp_worker::Config::default();
//! # config.transports.push(std::sync::Arc::new(uct_shm::Loopback::new()));
//! # let context = ucp_worker::Context::new(config)?;
//! let job = ucx_job::Job::join(&context)?;
//! let names = job.all_gather_blocking(b"me")?;
//! assert_eq!(names.len(), job.size());
//! job.endpoint(0)?.send(1, "hello").wait()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

mod error;
mod job;
mod launcher;
mod star;

pub use error::JobError;
pub use job::{Job, SharedJob};
pub use star::MAX_GATHERED;
