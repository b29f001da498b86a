//! Opening exactly one buffer to remote reads, and closing it again.
//!
//! Cached regions have no remote rights. A buffer gets its rkey from a memory window over one of them, or
//! else from an MR of its own. Either way the rkey is dead when [`Exposer::close`] returns.

use uct_api::BufferDesc;
use uct_api::Error;

use uct_ib::Device;
use uct_ib::ops::Pinned;
use uct_ib::verbs::{Access, RemoteKey, Span, Verbs};

/// How many buffers one MW serves. Each takes two of its 256 tags, so it never has an rkey twice.
const MAX_USES: u8 = 127;
/// How many unbound MWs are kept.
const MAX_IDLE: usize = 256;
/// After so many failures in a row, a worker does without MWs.
const MAX_FAILURES: u8 = 3;

#[derive(Debug)]
struct MemoryWindow<V: Verbs> {
    mw: V::Mw,
    uses: u8,
}

/// A buffer that peers can read. Dropping this closes it too, but wastes the MW.
#[derive(Debug)]
pub(crate) struct Exposure<V: Verbs> {
    // In this order, so that the MW goes before its region.
    window: Option<MemoryWindow<V>>,
    pinned: Pinned<V>,
    pub(crate) key: RemoteKey,
}

/// A worker's MWs that are not in use.
#[derive(Debug)]
pub(crate) struct Exposer<V: Verbs> {
    idle: Vec<MemoryWindow<V>>,
    failures: u8,
}

impl<V: Verbs> Exposer<V> {
    pub(crate) fn new() -> Self {
        Self { idle: Vec::new(), failures: 0 }
    }

    /// # Safety
    /// `memory` must stay allocated, and fit for peers to read, for as long as the result lives.
    pub(crate) unsafe fn open(
        &mut self,
        device: &Device<V>,
        memory: BufferDesc,
    ) -> Result<Exposure<V>, Error> {
        // SAFETY: the caller's promise.
        if let Some(exposure) = unsafe { self.open_window(device, memory) } {
            return Ok(exposure);
        }
        // SAFETY: the caller's promise.
        let pinned = unsafe { device.pin_exactly(memory.first_piece(), Access::REMOTE_READ) }?;
        Ok(Exposure { window: None, key: pinned.keys().remote, pinned })
    }

    /// # Safety
    /// As [`open`](Self::open).
    unsafe fn open_window(
        &mut self,
        device: &Device<V>,
        memory: BufferDesc,
    ) -> Option<Exposure<V>> {
        let fits = memory.len() <= device.verbs().port().max_window as usize;
        let registered = device.registered(memory, Access::LOCAL_WRITE);
        // With no cache, an MW would only add to the cost of registering.
        if !fits
            || self.failures >= MAX_FAILURES
            || registered.is_none() && device.why_uncached().is_some()
        {
            return None;
        }
        let span =
            Span::new(memory.first_piece().as_ptr().expose_provenance(), memory.len()).ok()?;
        // SAFETY: the caller's promise. It fails for read-only pages, and nothing is ever written.
        let pinned = registered
            .or_else(|| unsafe { device.pin(memory.first_piece(), Access::LOCAL_WRITE) }.ok())?;
        // SAFETY: the caller's promise, and the exposure keeps the region for longer than the MW.
        let bound = unsafe { self.bind(device.verbs(), &pinned, span) };
        let (window, key) = self.count(bound)?;
        Some(Exposure { window: Some(window), pinned, key })
    }

    /// # Safety
    /// As [`Verbs::bind`].
    unsafe fn bind(
        &mut self,
        verbs: &V,
        pinned: &Pinned<V>,
        span: Span,
    ) -> Result<(MemoryWindow<V>, RemoteKey), Error> {
        let mut window = match self.idle.pop() {
            Some(window) => window,
            None => MemoryWindow { mw: verbs.create_mw()?, uses: 0 },
        };
        window.uses += 1;
        // SAFETY: the caller's promise.
        let key = unsafe { verbs.bind(&mut window.mw, pinned.region(), span) }?;
        Ok((window, key))
    }

    /// An MW that is not unbound here is freed, which closes it as well.
    pub(crate) fn close(&mut self, device: &Device<V>, mut exposure: Exposure<V>) {
        let Some(mut window) = exposure.window.take() else { return };
        if window.uses < MAX_USES && self.idle.len() < MAX_IDLE && self.failures < MAX_FAILURES {
            // SAFETY: `open_window` has bound it to this region.
            let unbound =
                unsafe { device.verbs().unbind(&mut window.mw, exposure.pinned.region()) };
            if self.count(unbound).is_some() {
                self.idle.push(window);
            }
        }
    }

    fn count<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        self.failures = if result.is_ok() { 0 } else { self.failures + 1 };
        if let (Err(error), MAX_FAILURES) = (&result, self.failures) {
            ucs_log::warn!("memory windows fail, so each long message is registered anew: {error}");
            self.idle = Vec::new();
        }
        result.ok()
    }
}
