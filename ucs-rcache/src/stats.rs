//! What a cache holds and what it has done.

use crate::Span;

/// A number of regions and their total size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// How many regions.
    pub regions: usize,
    /// The sum of their sizes. Overlapping bytes count once per region, so it may exceed the
    /// address space.
    pub bytes: u128,
}

impl Usage {
    pub(crate) fn add(&mut self, span: Span) {
        self.regions += 1;
        self.bytes += span.size() as u128;
    }

    pub(crate) fn remove(&mut self, span: Span) {
        self.regions -= 1;
        self.bytes -= span.size() as u128;
    }
}

/// What a cache holds now, and counts since it was built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Every live registration: cached, deferred, or kept only by guards.
    pub registered: Usage,
    /// The regions that a lookup can find.
    pub cached: Usage,
    /// Idle regions that were invalidated or merged away, and wait to be deregistered.
    pub deferred: Usage,
    /// Lookups that a cached region answered. It is exact once no lookup is under way.
    pub hits: u64,
    /// Lookups that went to the registrar.
    pub misses: u64,
    /// The misses whose region could not be cached.
    pub uncached: u64,
    /// Registrations made, exact ones included.
    pub registrations: u64,
    /// Registrations ended.
    pub deregistrations: u64,
    /// Cached regions that gave way to an overlapping one.
    pub merges: u64,
    /// Cached regions deregistered to meet a limit, or to free memory for the registrar.
    pub evictions: u64,
    /// Cached regions that were invalidated.
    pub invalidations: u64,
    /// Times that registering was tried again after running out of memory.
    pub retries: u64,
    /// Times that reports were lost, so that every region was invalidated.
    pub overflows: u64,
}
