//! Messages that wait for a receive.

use slab::Slab;
use uct_api::WorkerId;

use super::index::{Index, Key, Pattern, Rings};
use super::{SCAN, Selector};

/// How many masks have an index at once. Each costs every message about 20 bytes, so the one that
/// was used least recently makes way for a new one.
const MAX_INDEXES: usize = 8;
/// A queue that empties keeps its memory, unless it had room for more messages than this.
const KEPT_CAPACITY: usize = 1 << 16;

/// A message in the queue.
#[derive(Debug)]
#[non_exhaustive]
pub struct Entry<M> {
    /// The sender's tag.
    pub tag: u64,
    /// The worker that sent it.
    pub source: WorkerId,
    /// The rest of the message.
    pub message: M,
}

/// The place of a message that was found. It is valid until the queue changes.
#[derive(Clone, Copy, Debug)]
pub struct Found(u32);

/// The queue of unexpected messages.
#[derive(Debug)]
pub struct Unexpected<M> {
    entries: Slab<Entry<M>>,
    order: Rings,
    oldest: Option<u32>,
    /// The first `active` hold every entry, most recently used first. The rest are empty.
    indexes: Vec<(Index, Rings)>,
    active: usize,
    seed: u64,
}

impl<M> Unexpected<M> {
    /// An empty queue that hashes with `seed`.
    pub fn new(seed: u64) -> Self {
        let (entries, order, indexes) = Default::default();
        Self { entries, order, oldest: None, indexes, active: 0, seed }
    }

    /// Whether no message waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.oldest.is_none()
    }

    /// Adds a message behind all others, and returns it.
    #[inline(always)]
    pub fn push(&mut self, tag: u64, source: WorkerId, message: M) -> &mut M {
        let number = self.entries.insert(Entry { tag, source, message }) as u32;
        self.oldest = Some(self.order.push(self.oldest, number));
        if self.active > 0 {
            self.index(number);
        }
        &mut self.entries[number as usize].message
    }

    #[inline(never)]
    fn index(&mut self, number: u32) {
        for (index, rings) in &mut self.indexes[..self.active] {
            index.push(rings, number, key_in(&self.entries, index.pattern));
        }
    }

    #[inline(never)]
    fn unindex(&mut self, number: u32) {
        for (index, rings) in &mut self.indexes[..self.active] {
            index.remove(rings, number, key_in(&self.entries, index.pattern));
        }
    }

    /// Finds the oldest message that `selector` accepts.
    #[inline]
    pub fn find(&mut self, selector: Selector) -> Option<Found> {
        let oldest = Found(self.oldest?);
        let Entry { tag, source, .. } = *self.get(oldest);
        if selector.accepts(tag, source) { Some(oldest) } else { self.search(selector) }
    }

    #[inline(never)]
    fn search(&mut self, selector: Selector) -> Option<Found> {
        let near_front = self.order.forwards(self.oldest).take(SCAN).find(|&number| {
            let entry = &self.entries[number as usize];
            selector.accepts(entry.tag, entry.source)
        });
        if near_front.is_some() || self.entries.len() <= SCAN {
            return near_front.map(Found);
        }
        self.oldest_in_index(selector).map(Found)
    }

    /// Finds a message that `selector` accepts and `wanted` picks. The search runs from both ends,
    /// because programs cancel oldest first or newest first.
    pub fn find_where(&mut self, selector: Selector, wanted: impl Fn(&M) -> bool) -> Option<Found> {
        self.oldest?;
        let oldest = self.oldest_in_index(selector)?;
        let rings = &self.indexes[0].1;
        let from_both_ends = rings.forwards(Some(oldest)).zip(rings.backwards(oldest));
        let mut numbers = from_both_ends.flat_map(<[u32; 2]>::from);
        numbers.find(|&number| wanted(&self.entries[number as usize].message)).map(Found)
    }

    /// The messages, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Entry<M>> {
        self.order.forwards(self.oldest).map(|number| &self.entries[number as usize])
    }

    /// The message that was found.
    pub fn get(&self, found: Found) -> &Entry<M> {
        &self.entries[found.0 as usize]
    }

    /// Takes the message that was found out of the queue.
    #[inline(always)]
    pub fn remove(&mut self, Found(number): Found) -> Entry<M> {
        if self.active > 0 {
            self.unindex(number);
        }
        self.oldest = self.oldest.and_then(|oldest| self.order.unlink(oldest, number));
        let entry = self.entries.remove(number as usize);
        if self.is_empty() {
            self.active = 0;
            if self.entries.capacity() > KEPT_CAPACITY {
                self.free_memory();
            }
        }
        entry
    }

    #[cold]
    fn free_memory(&mut self) {
        *self = Self::new(self.seed);
    }

    /// Looks the selector up in its pattern's index, which becomes the first.
    fn oldest_in_index(&mut self, selector: Selector) -> Option<u32> {
        let pattern = Pattern::of(selector);
        let known = self.indexes[..self.active].iter().position(|(i, _)| i.pattern == pattern);
        let position = known.unwrap_or_else(|| self.build_index(pattern));
        self.indexes[..=position].rotate_right(1);
        self.indexes[0].0.oldest(Key::of(selector), key_in(&self.entries, pattern))
    }

    fn build_index(&mut self, pattern: Pattern) -> usize {
        self.active = MAX_INDEXES.min(self.active + 1);
        if self.indexes.len() < self.active {
            self.indexes.push((Index::new(pattern, self.seed), Rings::default()));
        }
        let (index, rings) = &mut self.indexes[self.active - 1];
        index.pattern = pattern;
        index.clear();
        for number in self.order.forwards(self.oldest) {
            index.push(rings, number, key_in(&self.entries, pattern));
        }
        self.active - 1
    }
}

fn key_in<M>(entries: &Slab<Entry<M>>, pattern: Pattern) -> impl Fn(u32) -> Key {
    move |number| {
        let entry = &entries[number as usize];
        pattern.key(entry.tag, entry.source)
    }
}
