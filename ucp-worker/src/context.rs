//! What a process's workers share.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ucs_async::Helper;
use uct_api::Error;

use crate::engine::Engine;
use crate::entropy::Entropy;
use crate::{Config, SharedWorker, Threading, Worker};

/// Makes workers, and has the helper thread that serves them while they are idle.
///
/// It is cheap to clone, and its workers keep it alive.
#[derive(Clone, Debug)]
pub struct Context(Arc<Common>);

#[derive(Debug)]
struct Common {
    config: Arc<Config>,
    entropy: Mutex<Entropy>,
    helper: Arc<Helper>,
    reactor: OnceLock<Result<Helper, Error>>,
}

impl Context {
    /// Checks `config`, and starts the helper thread unless it names a manual helper.
    pub fn new(config: Config) -> Result<Self, Error> {
        config.check()?;
        let helper = match &config.helper {
            Some(helper) => helper.clone(),
            None => Arc::new(spawn(&config)?),
        };
        let (entropy, reactor) = (Mutex::new(Entropy::new(config.seed)), OnceLock::new());
        Ok(Self(Arc::new(Common { config: Arc::new(config), entropy, helper, reactor })))
    }

    /// Makes a worker for this thread.
    pub fn worker(&self) -> Result<Worker, Error> {
        self.open()
    }

    /// Makes a worker that many threads can use at once.
    pub fn shared_worker(&self) -> Result<SharedWorker, Error> {
        self.open()
    }

    fn open<M: Threading>(&self) -> Result<Worker<M>, Error> {
        let entropy = self.0.entropy.lock().unwrap_or_else(PoisonError::into_inner).fork();
        Worker::new(self.clone(), Engine::open(self.0.config.clone(), entropy)?)
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    pub(crate) fn helper(&self) -> &Helper {
        &self.0.helper
    }

    /// The thread that wakes futures which have no driver. It starts with the first of them.
    pub(crate) fn reactor(&self) -> Result<&Helper, Error> {
        if let Some(manual) = &self.0.config.helper {
            return Ok(manual);
        }
        self.0.reactor.get_or_init(|| spawn(&self.0.config)).as_ref().map_err(|error| *error)
    }
}

fn spawn(config: &Config) -> Result<Helper, Error> {
    Helper::spawn(config.clock.clone())
        .map_err(|error| Error::os("starting a helper thread", error))
}
