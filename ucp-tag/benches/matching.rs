//! The cost of one match, in order and in reverse, with full and with wildcard masks.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use ucp_tag::matching::{Posted, Receive, Selector, Unexpected};
use uct_api::WorkerId;

const PEER: WorkerId = WorkerId::new(1).unwrap();
const MASKS: [(&str, u64); 2] = [("full", u64::MAX), ("wildcard", 0xffff_ffff)];

struct Key(u64);

impl Receive for Key {
    fn set_key(&mut self, key: u64) {
        self.0 = key;
    }
}

fn in_order(criterion: &mut Criterion) {
    let mut posted = Posted::new(1);
    criterion.bench_function("posted_in_order", |bencher| {
        bencher.iter(|| {
            posted.push(black_box(Selector::masked(7, u64::MAX)), Key(0));
            posted.take(black_box(7), PEER).unwrap().0
        });
    });
}

/// Each iteration fills a queue and empties it from the back. The throughput is in matches.
fn in_reverse(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("in_reverse");
    for ((name, mask), count) in MASKS.into_iter().flat_map(|mask| [(mask, 5_000), (mask, 50_000)])
    {
        group.throughput(Throughput::Elements(count));
        let mut posted = Posted::new(1);
        group.bench_function(BenchmarkId::new(format!("posted_{name}"), count), |bencher| {
            bencher.iter(|| {
                (0..count).for_each(|tag| posted.push(Selector::masked(tag, mask), Key(0)));
                (0..count).rev().map(|tag| posted.take(tag, PEER).unwrap().0).max()
            });
        });
        let mut unexpected = Unexpected::new(1);
        group.bench_function(BenchmarkId::new(format!("unexpected_{name}"), count), |bencher| {
            bencher.iter(|| {
                (0..count).for_each(|tag| _ = unexpected.push(tag, PEER, [tag; 6]));
                for tag in (0..count).rev() {
                    let found = unexpected.find(Selector::masked(tag, mask)).unwrap();
                    black_box(unexpected.remove(found));
                }
            });
        });
    }
}

criterion_group!(benches, in_order, in_reverse);
criterion_main!(benches);
