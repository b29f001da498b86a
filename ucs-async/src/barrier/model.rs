//! The asymmetric fence as loom sees it: both sides are `SeqCst` fences, and nothing is denied.

use std::cell::Cell;

use loom::sync::atomic::{Ordering, fence};

// Loom runs all of a model's threads on the thread of its test, so this is one switch per test.
std::thread_local!(static READY: Cell<bool> = const { Cell::new(true) });

/// Chooses what [`is_ready`] tells the calling test's model. It starts out true.
pub fn set_ready(ready: bool) {
    READY.set(ready);
}

/// Does nothing.
pub fn prepare() {}

/// The value last given to [`set_ready`].
pub fn is_ready() -> bool {
    READY.get()
}

/// The frequent side of the fence.
pub fn light() {
    fence(Ordering::SeqCst);
}

/// The rare side of the fence.
#[must_use]
pub fn heavy() -> bool {
    fence(Ordering::SeqCst);
    true
}

/// The rare side of the fence, across processes.
#[must_use]
pub fn heavy_global() -> bool {
    heavy()
}
