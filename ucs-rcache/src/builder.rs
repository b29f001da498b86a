//! The settings of a cache.

use std::sync::Arc;

use crate::arena::Arena;
use crate::fork::Process;
use crate::reports::REPORTS;
use crate::shared::{Limits, Shared, Source};
use crate::uffd::{self, Monitor};
use crate::{BuildError, Cache, Invalidation, Registrar, Uncached};

/// The settings of a [`Cache`].
///
/// The limits on regions and bytes count what the cache keeps: cached and deferred regions. A
/// lookup never fails for them. The least recently looked-up idle regions go first. If every
/// region is in use the cache exceeds its limits, and shrinks as guards are dropped.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    invalidation: Invalidation,
    alignment: usize,
    limits: Limits,
}

impl Builder {
    /// Starts from the defaults. There is no safe default for `invalidation`.
    pub fn new(invalidation: Invalidation) -> Self {
        let (bytes, deferred_bytes) = (u128::MAX, u128::MAX);
        let limits = Limits { regions: usize::MAX, bytes, deferred: 1024, deferred_bytes };
        Self { invalidation, alignment: 4096, limits }
    }

    /// How the cache will learn of freed memory.
    pub fn invalidation(&self) -> Invalidation {
        self.invalidation
    }

    /// Keeps at most this many regions. By default there is no limit.
    pub fn max_regions(mut self, regions: usize) -> Self {
        self.limits.regions = regions;
        self
    }

    /// Keeps at most this many bytes registered. By default there is no limit.
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.limits.bytes = bytes as u128;
        self
    }

    /// Lets at most this many regions wait for deregistration; 1,024 by default. A call that
    /// invalidates more deregisters the excess itself, so zero means that nothing is deferred.
    pub fn max_deferred(mut self, regions: usize) -> Self {
        self.limits.deferred = regions;
        self
    }

    /// The same for the bytes of those regions. By default there is no limit.
    pub fn max_deferred_bytes(mut self, bytes: usize) -> Self {
        self.limits.deferred_bytes = bytes as u128;
        self
    }

    /// Rounds cached regions outwards to this power of two; 4,096 by default. Regions that peers
    /// may modify are never rounded.
    ///
    /// With 1, merging does not depend on where the allocator puts buffers, which suits a replay.
    /// More than a page needs [`Invalidation::Explicit`], and an owner who frees in whole units.
    pub fn alignment(mut self, bytes: usize) -> Self {
        self.alignment = bytes;
        self
    }

    /// Makes the cache.
    ///
    /// # Errors
    /// If the invalidation that was asked for cannot be had.
    pub fn build<R: Registrar>(self, registrar: R) -> Result<Cache<R>, BuildError> {
        let Self { invalidation, alignment, limits } = self;
        if !alignment.is_power_of_two() {
            return Err(BuildError::AlignmentNotPowerOfTwo(alignment));
        }
        let page = uffd::page_size();
        let reported = matches!(invalidation, Invalidation::Host | Invalidation::Userfaultfd);
        if reported && alignment > page {
            return Err(BuildError::AlignmentAbovePage { alignment, page });
        }
        let process = Process::current().map_err(|errno| BuildError::ForkHandler { errno })?;
        let source = match invalidation {
            Invalidation::Explicit => Source::Owner,
            Invalidation::Host => Source::Host,
            Invalidation::Userfaultfd => Monitor::get().map_or_else(Source::Nobody, Source::Kernel),
            Invalidation::None => Source::Nobody(Uncached::NoInvalidation),
        };
        let shared = Arc::new(Shared {
            registrar,
            source,
            limits,
            alignment,
            process,
            index: Default::default(),
            slots: Arena::new(),
            stamps: Default::default(),
            reports_applied: REPORTS.count().into(),
            hit_correction: 0.into(),
            backlog: Default::default(),
            inventory: Default::default(),
        });
        Ok(Cache { shared })
    }
}
