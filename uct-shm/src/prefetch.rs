//! Prefetching a cache line for writing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::ring::LINE;

/// The address of a line. It is never dereferenced, so it may be stale.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hint(usize);

impl Hint {
    #[inline]
    pub(crate) fn at(line: *const u8) -> Self {
        Self(line.addr())
    }

    /// Starts to fetch the lines of `len` bytes for reading.
    #[inline]
    pub(crate) fn prefetch_to_read(self, len: usize) {
        for _line in (self.0..self.0 + len).step_by(LINE) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a prefetch never faults.
            unsafe {
                std::arch::asm!("prefetcht0 [{}]", in(reg) _line, options(nostack, nomem, preserves_flags));
            }
            #[cfg(target_arch = "aarch64")]
            // SAFETY: a prefetch never faults.
            unsafe {
                std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _line, options(nostack, nomem, preserves_flags));
            }
        }
    }

    /// Starts to fetch the line in exclusive state, so that a later store hits.
    #[inline]
    pub(crate) fn prefetch(self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults, and processors that lack this one skip it.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) self.0, options(nostack, nomem, preserves_flags));
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch never faults.
        unsafe {
            std::arch::asm!("prfm pstl1keep, [{}]", in(reg) self.0, options(nostack, nomem, preserves_flags));
        }
    }
}

/// The line of the next send on the link that a worker has used last, until a message arrives. A receive after a
/// send suggests a ping-pong, and prefetching that line then overlaps its miss with the application's work. The lowest
/// bit is set if the last send took several lines.
#[derive(Clone, Debug, Default)]
pub(crate) struct LikelyReply(Arc<AtomicUsize>);

/// One thread uses it at a time, so a load and a store will do.
impl LikelyReply {
    /// Notes a send, and says whether it follows another with no arrival in between.
    #[inline(always)]
    pub(crate) fn replace(&self, Hint(line): Hint, is_long: bool) -> bool {
        let old = self.0.load(Ordering::Relaxed);
        self.0.store(line | usize::from(is_long), Ordering::Relaxed);
        old != 0
    }

    /// Notes an arrival.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        let line = self.0.load(Ordering::Relaxed);
        if line != 0 {
            self.0.store(0, Ordering::Relaxed);
            Hint(line).prefetch();
            // The poller's prefetcher takes the first line of a payload along with the stamp's.
            Hint(line + (line & 1) * LINE).prefetch();
        }
    }
}
