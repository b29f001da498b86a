//! Messages that wait for a receive.

use slab::Slab;
use uct_api::{WorkerId, out_of_line, rare};

use super::fifo::Fifo;
use super::index::{Index, Key, Pattern, Rings};
use super::{SCAN, Selector};

/// How many masks have an index at once. Each costs every message about 20 bytes, so the one that
/// was used least recently makes way for a new one.
const MAX_INDEXES: usize = 8;
/// A queue that empties keeps its memory, unless it had room for more messages than this.
const KEPT_CAPACITY: usize = 1 << 16;
/// The most room for fresh messages. Filed ones take less, since theirs is not touched until it is used.
const FRESH_CAPACITY: usize = 1 << 12;

const STALE: &str = "the queue has changed since the message was found";

/// A message in the queue.
#[derive(Debug)]
#[non_exhaustive]
pub struct Entry<M> {
    /// The sender's tag.
    pub tag: u64,
    /// The worker that sent it.
    pub source: WorkerId,
    /// Its number in the order of arrival.
    pub sequence: u64,
    /// The rest of the message.
    pub message: M,
}

impl<M> Entry<M> {
    #[inline(always)]
    fn suits(&self, selector: Selector) -> bool {
        selector.accepts(self.tag, self.source)
    }
}

/// The place of a message that was found. It is valid until the queue changes, or is searched again.
#[derive(Clone, Copy, Debug)]
pub struct Found(Spot);

/// Leads to a message for as long as it stays in the queue, and to nothing afterwards.
#[derive(Clone, Copy, Debug)]
pub struct Bookmark {
    number: u32,
    sequence: u64,
}

#[derive(Clone, Copy, Debug)]
enum Spot {
    /// The oldest of the fresh messages, with none filed. That is where a program finds all that it receives in order.
    Front,
    /// At this position among the fresh messages.
    Fresh(u32),
    /// Under this number among the filed ones.
    Filed(u32),
}

/// The queue of unexpected messages.
#[derive(Debug)]
pub struct Unexpected<M> {
    /// The newest messages, in order. They are filed when a receive finds none near the front, or they are many.
    fresh: Fifo<Entry<M>>,
    /// The filed messages, which are older than all the fresh ones.
    entries: Slab<Entry<M>>,
    order: Rings,
    oldest: Option<u32>,
    /// The first `active` hold every filed message, most recently used first. The rest are empty.
    indexes: Vec<(Index, Rings)>,
    active: usize,
    arrivals: u64,
    seed: u64,
}

impl<M> Unexpected<M> {
    /// An empty queue that hashes with `seed`.
    pub fn new(seed: u64) -> Self {
        let (fresh, entries, order, indexes) = Default::default();
        Self { fresh, entries, order, oldest: None, indexes, active: 0, arrivals: 0, seed }
    }

    /// Whether no message waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.oldest.is_none()
    }

    /// Whether the next push has to make room.
    #[inline(always)]
    pub(crate) fn is_full(&self) -> bool {
        self.fresh.is_full()
    }

    /// Numbers a message that has arrived. One that is received at once needs that too, in case it is
    /// [put back](Self::put_back).
    #[inline(always)]
    pub fn next_sequence(&mut self) -> u64 {
        self.arrivals += 1;
        self.arrivals
    }

    /// Adds a message behind all others, and returns it.
    #[inline(always)]
    pub fn push(&mut self, tag: u64, source: WorkerId, message: M) -> &mut M {
        self.push_with(tag, source, || message)
    }

    /// The same for a message that is made in its place.
    #[inline(always)]
    pub(crate) fn push_with(
        &mut self,
        tag: u64,
        source: WorkerId,
        make: impl FnOnce() -> M,
    ) -> &mut M {
        if self.is_full() && self.fresh.capacity() >= FRESH_CAPACITY {
            self.file_fresh();
        }
        let sequence = self.next_sequence();
        &mut self
            .fresh
            .push(
                #[inline(always)]
                move || Entry { tag, source, sequence, message: make() },
            )
            .message
    }

    /// A bookmark for the message that was pushed last. It must still be there.
    pub fn bookmark_newest(&mut self) -> Bookmark {
        self.file_fresh();
        let newest = self.oldest.and_then(|oldest| self.order.backwards(oldest).next());
        let number = newest.expect(STALE);
        Bookmark { number, sequence: self.entries[number as usize].sequence }
    }

    /// Adds a message at the place that its `sequence` gives it.
    pub fn put_back(&mut self, tag: u64, source: WorkerId, sequence: u64, message: M) -> Bookmark {
        self.file_fresh();
        let number = self.entries.insert(Entry { tag, source, sequence, message }) as u32;
        let is_newer = |other: u32| self.entries[other as usize].sequence > sequence;
        self.oldest = Some(self.order.insert(self.oldest, number, is_newer));
        for (index, rings) in &mut self.indexes[..self.active] {
            index.insert(rings, number, key_in(&self.entries, index.pattern), is_newer);
        }
        Bookmark { number, sequence }
    }

    /// The message at a bookmark, if it is still in the queue.
    pub fn at(&mut self, bookmark: Bookmark) -> Option<&mut Entry<M>> {
        let entry = self.entries.get_mut(bookmark.number as usize)?;
        (entry.sequence == bookmark.sequence).then_some(entry)
    }

    #[inline(never)]
    fn file_fresh(&mut self) {
        while let Some(entry) = self.fresh.pop() {
            let number = self.entries.insert(entry) as u32;
            self.oldest = Some(self.order.push(self.oldest, number));
            for (index, rings) in &mut self.indexes[..self.active] {
                index.push(rings, number, key_in(&self.entries, index.pattern));
            }
        }
    }

    /// Finds the oldest message that `selector` accepts.
    #[inline(always)]
    pub fn find(&mut self, selector: Selector) -> Option<Found> {
        if self.oldest.is_none() {
            if self.fresh.is_empty() {
                return None;
            }
            rare();
            if self.fresh.oldest().is_some_and(|oldest| oldest.suits(selector)) {
                return Some(Found(Spot::Front));
            }
        }
        out_of_line(move || self.search(selector))
    }

    fn search(&mut self, selector: Selector) -> Option<Found> {
        let suits = |entry: &Entry<M>| entry.suits(selector);
        let near_front = if self.oldest.is_none() {
            self.fresh.iter().take(SCAN).position(suits).map(|at| Spot::Fresh(at as u32))
        } else {
            self.file_fresh();
            let mut numbers = self.order.forwards(self.oldest).take(SCAN);
            numbers.find(|&number| suits(&self.entries[number as usize])).map(Spot::Filed)
        };
        if near_front.is_some() || self.fresh.len() + self.entries.len() <= SCAN {
            return near_front.map(Found);
        }
        self.oldest_in_index(selector).map(Spot::Filed).map(Found)
    }

    /// Finds a message that `selector` accepts and `wanted` picks. The search runs from both ends,
    /// because programs cancel oldest first or newest first.
    pub fn find_where(&mut self, selector: Selector, wanted: impl Fn(&M) -> bool) -> Option<Found> {
        if self.is_empty() {
            return None;
        }
        let oldest = self.oldest_in_index(selector)?;
        let rings = &self.indexes[0].1;
        let from_both_ends = rings.forwards(Some(oldest)).zip(rings.backwards(oldest));
        let mut numbers = from_both_ends.flat_map(<[u32; 2]>::from);
        numbers
            .find(|&number| wanted(&self.entries[number as usize].message))
            .map(Spot::Filed)
            .map(Found)
    }

    /// The messages, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Entry<M>> {
        self.order
            .forwards(self.oldest)
            .map(|number| &self.entries[number as usize])
            .chain(self.fresh.iter())
    }

    /// The message that was found.
    #[inline(always)]
    pub fn get(&self, found: Found) -> &Entry<M> {
        match found.0 {
            Spot::Front => self.fresh.oldest().expect(STALE),
            Spot::Fresh(position) => self.fresh.get(position as usize).expect(STALE),
            Spot::Filed(number) => &self.entries[number as usize],
        }
    }

    /// Takes the message that was found out of the queue.
    pub fn remove(&mut self, found: Found) -> Entry<M> {
        match found.0 {
            Spot::Front => self.fresh.pop().expect(STALE),
            Spot::Fresh(position) => self.fresh.remove(position as usize).expect(STALE),
            Spot::Filed(number) => self.unfile(number),
        }
    }

    /// Shows `take` the message that was found, and removes it if that gives something. Unlike
    /// [`remove`](Self::remove), this does not move the oldest.
    #[inline(always)]
    pub(crate) fn remove_with<R>(
        &mut self,
        found: Found,
        take: impl FnOnce(&mut Entry<M>) -> Option<R>,
    ) -> Option<R> {
        let Spot::Front = found.0 else {
            return out_of_line(move || {
                take(self.get_mut(found)).inspect(|_| drop(self.remove(found)))
            });
        };
        self.fresh.pop_with(take)
    }

    fn get_mut(&mut self, found: Found) -> &mut Entry<M> {
        match found.0 {
            Spot::Front => self.fresh.get_mut(0).expect(STALE),
            Spot::Fresh(position) => self.fresh.get_mut(position as usize).expect(STALE),
            Spot::Filed(number) => &mut self.entries[number as usize],
        }
    }

    fn unfile(&mut self, number: u32) -> Entry<M> {
        for (index, rings) in &mut self.indexes[..self.active] {
            index.remove(rings, number, key_in(&self.entries, index.pattern));
        }
        self.oldest = self.oldest.and_then(|oldest| self.order.unlink(oldest, number));
        if self.oldest.is_none() {
            self.active = 0;
        }
        let entry = self.entries.remove(number as usize);
        if self.oldest.is_none() && self.entries.capacity() > KEPT_CAPACITY {
            self.free_memory();
        }
        entry
    }

    #[cold]
    fn free_memory(&mut self) {
        self.entries = Slab::new();
        self.order = Rings::default();
        self.indexes = Vec::new();
    }

    /// Looks the selector up in its pattern's index, which becomes the first.
    fn oldest_in_index(&mut self, selector: Selector) -> Option<u32> {
        self.file_fresh();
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
