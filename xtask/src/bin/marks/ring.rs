//! Eight-byte messages, each in a cache line of its own.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;

use crate::pair::{self, Counter};

const LINES: u64 = 1024;
/// How often the consumer says how far it has read.
const CREDIT_BATCH: u64 = LINES / 4;

#[derive(Default)]
#[repr(align(64))]
struct Line {
    number: AtomicU64,
    data: AtomicU64,
}

struct Ring([Line; LINES as usize]);

impl Ring {
    fn new() -> Box<Self> {
        Box::new(Self(std::array::from_fn(|_| Line::default())))
    }

    fn put(&self, number: u64, data: u64) {
        let line = &self.0[(number % LINES) as usize];
        line.data.store(data, Ordering::Relaxed);
        // Acquired in `take`.
        line.number.store(number, Ordering::Release);
    }

    fn take(&self, number: u64) -> u64 {
        let line = &self.0[(number % LINES) as usize];
        while line.number.load(Ordering::Acquire) != number {}
        line.data.load(Ordering::Relaxed)
    }
}

pub(crate) fn ping_pong(batches: &[u64]) -> Result<Vec<f64>> {
    let (out, back) = (&*Ring::new(), &*Ring::new());
    let client = move |number| {
        out.put(number, number);
        black_box(back.take(number));
        Ok(())
    };
    let server = move |number| {
        back.put(number, out.take(number));
        Ok(())
    };
    pair::time(batches, client, server)
}

pub(crate) fn stream(batches: &[u64]) -> Result<Vec<f64>> {
    let (ring, consumed) = (&*Ring::new(), &Counter::default());
    let mut room_until = LINES;
    let producer = move |number| {
        if number > room_until {
            room_until = consumed.reach(number - LINES) + LINES;
        }
        ring.put(number, number);
        Ok(())
    };
    let consumer = move |number: u64| {
        black_box(ring.take(number));
        if number.is_multiple_of(CREDIT_BATCH) {
            consumed.publish(number);
        }
        Ok(())
    };
    pair::time(batches, producer, consumer)
}
