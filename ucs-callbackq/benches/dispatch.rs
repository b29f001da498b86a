//! The cost of a dispatch, beside the bare indirect calls that it makes.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion};
use ucs_callbackq::CallbackQueue;

type Bare = Box<dyn FnMut(&mut usize) -> usize>;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for count in [0, 1, 3, 16] {
        let mut queue = CallbackQueue::<usize>::new();
        let mut bare = Vec::<Bare>::new();
        for _ in 0..count {
            queue.add(|work, _| *work);
            bare.push(Box::new(|work| *work));
        }
        criterion.bench_with_input(BenchmarkId::new("dispatch", count), &(), |bencher, ()| {
            bencher.iter(|| black_box(&mut queue).dispatch(&mut 0));
        });
        criterion.bench_with_input(BenchmarkId::new("bare", count), &(), |bencher, ()| {
            bencher.iter(|| black_box(&mut bare).iter_mut().map(|run| run(&mut 0)).sum::<usize>());
        });
    }

    let mut queue = CallbackQueue::<usize>::new();
    criterion.bench_function("once", |bencher| {
        bencher.iter(|| {
            queue.once(|work, _| *work);
            black_box(&mut queue).dispatch(&mut 0)
        });
    });
    criterion.final_summary();
}
