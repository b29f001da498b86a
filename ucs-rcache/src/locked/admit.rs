//! The miss path: rounding, merging, and retrying when memory runs out.

use super::{COLLECT_BATCH, Locked, MAX_REGISTRATIONS};
use crate::shared::Source;
use crate::{Access, Error, Region, Registrar, Span, Uncached};

type Outcome<T, R> = Result<T, Error<<R as Registrar>::Error>>;

impl<R: Registrar> Locked<'_, R> {
    /// Registers what no cached region covers, and caches it if its unmapping would be noticed.
    pub(crate) fn miss(
        &mut self,
        span: Span,
        access: Access,
        synced: Result<(), Uncached>,
    ) -> Outcome<Region<R>, R> {
        self.inventory.stats.misses += 1;
        // Rounding would open the neighbouring bytes to peers.
        let alignment = if access.lets_peers_modify() { 1 } else { self.shared.alignment };
        let rounded = span.aligned(alignment);
        match synced.and_then(|()| self.prepare_to_cache(rounded)) {
            Ok(()) => self.register_cached(rounded, access),
            Err(why) => {
                self.inventory.stats.uncached += 1;
                self.register_uncached(span, access, why)
            }
        }
    }

    pub(crate) fn register_uncached(
        &mut self,
        span: Span,
        access: Access,
        why: Uncached,
    ) -> Outcome<Region<R>, R> {
        self.collect(COLLECT_BATCH);
        self.register(span, access, Some(why))
    }

    /// The watch comes before the registration, so that no unmap can fall between the two.
    fn prepare_to_cache(&self, span: Span) -> Result<(), Uncached> {
        match self.shared.source {
            _ if !self.could_fit(span) => Err(Uncached::OverLimit),
            Source::Kernel(monitor) => monitor.watch(span),
            _ => Ok(()),
        }
    }

    fn could_fit(&self, span: Span) -> bool {
        self.shared.limits.regions > 0 && span.size() as u128 <= self.shared.limits.bytes
    }

    fn register_cached(&mut self, span: Span, access: Access) -> Outcome<Region<R>, R> {
        let mut merged = span;
        while let Some(id) = self.overlapping(access.index(), span) {
            merged = merged.hull(self.shared.slot(id).span());
            self.inventory.stats.merges += 1;
            self.retire(id);
        }
        self.collect(COLLECT_BATCH);
        // The union may be too large, or partly unmapped by now. Neither is the caller's fault.
        if merged != span && self.could_fit(merged) {
            self.trim(Some(merged));
            if let Ok(region) = self.register(merged, access, None) {
                return Ok(region);
            }
        }
        self.trim(Some(span));
        self.register(span, access, None)
    }

    #[allow(unsafe_code)]
    fn register(
        &mut self,
        span: Span,
        access: Access,
        uncached: Option<Uncached>,
    ) -> Outcome<Region<R>, R> {
        if self.inventory.stats.registered.regions == MAX_REGISTRATIONS && !self.reclaim() {
            return Err(Error::TooManyRegions);
        }
        let handle = self.call_registrar(span, access)?;
        let inventory = &mut *self.inventory;
        inventory.stats.registrations += 1;
        inventory.stats.registered.add(span);
        let id = inventory.take_vacant();
        // SAFETY: the slot was listed as vacant, and `self` holds the lock.
        let region = unsafe { Region::create(self.shared, id, (span, access), handle, uncached) };
        if uncached.is_none() {
            self.link(id);
            // If there was no room, this parks the new region, so that it makes room once idle.
            self.trim(None);
        }
        Ok(region)
    }

    /// Frees twice as many regions before each retry, because a failed attempt can be as slow as a
    /// successful one, and the registrar does not say how much it lacks.
    fn call_registrar(&mut self, span: Span, access: Access) -> Outcome<R::Handle, R> {
        let registrar = &self.shared.registrar;
        let mut victims = 1;
        loop {
            let source = match registrar.register(span, access) {
                Ok(handle) => return Ok(handle),
                Err(source) if registrar.is_out_of_memory(&source) => source,
                Err(source) => return Err(Error::Register { span, source }),
            };
            if (0..victims).take_while(|_| self.reclaim()).count() == 0 {
                return Err(Error::OutOfMemory { span, source });
            }
            victims = MAX_REGISTRATIONS.min(victims * 2);
            self.inventory.stats.retries += 1;
        }
    }
}
