//! What a process's workers share.

use std::fs::File;
use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ucp_rma::Plain;
use ucp_rma::{Memory, Window, Windows};
use ucs_async::{Helper, Process};
use uct_api::{Allocation, Error, Rights};

use crate::engine::Engine;
use crate::entropy::Entropy;
use crate::fork::FORKED;
use crate::{Buffer, Config, SharedWorker, Threading, Worker};
use crate::{ReadOnlyWindow, Registered};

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
    process: Process,
}

impl Drop for Common {
    fn drop(&mut self) {
        if !self.process.is_current() {
            // The transports' devices and domains are still the parent's.
            std::mem::forget((self.config.clone(), self.windows.clone()));
        }
    }
}

impl Context {
    /// Checks `config`, and starts the helper thread unless it names a manual helper.
    ///
    /// # Errors
    /// If a setting is of no use, or the thread cannot start.
    pub fn new(config: Config) -> Result<Self, Error> {
        config.check()?;
        let helper = match &config.helper {
            Some(helper) => helper.clone(),
            None => Arc::new(spawn(&config)?),
        };
        let (entropy, reactor) = (Mutex::new(Entropy::new(config.seed)), OnceLock::new());
        let domains = config.transports.iter().filter_map(|component| component.domain());
        let windows = Arc::new(Windows::new(domains.collect()));
        let (config, process) = (Arc::new(config), Process::current());
        Ok(Self(Arc::new(Common { config, entropy, helper, windows, reactor, process })))
    }

    /// Makes a worker for this thread.
    ///
    /// # Errors
    /// If no transport can be opened, or descriptors have run out.
    pub fn worker(&self) -> Result<Worker, Error> {
        self.open()
    }

    /// Makes a worker that many threads can use at once.
    ///
    /// # Errors
    /// If no transport can be opened, or descriptors have run out.
    pub fn shared_worker(&self) -> Result<SharedWorker, Error> {
        self.open()
    }

    fn open<M: Threading>(&self) -> Result<Worker<M>, Error> {
        self.check_process()?;
        let entropy = self.0.entropy.lock().unwrap_or_else(PoisonError::into_inner).fork();
        let engine = Engine::open(self.0.config.clone(), self.0.windows.clone(), entropy);
        ucs_log::deliver();
        Worker::new(self.clone(), engine?)
    }

    /// Makes a window of `len` zero bytes, aligned to a page. Peers on this host map it, and so need
    /// no help from this process to access it.
    ///
    /// # Errors
    /// If there is no memory, or a device cannot register it.
    pub fn allocate_window(&self, len: usize, rights: Rights) -> Result<Window, Error> {
        self.allocate(Allocation::new(len, rights))
    }

    pub(crate) fn allocate(&self, allocation: Allocation) -> Result<Window, Error> {
        self.check_process()?;
        self.export(Memory::allocate(&self.0.windows, allocation)?, allocation.rights)
    }

    /// Makes a window of these bytes. [`Window::into_vec`] gives them back.
    ///
    /// # Errors
    /// If a device cannot register them, as beyond the limit on locked memory.
    pub fn map_window(&self, bytes: Vec<u8>, rights: Rights) -> Result<Window, Error> {
        self.export(bytes.into(), rights)
    }

    /// The same for elements of any type. [`Window::into_typed_vec`] gives them back.
    ///
    /// # Errors
    /// If an RDMA device cannot register the memory.
    pub fn map_typed_window<T: Plain>(
        &self,
        elements: Vec<T>,
        rights: Rights,
    ) -> Result<Window, Error> {
        self.export(Memory::of_vector(elements), rights)
    }

    /// Makes a window that peers can only read of a `Vec<T>`, an `Arc<[T]>`, `Bytes`, or anything else that lends a slice.
    ///
    /// # Errors
    /// As [`map_typed_window`](Self::map_typed_window).
    pub fn lend_window<T: Plain, B: Deref<Target = [T]> + Send + Sync + 'static>(
        &self,
        buffer: B,
    ) -> Result<ReadOnlyWindow<B>, Error> {
        ReadOnlyWindow::new(self, buffer)
    }

    /// Makes a window of all that a file has now. It has no atomics. If the file shrinks, an access to the missing part
    /// fails.
    ///
    /// # Errors
    /// If the file is not open for these rights, or cannot be mapped.
    pub fn map_file(&self, file: &File, rights: Rights) -> Result<Window, Error> {
        self.export(Memory::map_file(file, rights)?, rights)
    }

    /// Registers a buffer with the RDMA devices once, for all operations on it. That helps where registrations are not
    /// cached, and does nothing on other transports.
    ///
    /// # Errors
    /// If a device cannot, as beyond the limit on locked memory.
    pub fn register<T: Plain>(&self, elements: Vec<T>) -> Result<Registered<T>, Error> {
        self.check_process()?;
        Registered::new(&self.0.windows, elements)
    }

    /// Makes a buffer of `len` zero bytes, from which a receiver on this host takes a long message
    /// with a single copy.
    ///
    /// # Errors
    /// If there is no memory.
    pub fn allocate_buffer(&self, len: usize) -> Result<Buffer, Error> {
        self.check_process()?;
        Memory::allocate(&self.0.windows, Allocation::new(len, Rights::Read)).map(Buffer)
    }

    pub(crate) fn export(&self, memory: Memory, rights: Rights) -> Result<Window, Error> {
        self.check_process()?;
        let secret = self.0.entropy.lock().unwrap_or_else(PoisonError::into_inner).word()?;
        let window = self.0.windows.export(memory, rights, secret);
        ucs_log::deliver();
        window
    }

    /// Whether this is a forked child's copy.
    pub(crate) fn is_inherited(&self) -> bool {
        !self.0.process.is_current()
    }

    fn check_process(&self) -> Result<(), Error> {
        if self.is_inherited() { Err(FORKED) } else { Ok(()) }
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
