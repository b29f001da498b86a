//! The way in.

use crate::{Builder, Error, SetupError, SharedWorker, Worker};

/// Makes workers, and has the helper thread that serves them while they are idle. One is enough
/// for a process.
///
/// It is cheap to clone, any thread can use it, and its workers keep it alive.
#[derive(Clone, Debug)]
pub struct Context(pub(crate) ucp_worker::Context);

impl Context {
    /// A context with the settings of the `UCX_*` environment variables, and otherwise defaults.
    pub fn new() -> Result<Self, SetupError> {
        Self::builder().build()
    }

    /// Starts a context with settings that take precedence over the environment.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Makes a worker for this thread.
    pub fn worker(&self) -> Result<Worker, Error> {
        self.0.worker()
    }

    /// Makes a worker that many threads can use at once.
    pub fn shared_worker(&self) -> Result<SharedWorker, Error> {
        self.0.shared_worker()
    }
}
