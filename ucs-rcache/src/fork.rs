//! Telling a forked child from its parent, without a system call.
//!
//! A child inherits a copy of every cache, but the registrations are its parent's: deregistering
//! one through a shared device descriptor would end it for both. A lock may also have been copied
//! while held. So a child leaves inherited caches alone.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

static FORKS: AtomicU32 = AtomicU32::new(0);
static HANDLER_INSTALLED: AtomicBool = AtomicBool::new(false);

/// A process, as distinct from its ancestors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Process(u32);

impl Process {
    /// Fails with the error number of `pthread_atfork`.
    pub(crate) fn current() -> Result<Self, i32> {
        // Not a `Once`, which a fork could copy half done. A second handler does no harm.
        if !HANDLER_INSTALLED.load(Acquire) {
            // SAFETY: the handler only uses atomics and `close`, which are async-signal-safe.
            match unsafe { libc::pthread_atfork(None, None, Some(in_child)) } {
                0 => HANDLER_INSTALLED.store(true, Release),
                errno => return Err(errno),
            }
        }
        Ok(Self(FORKS.load(Relaxed)))
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    crate::uffd::disown_after_fork();
}
