//! The cost of hits, misses, reports and teardown, with a registrar that does nothing.
//!
//! Every hit includes reading the handle and dropping the guard.

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use criterion::{BatchSize, Bencher, BenchmarkId, Criterion, Throughput};
use ucs_rcache::{Access, Builder, Cache, Invalidation, Registrar, Span, report_unmap};

const SIZE: usize = 64 << 10;
const COUNTS: [usize; 3] = [1, 1_000, 100_000];

struct Free;

impl Registrar for Free {
    type Handle = usize;
    type Error = Infallible;

    fn register(&self, span: Span, _: Access) -> Result<usize, Infallible> {
        Ok(span.start())
    }
    fn deregister(&self, _: usize, _: Span) {}
    fn is_out_of_memory(&self, _: &Infallible) -> bool {
        false
    }
}

/// Buffers a page apart, as large allocations are.
fn buffer(number: usize) -> Span {
    Span::new((1 << 30) + number * (SIZE + 4096), SIZE).unwrap()
}

#[inline(always)]
fn get(cache: &Cache<Free>, span: Span) -> usize {
    *cache.get(span, black_box(Access::LOCAL_WRITE)).unwrap().handle()
}

fn filled(mode: Invalidation, spans: impl IntoIterator<Item = Span>) -> Cache<Free> {
    let cache = Builder::new(mode).build(Free).unwrap();
    spans.into_iter().for_each(|span| _ = get(&cache, span));
    cache
}

/// Looks up `spans` in turn.
fn hits(bencher: &mut Bencher, cache: &Cache<Free>, spans: &[Span]) {
    let (misses, mut spans) = (cache.stats().misses, spans.iter().cycle());
    bencher.iter(|| get(cache, *spans.next().unwrap()));
    assert_eq!(cache.stats().misses, misses);
}

fn by_count(criterion: &mut Criterion) {
    for count in COUNTS {
        let mut spans: Vec<Span> = (0..count).map(buffer).collect();
        let cache = filled(Invalidation::Explicit, spans.clone());
        let mut measure = |name, spans: &[Span]| {
            let id = BenchmarkId::new(name, count);
            criterion.bench_with_input(id, &(), |bencher, ()| hits(bencher, &cache, spans));
        };
        measure("hit/all_in_order", &spans);
        fastrand::Rng::with_seed(1).shuffle(&mut spans);
        measure("hit/256_at_random", &spans[..count.min(256)]);
        // With many regions this is two misses of the processor's caches: the index and the slot.
        measure("hit/all_at_random", &spans);
    }
}

fn by_circumstance(criterion: &mut Criterion) {
    let cache = filled(Invalidation::Host, [buffer(0), buffer(1)]);
    criterion.bench_function("hit/host", |b| hits(b, &cache, &[buffer(0)]));
    criterion.bench_function("hit/beside_a_thread", |b| {
        let stop = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !stop.load(Relaxed) {
                    black_box(get(&cache, buffer(1)));
                }
            });
            hits(b, &cache, &[buffer(0)]);
            stop.store(true, Relaxed);
        });
    });

    let sizes: Vec<Span> = (12..=30).map(|bits| Span::new(1 << bits, 1 << bits).unwrap()).collect();
    let cache = filled(Invalidation::Explicit, sizes.clone());
    criterion.bench_function("hit/sizes_4KiB_to_1GiB", |b| hits(b, &cache, &sizes));

    let memory = vec![1u8; SIZE];
    let span = Span::of(&memory).unwrap();
    let cache = filled(Invalidation::Userfaultfd, [span]);
    match cache.why_uncached() {
        Some(why) => println!("hit/userfaultfd cannot be measured: {why}"),
        None => _ = criterion.bench_function("hit/userfaultfd", |b| hits(b, &cache, &[span])),
    }
}

fn slow_paths(criterion: &mut Criterion) {
    let cache = Builder::new(Invalidation::Explicit).max_regions(1000).build(Free).unwrap();
    let mut numbers = (0..2000).cycle();
    criterion.bench_function("miss_and_evict", |bencher| {
        bencher.iter(|| get(&cache, buffer(numbers.next().unwrap())));
    });
    criterion.bench_function("report_unmap", |b| b.iter(|| report_unmap(black_box(4096), 4096)));

    let mut group = criterion.benchmark_group("teardown");
    group.sample_size(10);
    for count in [1_000, 10_000, 100_000] {
        group.throughput(Throughput::Elements(count as u64));
        group.bench_function(BenchmarkId::from_parameter(count), |bencher| {
            let setup = || filled(Invalidation::Explicit, (0..count).map(buffer));
            bencher.iter_batched(setup, drop, BatchSize::PerIteration);
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    by_count(&mut criterion);
    by_circumstance(&mut criterion);
    slow_paths(&mut criterion);
    criterion.final_summary();
}
