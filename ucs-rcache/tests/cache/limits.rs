//! Eviction, running out of memory, and the backlog.

use ucs_rcache::{COLLECT_BATCH, Error, Uncached};

use crate::support::*;

#[test]
fn the_least_recently_used_region_goes_first() {
    for builder in [explicit().max_regions(3), explicit().max_bytes(3 * PAGE)] {
        let (cache, device) = build(builder);
        for n in [0, 1, 2, 2, 1, 0, 3] {
            key(&cache, page(n));
        }
        assert_eq!(device.live(), [0, 1, 3]);
        key(&cache, page(4));
        assert_eq!((device.live(), cache.stats().evictions), (vec![0, 3, 4], 2));
    }
}

#[test]
fn recency_carries_across_threads() {
    let (cache, device) = build(explicit().max_regions(2));
    key(&cache, page(1));
    assert!((0..100_000).all(|_| key(&cache, page(0)) == 1));
    std::thread::scope(|scope| {
        scope.spawn(|| assert!((0..2048).all(|_| key(&cache, page(1)) == 0)));
    });
    key(&cache, page(2));
    assert_eq!(device.live(), [0, 2]);
}

#[test]
fn regions_in_use_exceed_the_limit_until_their_guards_go() {
    let (cache, device) = build(explicit().max_regions(1));
    let mut held: Vec<_> = (0..3).map(|n| cache.get(page(n), READ).unwrap()).collect();
    assert_eq!((device.live(), key(&cache, page(0))), (vec![0, 1, 2], 0));
    for left in [&[0, 1][..], &[0], &[0]] {
        held.pop();
        assert_eq!(device.live(), left);
    }
}

#[test]
fn a_region_that_could_never_fit_leaves_the_others_alone() {
    let (cache, device) = build(explicit().max_bytes(2 * PAGE));
    key(&cache, page(0));
    assert_eq!(cache.get(pages(0, 3), READ).unwrap().why_uncached(), Some(Uncached::OverLimit));
    assert_eq!((device.live(), cache.why_uncached()), (vec![0], None));
    assert_eq!(build(explicit().max_regions(0)).0.why_uncached(), Some(Uncached::OverLimit));
}

#[test]
fn out_of_memory_evicts_the_oldest_idle_regions_and_retries() {
    let (cache, device) = build(explicit());
    device.books().capacity = Some(6 * PAGE);
    let _held = cache.get(page(0), READ).unwrap();
    assert!((1..6).all(|n| key(&cache, page(n)) == n as u64));
    let _window = cache.register_exact(pages(10, 13), READ).unwrap();
    assert_eq!((device.live(), cache.stats().retries), (vec![0, 4, 5, 6], 2));

    let error = cache.get(pages(20, 23), READ).unwrap_err();
    assert_eq!(error, Error::OutOfMemory { span: pages(20, 23), source: Refusal::Full });
    assert_eq!((device.live(), key(&cache, pages(20, 22))), (vec![0, 6], 7));
}

#[test]
fn the_backlog_is_bounded_and_worked_off_a_little_at_a_time() {
    let (cache, device) = build(explicit().max_deferred(100));
    assert!((0..1000).all(|n| key(&cache, page(n)) == n as u64));
    cache.invalidate(pages(0, 1000));
    assert_eq!((device.live().len(), cache.stats().deferred.regions), (100, 100));
    key(&cache, page(0));
    assert_eq!(cache.collect(0), 100 - COLLECT_BATCH);
    assert_eq!(cache.collect(10), 90 - COLLECT_BATCH);
    assert_eq!((cache.collect(usize::MAX), device.live()), (0, vec![1000]));
}

#[test]
fn many_regions_in_use_over_the_limit_are_handled_one_step_each() {
    let (cache, device) = build(explicit().max_regions(10));
    let held: Vec<_> = (0..100_000).map(|n| cache.get(page(n), READ).unwrap()).collect();
    drop(held);
    assert_eq!(device.live(), (99_990..100_000).collect::<Vec<_>>());
}

#[test]
fn the_backlog_can_be_bounded_in_bytes() {
    let (cache, device) = build(explicit().max_deferred_bytes(3 * PAGE + 1));
    assert!((0..100).all(|n| key(&cache, page(n)) == n as u64));
    cache.invalidate(pages(0, 100));
    assert_eq!((device.live().len(), cache.stats().deferred.regions), (3, 3));
}
