//! The way in.

use std::fs::File;
use std::ops::Deref;
use std::sync::Arc;
use ucp_worker::{Plain, ReadOnlyWindow, Registered};

use crate::log::delivered;
use crate::{
    Absence, Buffer, Builder, Device, Error, PlannedLane, Presence, Rights, Settings, SetupError,
    SharedWorker, Window, Worker,
};

/// Makes workers, and has the helper thread that serves them while they are idle. One is enough
/// for a process.
///
/// It is cheap to clone, any thread can use it, and its workers keep it alive.
#[derive(Clone, Debug)]
pub struct Context(pub(crate) ucp_worker::Context, pub(crate) Arc<Inventory>);

/// What a context was made from, and what it has found.
#[derive(Debug)]
pub(crate) struct Inventory {
    pub(crate) settings: Settings,
    pub(crate) present: Vec<Presence>,
    pub(crate) absent: Vec<Absence>,
}

impl Context {
    /// A context with the [settings](Settings::read) of the environment and of `ucx.conf`.
    ///
    /// # Errors
    /// If a setting has a bad value, or a file cannot be read. The error names it.
    pub fn new() -> Result<Self, SetupError> {
        Self::builder().build()
    }

    /// Starts a context with settings that take precedence over the environment.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.1.settings
    }

    /// The host's network interfaces and RDMA ports as they are now, and why each is not used.
    pub fn devices(&self) -> Vec<Device> {
        crate::devices::survey(&self.1.settings.values.net_devices, &self.1.present)
    }

    /// The paths that its workers have to other hosts, best first. It makes a worker to find them.
    ///
    /// # Errors
    /// If the worker cannot be made.
    pub fn lanes(&self) -> Result<Vec<PlannedLane>, Error> {
        let values = &self.1.settings.values;
        Ok(crate::lanes::plan(
            crate::raw::networks(&self.worker()?),
            &values.net_devices,
            values.max_rails,
        ))
    }

    /// The transports that its workers open.
    pub fn transports(&self) -> &[Presence] {
        &self.1.present
    }

    /// The others, each with the reason.
    pub fn absent_transports(&self) -> &[Absence] {
        &self.1.absent
    }

    /// Makes a worker for this thread.
    ///
    /// # Errors
    /// If no transport can be opened, or descriptors have run out.
    pub fn worker(&self) -> Result<Worker, Error> {
        delivered(self.0.worker())
    }

    /// Makes a worker that many threads can use at once.
    ///
    /// # Errors
    /// If no transport can be opened, or descriptors have run out.
    pub fn shared_worker(&self) -> Result<SharedWorker, Error> {
        delivered(self.0.shared_worker())
    }

    /// Makes a window of `len` zero bytes, aligned to a page. Peers on this host map it, and so need
    /// no help from this process to access it.
    ///
    /// # Errors
    /// If there is no memory, or a device cannot register it.
    pub fn allocate_window(&self, len: usize, rights: Rights) -> Result<Window, Error> {
        delivered(self.0.allocate_window(len, rights))
    }

    /// Makes a window of these bytes. [`Window::into_vec`] gives them back.
    ///
    /// # Errors
    /// If a device cannot register them, as beyond the limit on locked memory.
    pub fn map_window(&self, bytes: Vec<u8>, rights: Rights) -> Result<Window, Error> {
        delivered(self.0.map_window(bytes, rights))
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
        delivered(self.0.map_typed_window(elements, rights))
    }

    /// Makes a window that peers can only read of a `Vec<T>`, an `Arc<[T]>`, `Bytes`, or anything else that lends a slice.
    ///
    /// # Errors
    /// As [`map_typed_window`](Self::map_typed_window).
    pub fn lend_window<T: Plain, B: Deref<Target = [T]> + Send + Sync + 'static>(
        &self,
        buffer: B,
    ) -> Result<ReadOnlyWindow<B>, Error> {
        delivered(self.0.lend_window(buffer))
    }

    /// Makes a window of all that a file has now. It has no atomics. If the file shrinks, an access to the missing part
    /// fails.
    ///
    /// # Errors
    /// If the file is not open for these rights, or cannot be mapped.
    pub fn map_file(&self, file: &File, rights: Rights) -> Result<Window, Error> {
        delivered(self.0.map_file(file, rights))
    }

    /// Registers a buffer with the RDMA devices once, for all operations on it. That helps where registrations are not
    /// cached, and does nothing on other transports.
    ///
    /// # Errors
    /// If a device cannot, as beyond the limit on locked memory.
    pub fn register<T: Plain>(&self, elements: Vec<T>) -> Result<Registered<T>, Error> {
        delivered(self.0.register(elements))
    }

    /// Makes a buffer of `len` zero bytes, from which a receiver on this host takes a long message
    /// with a single copy.
    ///
    /// # Errors
    /// If there is no memory.
    pub fn allocate_buffer(&self, len: usize) -> Result<Buffer, Error> {
        delivered(self.0.allocate_buffer(len))
    }
}

impl AsRef<ucp_worker::Context> for Context {
    fn as_ref(&self) -> &ucp_worker::Context {
        &self.0
    }
}
