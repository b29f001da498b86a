//! The two races, each held open by stopping the monitor at the point that matters.

#![allow(unsafe_code)]

use std::convert::Infallible;
use std::sync::{Mutex, PoisonError, mpsc};

use super::*;
use crate::{Access, Builder, Cache, Invalidation, Registrar};

pub(super) static BEFORE_READ: Gate = Gate::new();
pub(super) static AFTER_READ: Gate = Gate::new();

/// The process has one monitor, so the tests take turns.
static TURN: Mutex<()> = Mutex::new(());

pub(super) struct Gate {
    closed: AtomicBool,
    reached: AtomicBool,
}

impl Gate {
    const fn new() -> Self {
        Self { closed: AtomicBool::new(false), reached: AtomicBool::new(false) }
    }

    pub(super) fn pass(&self) {
        if self.closed.load(SeqCst) {
            self.reached.store(true, SeqCst);
            wait_until(|| !self.closed.load(SeqCst));
        }
    }

    fn close(&self) {
        self.reached.store(false, SeqCst);
        self.closed.store(true, SeqCst);
    }

    fn await_monitor(&self) {
        wait_until(|| self.reached.load(SeqCst));
    }

    fn open(&self) {
        self.closed.store(false, SeqCst);
    }
}

struct Serials(AtomicU64);

impl Registrar for Serials {
    type Handle = u64;
    type Error = Infallible;

    fn register(&self, _: Span, _: Access) -> Result<u64, Infallible> {
        Ok(self.0.fetch_add(1, SeqCst))
    }
    fn deregister(&self, _: u64, _: Span) {}
    fn is_out_of_memory(&self, _: &Infallible) -> bool {
        false
    }
}

fn map(address: usize) -> Span {
    let flags = libc::MAP_FIXED_NOREPLACE | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the call fails rather than replace a mapping.
    let page = unsafe { libc::mmap(address as _, page_size(), libc::PROT_READ, flags, -1, 0) };
    assert_ne!(page, libc::MAP_FAILED, "{}", io::Error::last_os_error());
    Span::new(page as usize, page_size()).unwrap()
}

fn unmap(page: Span) {
    // SAFETY: the page came from `map`, and nothing points into it.
    assert_eq!(unsafe { libc::munmap(page.start() as _, page.size()) }, 0);
}

/// A cache that holds one page as registration 0. The page is far from where the kernel puts other
/// mappings, so that nobody else takes its address, or has an event stopped at the gate.
fn cache_with_a_page() -> (Cache<Serials>, Span) {
    let cache = Builder::new(Invalidation::Userfaultfd).build(Serials(0.into())).unwrap();
    let page = map(0x3000_0000);
    assert_eq!(look_up(&cache, page), (0, None));
    assert_eq!(look_up(&cache, page), (0, None));
    (cache, page)
}

fn look_up(cache: &Cache<Serials>, page: Span) -> (u64, Option<Uncached>) {
    let region = cache.get(page, Access::empty()).unwrap();
    (*region.handle(), region.why_uncached())
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn an_event_that_is_read_but_not_logged_is_not_missed() {
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let (cache, page) = cache_with_a_page();
    AFTER_READ.close();
    unmap(page);
    AFTER_READ.await_monitor();
    map(page.start());
    let (done, finished) = mpsc::channel::<()>();
    let found = thread::scope(|scope| {
        // A correct lookup waits for the monitor however long this takes. The time only gives a
        // wrong one the chance to return.
        scope.spawn(move || {
            let _ = finished.recv_timeout(Duration::from_millis(200));
            AFTER_READ.open();
        });
        let found = look_up(&cache, page);
        drop(done);
        found
    });
    unmap(page);
    assert_eq!(found, (1, None));
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn an_address_that_is_reused_before_its_event_is_read_is_not_a_hit() {
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let (cache, page) = cache_with_a_page();
    BEFORE_READ.close();
    let during = thread::scope(|scope| {
        scope.spawn(|| unmap(page));
        BEFORE_READ.await_monitor();
        map(page.start());
        let during = look_up(&cache, page);
        BEFORE_READ.open();
        during
    });
    let after = look_up(&cache, page);
    unmap(page);
    assert_eq!(during, (1, Some(Uncached::Unsettled)));
    assert_eq!(after, (2, None));
}
