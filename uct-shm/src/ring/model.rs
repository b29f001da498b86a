//! A tiny ring in ordinary memory, for tests and for loom.

use std::sync::Arc;

use super::*;

const LINES: usize = 24;

/// Keeps the first and the second word of each line.
#[derive(Clone, Debug)]
pub(super) struct Tiny(Arc<(Control, [[AtomicU64; 2]; LINES])>);

impl Memory for Tiny {
    const TIERS: &[Range<usize>] = &[0..3 * LINE, 3 * LINE..LINES * LINE];

    fn control(&self) -> &Control {
        &self.0.0
    }

    fn stamp(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(LINE));
        &self.0.1[offset / LINE][0]
    }
}

impl Tiny {
    pub(super) fn word(&self, offset: usize) -> &AtomicU64 {
        &self.0.1[offset / LINE][1]
    }
}

pub(super) fn ring() -> (Producer<Tiny>, Consumer<Tiny>) {
    let memory = Tiny(Arc::new((Control::default(), std::array::from_fn(|_| Default::default()))));
    (Producer::new(memory.clone()), Consumer::new(memory))
}

/// Writes a record with `word`, whose further lines all start with `filler`.
pub(super) fn write(
    producer: &mut Producer<Tiny>,
    word: u64,
    len: usize,
    filler: u64,
) -> Result<(), NoRoom> {
    let size = record_size(len);
    if producer.reserve(size).is_none() {
        producer.make_room(size)?;
    }
    let offset = producer.reserve(size).expect("there is room");
    producer.memory.word(offset).store(word, Ordering::Relaxed);
    for line in (offset..offset + size).step_by(LINE).skip(1) {
        producer.memory.stamp(line).store(filler, Ordering::Relaxed);
    }
    producer.publish(7, len);
    Ok(())
}

/// The word and length of the next record, and whether the producer must be woken.
pub(super) fn read(consumer: &mut Consumer<Tiny>) -> Result<(Option<(u64, usize)>, bool), Error> {
    let message = consumer.peek()?.map(|record| {
        consumer.advance(record);
        (consumer.memory.word(record.offset).load(Ordering::Relaxed), record.len)
    });
    Ok((message, consumer.should_release() && consumer.release()))
}
