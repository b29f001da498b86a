//! A hash index over the entries of a slab, which keeps equal keys in the order of arrival.
//!
//! Entries with one key form a ring. The table stores only the oldest entry's number, and asks the
//! slab for its key, so an entry costs the index under 20 bytes.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use uct_api::WorkerId;

use super::Selector;

/// What selectors must have in common to share an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pattern {
    mask: u64,
    by_source: bool,
}

/// The part of a message or a selector that a pattern looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Key(u64, Option<WorkerId>);

impl Pattern {
    pub(super) fn of(selector: Selector) -> Self {
        Self { mask: selector.mask, by_source: selector.source.is_some() }
    }

    pub(super) fn key(self, tag: u64, source: WorkerId) -> Key {
        Key(tag & self.mask, self.by_source.then_some(source))
    }
}

impl Key {
    pub(super) fn of(selector: Selector) -> Self {
        Self(selector.tag, selector.source)
    }

    /// Two folded multiplications. The seed keeps a peer from choosing tags that collide.
    fn hash(self, seed: u64) -> u64 {
        let fold = |value: u64| {
            let product = u128::from(value) * 0x9e37_79b9_7f4a_7c15;
            (product >> 64) as u64 ^ product as u64
        };
        fold(fold(self.0 ^ seed) ^ self.1.map_or(0, WorkerId::get))
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Neighbours {
    previous: u32,
    next: u32,
}

/// Doubly linked rings of entry numbers. A ring is known by its oldest entry.
#[derive(Debug, Default)]
pub(super) struct Rings(Vec<Neighbours>);

impl Rings {
    /// Makes `entry` the newest of the ring, and returns the oldest.
    #[inline(always)]
    pub(super) fn push(&mut self, oldest: Option<u32>, entry: u32) -> u32 {
        if self.0.len() <= entry as usize {
            self.0.resize(entry as usize + 1, Neighbours::default());
        }
        let next = oldest.unwrap_or(entry);
        let previous = oldest.map_or(entry, |oldest| self.0[oldest as usize].previous);
        self.0[entry as usize] = Neighbours { previous, next };
        self.0[previous as usize].next = entry;
        self.0[next as usize].previous = entry;
        next
    }

    /// Puts `entry` before the first of the ring that `is_newer`, and returns the oldest.
    pub(super) fn insert(
        &mut self,
        oldest: Option<u32>,
        entry: u32,
        is_newer: impl Fn(u32) -> bool,
    ) -> u32 {
        let Some(next) = self.forwards(oldest).find(|&other| is_newer(other)) else {
            return self.push(oldest, entry);
        };
        // The newest of a ring is the one before its oldest.
        self.push(Some(next), entry);
        oldest.filter(|&oldest| oldest != next).unwrap_or(entry)
    }

    /// Takes `entry` out of the ring, and returns the oldest that is left.
    pub(super) fn unlink(&mut self, oldest: u32, entry: u32) -> Option<u32> {
        let Neighbours { previous, next } = self.0[entry as usize];
        self.0[previous as usize].next = next;
        self.0[next as usize].previous = previous;
        (next != entry).then_some(if oldest == entry { next } else { oldest })
    }

    /// The ring's entries, oldest first.
    pub(super) fn forwards(&self, oldest: Option<u32>) -> impl Iterator<Item = u32> {
        std::iter::successors(oldest, move |&entry| {
            Some(self.0[entry as usize].next).filter(|&next| Some(next) != oldest)
        })
    }

    /// The ring's entries, newest first.
    pub(super) fn backwards(&self, oldest: u32) -> impl Iterator<Item = u32> {
        let previous = |entry: u32| self.0[entry as usize].previous;
        std::iter::successors(Some(previous(oldest)), move |&entry| {
            (entry != oldest).then(|| previous(entry))
        })
    }
}

/// The rings of one pattern, by key. Every method takes a function from entry number to key.
#[derive(Debug)]
pub(super) struct Index {
    pub(super) pattern: Pattern,
    oldest: HashTable<u32>,
    seed: u64,
}

impl Index {
    pub(super) fn new(pattern: Pattern, seed: u64) -> Self {
        Self { pattern, oldest: HashTable::new(), seed }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.oldest.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.oldest.clear();
    }

    pub(super) fn oldest(&self, key: Key, key_of: impl Fn(u32) -> Key) -> Option<u32> {
        self.oldest.find(key.hash(self.seed), |&entry| key_of(entry) == key).copied()
    }

    pub(super) fn push(&mut self, rings: &mut Rings, entry: u32, key_of: impl Fn(u32) -> Key) {
        let (key, seed) = (key_of(entry), self.seed);
        let rehash = |&other: &u32| key_of(other).hash(seed);
        match self.oldest.entry(key.hash(seed), |&other| key_of(other) == key, rehash) {
            Entry::Occupied(ring) => _ = rings.push(Some(*ring.get()), entry),
            Entry::Vacant(ring) => _ = ring.insert(rings.push(None, entry)),
        }
    }

    /// Like [`push`](Self::push), but before the first entry of its key that `is_newer`.
    pub(super) fn insert(
        &mut self,
        rings: &mut Rings,
        entry: u32,
        key_of: impl Fn(u32) -> Key,
        is_newer: impl Fn(u32) -> bool,
    ) {
        let key = key_of(entry);
        match self.oldest.find_mut(key.hash(self.seed), |&other| key_of(other) == key) {
            Some(oldest) => *oldest = rings.insert(Some(*oldest), entry, is_newer),
            None => self.push(rings, entry, key_of),
        }
    }

    pub(super) fn remove(&mut self, rings: &mut Rings, entry: u32, key_of: impl Fn(u32) -> Key) {
        let key = key_of(entry);
        let ring = self.oldest.find_entry(key.hash(self.seed), |&other| key_of(other) == key);
        let Ok(mut ring) = ring else { return };
        match rings.unlink(*ring.get(), entry) {
            Some(oldest) => *ring.get_mut() = oldest,
            None => _ = ring.remove(),
        }
    }
}
