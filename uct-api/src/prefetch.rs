//! Prefetching the cache lines of a transport through shared memory.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

const LINE: usize = 64;
/// How many bytes one idle poll prefetches.
const PER_POLL: usize = 16 * LINE;

/// The address of a line. It is never dereferenced, so it may be stale.
#[derive(Clone, Copy, Debug, Default)]
pub struct CacheLine(usize);

impl CacheLine {
    /// The line that starts here.
    #[inline]
    pub fn at(line: *const u8) -> Self {
        Self(line.addr())
    }

    /// Starts to fetch the lines of `len` bytes for reading.
    #[inline]
    pub fn prefetch_to_read(self, len: usize) {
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
    pub fn prefetch(self) {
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

/// The line of the next send on the link that a worker has used last. The transport notes it, and the worker
/// prefetches it.
///
/// A receive after a send suggests a ping-pong, and the prefetch then overlaps the reply's miss with the program's
/// work. It must come late: a peer that polls takes the line back within some 30 ns. The other lines of a long reply are
/// prefetched early, while the worker has nothing to do.
#[derive(Clone, Debug, Default)]
pub struct LikelyReply(Arc<Lines>);

#[derive(Debug, Default)]
struct Lines {
    /// The first line of the next send, and flags.
    first: AtomicUsize,
    /// The bytes behind it that are still to be prefetched: where they end, and their number.
    end: AtomicUsize,
    left: AtomicUsize,
}

/// One thread uses it at a time, so a load and a store will do.
impl LikelyReply {
    /// Flags below the line's address: the next line is prefetched too; nothing has arrived since the last send; that took several lines.
    const LONG: usize = 1;
    const UNANSWERED: usize = 2;
    const SEVERAL: usize = 4;

    /// Notes a send of so many cache lines, and says whether it goes on with a burst: it follows another with no arrival in between.
    /// One of several lines behind one of a single line does not, since that is often an acknowledgement and its answer.
    #[inline(always)]
    pub fn on_send(&self, CacheLine(next): CacheLine, lines: usize) -> bool {
        // The peer would have the line back before a longer reply is copied.
        let line = if lines > 3 {
            ptr::from_ref(&*self.0).addr() & !(LINE - 1)
        } else {
            next | usize::from(lines > 1)
        };
        let old = self.0.first.load(Ordering::Relaxed);
        let flags = Self::UNANSWERED | if lines > 1 { Self::SEVERAL } else { 0 };
        self.0.first.store(line | flags, Ordering::Relaxed);
        old & flags == flags
    }

    /// Has the lines of `len` bytes prefetched while the worker waits. They must be none that the peer polls.
    #[inline(always)]
    pub fn expect(&self, CacheLine(start): CacheLine, len: usize) {
        self.0.end.store(start + len, Ordering::Relaxed);
        self.0.left.store(len, Ordering::Relaxed);
    }

    /// Notes a poll that has found nothing.
    #[inline(always)]
    pub fn on_idle(&self) {
        if self.0.left.load(Ordering::Relaxed) != 0 {
            self.prefetch_expected();
        }
    }

    #[inline(never)]
    fn prefetch_expected(&self) {
        let (end, left) = (self.0.end.load(Ordering::Relaxed), self.0.left.load(Ordering::Relaxed));
        let rest = left.saturating_sub(PER_POLL);
        self.0.left.store(rest, Ordering::Relaxed);
        (end - left..end - rest).step_by(LINE).for_each(|line| CacheLine(line).prefetch());
    }

    /// Whether nothing has arrived since the last send, as in a burst.
    #[inline(always)]
    pub fn is_unanswered(&self) -> bool {
        self.0.first.load(Ordering::Relaxed) & Self::UNANSWERED != 0
    }

    /// Notes an arrival, and prefetches the line if that is the first since a send.
    #[inline(always)]
    pub fn on_arrival(&self) {
        let line = self.0.first.load(Ordering::Relaxed);
        if line & Self::UNANSWERED != 0 {
            self.0.first.store(line ^ Self::UNANSWERED, Ordering::Relaxed);
            CacheLine(line).prefetch();
            // The poller's prefetcher takes the first line of a payload along with the one that it polls.
            CacheLine(line + (line & Self::LONG) * LINE).prefetch();
        }
    }

    /// Prefetches the line, for a send that has some work to do first.
    #[inline(always)]
    pub fn prefetch(&self) {
        CacheLine(self.0.first.load(Ordering::Relaxed)).prefetch();
    }
}
