//! What a cache and its regions share, and the reads of it that need no lock.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;

use crate::arena::{Arena, SlotId};
use crate::fork::Process;
use crate::index::{Index, Item};
use crate::locked::Inventory;
use crate::recency::Stamps;
use crate::region::Registration;
use crate::reports::REPORTS;
use crate::slot::Slot;
use crate::uffd::Monitor;
use crate::{Access, Region, Registrar, Span, Uncached};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) regions: usize,
    pub(crate) bytes: u128,
    pub(crate) deferred: usize,
    pub(crate) deferred_bytes: u128,
}

/// Who tells the cache about unmapped memory.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Owner,
    Host,
    Kernel(&'static Monitor),
    Nobody(Uncached),
}

pub(crate) struct Shared<R: Registrar> {
    pub(crate) registrar: R,
    pub(crate) source: Source,
    pub(crate) limits: Limits,
    pub(crate) alignment: usize,
    pub(crate) process: Process,
    pub(crate) index: Index,
    pub(crate) slots: Arena<Slot<Registration<R>>>,
    pub(crate) stamps: Stamps,
    /// How many of the process's reports have been applied.
    pub(crate) reports_applied: AtomicU64,
    /// Added to the slots' counts of hits, with wrapping, this gives the true count.
    pub(crate) hit_correction: AtomicU64,
    /// How many regions were deferred when the lock was last released.
    pub(crate) backlog: CachePadded<AtomicUsize>,
    /// Padded, so that a miss does not write the lines that hits read.
    pub(crate) inventory: CachePadded<Mutex<Inventory>>,
}

impl<R: Registrar> Shared<R> {
    pub(crate) fn slot(&self, id: SlotId) -> &Slot<Registration<R>> {
        self.slots.get_or_grow(id)
    }

    pub(crate) fn item(&self, id: SlotId) -> Item {
        let slot = self.slot(id);
        Item { span: slot.span(), access: slot.state.access(), id }
    }

    /// Makes sure that every unmap so far is among the reports, or says why that is not certain.
    #[inline]
    pub(crate) fn sync(&self) -> Result<(), Uncached> {
        match self.source {
            Source::Owner | Source::Host => Ok(()),
            Source::Kernel(monitor) => monitor.sync(),
            Source::Nobody(why) => Err(why),
        }
    }

    /// Whether there are reports that this cache has yet to apply.
    #[inline]
    pub(crate) fn is_behind(&self) -> bool {
        // The load pairs with the store in `apply_reports`, which follows the invalidations.
        matches!(self.source, Source::Host | Source::Kernel(_))
            && REPORTS.count() != self.reports_applied.load(Acquire)
    }

    /// A guard for a cached region that suits the request. Regions with the same rights are
    /// disjoint, and rights are tried in a fixed order, so the answer does not depend on hashes.
    #[inline(always)]
    pub(crate) fn find(&self, span: Span, access: Access) -> Option<Region<R>> {
        if let Some(id) = self.index.guess(span.start(), access)
            && let Some(region) = Region::hit(self, id, span, access)
        {
            return Some(region);
        }
        self.search(span, access)
    }

    #[inline(never)]
    fn search(&self, span: Span, access: Access) -> Option<Region<R>> {
        access.served_by().find_map(|access| {
            self.index.find(span.start(), access, |id| Region::hit(self, id, span, access))
        })
    }
}
