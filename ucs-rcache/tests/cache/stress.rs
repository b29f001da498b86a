//! Threads.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use ucs_rcache::{Access, Error, Region};

use crate::support::*;

#[test]
fn hits_go_on_while_another_thread_holds_the_lock() {
    let (cache, device) = build(explicit());
    let spans = [bytes(5, 9), pages(1, 2), pages(10, 90), pages(1 << 10, 1 << 18)];
    assert_eq!(spans.map(|span| key(&cache, span)), [0, 1, 2, 3]);
    let ((entered, is_inside), (resume, resumed)) = (mpsc::channel(), mpsc::channel());
    device.books().on_next_call = Some(Box::new(move || {
        entered.send(()).unwrap();
        resumed.recv_timeout(Duration::from_secs(60)).expect("the hits waited for the lock");
    }));
    thread::scope(|scope| {
        scope.spawn(|| key(&cache, page(500)));
        is_inside.recv().unwrap();
        let last_bytes = spans.map(|span| bytes(span.end() - 1, span.end()));
        assert_eq!(last_bytes.map(|span| key(&cache, span)), [0, 1, 2, 3]);
        assert_eq!(cache.collect(1), 0);
        resume.send(()).unwrap();
    });
}

#[test]
fn racing_threads_never_get_a_stale_or_dead_region() {
    const THREADS: u64 = 4;
    const PAGES: usize = 24;
    let (cache, device) = build(explicit().max_regions(12).max_deferred(2));
    device.books().capacity = Some(60 * PAGE);
    // For each page, the first key that was made after it was last invalidated.
    let oldest_valid: [AtomicU64; PAGES] = Default::default();
    let (lookups, exchange) = (AtomicU64::new(0), Mutex::new(None));
    let check = |region: &Region<Mock>| {
        let registered = device.books().live.get(region.handle()).copied();
        assert_eq!(registered, Some((region.span(), region.access())));
    };
    let work = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut held = None;
        for _ in 0..100_000 {
            let first = random.usize(..PAGES);
            if random.u8(..20) == 0 {
                let next = device.books().next;
                cache.invalidate(page(first));
                oldest_valid[first].fetch_max(next, SeqCst);
                continue;
            }
            let span = pages(first, first + 1 + usize::from(random.u8(..30) == 0));
            let access = if random.u8(..10) == 0 { Access::REMOTE_WRITE } else { READ };
            let oldest = oldest_valid[first].load(SeqCst);
            lookups.fetch_add(1, SeqCst);
            let region = match cache.get(span, access) {
                Err(Error::OutOfMemory { .. }) => continue,
                other => other.unwrap(),
            };
            assert!(*region.handle() >= oldest, "seed {seed}: {region:?} is stale");
            assert!(region.span().contains(span) && region.access() == access, "{region:?}");
            let old = match random.u8(..8) {
                0 => held.replace(region.clone()),
                1 => exchange.lock().unwrap().replace(region.clone()),
                _ => None,
            };
            old.iter().chain([&region]).for_each(check);
        }
    };
    thread::scope(|scope| (0..THREADS).for_each(|seed| drop(scope.spawn(move || work(seed)))));
    drop(exchange);
    let stats = cache.stats();
    assert_eq!(stats.hits + stats.misses, lookups.into_inner());
    assert!(stats.hits > 0 && stats.evictions > 0 && stats.merges > 0, "{stats:?}");
    assert!(device.live().len() <= 12 && device.live().len() == stats.registered.regions);
    drop(cache);
    assert_eq!(device.live(), []);
}

#[test]
fn the_cache_and_its_guards_may_be_dropped_at_the_same_moment() {
    for _ in 0..500 {
        let (cache, device) = build(explicit());
        let guards: Vec<_> = (0..64).map(|n| cache.get(page(n), READ).unwrap()).collect();
        let (copies, start) = (guards.clone(), &std::sync::Barrier::new(2));
        thread::scope(|scope| {
            scope.spawn(move || drop((start.wait(), copies)));
            drop((start.wait(), cache, guards));
        });
        let books = device.books();
        assert_eq!((books.calls.len(), books.calls.last()), (129, Some(&Call::Dropped)));
    }
}
