//! Large messages: the sender copies chunks into a ring while the receiver copies them out.

use std::cell::UnsafeCell;
use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;

use crate::pair::{self, Counter};

const CHUNK: usize = 32 << 10;
const CHUNKS: u64 = 16;
const PAGE: usize = 4096;

#[repr(align(4096))]
struct Chunk(UnsafeCell<[u8; CHUNK]>);

// SAFETY: the two counters of a ring give each chunk to one thread at a time.
unsafe impl Sync for Chunk {}

struct Ring {
    chunks: Vec<Chunk>,
    filled: Counter,
    emptied: Counter,
}

impl Ring {
    fn new() -> Self {
        let chunks = (0..CHUNKS).map(|_| Chunk(UnsafeCell::new([1; CHUNK]))).collect();
        Self { chunks, filled: Counter::default(), emptied: Counter::default() }
    }

    /// What sends a message of `size` bytes, and what receives one.
    fn ends(&mut self, size: usize) -> (impl FnMut() + Send, impl FnMut() + Send) {
        let Self { chunks, filled, emptied } = &*self;
        let chunk = move |position: u64| chunks[(position % CHUNKS) as usize].0.get();
        let (mut source, mut position) = (vec![2; size + PAGE], 0_u64);
        let send = move || {
            for part in aligned(&mut source).chunks(CHUNK) {
                emptied.reach((position + 1).saturating_sub(CHUNKS));
                // SAFETY: the receiver has finished with this chunk, and waits for `filled`.
                let room = unsafe { &mut *chunk(position) };
                room[..part.len()].copy_from_slice(part);
                position += 1;
                filled.publish(position);
            }
        };
        let (mut destination, mut position) = (vec![3; size + PAGE], 0);
        let receive = move || {
            for part in aligned(&mut destination).chunks_mut(CHUNK) {
                filled.reach(position + 1);
                // SAFETY: the sender has finished with this chunk, and waits for `emptied`.
                let data = unsafe { &*chunk(position) };
                part.copy_from_slice(&data[..part.len()]);
                position += 1;
                emptied.publish(position);
            }
            black_box(&mut destination);
        };
        (send, receive)
    }
}

pub(crate) fn stream(size: usize, batches: &[u64]) -> Result<Vec<f64>> {
    let mut ring = Ring::new();
    let (send, receive) = ring.ends(size);
    pair::time(batches, step(send, || {}), step(receive, || {}))
}

pub(crate) fn ping_pong(size: usize, batches: &[u64]) -> Result<Vec<f64>> {
    let (mut there, mut back) = (Ring::new(), Ring::new());
    let ((ping, hear_ping), (pong, hear_pong)) = (there.ends(size), back.ends(size));
    pair::time(batches, step(ping, hear_pong), step(hear_ping, pong))
}

fn step(mut first: impl FnMut(), mut second: impl FnMut()) -> impl FnMut(u64) -> Result<()> {
    move |_| {
        first();
        second();
        Ok(())
    }
}

/// The copies a second that one thread makes by itself, in each batch.
pub(crate) fn copy_alone(size: usize, batches: [u64; 2]) -> [f64; 2] {
    let (mut source, mut destination) = (vec![2; size + PAGE], vec![3; size + PAGE]);
    let (source, destination) = (aligned(&mut source), aligned(&mut destination));
    batches.map(|count| {
        let start = Instant::now();
        (0..count).for_each(|_| black_box(&mut *destination).copy_from_slice(black_box(source)));
        count as f64 / start.elapsed().as_secs_f64()
    })
}

/// All but a page of `bytes`, starting on a page boundary as the tools' buffers do.
fn aligned(bytes: &mut [u8]) -> &mut [u8] {
    let (skip, len) = (bytes.as_ptr().align_offset(PAGE), bytes.len() - PAGE);
    &mut bytes[skip..][..len]
}
