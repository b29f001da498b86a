//! From an address to the region that may contain it, in constant time and without a lock.
//!
//! A tree would cost a cache miss per level, and a page table an entry per page. Instead there are
//! sixteen grids over the address space, with cells of 1, 16, 256... bytes. A region belongs to the
//! grid whose cells are nearest its size, so it touches a few cells, and shares each with a few
//! others. One hash table maps cells to slots, and a lookup searches it once for each grid in use.
//!
//! The table gives hints, which the slot confirms, so a reader who races with the writer comes to
//! no harm. That is why it needs none of a concurrent map's deferred reclamation. Outgrown tables
//! stay until the cache goes; together they are smaller than the current one.

mod table;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU16, AtomicUsize};

use self::table::{Entry, Key, LANE_MAX, Table};
use crate::arena::SlotId;
use crate::{Access, Span};

const GRIDS: usize = 16;
/// This many neighbouring cells have neighbouring buckets, which helps a walk through memory.
const RUN: u64 = 16;

/// A cached region.
#[derive(Clone, Copy)]
pub(crate) struct Item {
    pub(crate) span: Span,
    pub(crate) access: Access,
    pub(crate) id: SlotId,
}

#[derive(Default)]
pub(crate) struct Index {
    /// Which table is in use.
    order: AtomicUsize,
    /// For each set of rights, a bit for each grid that has regions with them.
    grids: [AtomicU16; Access::COMBINATIONS],
    tables: [OnceLock<Table>; 32],
}

/// The writer's counts. Changing the index takes `&mut` of this, so there is one writer.
#[derive(Default)]
pub(crate) struct Counts {
    entries: usize,
    regions: [[u32; GRIDS]; Access::COMBINATIONS],
}

impl Index {
    /// Passes `confirm` the slots that may hold `address` with exactly these rights, until it
    /// accepts one.
    pub(crate) fn find<T>(
        &self,
        address: usize,
        access: Access,
        mut confirm: impl FnMut(SlotId) -> Option<T>,
    ) -> Option<T> {
        self.each_grid(address, access, |table, key, part| table.find(key, part, &mut confirm))
    }

    /// The slot that `find` would most likely accept, for a fraction of the instructions.
    #[inline(always)]
    pub(crate) fn guess(&self, address: usize, access: Access) -> Option<SlotId> {
        self.each_grid(address, access, Table::guess)
    }

    #[inline(always)]
    fn each_grid<T>(
        &self,
        address: usize,
        access: Access,
        mut search: impl FnMut(&Table, Key, u8) -> Option<T>,
    ) -> Option<T> {
        let table = self.table()?;
        let mut grids = self.grids.get(access.index())?.load(Relaxed);
        while grids != 0 {
            let grid = grids.trailing_zeros();
            let (cell, part) = locate(grid, address);
            if let Some(found) = search(table, key(access, grid, cell), part) {
                return Some(found);
            }
            grids &= grids - 1;
        }
        None
    }

    /// Adds `item`. If the table must grow, it is refilled from `others`, the items already in it.
    pub(crate) fn insert(
        &self,
        counts: &mut Counts,
        item: Item,
        others: impl Iterator<Item = Item>,
    ) {
        counts.entries += entries(item).count();
        let roomy = self.table().filter(|table| counts.entries <= table.capacity());
        let table = roomy.unwrap_or_else(|| self.grow(others));
        entries(item).for_each(|entry| table.insert(entry));
        let (rights, grid) = (item.access.index(), grid_of(item.span));
        counts.regions[rights][grid as usize] += 1;
        if counts.regions[rights][grid as usize] == 1 {
            self.grids[rights].fetch_or(1 << grid, Relaxed);
        }
    }

    pub(crate) fn remove(&self, counts: &mut Counts, item: Item) {
        counts.entries -= entries(item).count();
        let table = self.table().expect("the item was inserted");
        entries(item).for_each(|entry| table.remove(entry));
        let (rights, grid) = (item.access.index(), grid_of(item.span));
        counts.regions[rights][grid as usize] -= 1;
        if counts.regions[rights][grid as usize] == 0 {
            self.grids[rights].fetch_and(!(1 << grid), Relaxed);
        }
    }

    pub(crate) fn clear(&self, counts: &mut Counts) {
        *counts = Counts::default();
        for grids in &self.grids {
            grids.store(0, Relaxed);
        }
        if let Some(table) = self.table() {
            table.clear();
        }
    }

    #[inline]
    fn table(&self) -> Option<&Table> {
        self.tables.get(self.order.load(Acquire))?.get()
    }

    fn grow(&self, items: impl Iterator<Item = Item>) -> &Table {
        // Even the first table has room for the entries of any one item.
        let order = (self.order.load(Relaxed) + 1).max(2);
        let table = self.tables[order].get_or_init(|| Table::new(order));
        items.flat_map(entries).for_each(|entry| table.insert(entry));
        // Pairs with the load in `table`: a reader who sees the new table sees it filled.
        self.order.store(order, Release);
        table
    }
}

/// The finest grid in which `span` is at most four cells long, or else the coarsest.
fn grid_of(span: Span) -> u32 {
    let bits = usize::BITS - (span.size() - 1).leading_zeros();
    bits.saturating_sub(2).div_ceil(4).min(GRIDS as u32 - 1)
}

/// The cell that holds `address`, and which of its 128 parts.
#[inline]
fn locate(grid: u32, address: usize) -> (u64, u8) {
    let (address, shift) = (address as u64, 4 * grid);
    (address >> shift, (address.rotate_right(shift) >> 57) as u8)
}

/// The cells of one region are consecutive and at most sixteen, so their tags differ.
#[inline]
fn key(access: Access, grid: u32, cell: u64) -> Key {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let run = (cell / RUN) << 8 | u64::from(grid << 4) | u64::from(access.bits());
    // One multiplication alone would bunch up buffers at some strides.
    let mixed = run.wrapping_mul(GOLDEN);
    let hash = (mixed ^ mixed >> 32).wrapping_mul(GOLDEN) >> 29;
    let within = cell % RUN;
    Key { home: ((hash >> 3) + within) as usize, tag: ((hash & 7) * RUN + within) as u8 }
}

fn entries(Item { span, access, id }: Item) -> impl Iterator<Item = Entry> {
    let grid = grid_of(span);
    let ((low, first), (high, last)) = (locate(grid, span.start()), locate(grid, span.end() - 1));
    (low..=high).map(move |cell| Entry {
        key: key(access, grid, cell),
        first: if cell == low { first } else { 0 },
        last: if cell == high { last } else { LANE_MAX },
        id,
    })
}

#[cfg(test)]
mod tests;
