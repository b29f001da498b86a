//! A hash table of hints, with one writer and any number of readers.
//!
//! A bucket is one cache line, and its eight lanes are compared at once, as bytes of a word. With
//! no branch that depends on where an entry fell, the processor can overlap the cache misses of a
//! lookup with the work around it. Entries never move. A bucket counts those that had to go past
//! it, so there are no tombstones.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::arena::SlotId;

const LANES: usize = 8;
const LOW_BITS: u64 = u64::from_le_bytes([1; LANES]);
const HIGH_BITS: u64 = LOW_BITS << 7;

/// The largest tag, and the last part of a cell. The eighth bit of a lane takes the borrow.
pub(super) const LANE_MAX: u8 = 0x7f;

/// Where a cell's entries are, and the tag that tells them from others there.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub(super) home: usize,
    pub(super) tag: u8,
}

/// Says that a slot's region touches the parts `first..=last` of a cell.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) key: Key,
    pub(super) first: u8,
    pub(super) last: u8,
    pub(super) id: SlotId,
}

#[derive(Default)]
#[repr(align(64))]
struct Bucket {
    tags: AtomicU64,
    firsts: AtomicU64,
    /// A lane's high bit says that it is in use.
    lasts: AtomicU64,
    ids: [AtomicU32; LANES],
    passed: AtomicU32,
}

impl Bucket {
    /// The lanes in use that have this tag and touch this part.
    #[inline]
    fn matches(&self, tag: u8, part: u8) -> impl Iterator<Item = usize> {
        let (tags, parts) = (u64::from(tag) * LOW_BITS, u64::from(part) * LOW_BITS);
        let lasts = self.lasts.load(Relaxed);
        // Each subtraction leaves a lane's high bit set if its comparison holds.
        let same_tag = HIGH_BITS - (self.tags.load(Relaxed) ^ tags);
        let from_first = (parts | HIGH_BITS) - self.firsts.load(Relaxed);
        let to_last = (lasts | HIGH_BITS) - parts;
        lanes(same_tag & from_first & to_last & lasts)
    }
}

/// The lanes whose high bit is set.
#[inline]
fn lanes(word: u64) -> impl Iterator<Item = usize> {
    let mut word = word & HIGH_BITS;
    std::iter::from_fn(move || {
        let lane = (word != 0).then(|| word.trailing_zeros() as usize / 8)?;
        word &= word - 1;
        Some(lane)
    })
}

fn set_lane(word: &AtomicU64, lane: usize, value: u8) {
    let mut bytes = word.load(Relaxed).to_le_bytes();
    bytes[lane] = value;
    word.store(u64::from_le_bytes(bytes), Relaxed);
}

pub(super) struct Table(Box<[Bucket]>);

impl Table {
    /// A table of `1 << order` buckets.
    pub(super) fn new(order: usize) -> Self {
        Self((0..1usize << order).map(|_| Bucket::default()).collect())
    }

    /// How many entries it should hold at most.
    pub(super) fn capacity(&self) -> usize {
        self.0.len() * LANES / 2
    }

    /// The first slot that `find` would try, if that is in the home bucket.
    #[inline]
    pub(super) fn guess(&self, key: Key, part: u8) -> Option<SlotId> {
        let bucket = self.0.get(key.home & (self.0.len() - 1))?;
        bucket.matches(key.tag, part).next().map(|lane| SlotId(bucket.ids[lane].load(Relaxed)))
    }

    pub(super) fn find<T>(
        &self,
        key: Key,
        part: u8,
        mut confirm: impl FnMut(SlotId) -> Option<T>,
    ) -> Option<T> {
        for bucket in self.buckets(key) {
            for lane in bucket.matches(key.tag, part) {
                if let Some(found) = confirm(SlotId(bucket.ids[lane].load(Relaxed))) {
                    return Some(found);
                }
            }
            if bucket.passed.load(Relaxed) == 0 {
                break;
            }
        }
        None
    }

    pub(super) fn insert(&self, entry: Entry) {
        for bucket in self.buckets(entry.key) {
            if let Some(lane) = lanes(!bucket.lasts.load(Relaxed)).next() {
                bucket.ids[lane].store(entry.id.0, Relaxed);
                set_lane(&bucket.tags, lane, entry.key.tag);
                set_lane(&bucket.firsts, lane, entry.first);
                return set_lane(&bucket.lasts, lane, entry.last | !LANE_MAX);
            }
            bucket.passed.store(bucket.passed.load(Relaxed) + 1, Relaxed);
        }
        unreachable!("the table is at most half full");
    }

    /// Removes an entry that was inserted. No other of its slot may have the same tag.
    pub(super) fn remove(&self, entry: Entry) {
        for bucket in self.buckets(entry.key) {
            let mut candidates = bucket.matches(entry.key.tag, entry.first);
            if let Some(lane) = candidates.find(|&at| bucket.ids[at].load(Relaxed) == entry.id.0) {
                return set_lane(&bucket.lasts, lane, 0);
            }
            bucket.passed.store(bucket.passed.load(Relaxed) - 1, Relaxed);
        }
        unreachable!("the entry was inserted");
    }

    pub(super) fn clear(&self) {
        for bucket in &self.0 {
            bucket.lasts.store(0, Relaxed);
            bucket.passed.store(0, Relaxed);
        }
    }

    /// Every bucket once: the stride is odd, and their number a power of two.
    fn buckets(&self, key: Key) -> impl Iterator<Item = &Bucket> {
        let (mask, stride) = (self.0.len() - 1, 2 * usize::from(key.tag) + 1);
        let offsets = (0..self.0.len()).map(move |step| step.wrapping_mul(stride));
        offsets.map(move |offset| &self.0[key.home.wrapping_add(offset) & mask])
    }

    /// The share of buckets beyond which a search must go on.
    #[cfg(test)]
    pub(super) fn overflowing(&self) -> f64 {
        let passed = self.0.iter().filter(|bucket| bucket.passed.load(Relaxed) != 0);
        passed.count() as f64 / self.0.len() as f64
    }
}
