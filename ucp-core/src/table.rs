//! Tables whose ids may be shown to a peer.

use slab::Slab;

/// An index into a [`Table`], with the generation that tells the index's users apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(u64);

impl Id {
    /// How many low bits an id that we made can use. The rest is room for a task's kind.
    pub const BITS: u32 = 56;
    const INDEX_BITS: u32 = 28;

    /// The id that a peer sent. Any value is harmless.
    #[inline]
    pub const fn from_wire(bits: u64) -> Self {
        Self(bits)
    }

    /// The id as it is sent.
    #[inline]
    pub const fn to_wire(self) -> u64 {
        self.0
    }

    fn new(index: usize, generation: u32) -> Self {
        assert!(index >> Self::INDEX_BITS == 0, "over 2^28 operations are open on one endpoint");
        Self((u64::from(generation) << Self::INDEX_BITS | index as u64) & ((1 << Self::BITS) - 1))
    }

    fn index(self) -> usize {
        (self.0 & ((1 << Self::INDEX_BITS) - 1)) as usize
    }
}

/// A slab in which a stale or invented id finds nothing.
#[derive(Debug)]
pub struct Table<T> {
    /// Boxed, because each endpoint has several tables, and those of an idle one are empty.
    entries: Option<Box<Slab<(Id, T)>>>,
    generation: u32,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { entries: None, generation: 0 }
    }
}

impl<T> Table<T> {
    /// The id that the next [`insert`](Self::insert) returns, if nothing is removed before it.
    pub fn next_id(&self) -> Id {
        Id::new(self.entries.as_deref().map_or(0, Slab::vacant_key), self.generation)
    }

    /// Stores `value`.
    #[inline]
    pub fn insert(&mut self, value: T) -> Id {
        let id = self.next_id();
        self.insert_with(|_| value);
        id
    }

    /// Stores what `make` gives for the [next id](Self::next_id), and returns it.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce(Id) -> T) -> &mut T {
        let id = self.next_id();
        self.generation = self.generation.wrapping_add(1);
        let entries = match &mut self.entries {
            Some(entries) => entries,
            none => uct_api::out_of_line(|| none.insert(Box::default())),
        };
        &mut entries.vacant_entry().insert((id, make(id))).1
    }

    /// The value with this id.
    #[inline]
    pub fn get(&self, id: Id) -> Option<&T> {
        self.entries.as_ref()?.get(id.index()).filter(|entry| entry.0 == id).map(|entry| &entry.1)
    }

    /// The value with this id.
    #[inline]
    pub fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        self.entries
            .as_mut()?
            .get_mut(id.index())
            .filter(|entry| entry.0 == id)
            .map(|entry| &mut entry.1)
    }

    /// Removes and returns the value with this id.
    #[inline]
    pub fn remove(&mut self, id: Id) -> Option<T> {
        self.get_mut(id)?;
        Some(self.entries.as_mut()?.remove(id.index()).1)
    }

    /// Whether the table holds nothing.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many values it holds.
    pub fn len(&self) -> usize {
        self.entries.as_deref().map_or(0, Slab::len)
    }

    /// The ids in use.
    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.entries.iter().flat_map(|entries| entries.iter()).map(|(_, entry)| entry.0)
    }

    /// The values.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().flat_map(|entries| entries.iter()).map(|(_, entry)| &entry.1)
    }

    /// Removes every value.
    pub fn drain(&mut self) -> impl Iterator<Item = T> {
        self.entries.take().into_iter().flat_map(|entries| *entries).map(|(_, entry)| entry.1)
    }

    /// Frees the room of an empty table. Its old ids stay stale.
    pub fn trim(&mut self) {
        self.entries.take_if(|entries| entries.is_empty());
    }
}

#[cfg(test)]
mod tests;
