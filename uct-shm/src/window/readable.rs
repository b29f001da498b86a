//! The allocations of this process that peers may read.

use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{PoisonError, RwLock};

use ucs_async::Process;

/// The length and descriptor of each, by address.
type Table = RwLock<BTreeMap<usize, (usize, RawFd)>>;

/// A forked child starts with an empty one, since another thread may have held its parent's lock.
fn table() -> &'static Table {
    static CURRENT: AtomicPtr<(Process, Table)> = AtomicPtr::new(ptr::null_mut());
    loop {
        let current = CURRENT.load(Acquire);
        // SAFETY: it is null, or comes from a box that is never freed.
        match unsafe { current.as_ref() } {
            Some((owner, table)) if owner.is_current() => return table,
            _ => {
                // The loser of a race leaks an empty table.
                let new = Box::into_raw(Box::new((Process::current(), Table::default())));
                let _ = CURRENT.compare_exchange(current, new, AcqRel, Acquire);
            }
        }
    }
}

pub(super) fn add(start: NonNull<u8>, len: usize, descriptor: RawFd) {
    let mut table = table().write().unwrap_or_else(PoisonError::into_inner);
    table.insert(start.addr().get(), (len, descriptor));
}

pub(super) fn remove(start: NonNull<u8>) {
    table().write().unwrap_or_else(PoisonError::into_inner).remove(&start.addr().get());
}

/// The descriptor of the allocation that holds all of `bytes`, and their offset in it.
pub(crate) fn find(bytes: NonNull<[u8]>) -> Option<(RawFd, usize)> {
    let table = table().read().unwrap_or_else(PoisonError::into_inner);
    let (start, &(len, descriptor)) = table.range(..=bytes.addr().get()).next_back()?;
    let offset = bytes.addr().get() - start;
    (bytes.len() <= len.checked_sub(offset)?).then_some((descriptor, offset))
}
