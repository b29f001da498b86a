//! A steady tick does not allocate. Counting needs the global allocator, and so a process.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ucs_async::{Clock, Helper, Next, Task};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it forwards to the system's allocator, and the counter does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's contract is the same as the callee's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System`, in `alloc`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[derive(Default)]
struct Ticker {
    ticks: AtomicUsize,
    allocations: OnceLock<usize>,
}

impl Task for Ticker {
    fn run(&self, _: Instant, _: bool) -> Next {
        match self.ticks.fetch_add(1, Ordering::Relaxed) {
            0 => ALLOCATIONS.set(0),
            20 => self.allocations.set(ALLOCATIONS.get()).unwrap(),
            _ => {}
        }
        Next::After(Duration::from_millis(1))
    }
}

#[test]
fn a_steady_tick_does_not_allocate() {
    let helper = Helper::spawn(Clock::system()).unwrap();
    let ticker = Arc::new(Ticker::default());
    let _handle = helper.add(ticker.clone(), None).unwrap();
    assert_eq!(*ticker.allocations.wait(), 0);
}
