//! Unmaps that the host reports.

use std::sync::atomic::Ordering::SeqCst;
use std::{fs, thread};

use ucs_rcache::{Builder, Invalidation, REPORT_CAPACITY, Span, report_unmap};

use crate::allocator::{CALLS, REPORT_FREES};
use crate::alone;
use crate::support::*;

fn host() -> Builder {
    Builder::new(Invalidation::Host)
}

fn report(span: Span) {
    report_unmap(span.start(), span.size());
}

#[test]
fn a_report_reaches_every_listening_cache_and_only_its_range() {
    alone(|| {
        let caches = [host(), host(), explicit()].map(|builder| build(builder).0);
        let keys = || caches.each_ref().map(|cache| [1, 2].map(|n| key(cache, page(n))));
        assert_eq!(keys(), [[0, 1]; 3]);
        report_unmap(2 * PAGE - 1, 1);
        report_unmap(2 * PAGE + 1, 0);
        assert_eq!(keys(), [[2, 1], [2, 1], [0, 1]]);
        report_unmap(2 * PAGE, usize::MAX);
        assert_eq!(keys(), [[2, 3], [2, 3], [0, 1]]);
    });
}

#[test]
fn collect_unpins_reported_memory_without_a_lookup() {
    alone(|| {
        let (cache, device) = build(host());
        assert!((0..20).all(|n| key(&cache, page(n)) == n as u64));
        report(pages(0, 20));
        assert_eq!((device.live().len(), cache.collect(5), device.live().len()), (20, 15, 15));
    });
}

#[test]
fn an_overflow_invalidates_everything_and_the_cache_recovers() {
    alone(|| {
        let (cache, _) = build(host());
        let keys = || [1, 2].map(|n| key(&cache, page(n)));
        let report_among = |count| {
            report(page(1));
            (1..count).for_each(|_| report(page(9)));
        };
        assert_eq!(keys(), [0, 1]);
        report_among(REPORT_CAPACITY);
        assert_eq!((keys(), cache.stats().overflows), ([2, 1], 0));
        report_among(REPORT_CAPACITY + 1);
        assert_eq!((keys(), keys(), cache.stats().overflows), ([3, 4], [3, 4], 1));
    });
}

#[test]
fn a_report_from_inside_the_registrar_invalidates_what_it_is_making() {
    alone(|| {
        let (cache, device) = build(host());
        device.books().on_next_call = Some(Box::new(|| report(page(1))));
        assert_eq!([1, 1, 1].map(|n| key(&cache, page(n))), [0, 1, 1]);
    });
}

#[test]
fn an_allocator_may_report_from_inside_every_free() {
    alone(|| {
        REPORT_FREES.store(true, SeqCst);
        let (cache, device) = build(host().alignment(1).max_regions(50));
        let work = || {
            for size in 1..5000 {
                let buffer = vec![0u8; 1 + size % 300];
                let oldest = device.books().next;
                assert!(key(&cache, Span::of(&buffer).unwrap()) >= oldest);
            }
        };
        thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(work))));
        assert!(cache.stats().invalidations > 0);
    });
}

#[test]
fn reports_and_hits_never_allocate_and_no_thread_is_started() {
    alone(|| {
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        let caches = [host(), explicit()].map(|builder| build(builder).0);
        assert!(caches.iter().all(|cache| key(cache, page(1)) == 0));
        let calls = CALLS.get();
        assert!(caches.iter().all(|cache| key(cache, page(1)) == 0));
        (0..3 * REPORT_CAPACITY).for_each(|n| report(page(n)));
        assert_eq!(CALLS.get(), calls);
        assert_eq!(threads(), before);
    });
}
