//! Drop orders, leaks and panics.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ucs_rcache::{Cache, Region};

use crate::support::*;

/// The `number`th permutation of `items`.
fn permuted<T>(mut items: Vec<T>, mut number: usize) -> Vec<T> {
    let count = items.len();
    let take = |left| {
        let item = items.remove(number % left);
        number /= left;
        item
    };
    (1..=count).rev().map(take).collect()
}

#[test]
fn every_drop_order_deregisters_everything_once_and_the_registrar_last() {
    enum Held {
        Cache(Cache<Mock>),
        Region(Region<Mock>),
    }
    for order in 0..720 {
        let (cache, device) = build(explicit().max_regions(3));
        let parked = cache.get(page(1), READ).unwrap();
        let invalid = cache.get(page(2), READ).unwrap();
        let merged = cache.get(pages(3, 5), READ).unwrap();
        let window = cache.register_exact(page(1), READ).unwrap();
        key(&cache, pages(4, 6));
        key(&cache, page(9));
        cache.invalidate(page(2));
        let regions = [parked.clone(), parked, invalid, merged, window].map(Held::Region);
        for held in permuted(regions.into_iter().chain([Held::Cache(cache)]).collect(), order) {
            assert!(!device.books().calls.contains(&Call::Dropped));
            match held {
                Held::Cache(cache) => drop(cache),
                Held::Region(region) => assert!(device.live().contains(region.handle())),
            }
        }
        let books = device.books();
        assert!(books.live.is_empty(), "order {order}");
        assert_eq!((books.calls.len(), books.calls.last()), (13, Some(&Call::Dropped)));
    }
}

#[test]
fn a_guard_outlives_its_cache_on_another_thread() {
    let (cache, device) = build(explicit());
    let region = cache.get(page(1), READ).unwrap();
    drop(cache);
    let shared = std::sync::Arc::new(region);
    assert_eq!(std::thread::spawn(move || shared.span()).join().unwrap(), page(1));
    assert_eq!(device.books().calls, [Call::Register(0), Call::Deregister(0), Call::Dropped]);
}

#[test]
fn a_forgotten_guard_leaks_only_its_region_and_the_registrar() {
    let (cache, device) = build(explicit());
    std::mem::forget(cache.get(page(1), READ).unwrap());
    key(&cache, page(2));
    drop(cache);
    assert_eq!(device.books().calls, [Call::Register(0), Call::Register(1), Call::Deregister(1)]);
}

#[test]
fn a_panicking_registrar_leaves_the_cache_usable() {
    let (cache, device) = build(explicit());
    let panics = |call: &dyn Fn()| {
        device.books().on_next_call = Some(Box::new(|| panic!("the registrar failed")));
        assert!(catch_unwind(AssertUnwindSafe(call)).is_err());
    };
    panics(&|| drop(cache.get(page(1), READ)));
    assert_eq!((key(&cache, page(1)), key(&cache, page(2))), (0, 1));
    panics(&|| cache.invalidate_all());
    assert_eq!(key(&cache, page(1)), 2);
    // The registration whose end panicked is the registrar's loss, and is not ended twice.
    assert_eq!((device.live().len(), cache.stats().registered.regions), (2, 1));
}

#[test]
fn many_caches_of_many_regions_tear_down_with_one_call_for_each() {
    let caches: Vec<_> = (0..256).map(|_| build(explicit())).collect();
    for (cache, _) in &caches {
        assert!((0..2000).all(|n| key(cache, page(n % 1000)) == n as u64 % 1000));
    }
    for (cache, device) in caches {
        drop(cache);
        assert_eq!((device.live().len(), device.books().calls.len()), (0, 2001));
    }
}
