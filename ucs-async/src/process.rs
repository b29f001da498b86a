//! Telling a forked child from its parent, without a system call.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

static FORKS: AtomicU32 = AtomicU32::new(0);
static HANDLER_INSTALLED: AtomicBool = AtomicBool::new(false);

/// A process, as distinct from the children that it forks.
///
/// A child's copy of a descriptor or a shared mapping still refers to its parent's. A value that
/// owns one records the process that made it, and does not use or shut it down in any other.
///
/// It counts the C library's `fork`, and so misses a raw `clone(2)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(u32);

impl Process {
    /// The calling process.
    pub fn current() -> Self {
        // Not a `Once`, which a fork could copy half done. A second handler does no harm.
        if !HANDLER_INSTALLED.load(Ordering::Acquire) {
            // SAFETY: the handler makes only async-signal-safe calls.
            if unsafe { libc::pthread_atfork(None, None, Some(in_child)) } == 0 {
                HANDLER_INSTALLED.store(true, Ordering::Release);
            }
        }
        Self(FORKS.load(Ordering::Relaxed))
    }

    /// Whether this is the calling process, and not an ancestor of it.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Ordering::Relaxed);
    crate::close_on_fork::replace_all();
}
