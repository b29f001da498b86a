//! The guard that keeps a registration alive.
//!
//! A guard is a pointer to its slot. It holds no `Arc` of the cache, whose count every hit on every
//! thread would fight over. The slot's contents hold one instead, and the guard keeps those.

use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::arena::SlotId;
use crate::locked::Locked;
use crate::shared::Shared;
use crate::slot::{HITS_PER_LAP, Slot};
use crate::{Access, Registrar, Span, Uncached};

/// The contents of a full slot.
pub(crate) struct Registration<R: Registrar> {
    pub(crate) handle: R::Handle,
    owner: Arc<Shared<R>>,
    id: SlotId,
    uncached: Option<Uncached>,
}

/// A guard that keeps a registration, and the registrar, alive.
///
/// It may outlive the [`Cache`](crate::Cache), and be cloned and dropped on any thread. It does
/// not keep the memory mapped. If the region is not cached, or no longer is, dropping the last
/// guard deregisters it before returning. Forgetting a guard only leaks.
#[must_use = "the memory may be deregistered as soon as the guard is dropped"]
pub struct Region<R: Registrar> {
    /// Has one guard counted for this value.
    slot: NonNull<Slot<Registration<R>>>,
}

// SAFETY: a guard is a counted reference to a slot, which is `Sync`, because `Registrar` requires
// `Send + Sync` of itself and of its handle.
unsafe impl<R: Registrar> Send for Region<R> {}
// SAFETY: as for `Send`.
unsafe impl<R: Registrar> Sync for Region<R> {}

impl<R: Registrar> Region<R> {
    /// What the registrar returned.
    #[inline]
    pub fn handle(&self) -> &R::Handle {
        &self.registration().handle
    }

    /// What is registered. It contains what was asked for, and is more if it was rounded or merged.
    #[inline]
    pub fn span(&self) -> Span {
        self.slot().span()
    }

    /// The rights. They include those asked for, and may add local write and remote read.
    #[inline]
    pub fn access(&self) -> Access {
        self.slot().state.access()
    }

    /// Why the region was not cached when it was registered, or `None` if it was.
    pub fn why_uncached(&self) -> Option<Uncached> {
        self.registration().uncached
    }

    /// The registrar that made it.
    pub fn registrar(&self) -> &R {
        &self.registration().owner.registrar
    }

    /// Stores a new registration, and returns its first guard.
    ///
    /// # Safety
    ///
    /// The slot `id` of `owner` is vacant, and the caller holds the lock of `owner`.
    pub(crate) unsafe fn create(
        owner: &Arc<Shared<R>>,
        id: SlotId,
        (span, access): (Span, Access),
        handle: R::Handle,
        uncached: Option<Uncached>,
    ) -> Self {
        let slot = owner.slot(id);
        let registration = Registration { handle, owner: Arc::clone(owner), id, uncached };
        // SAFETY: the caller promises what `fill` asks for.
        unsafe { slot.fill(span, access, uncached.is_none(), registration) };
        Self { slot: slot.into() }
    }

    /// A guard for the slot `id`, if that holds a cached region with these rights that covers `span`.
    #[inline(always)]
    pub(crate) fn hit(shared: &Shared<R>, id: SlotId, span: Span, access: Access) -> Option<Self> {
        let slot = shared.slots.get(id).filter(|slot| slot.covers(span))?;
        let lapped = slot.state.try_hit(access)?;
        let region = Self { slot: slot.into() };
        if lapped {
            shared.hit_correction.fetch_add(HITS_PER_LAP, Relaxed);
        }
        // The slot may have been refilled since the first look. Under the lock it cannot have
        // been, so this guard is never dropped by a thread that holds the lock.
        if !slot.covers(span) {
            shared.hit_correction.fetch_sub(1, Relaxed);
            return None;
        }
        slot.set_stamp(shared.stamps.next());
        Some(region)
    }

    #[inline]
    fn slot(&self) -> &Slot<Registration<R>> {
        // SAFETY: our count keeps the slot full, and its contents keep alive the arena it is in.
        unsafe { self.slot.as_ref() }
    }

    #[inline]
    fn registration(&self) -> &Registration<R> {
        // SAFETY: our count lasts as long as `self`, and `release_last` is done with the result
        // before it gives the count up.
        unsafe { self.slot().contents() }
    }

    #[cold]
    fn release_last(&mut self) {
        let Registration { owner, id, .. } = self.registration();
        // The slot's own reference to the cache is about to go, and may be the last.
        let (owner, id) = (Arc::clone(owner), *id);
        if let Some(mut locked) = Locked::new(&owner) {
            locked.release(id);
        }
    }
}

impl<R: Registrar> Clone for Region<R> {
    #[inline]
    fn clone(&self) -> Self {
        self.slot().state.retain();
        Self { slot: self.slot }
    }
}

impl<R: Registrar> Drop for Region<R> {
    #[inline]
    fn drop(&mut self) {
        if !self.slot().state.try_release() {
            self.release_last();
        }
    }
}

impl<R: Registrar> fmt::Debug for Region<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region")
            .field("span", &self.span())
            .field("access", &self.access())
            .field("uncached", &self.why_uncached())
            .finish_non_exhaustive()
    }
}
