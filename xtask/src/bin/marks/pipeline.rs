//! Large messages: the sender copies chunks into a ring while the receiver copies them out.

use std::cell::UnsafeCell;
use std::hint::black_box;

use anyhow::Result;

use crate::pair::{self, Counter};

const CHUNK: usize = 32 << 10;
const CHUNKS: u64 = 16;
const PAGE: usize = 4096;

#[repr(align(4096))]
struct Chunk(UnsafeCell<[u8; CHUNK]>);

// SAFETY: the two counters in `stream` give each chunk to one thread at a time.
unsafe impl Sync for Chunk {}

pub(crate) fn stream(size: usize, batches: &[u64]) -> Result<Vec<f64>> {
    let ring: Vec<Chunk> = (0..CHUNKS).map(|_| Chunk(UnsafeCell::new([1; CHUNK]))).collect();
    let chunk = |position: u64| ring[(position % CHUNKS) as usize].0.get();
    let (filled, emptied) = (&Counter::default(), &Counter::default());
    let (mut source, mut destination) = (vec![2; size + PAGE], vec![3; size + PAGE]);
    let (source, destination) = (aligned(&mut source), aligned(&mut destination));

    let mut position = 0_u64;
    let sender = move |_| {
        for part in source.chunks(CHUNK) {
            emptied.reach((position + 1).saturating_sub(CHUNKS));
            // SAFETY: the receiver has finished with this chunk, and waits for `filled`.
            let room = unsafe { &mut *chunk(position) };
            room[..part.len()].copy_from_slice(part);
            position += 1;
            filled.publish(position);
        }
        Ok(())
    };
    let mut position = 0;
    let receiver = move |_| {
        for part in destination.chunks_mut(CHUNK) {
            filled.reach(position + 1);
            // SAFETY: the sender has finished with this chunk, and waits for `emptied`.
            let data = unsafe { &*chunk(position) };
            part.copy_from_slice(&data[..part.len()]);
            position += 1;
            emptied.publish(position);
        }
        black_box(&mut *destination);
        Ok(())
    };
    pair::time(batches, sender, receiver)
}

/// All but a page of `bytes`, starting on a page boundary as the tools' buffers do.
fn aligned(bytes: &mut [u8]) -> &mut [u8] {
    let (skip, len) = (bytes.as_ptr().align_offset(PAGE), bytes.len() - PAGE);
    &mut bytes[skip..][..len]
}
