//! What a process's workers share.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ucp_rma::{Memory, Window, Windows};
use ucs_async::Helper;
use uct_api::{Allocation, Error, Rights};

use crate::engine::Engine;
use crate::entropy::Entropy;
use crate::{Buffer, Config, SharedWorker, Threading, Worker};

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
    windows: Arc<Windows>,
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
        let domains = config.transports.iter().filter_map(|component| component.domain());
        let windows = Arc::new(Windows::new(domains.collect()));
        Ok(Self(Arc::new(Common { config: Arc::new(config), entropy, helper, windows, reactor })))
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
        Worker::new(
            self.clone(),
            Engine::open(self.0.config.clone(), self.0.windows.clone(), entropy)?,
        )
    }

    /// Makes a window of `len` zero bytes, aligned to a page. Peers on this host map it, and so need
    /// no help from this process to access it.
    pub fn allocate_window(&self, len: usize, rights: Rights) -> Result<Window, Error> {
        self.allocate(Allocation::new(len, rights))
    }

    pub(crate) fn allocate(&self, allocation: Allocation) -> Result<Window, Error> {
        self.export(Memory::allocate(&self.0.windows, allocation)?, allocation.rights)
    }

    /// Makes a window of these bytes. [`Window::into_vec`] gives them back.
    pub fn map_window(&self, bytes: Vec<u8>, rights: Rights) -> Result<Window, Error> {
        self.export(bytes.into(), rights)
    }

    /// Makes a buffer of `len` zero bytes, from which a receiver on this host takes a long message
    /// with a single copy.
    pub fn allocate_buffer(&self, len: usize) -> Result<Buffer, Error> {
        Memory::allocate(&self.0.windows, Allocation::new(len, Rights::Read)).map(Buffer)
    }

    pub(crate) fn export(&self, memory: Memory, rights: Rights) -> Result<Window, Error> {
        let secret = self.0.entropy.lock().unwrap_or_else(PoisonError::into_inner).word()?;
        self.0.windows.export(memory, rights, secret)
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

impl AsRef<Self> for Context {
    fn as_ref(&self) -> &Self {
        self
    }
}
