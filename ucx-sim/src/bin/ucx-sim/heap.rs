//! An allocator that counts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    /// A simulation has one thread, so the count needs no atomics.
    static LIVE: Cell<usize> = const { Cell::new(0) };
}

/// The bytes that this thread has asked for and not freed.
pub(crate) fn live() -> usize {
    LIVE.get()
}

fn count(gained: usize, freed: usize) {
    LIVE.set(LIVE.get().wrapping_add(gained).wrapping_sub(freed));
}

// SAFETY: every call is the system allocator's, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size, layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.realloc(block, layout, size) }
    }
}
