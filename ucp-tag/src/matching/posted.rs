//! Receives that wait for a message.

use slab::Slab;
use uct_api::WorkerId;

use super::fifo::Fifo;
use super::index::{Index, Key, Pattern, Rings};
use super::{SCAN, Selector};

/// Marks a key as a slab position rather than a sequence number.
const INDEXED: u64 = 1 << 63;

/// What [`Posted`] holds.
pub trait Receive {
    /// Notes the key for [`Posted::remove`]. It is given when the receive is posted, and may change
    /// once while it waits.
    fn set_key(&mut self, key: u64);
}

#[derive(Debug)]
struct Entry<R> {
    selector: Selector,
    sequence: u64,
    receive: R,
}

/// The queue of posted receives.
#[derive(Debug)]
pub struct Posted<R> {
    /// The newest receives, in order. They are indexed only when a message is not found near the front.
    fresh: Fifo<Entry<R>>,
    /// Receives that are older than all the fresh ones.
    indexed: Slab<Entry<R>>,
    rings: Rings,
    indexes: Vec<Index>,
    /// An emptied index, kept for its allocation.
    spare: Vec<Index>,
    next_sequence: u64,
    seed: u64,
}

impl<R: Receive> Posted<R> {
    /// An empty queue that hashes with `seed`.
    pub fn new(seed: u64) -> Self {
        let (fresh, indexed, rings, indexes, spare) = Default::default();
        Self { fresh, indexed, rings, indexes, spare, next_sequence: 0, seed }
    }

    /// Whether no receive waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.indexed.is_empty()
    }

    /// Adds a receive behind all others.
    #[inline(always)]
    pub fn push(&mut self, selector: Selector, mut receive: R) {
        let sequence = self.next_sequence;
        self.next_sequence += 1;
        self.fresh.push(move || {
            receive.set_key(sequence);
            Entry { selector, sequence, receive }
        });
    }

    /// Takes the oldest receive that accepts this message.
    #[inline(always)]
    pub fn take(&mut self, tag: u64, source: WorkerId) -> Option<R> {
        self.take_near_front(tag, source).unwrap_or_else(|| self.search(tag, source))
    }

    /// The same, unless that takes a search. A program that receives in order needs none.
    #[inline(always)]
    pub(crate) fn take_near_front(&mut self, tag: u64, source: WorkerId) -> Option<Option<R>> {
        if !self.indexed.is_empty() {
            return None;
        }
        match self.fresh.pop_if(
            #[inline(always)]
            |oldest| oldest.selector.accepts(tag, source),
        ) {
            Some(oldest) => Some(Some(oldest.receive)),
            None => (self.fresh.len() <= 1).then_some(None),
        }
    }

    #[inline(never)]
    pub(crate) fn search(&mut self, tag: u64, source: WorkerId) -> Option<R> {
        if !self.indexed.is_empty()
            && let Some(receive) = self.take_indexed(tag, source)
        {
            return Some(receive);
        }
        let accepts = |entry: &Entry<R>| entry.selector.accepts(tag, source);
        let near_front = self.fresh.iter().take(SCAN).position(accepts);
        if let Some(position) = near_front {
            return self.fresh.remove(position).map(|entry| entry.receive);
        }
        if self.fresh.len() <= SCAN {
            return None;
        }
        while let Some(entry) = self.fresh.pop() {
            self.index(entry);
        }
        self.take_indexed(tag, source)
    }

    /// Withdraws the receive that has this key now.
    pub fn remove(&mut self, key: u64) -> Option<R> {
        if key & INDEXED != 0 {
            return self.remove_indexed(key as u32);
        }
        let position = self.fresh.partition_point(|entry| entry.sequence < key);
        self.fresh.get(position).filter(|entry| entry.sequence == key)?;
        self.fresh.remove(position).map(|entry| entry.receive)
    }

    /// Withdraws every receive whose selector `unwanted` picks, oldest first.
    pub fn remove_where(&mut self, unwanted: impl Fn(Selector) -> bool) -> Vec<R> {
        let indexed = self.indexed.iter().map(|(number, entry)| (entry, INDEXED | number as u64));
        let mut keys: Vec<(u64, u64)> = indexed
            .chain(self.fresh.iter().map(|entry| (entry, entry.sequence)))
            .filter(|(entry, _)| unwanted(entry.selector))
            .map(|(entry, key)| (entry.sequence, key))
            .collect();
        keys.sort_unstable();
        keys.into_iter().filter_map(|(_, key)| self.remove(key)).collect()
    }

    /// The receives that wait, oldest first.
    pub fn list(&self) -> Vec<(Selector, &R)> {
        let mut indexed: Vec<&Entry<R>> = self.indexed.iter().map(|(_, entry)| entry).collect();
        indexed.sort_unstable_by_key(|entry| entry.sequence);
        indexed.into_iter().chain(self.fresh.iter()).map(|e| (e.selector, &e.receive)).collect()
    }

    fn index(&mut self, mut entry: Entry<R>) {
        let pattern = Pattern::of(entry.selector);
        entry.receive.set_key(INDEXED | self.indexed.vacant_key() as u64);
        let number = self.indexed.insert(entry) as u32;
        let position = self.position_of(pattern).unwrap_or_else(|| {
            let mut index = self.spare.pop().unwrap_or_else(|| Index::new(pattern, self.seed));
            index.pattern = pattern;
            self.indexes.push(index);
            self.indexes.len() - 1
        });
        self.indexes[position].push(&mut self.rings, number, key_in(&self.indexed));
    }

    fn take_indexed(&mut self, tag: u64, source: WorkerId) -> Option<R> {
        let candidates = self.indexes.iter().filter_map(|index| {
            index.oldest(index.pattern.key(tag, source), key_in(&self.indexed))
        });
        let oldest = candidates.min_by_key(|&number| self.indexed[number as usize].sequence)?;
        self.remove_indexed(oldest)
    }

    fn remove_indexed(&mut self, number: u32) -> Option<R> {
        let position =
            self.position_of(Pattern::of(self.indexed.get(number as usize)?.selector))?;
        self.indexes[position].remove(&mut self.rings, number, key_in(&self.indexed));
        if self.indexes[position].is_empty() {
            self.spare.push(self.indexes.swap_remove(position));
        }
        Some(self.indexed.remove(number as usize).receive)
    }

    fn position_of(&self, pattern: Pattern) -> Option<usize> {
        self.indexes.iter().position(|index| index.pattern == pattern)
    }
}

fn key_in<R>(entries: &Slab<Entry<R>>) -> impl Fn(u32) -> Key {
    |number| Key::of(entries[number as usize].selector)
}
