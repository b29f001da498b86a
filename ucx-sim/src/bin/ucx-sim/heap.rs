//! An allocator that counts, and that keeps each rank's small blocks together.
//!
//! Real ranks have a heap each. In a common one, the few hundred blocks that a rank uses in a turn would
//! lie on as many pages, all over gigabytes, and freeing one would touch its cold neighbours.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

/// Small blocks are multiples of this, and all blocks are aligned to it.
const GRAIN: usize = 16;
/// Medium blocks are multiples of this. Most are messages, for which the last one freed is the warmest,
/// whichever rank had it.
const MEDIUM_GRAIN: usize = 256;
const SIZES: usize = 64;
/// For how many of its longest blocks an arena takes room from the system. It gives nothing back.
const CHUNK: usize = 32;
/// One for what runs between the ranks' turns, and one for each rank. Further ranks share them.
const ARENAS: usize = 2048;

/// Blocks whose sizes are multiples of `STEP`.
struct Arena<const STEP: usize> {
    /// For each size, a list through the first words of the free blocks.
    free: [Cell<*mut u8>; SIZES],
    /// The rest of the newest chunk.
    unused: Cell<(*mut u8, usize)>,
}

struct Heap {
    live: Cell<usize>,
    small: [Arena<GRAIN>; ARENAS],
    medium: Arena<MEDIUM_GRAIN>,
}

thread_local! {
    /// A simulation has one thread, so nothing needs atomics. A block may be freed into any arena.
    static HEAP: Heap = const {
        Heap { live: Cell::new(0), small: [const { Arena::new() }; ARENAS], medium: Arena::new() }
    };
}

/// The bytes that this thread has asked for and not freed.
pub(crate) fn live() -> usize {
    HEAP.with(|heap| heap.live.get())
}

impl<const STEP: usize> Arena<STEP> {
    const LONGEST: usize = STEP * SIZES;

    const fn new() -> Self {
        Self { free: [const { Cell::new(null_mut()) }; SIZES], unused: Cell::new((null_mut(), 0)) }
    }

    fn list(&self, size: usize) -> &Cell<*mut u8> {
        &self.free[(size - 1) / STEP]
    }

    fn reuse(&self, size: usize) -> Option<*mut u8> {
        let block = Some(self.list(size).get()).filter(|block| !block.is_null())?;
        // SAFETY: `give` has written the next block's address there.
        self.list(size).set(unsafe { block.cast::<*mut u8>().read() });
        Some(block)
    }

    /// A block that has never been used, or null.
    fn carve(&self, size: usize) -> *mut u8 {
        let (size, (mut block, mut left)) = (size.next_multiple_of(STEP), self.unused.get());
        if left < size {
            left = CHUNK * Self::LONGEST;
            // SAFETY: the size is neither zero nor huge, and the grain is a power of two.
            block = unsafe { System.alloc(Layout::from_size_align_unchecked(left, GRAIN)) };
        }
        if !block.is_null() {
            self.unused.set((block.wrapping_add(size), left - size));
        }
        block
    }

    /// # Safety
    /// The block must be unused, and have come for this size from an arena with the same step.
    unsafe fn give(&self, block: *mut u8, size: usize) {
        // SAFETY: it has room for an aligned address.
        unsafe { block.cast::<*mut u8>().write(self.list(size).replace(block)) };
    }
}

enum Class {
    Small,
    Medium,
    Other,
}

impl Class {
    fn of(layout: Layout) -> Self {
        match layout.size() {
            _ if layout.align() > GRAIN => Self::Other,
            size if size <= Arena::<GRAIN>::LONGEST => Self::Small,
            size if size <= Arena::<MEDIUM_GRAIN>::LONGEST => Self::Medium,
            _ => Self::Other,
        }
    }
}

impl Heap {
    fn current(&self) -> &Arena<GRAIN> {
        &self.small[ucx_sim::running_rank().map_or(0, |rank| 1 + rank % (ARENAS - 1))]
    }

    fn take_small(&self, size: usize) -> *mut u8 {
        let arena = self.current();
        // What ranks allocate and the launcher frees would otherwise pile up, run after run.
        let reused = arena.reuse(size).or_else(|| self.small[0].reuse(size));
        reused.unwrap_or_else(|| arena.carve(size))
    }
}

struct ByRank;

#[global_allocator]
static ALLOCATOR: ByRank = ByRank;

// SAFETY: the layout alone says where a block comes from. A piece of a chunk is long enough for every size
// of its list, is aligned to the grain and is in at most one list, and no chunk is ever freed. Nothing here
// allocates through this allocator or unwinds.
unsafe impl GlobalAlloc for ByRank {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size();
        HEAP.with(|heap| {
            heap.live.set(heap.live.get().wrapping_add(size));
            match Class::of(layout) {
                Class::Small => heap.take_small(size),
                Class::Medium => heap.medium.reuse(size).unwrap_or_else(|| heap.medium.carve(size)),
                // SAFETY: the caller's promise.
                Class::Other => unsafe { System.alloc(layout) },
            }
        })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let size = layout.size();
        HEAP.with(|heap| {
            heap.live.set(heap.live.get().wrapping_sub(size));
            // SAFETY: the caller is done with the block, which `alloc` took from the same class.
            unsafe {
                match Class::of(layout) {
                    Class::Small => heap.current().give(block, size),
                    Class::Medium => heap.medium.give(block, size),
                    Class::Other => System.dealloc(block, layout),
                }
            }
        });
    }
}
