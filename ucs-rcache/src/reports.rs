//! The process's log of unmapped ranges.
//!
//! Reports come from inside `free`, and from the userfaultfd monitor while some thread waits inside
//! `free`, so a writer can neither lock nor allocate. Nor can it visit the caches, which come and
//! go. It appends to one static ring, which each cache replays from its own position. A writer
//! never waits for a reader: a reader who finds a report overwritten invalidates everything.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};
use std::thread;

use crossbeam_utils::CachePadded;

use crate::Span;

/// How many reports the process remembers. A cache that falls further behind than this between two
/// of its calls invalidates all its regions.
pub const REPORT_CAPACITY: usize = 4096;

/// How often a reader yields to an unfinished report before it counts it as lost.
const MAX_YIELDS: usize = 256;

pub(crate) static REPORTS: Log<REPORT_CAPACITY> = Log::new();

/// Tells every cache in [`Host`](crate::Invalidation::Host) or
/// [`Userfaultfd`](crate::Invalidation::Userfaultfd) mode that `size` bytes at the address `start`
/// are being unmapped. No lookup that begins after this returns finds an older region there.
///
/// It takes no lock, never allocates, never waits and makes no system call, so it may be called
/// from inside `free`, from a signal handler, or from a registrar. An empty range is ignored, and
/// one that wraps is cut at the end of the address space.
pub fn report_unmap(start: usize, size: usize) {
    if let Some(span) = Span::between(start, start.saturating_add(size)) {
        REPORTS.append(span);
    }
}

/// A report could not be read.
#[derive(Debug, PartialEq)]
pub(crate) struct Lost;

pub(crate) struct Log<const N: usize> {
    count: CachePadded<AtomicU64>,
    entries: [Entry; N],
}

struct Entry {
    /// `finished(n)` once it holds report `n`, and one less while that is being written.
    version: AtomicU64,
    start: AtomicUsize,
    end: AtomicUsize,
}

fn finished(number: u64) -> u64 {
    2 * (number + 1)
}

impl<const N: usize> Log<N> {
    const fn new() -> Self {
        let entries = [const {
            let (start, end) = (AtomicUsize::new(0), AtomicUsize::new(0));
            Entry { version: AtomicU64::new(0), start, end }
        }; N];
        Self { count: CachePadded::new(AtomicU64::new(0)), entries }
    }

    /// How many reports have been begun.
    #[inline]
    pub(crate) fn count(&self) -> u64 {
        self.count.load(Acquire)
    }

    pub(crate) fn append(&self, span: Span) {
        self.write(self.count.fetch_add(1, AcqRel), span);
    }

    /// Passes the reports with these numbers to `apply`, in order.
    pub(crate) fn replay(
        &self,
        numbers: Range<u64>,
        mut apply: impl FnMut(Span),
    ) -> Result<(), Lost> {
        if numbers.end - numbers.start > N as u64 {
            return Err(Lost);
        }
        numbers.into_iter().try_for_each(|number| self.read(number).map(&mut apply))
    }

    fn entry(&self, number: u64) -> &Entry {
        &self.entries[(number % N as u64) as usize]
    }

    /// Gives up if a writer of another lap is in the entry or has passed it. The report is counted
    /// all the same, so readers know that they lack it.
    fn write(&self, number: u64, span: Span) {
        let (entry, done) = (self.entry(number), finished(number));
        let lock = |version: u64| (version & 1 == 0 && version < done).then_some(done - 1);
        if entry.version.fetch_update(Acquire, Relaxed, lock).is_ok() {
            // Pairs with the fence in `read`: whoever sees the new span sees the odd version.
            fence(Release);
            entry.start.store(span.start(), Relaxed);
            entry.end.store(span.end(), Relaxed);
            // Pairs with the first load in `read`.
            entry.version.store(done, Release);
        }
    }

    fn read(&self, number: u64) -> Result<Span, Lost> {
        let (entry, done) = (self.entry(number), finished(number));
        for _ in 0..MAX_YIELDS {
            if entry.version.load(Acquire) >= done {
                let span = Span::between(entry.start.load(Relaxed), entry.end.load(Relaxed));
                fence(Acquire);
                return span.filter(|_| entry.version.load(Relaxed) == done).ok_or(Lost);
            }
            thread::yield_now();
        }
        Err(Lost)
    }
}

#[cfg(test)]
mod tests;
