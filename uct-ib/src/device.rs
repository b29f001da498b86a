//! A port with its registration cache: what all workers of a context share.

use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use ucs_rcache::{Cache, Invalidation, Region, Registrar};
use uct_api::BufferDesc;
use uct_api::{Error, ErrorKind};

use crate::atomics::{AtomicMode, Loopback};
use crate::verbs::{Access, Keys, Span, Verbs};

const NO_SPAN: Error = Error::new(ErrorKind::InvalidInput, "there are no bytes to register");
const UNCHECKED: Error = Error::new(
    ErrorKind::InvalidInput,
    "a cache with host or explicit invalidation needs the unsafe Device::with_cache_unchecked",
);

#[derive(Debug)]
struct Pinner<V>(V);

impl<V: Verbs> Registrar for Pinner<V> {
    type Handle = (V::Mr, Keys);
    type Error = Error;

    fn register(&self, span: Span, access: Access) -> Result<Self::Handle, Error> {
        // SAFETY: only `pin_exactly` asks for remote rights, on its caller's promise.
        unsafe { self.0.register(span, access) }
    }

    fn deregister(&self, handle: Self::Handle, _: Span) {
        drop(handle);
    }

    fn is_out_of_memory(&self, error: &Error) -> bool {
        error.kind() == ErrorKind::Limit
    }
}

/// An error counter of a [`Device`]: something that went wrong, and that no caller hears of.
#[doc(alias("counter", "error counter"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mishap {
    /// A packet was dropped because it is for no link that exists.
    Stray,
    /// A packet was dropped because it makes no sense.
    Malformed,
    /// A datagram was sent again.
    Resent,
    /// A QP that links share was brought back from an error.
    Recovered,
}

struct Shared<V: Verbs> {
    cache: Cache<Pinner<V>>,
    mishaps: [AtomicU64; 4],
    atomic_mode: OnceLock<AtomicMode>,
    /// Made by the first atomic that needs it, and again after a failure.
    loopback: Mutex<Option<Loopback<V>>>,
}

/// An open port and the cache of its registrations. Clones are the same device.
///
/// Transports that are to share windows must be made from the same one.
#[doc(alias("MD", "memory domain"))]
pub struct Device<V: Verbs>(Arc<Shared<V>>);

impl<V: Verbs> Device<V> {
    /// Puts a cache in front of a port. It learns of unmapped memory through userfaultfd, and caches
    /// nothing where that is denied.
    ///
    /// # Errors
    /// If the cache cannot be made.
    pub fn new(verbs: V) -> Result<Self, Error> {
        Self::with_cache(verbs, ucs_rcache::Builder::new(Invalidation::Userfaultfd))
    }

    /// The same, for a cache with these settings. Its invalidation must be
    /// [`Userfaultfd`](Invalidation::Userfaultfd) or [`None`](Invalidation::None): the other modes are
    /// an error here, and need [`with_cache_unchecked`](Self::with_cache_unchecked).
    ///
    /// # Errors
    /// If the cache has another invalidation, or cannot be made.
    pub fn with_cache(verbs: V, cache: ucs_rcache::Builder) -> Result<Self, Error> {
        if !matches!(cache.invalidation(), Invalidation::Userfaultfd | Invalidation::None) {
            return Err(UNCHECKED);
        }
        // SAFETY: these two modes need no reports.
        unsafe { Self::with_cache_unchecked(verbs, cache) }
    }

    /// The same, with any invalidation.
    ///
    /// ```compile_fail,E0133
    /// # use uct_ib_verbs::Card;
    /// # use uct_ib::{Device, rcache::{Builder, Invalidation}};
    /// Device::with_cache_unchecked(Card::first()?, Builder::new(Invalidation::Host))?;
    /// # Ok::<(), uct_api::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the cache cannot be made.
    ///
    /// # Safety
    /// Whenever pages that were given to the device or to one of its transports leave the process, the
    /// cache must hear of it before their addresses are used again: from
    /// [`report_unmap`](ucs_rcache::report_unmap) with [`Host`](Invalidation::Host), and from
    /// [`invalidate`](Self::invalidate) with [`Explicit`](Invalidation::Explicit). Otherwise the device
    /// goes on using the old pages: it sends freed data, and a receive leaves its buffer unwritten.
    pub unsafe fn with_cache_unchecked(
        verbs: V,
        cache: ucs_rcache::Builder,
    ) -> Result<Self, Error> {
        let cache = cache.build(Pinner(verbs)).map_err(|error| {
            ucs_log::error!("the registration cache cannot be made: {error}");
            Error::new(ErrorKind::InvalidInput, "the registration cache's settings are not valid")
        })?;
        if let Some(why) = cache.why_uncached() {
            ucs_log::info!("long messages will be registered one by one: {why}");
        }
        Ok(Self(Arc::new(Shared {
            cache,
            mishaps: Default::default(),
            atomic_mode: OnceLock::new(),
            loopback: Mutex::new(None),
        })))
    }

    /// Chooses who does atomics. Only the first choice counts, and it must be made before the device is used.
    #[must_use]
    pub fn with_atomics(self, mode: AtomicMode) -> Self {
        self.0.atomic_mode.get_or_init(|| mode);
        self
    }

    pub(crate) fn atomic_mode(&self) -> AtomicMode {
        *self.0.atomic_mode.get_or_init(AtomicMode::default)
    }

    pub(crate) fn loopback(&self) -> MutexGuard<'_, Option<Loopback<V>>> {
        self.0.loopback.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The same for all its clones.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The port.
    #[inline]
    pub fn verbs(&self) -> &V {
        &self.0.cache.registrar().0
    }

    /// Has the local device read `memory`, which is not empty, and with
    /// [`LOCAL_WRITE`](Access::LOCAL_WRITE) write it. Other rights are ignored: the region is cached
    /// and may be larger, so peers get none.
    ///
    /// ```compile_fail,E0133
    /// # use uct_ib_verbs::Card;
    /// # use uct_ib::{Device, verbs::Access};
    /// Device::new(Card::first()?)?.pin(b"bytes"[..].into(), Access::empty())?;
    /// # Ok::<(), uct_api::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the memory cannot be registered, as beyond the limit on locked memory.
    ///
    /// # Safety
    /// `memory` must stay allocated during the call. If it were freed meanwhile, the cache could keep
    /// its pages for the next owner of the address.
    #[inline]
    pub unsafe fn pin(&self, memory: NonNull<[u8]>, access: Access) -> Result<Pinned<V>, Error> {
        self.0.cache.get(span(memory)?, access & Access::LOCAL_WRITE).map(Pinned).map_err(explain)
    }

    /// The same for a contiguous buffer, with the caller's own registration if that will do.
    ///
    /// # Errors
    /// If the memory cannot be registered, as beyond the limit on locked memory.
    ///
    /// # Safety
    /// As [`pin`](Self::pin).
    pub unsafe fn pin_buffer(
        &self,
        buffer: BufferDesc,
        access: Access,
    ) -> Result<Pinned<V>, Error> {
        // SAFETY: the caller's promise.
        self.registered(buffer, access)
            .map_or_else(|| unsafe { self.pin(buffer.first_piece(), access) }, Ok)
    }

    /// Registers exactly `memory`, outside the cache. Dropping the result deregisters it at once.
    ///
    /// # Errors
    /// If the memory cannot be registered, as beyond the limit on locked memory.
    ///
    /// # Safety
    /// As [`Verbs::register`].
    pub unsafe fn pin_exactly(
        &self,
        memory: NonNull<[u8]>,
        access: Access,
    ) -> Result<Pinned<V>, Error> {
        self.0.cache.register_exact(span(memory)?, access).map(Pinned).map_err(explain)
    }

    /// Forgets the registrations of memory that is about to be freed. A cache with
    /// [explicit invalidation](ucs_rcache::Invalidation::Explicit) needs this.
    pub fn invalidate(&self, span: Span) {
        self.0.cache.invalidate(span);
    }

    /// What the cache holds and has done.
    pub fn cache_stats(&self) -> ucs_rcache::Stats {
        self.0.cache.stats()
    }

    /// Why the cache keeps nothing, if it does not.
    pub fn why_uncached(&self) -> Option<ucs_rcache::Uncached> {
        self.0.cache.why_uncached()
    }

    /// How often this has happened, over all workers.
    pub fn count_of(&self, mishap: Mishap) -> u64 {
        self.0.mishaps[mishap as usize].load(Ordering::Relaxed)
    }

    /// Increments an error counter.
    #[cold]
    pub(crate) fn note(&self, mishap: Mishap) {
        self.0.mishaps[mishap as usize].fetch_add(1, Ordering::Relaxed);
    }

    /// Deregisters a few regions whose memory has gone.
    pub(crate) fn collect(&self) {
        self.0.cache.collect(ucs_rcache::COLLECT_BATCH);
    }
}

fn span(memory: NonNull<[u8]>) -> Result<Span, Error> {
    Span::new(memory.as_ptr().expose_provenance(), memory.len()).map_err(|_| NO_SPAN)
}

#[cold]
fn explain(error: ucs_rcache::Error<Error>) -> Error {
    use ucs_rcache::Error::{Forked, OutOfMemory, Register};
    match error {
        Register { source, .. } | OutOfMemory { source, .. } => source,
        Forked => Error::new(ErrorKind::Closed, "the device belongs to the parent process"),
        _ => Error::new(ErrorKind::Limit, "too many registrations are in use"),
    }
}

impl<V: Verbs> Clone for Device<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V: Verbs> fmt::Debug for Device<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.verbs().port().name).finish()
    }
}

/// Memory that stays registered for as long as this lives. It keeps its device open.
pub struct Pinned<V: Verbs>(Region<Pinner<V>>);

impl<V: Verbs> Pinned<V> {
    /// The keys of the region that covers it.
    #[inline]
    pub fn keys(&self) -> Keys {
        self.0.handle().1
    }

    /// Another hold on the region, if that covers `memory` with these rights.
    pub(crate) fn share_for(&self, memory: NonNull<[u8]>, access: Access) -> Option<Self> {
        let (region, start) = (self.span(), memory.addr().get());
        let covers =
            region.start() <= start && start + memory.len() <= region.start() + region.size();
        (covers && self.0.access().contains(access)).then(|| Self(self.0.clone()))
    }

    /// The bytes of that region.
    pub(crate) fn span(&self) -> Span {
        self.0.span()
    }

    /// That region.
    pub fn region(&self) -> &V::Mr {
        &self.0.handle().0
    }
}

impl<V: Verbs> fmt::Debug for Pinned<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pinned").field(&self.0.span()).finish()
    }
}
