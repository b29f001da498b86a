//! Whose code runs now.

use std::cell::Cell;

thread_local! {
    static RANK: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The rank whose turn it is on this thread. An allocator may call this, to give each a heap of its own.
#[inline]
pub fn running_rank() -> Option<usize> {
    RANK.get()
}

pub(crate) fn as_rank<T>(rank: usize, work: impl FnOnce() -> T) -> T {
    RANK.set(Some(rank));
    let result = work();
    RANK.set(None);
    result
}
