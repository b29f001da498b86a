//! Keeping a received message where it lies, beyond the call of the [`Sink`](crate::Sink).
//!
//! A transport does not reuse the memory of a message while any lease of its [`Lessor`] is out. Taking and ending one
//! is a load and a store: a locked instruction would keep the answer's cache misses from overlapping the message's.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::Payload;

#[derive(Debug, Default)]
struct Ledger {
    ended: AtomicU64,
    /// What owns the bytes. A lease may outlive its link and its transport.
    owner: Mutex<Option<Box<dyn Any + Send>>>,
}

/// A transport's side of its leases.
#[derive(Debug, Default)]
pub struct Lessor {
    taken: u64,
    ledger: Arc<Ledger>,
}

impl Lessor {
    /// Whether a lease has yet to end.
    #[inline]
    pub fn is_owed(&self) -> bool {
        // Acquires the store in `Lease::end`.
        self.ledger.ended.load(Ordering::Acquire) != self.taken
    }

    /// Sets what keeps the bytes of later leases mapped, in place of the last such owner.
    ///
    /// # Panics
    /// If a lease is out.
    pub fn set_owner(&mut self, owner: impl Any + Send) {
        assert!(!self.is_owed(), "a lease needs the last owner");
        *self.ledger.owner.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(owner));
    }

    /// Makes a payload one that the sink can lease.
    ///
    /// # Safety
    /// The [owner](Self::set_owner) must keep its bytes mapped. While a lease [is out](Self::is_owed), only a misbehaving
    /// peer may write them.
    #[inline]
    pub unsafe fn offer<'a>(&'a mut self, payload: Payload<'a>) -> Leasable<'a> {
        Leasable { payload, lessor: self }
    }
}

/// A payload on which a [`Lease`] can be taken.
#[derive(Debug)]
pub struct Leasable<'a> {
    payload: Payload<'a>,
    lessor: &'a mut Lessor,
}

impl<'a> Leasable<'a> {
    /// The bytes, for the time of the sink's call.
    #[inline]
    pub fn payload(&self) -> Payload<'a> {
        self.payload
    }
}

/// Holds a payload in a transport's memory, or none. It is meant to be used again and again.
///
/// One that lasts for milliseconds costs the transport memory. If two threads end leases of one lessor at once, that may
/// count as owed for ever.
#[derive(Debug, Default)]
#[doc(alias = "uct_iface_release_desc")]
pub struct Lease {
    bytes: Option<NonNull<[u8]>>,
    /// That of the last lease.
    ledger: Option<Arc<Ledger>>,
}

// SAFETY: the ledger keeps the bytes mapped, and they are only copied.
unsafe impl Send for Lease {}
// SAFETY: as above.
unsafe impl Sync for Lease {}

impl Lease {
    /// Holds these bytes, in place of any others.
    #[inline]
    pub fn take(&mut self, Leasable { payload, lessor }: Leasable<'_>) {
        self.end();
        if !self.ledger.as_ref().is_some_and(|ledger| Arc::ptr_eq(ledger, &lessor.ledger)) {
            self.change_ledger(lessor);
        }
        lessor.taken += 1;
        self.bytes = NonNull::new(payload.as_ptr().cast_mut());
    }

    #[cold]
    fn change_ledger(&mut self, lessor: &Lessor) {
        self.ledger = Some(lessor.ledger.clone());
    }

    /// The bytes, until the lease ends.
    #[inline]
    pub fn payload(&self) -> Option<Payload<'_>> {
        // SAFETY: the promise made to `Lessor::offer`. Only `end` lets go of them.
        self.bytes.map(|bytes| unsafe { Payload::from_raw(bytes.cast().as_ptr(), bytes.len()) })
    }

    /// Gives the bytes back, if it has any.
    #[inline]
    pub fn end(&mut self) {
        if self.bytes.is_some()
            && let Some(ledger) = &self.ledger
        {
            self.bytes = None;
            ledger.ended.store(ledger.ended.load(Ordering::Acquire) + 1, Ordering::Release);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_outlive_the_lessor_until_the_last_lease_is_gone() {
        let (bytes, mut lessor) = (Arc::new(*b"leased"), Lessor::default());
        lessor.set_owner(bytes.clone());
        let mut leases = [Lease::default(), Lease::default()];
        for index in [0, 1, 1] {
            // SAFETY: the owner keeps the bytes, and nothing writes them.
            leases[index].take(unsafe { lessor.offer(bytes[..].into()) });
        }
        leases[0].end();
        leases[0].end();
        assert!(lessor.is_owed() && leases[0].payload().is_none());
        leases[1].end();
        assert!(!lessor.is_owed());

        // SAFETY: as above.
        leases[0].take(unsafe { lessor.offer(bytes[..].into()) });
        let weak = Arc::downgrade(&bytes);
        drop((bytes, lessor));
        assert_eq!(leases[0].payload().unwrap().to_vec(), b"leased");
        drop(leases);
        assert!(weak.upgrade().is_none());
    }
}
