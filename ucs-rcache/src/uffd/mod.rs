//! The process's userfaultfd monitor.
//!
//! A mapping can belong to only one userfaultfd, so all caches share one. Mappings are registered
//! in write-protect mode and never protected: no fault ever waits on us, but the kernel holds each
//! thread that unmaps or discards their pages until the event has been read. That thread may be
//! inside `free`, so the monitor only copies events to the log of reports. It never allocates,
//! locks or deregisters.
//!
//! A stop signal halts the monitor too, so an unmap that it overtakes waits until the process
//! continues, and the stop is never reported. Only a second process in our address space could go on
//! reading. But batch systems would count the memory twice, and it would keep the privileges that
//! its host gives up.
//!
//! The log alone can be stale in two ways, and [`Monitor::sync`] covers both:
//!
//! 1. `munmap` returns when its event is read, which is before it is logged. The monitor brackets
//!    the read with a sequence counter, and a lookup waits for an open bracket to close.
//! 2. The address is free before the event is read, so another thread can map it and look it up.
//!    The kernel refuses `UFFDIO_WRITEPROTECT` with `EAGAIN` while any event is outstanding, and a
//!    lookup asks it first.

mod maps;
mod self_test;
#[allow(unsafe_code)]
mod sys;

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

pub(crate) use self::sys::page_size;
use self::sys::{PerProcess, Userfaultfd};
use crate::reports::REPORTS;
use crate::{Span, Uncached};

/// A waiting lookup yields this many times, and then sleeps.
const YIELDS: u32 = 64;
const SLEEP: Duration = Duration::from_micros(50);
/// How often a lookup asks about outstanding events before it does without the cache.
const ATTEMPTS: u32 = YIELDS + 20;

static MONITOR: PerProcess<OnceLock<Result<&'static Monitor, Uncached>>> = PerProcess::new();

pub(crate) struct Monitor {
    fd: Userfaultfd,
    /// Odd from before a read until its event is in the log.
    sequence: AtomicU64,
    running: AtomicBool,
    lost: AtomicBool,
}

/// For a forked child, which has no monitor thread and no watched mappings. The inherited
/// descriptor would still act on the parent's memory.
pub(crate) fn disown_after_fork() {
    if let Some(Ok(monitor)) = MONITOR.take().and_then(OnceLock::get)
        && !monitor.is_lost()
    {
        monitor.fd.close();
    }
}

impl Monitor {
    /// The process's monitor. Starting it is tried once.
    pub(crate) fn get() -> Result<&'static Self, Uncached> {
        *MONITOR.get().get_or_init(Self::start)
    }

    fn start() -> Result<&'static Self, Uncached> {
        let denied = |error| Uncached::UserfaultfdDenied { errno: errno(&error) };
        let fd = Userfaultfd::open().map_err(denied)?;
        self_test::run(&fd)?;
        let (running, lost) = (AtomicBool::new(false), AtomicBool::new(false));
        let monitor = &*Box::leak(Box::new(Self { fd, sequence: 0.into(), running, lost }));
        // A signal handler that ran on the monitor's thread and freed memory would wait for itself.
        let builder = thread::Builder::new().name("rcache-monitor".into());
        if let Err(error) = sys::with_signals_blocked(|| builder.spawn(|| monitor.run())) {
            monitor.fd.close();
            return Err(not_started(error));
        }
        // A thread allocates as it starts, so nothing may be watched before that is over.
        wait_until(|| monitor.running.load(Acquire));
        Ok(monitor)
    }

    fn run(&self) {
        self.running.store(true, Release);
        let error = loop {
            if let Err(error) = self.log_event() {
                break error;
            }
        };
        self.lost.store(true, SeqCst);
        // With no reader, unmaps would wait for ever. These two errors mean that it is closed.
        if !matches!(errno(&error), libc::EBADF | libc::ENOTTY) {
            self.fd.close();
        }
    }

    fn log_event(&self) -> io::Result<()> {
        self.fd.wait(None)?;
        #[cfg(test)]
        tests::BEFORE_READ.pass();
        self.sequence.fetch_add(1, SeqCst);
        let read = self.fd.read(|_, span| {
            #[cfg(test)]
            tests::AFTER_READ.pass();
            REPORTS.append(span);
        });
        self.sequence.fetch_add(1, SeqCst);
        read
    }

    /// Returns once every unmap that freed an address before this call is in the log.
    #[inline(never)]
    pub(crate) fn sync(&self) -> Result<(), Uncached> {
        // In this order: an event is outstanding until after the bracket around its read opens.
        self.await_outstanding()?;
        let sequence = self.sequence.load(SeqCst);
        if sequence & 1 == 1 {
            wait_until(|| self.sequence.load(SeqCst) != sequence);
        }
        Ok(())
    }

    /// Gives up after a while, since other threads may never all be out of `munmap` at once.
    fn await_outstanding(&self) -> Result<(), Uncached> {
        for attempt in 0..ATTEMPTS {
            if self.is_lost() {
                return Err(Uncached::MonitorLost);
            }
            match self.fd.has_outstanding_event() {
                Ok(false) => return Ok(()),
                Ok(true) => pause(attempt),
                Err(_) => self.lost.store(true, SeqCst),
            }
        }
        Err(Uncached::Unsettled)
    }

    /// Has the kernel report on the mappings that hold `span`, from now until they are unmapped.
    ///
    /// Watching only the span would split its mapping. That would use up the process's allowance
    /// of mappings, and make `mremap` of the whole fail.
    pub(crate) fn watch(&self, span: Span) -> Result<(), Uncached> {
        let unwatchable = |error| Uncached::Unwatchable { errno: errno(&error) };
        let mappings = maps::private_anonymous(span).map_err(unwatchable)?;
        let mappings = mappings.ok_or(Uncached::NotPrivateAnonymous)?;
        // Another thread may have replaced a far part of the mappings with something unwatchable.
        let pages = span.aligned(page_size());
        self.fd.watch(mappings).or_else(|_| self.fd.watch(pages)).map_err(unwatchable)
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.lost.load(SeqCst)
    }
}

fn wait_until(done: impl Fn() -> bool) {
    let mut attempt = 0u32;
    while !done() {
        pause(attempt);
        attempt = attempt.saturating_add(1);
    }
}

/// Yielding alone would starve the monitor if the caller has a higher priority.
fn pause(attempt: u32) {
    if attempt < YIELDS { thread::yield_now() } else { thread::sleep(SLEEP) }
}

fn errno(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or(libc::EIO)
}

fn not_started(error: io::Error) -> Uncached {
    Uncached::MonitorNotStarted { errno: errno(&error) }
}

#[cfg(test)]
mod tests;
