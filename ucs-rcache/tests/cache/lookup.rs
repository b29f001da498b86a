//! Ranges, rights, merging and bad input.

use std::error::Error as _;

use ucs_rcache::{Access, BuildError, Builder, Error, Invalidation, Registrar, Span};
use ucs_rcache::{SpanError, Uncached};

use crate::support::*;

#[test]
fn any_part_of_a_region_is_a_hit() {
    let (cache, _) = build(explicit());
    let region = cache.get(bytes(PAGE + 1, 1000 * PAGE - 1), READ).unwrap();
    assert_eq!((region.span(), region.why_uncached()), (pages(1, 1000), None));
    assert!((1..1000).all(|n| key(&cache, page(n)) == 0));
    assert_eq!((key(&cache, page(0)), key(&cache, page(1000))), (1, 2));
    let stats = cache.stats();
    assert_eq!((stats.hits, stats.misses, stats.merges), (999, 3, 0));
}

#[test]
fn overlapping_regions_merge_and_their_guards_stay_good() {
    let (cache, device) = build(explicit());
    let held = cache.get(pages(1, 3), READ).unwrap();
    key(&cache, pages(5, 8));
    let merged = cache.get(pages(2, 6), READ).unwrap();
    assert_eq!((merged.span(), held.span()), (pages(1, 8), pages(1, 3)));
    assert_eq!((device.live(), key(&cache, page(1))), (vec![0, 2], 2));
    drop(held);
    assert_eq!((device.live(), cache.stats().merges), (vec![2], 2));
}

#[test]
fn a_union_that_cannot_be_registered_does_not_fail_the_lookup() {
    let (cache, device) = build(explicit());
    key(&cache, pages(1, 4));
    device.books().unmapped = Some(page(1));
    assert_eq!(cache.get(pages(3, 6), READ).unwrap().span(), pages(3, 6));
}

#[test]
fn the_right_to_modify_reaches_only_the_bytes_and_callers_that_asked() {
    for right in [Access::REMOTE_WRITE, Access::REMOTE_ATOMIC] {
        let (cache, _) = build(explicit());
        let get = |span, access| {
            let region = cache.get(span, access).unwrap();
            (region.span(), region.access())
        };
        let (read, both) = (Access::REMOTE_READ, Access::REMOTE_READ | right);
        assert_eq!(get(bytes(100, 200), both), (bytes(100, 200), both));
        assert_eq!(get(bytes(100, 200), read), (page(0), read));
        assert_eq!(get(bytes(201, 300), both), (bytes(201, 300), both));
        assert_eq!(get(bytes(50, 150), both), (bytes(50, 200), both));
        assert_eq!(get(bytes(60, 70), right), (bytes(50, 200), both));
    }
}

#[test]
fn harmless_extra_rights_serve_a_lookup_and_missing_ones_do_not() {
    let (cache, _) = build(explicit());
    drop(cache.get(page(1), Access::LOCAL_WRITE).unwrap());
    assert_eq!(key(&cache, page(1)), 0);
    assert_eq!(*cache.get(page(1), Access::REMOTE_READ).unwrap().handle(), 1);
}

#[test]
fn an_exact_region_is_never_rounded_merged_shared_or_kept() {
    let (cache, device) = build(explicit());
    let window = cache.register_exact(bytes(10, 20), READ).unwrap();
    assert_eq!((window.span(), window.why_uncached()), (bytes(10, 20), Some(Uncached::Exact)));
    assert_eq!(key(&cache, bytes(10, 20)), 1);
    assert_eq!(*cache.register_exact(page(0), READ).unwrap().handle(), 2);
    cache.invalidate_all();
    assert_eq!(device.live(), [0]);
    drop(window);
    assert_eq!(device.live(), []);
}

#[test]
fn without_invalidation_nothing_is_cached_and_it_says_so() {
    let (cache, device) = build(Builder::new(Invalidation::None));
    assert_eq!(cache.why_uncached(), Some(Uncached::NoInvalidation));
    let held = cache.get(page(1), READ).unwrap();
    assert_eq!(held.why_uncached(), Some(Uncached::NoInvalidation));
    assert_eq!((key(&cache, page(1)), device.live(), cache.stats().uncached), (1, vec![0], 2));
}

#[test]
fn the_whole_address_space_is_a_valid_span() {
    let (cache, _) = build(explicit());
    let top = cache.get(bytes(usize::MAX - 1, usize::MAX), READ).unwrap();
    let all = cache.get(bytes(0, usize::MAX), READ).unwrap();
    assert_eq!((key(&cache, top.span()), key(&cache, page(0))), (1, 1));
    assert_eq!(cache.stats().registered.bytes, (all.span().size() as u128) + 4095);
}

#[test]
fn bad_input_names_its_cause() {
    assert_eq!(Span::of::<u8>(&[]), Err(SpanError::Empty));
    assert_eq!(Span::new(usize::MAX, 1), Err(SpanError::Wraps { start: usize::MAX, size: 1 }));

    let (cache, device) = build(explicit());
    key(&cache, page(1));
    let unknown = Access::from_bits_retain(0x40);
    assert_eq!(cache.get(page(1), unknown).unwrap_err(), Error::UnknownAccess(unknown));
    assert_eq!(cache.register_exact(page(1), unknown).unwrap_err(), Error::UnknownAccess(unknown));

    device.books().unmapped = Some(page(2));
    let error = cache.get(page(2), READ).unwrap_err();
    assert_eq!(error.to_string(), "cannot register 0x2000..0x3000");
    assert_eq!(error.source().unwrap().to_string(), "bad address");
    assert_eq!(device.live(), [0], "only a lack of memory is a reason to evict");
}

#[test]
fn a_bad_alignment_is_refused() {
    struct Unused;
    impl Registrar for Unused {
        type Handle = ();
        type Error = ();
        fn register(&self, _: Span, _: Access) -> Result<(), ()> {
            Err(())
        }
        fn deregister(&self, (): (), _: Span) {}
        fn is_out_of_memory(&self, (): &()) -> bool {
            false
        }
    }
    let refusal = |mode, alignment| Builder::new(mode).alignment(alignment).build(Unused).err();
    assert_eq!(refusal(Invalidation::Explicit, 0), Some(BuildError::AlignmentNotPowerOfTwo(0)));
    assert_eq!(refusal(Invalidation::Explicit, 1 << 21), None);
    let above = refusal(Invalidation::Host, 1 << 21);
    assert!(matches!(above, Some(BuildError::AlignmentAbovePage { .. })), "{above:?}");
}

#[test]
fn the_count_of_hits_is_exact_past_the_width_of_a_slots_counter() {
    let (cache, _) = build(explicit());
    let hits = (1 << 24) + 5;
    assert!((0..=hits).all(|_| key(&cache, page(1)) == 0));
    assert_eq!(cache.stats().hits, hits);
}

#[test]
fn the_registrar_sees_the_same_calls_wherever_the_buffers_lie() {
    let run = |placement| {
        let mut place = fastrand::Rng::with_seed(placement);
        let bases: Vec<usize> = (0..8).map(|_| place.usize(..usize::MAX / 2)).collect();
        let (cache, device) = build(explicit().alignment(1).max_regions(200));
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..20_000 {
            let start = bases[random.usize(..8)] + random.usize(..5000);
            let span = Span::new(start, random.usize(1..500)).unwrap();
            match random.u8(..17) {
                16 => cache.invalidate(span),
                bits => drop(cache.get(span, Access::from_bits_retain(bits)).unwrap()),
            }
        }
        drop(cache);
        std::mem::take(&mut device.books().calls)
    };
    assert!(run(1) == run(2));
}
