//! From an address to the regions that may contain it, in constant time and without a lock.
//!
//! A tree would cost a cache miss per level, and a page table an entry per page. Instead there are
//! sixteen grids over the address space, with cells of 1, 16, 256... bytes. A region belongs to the
//! grid whose cells are nearest its size, so it touches a few cells, and shares each with a few
//! others. One hash table maps cells to slots, and a lookup probes it once for each grid in use.
//!
//! The table gives hints, which the slot confirms. That is why it needs no deferred reclamation,
//! as concurrent maps do: a reader who races with the single writer sees a wrong hint or misses
//! one, and a miss is checked again under the lock. Outgrown tables stay until the cache goes;
//! together they are smaller than the current one.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::Span;
use crate::arena::SlotId;

const GRIDS: usize = 16;
const FIRST_ORDER: u32 = 5;
const EMPTY: u64 = 0;

/// Linear probing. An entry is a cell's hash in the upper half, and the slot plus one in the lower.
type Table = [AtomicU64];

#[derive(Default)]
pub(crate) struct Index {
    /// The table in use has `1 << order` entries.
    order: AtomicU32,
    /// A bit for each grid that has regions.
    grids: AtomicU32,
    tables: [OnceLock<Box<Table>>; 32],
}

/// The writer's counts. Changing the index takes `&mut` of this, so there is one writer.
#[derive(Default)]
pub(crate) struct Census {
    entries: usize,
    regions: [usize; GRIDS],
}

impl Index {
    /// Offers `confirm` the slots that may contain `address`, until it accepts one.
    #[inline]
    pub(crate) fn find<T>(
        &self,
        address: usize,
        mut confirm: impl FnMut(SlotId) -> Option<T>,
    ) -> Option<T> {
        let table = self.table()?;
        let mut grids = self.grids.load(Relaxed);
        while grids != 0 {
            let grid = grids.trailing_zeros();
            grids &= grids - 1;
            let hash = hash(grid, cell(grid, address));
            for position in probe(table, hash) {
                let entry = table[position].load(Relaxed);
                if entry == EMPTY {
                    break;
                }
                if hash_of(entry) == hash
                    && let Some(found) = confirm(SlotId(entry as u32 - 1))
                {
                    return Some(found);
                }
            }
        }
        None
    }

    pub(crate) fn insert(&self, census: &mut Census, span: Span, id: SlotId) {
        for entry in entries(span, id) {
            census.entries += 1;
            let roomy = self.table().filter(|table| census.entries * 2 <= table.len());
            place(roomy.unwrap_or_else(|| self.grow()), entry);
        }
        let grid = grid_of(span);
        census.regions[grid as usize] += 1;
        self.set_grids(self.grids.load(Relaxed) | 1 << grid);
    }

    pub(crate) fn remove(&self, census: &mut Census, span: Span, id: SlotId) {
        let table = self.table().expect("the region was inserted");
        for entry in entries(span, id) {
            census.entries -= 1;
            erase(table, entry);
        }
        let grid = grid_of(span);
        census.regions[grid as usize] -= 1;
        if census.regions[grid as usize] == 0 {
            self.set_grids(self.grids.load(Relaxed) & !(1 << grid));
        }
    }

    pub(crate) fn clear(&self, census: &mut Census) {
        *census = Census::default();
        self.set_grids(0);
        for entry in self.table().unwrap_or_default() {
            entry.store(EMPTY, Relaxed);
        }
    }

    #[inline]
    fn table(&self) -> Option<&Table> {
        self.tables.get(self.order.load(Acquire) as usize)?.get().map(|table| &**table)
    }

    /// Every hit reads this word, so it is written only to change it.
    fn set_grids(&self, grids: u32) {
        if self.grids.load(Relaxed) != grids {
            self.grids.store(grids, Relaxed);
        }
    }

    fn grow(&self) -> &Table {
        let order = FIRST_ORDER.max(self.order.load(Relaxed) + 1);
        let new = self.tables[order as usize]
            .get_or_init(|| (0..1usize << order).map(|_| AtomicU64::new(EMPTY)).collect());
        // Starting at a gap keeps each cell's regions in order of age. Which region answers a
        // lookup then does not depend on the hashes of addresses, which differ between runs.
        let old = self.table().unwrap_or_default();
        let gap = old.iter().position(|entry| entry.load(Relaxed) == EMPTY).unwrap_or(0);
        let entries = old[gap..].iter().chain(&old[..gap]).map(|entry| entry.load(Relaxed));
        entries.filter(|&entry| entry != EMPTY).for_each(|entry| place(new, entry));
        // Pairs with the load in `table`: a reader who sees the new table sees it filled.
        self.order.store(order, Release);
        new
    }
}

/// The finest grid in which `span` is at most four cells long.
fn grid_of(span: Span) -> u32 {
    let bits = usize::BITS - (span.size() - 1).leading_zeros();
    bits.saturating_sub(2).div_ceil(4).min(GRIDS as u32 - 1)
}

#[inline]
fn cell(grid: u32, address: usize) -> u64 {
    address as u64 >> (4 * grid)
}

/// One multiplication alone would bunch up buffers at some strides.
#[inline]
fn hash(grid: u32, cell: u64) -> u32 {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (cell << 4 | u64::from(grid)).wrapping_mul(GOLDEN);
    ((mixed ^ mixed >> 32).wrapping_mul(GOLDEN) >> 32) as u32
}

#[inline]
fn hash_of(entry: u64) -> u32 {
    (entry >> 32) as u32
}

fn entries(span: Span, id: SlotId) -> impl Iterator<Item = u64> {
    let grid = grid_of(span);
    (cell(grid, span.start())..=cell(grid, span.end() - 1))
        .map(move |cell| u64::from(hash(grid, cell)) << 32 | u64::from(id.0 + 1))
}

/// Every position once, from the home of `hash`.
#[inline]
fn probe(table: &Table, hash: u32) -> impl Iterator<Item = usize> + use<> {
    let mask = table.len() - 1;
    (0..table.len()).map(move |step| (hash as usize).wrapping_add(step) & mask)
}

fn place(table: &Table, entry: u64) {
    let free = probe(table, hash_of(entry)).find(|&at| table[at].load(Relaxed) == EMPTY);
    table[free.expect("the table is at most half full")].store(entry, Relaxed);
}

/// Moves later entries back into the hole, so that no tombstones build up.
fn erase(table: &Table, entry: u64) {
    let mask = table.len() - 1;
    let mut positions = probe(table, hash_of(entry));
    let found = positions.find(|&at| table[at].load(Relaxed) == entry);
    let mut hole = found.expect("the entry was placed");
    for position in positions {
        let next = table[position].load(Relaxed);
        if next == EMPTY {
            break;
        }
        let from_home = position.wrapping_sub(hash_of(next) as usize) & mask;
        if from_home >= position.wrapping_sub(hole) & mask {
            table[hole].store(next, Relaxed);
            hole = position;
        }
    }
    table[hole].store(EMPTY, Relaxed);
}

#[cfg(test)]
mod tests;
