//! The cache's public methods.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, mem};

use crate::locked::Locked;
use crate::shared::{Shared, Source};
use crate::{Access, COLLECT_BATCH, Error, Region, Registrar, Span, Stats, Uncached};

/// A cache of the registrations that `R` makes. A [`Builder`](crate::Builder) makes one, and
/// threads share it by reference.
///
/// Dropping it deregisters the idle regions, in time linear in their number. Those in use go with
/// their last guards, and the registrar after them.
///
/// In a forked child an inherited cache refuses lookups and ignores other calls. It never
/// deregisters or drops its registrar there, since both are still the parent's.
#[doc(alias = "ucs_rcache")]
pub struct Cache<R: Registrar> {
    pub(crate) shared: Arc<Shared<R>>,
}

impl<R: Registrar> Cache<R> {
    /// A region that covers `span` with at least the rights in `access`.
    ///
    /// A hit takes no lock, unless there are new reports to apply. A
    /// miss registers the span, rounded to the [alignment](crate::Builder::alignment) and merged
    /// with the cached regions of the same rights that it overlaps. Guards for those stay good.
    ///
    /// The region has remote write or atomic rights only if `access` has them. It may then cover
    /// other bytes too, but only ones that lookups asked for with the same rights, and it stays
    /// open to peers while it is cached or deferred. For a window, use [`Self::register_exact`].
    ///
    /// # Errors
    /// If the registrar fails, or the span cannot be registered.
    #[inline]
    pub fn get(&self, span: Span, access: Access) -> Result<Region<R>, Error<R::Error>> {
        let shared = &*self.shared;
        if !shared.process.is_current() {
            return Err(Error::Forked);
        }
        let synced = shared.sync();
        if synced.is_ok()
            && !shared.is_behind()
            && let Some(region) = shared.find(span, access)
        {
            return Ok(region);
        }
        self.get_locked(span, access, synced)
    }

    /// Registers exactly `span` with exactly `access`, outside the cache.
    ///
    /// The region is never rounded, merged, shared with a lookup or counted against the limits.
    /// Dropping its last guard deregisters it at once. Idle regions are evicted if the registrar
    /// needs the memory.
    ///
    /// # Errors
    /// If the registrar fails, or the span cannot be registered.
    pub fn register_exact(&self, span: Span, access: Access) -> Result<Region<R>, Error<R::Error>> {
        let mut locked = self.lock_for(access)?;
        locked.apply_reports();
        locked.register_uncached(span, access, Uncached::Exact)
    }

    /// Keeps later lookups from finding any region that overlaps `span`.
    ///
    /// Regions in use are deregistered with their last guards. Of the idle ones, [`COLLECT_BATCH`]
    /// are deregistered now, and the rest [deferred](crate::Builder::max_deferred). This takes the
    /// lock and allocates: from inside an allocator, call [`report_unmap`](crate::report_unmap).
    pub fn invalidate(&self, span: Span) {
        if let Some(mut locked) = Locked::new(&self.shared) {
            locked.invalidate(span);
            locked.collect(COLLECT_BATCH);
        }
    }

    /// Like [`Self::invalidate`], for every address.
    pub fn invalidate_all(&self) {
        if let Some(mut locked) = Locked::new(&self.shared) {
            locked.invalidate_all();
            locked.collect(COLLECT_BATCH);
        }
    }

    /// Applies new reports and deregisters up to `budget` deferred regions, or more if they exceed
    /// their [limit](crate::Builder::max_deferred). Returns how many still wait.
    ///
    /// Unmapped memory stays pinned until some call on the cache gets to it, so a progress loop
    /// should call this. With nothing to do it takes no lock.
    pub fn collect(&self, budget: usize) -> usize {
        if self.shared.backlog.load(Relaxed) == 0 && !self.shared.is_behind() {
            return 0;
        }
        Locked::new(&self.shared).map_or(0, |mut locked| {
            locked.apply_reports();
            locked.collect(budget);
            locked.backlog()
        })
    }

    /// Why this cache caches nothing, or `None` if it does cache. A caller can use this to choose
    /// copying over registering.
    pub fn why_uncached(&self) -> Option<Uncached> {
        let limits = self.shared.limits;
        match self.shared.source {
            Source::Nobody(why) => Some(why),
            Source::Kernel(monitor) if monitor.is_lost() => Some(Uncached::MonitorLost),
            _ => (limits.regions == 0 || limits.bytes == 0).then_some(Uncached::OverLimit),
        }
    }

    /// The counts, without applying new reports; all zero in a forked child. This takes the lock,
    /// for a time linear in the most regions that the cache has held.
    pub fn stats(&self) -> Stats {
        Locked::new(&self.shared).map(|locked| locked.stats()).unwrap_or_default()
    }

    /// The registrar that it was built with.
    pub fn registrar(&self) -> &R {
        &self.shared.registrar
    }

    #[cold]
    fn get_locked(
        &self,
        span: Span,
        access: Access,
        synced: Result<(), Uncached>,
    ) -> Result<Region<R>, Error<R::Error>> {
        let mut locked = self.lock_for(access)?;
        if synced == Err(Uncached::MonitorLost) {
            locked.invalidate_all();
        }
        if locked.apply_reports() {
            // A hit deregisters only what the backlog's limit requires.
            locked.collect(0);
        }
        if synced.is_ok()
            && let Some(region) = self.shared.find(span, access)
        {
            return Ok(region);
        }
        locked.miss(span, access, synced)
    }

    fn lock_for(&self, access: Access) -> Result<Locked<'_, R>, Error<R::Error>> {
        if !Access::all().contains(access) {
            return Err(Error::UnknownAccess(access));
        }
        Locked::new(&self.shared).ok_or(Error::Forked)
    }
}

impl<R: Registrar> Drop for Cache<R> {
    fn drop(&mut self) {
        match Locked::new(&self.shared) {
            Some(mut locked) => {
                locked.invalidate_all();
                locked.collect(usize::MAX);
            }
            None => mem::forget(Arc::clone(&self.shared)),
        }
    }
}

impl<R: Registrar> fmt::Debug for Cache<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("limits", &self.shared.limits)
            .field("alignment", &self.shared.alignment)
            .field("uncached", &self.why_uncached())
            .finish_non_exhaustive()
    }
}
