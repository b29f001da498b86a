//! Tables of state for each link, or for each endpoint.

use crate::{EndpointId, LinkId};

/// State for each link of a transport.
pub type LinkMap<T> = IdMap<LinkId, T>;
/// State for each endpoint of a worker.
pub type EndpointMap<T> = IdMap<EndpointId, T>;

/// An id with a small index, which no other id in use has.
pub trait DenseId: Copy + Eq {
    /// The index.
    fn index(self) -> usize;
}

impl DenseId for LinkId {
    #[inline]
    fn index(self) -> usize {
        self.index()
    }
}

impl DenseId for EndpointId {
    #[inline]
    fn index(self) -> usize {
        self.index()
    }
}

/// Values that are found by their ids without hashing. A stale id finds nothing.
///
/// A table has values for only some of a worker's ids, so they are boxed: each other id costs 16 bytes.
#[derive(Debug)]
pub struct IdMap<K, T> {
    entries: Vec<(K, Option<Box<T>>)>,
}

impl<K, T> Default for IdMap<K, T> {
    fn default() -> Self {
        Self { entries: Vec::new() }
    }
}

impl<K: DenseId, T> IdMap<K, T> {
    /// Stores `value`, in place of any with the same index.
    pub fn insert(&mut self, id: K, value: T) -> &mut T {
        if self.entries.len() <= id.index() {
            self.entries.resize_with(id.index() + 1, || (id, None));
        }
        let entry = &mut self.entries[id.index()];
        entry.0 = id;
        entry.1.insert(Box::new(value))
    }

    /// The id's value.
    #[inline]
    pub fn get(&self, id: K) -> Option<&T> {
        let (its_id, value) = self.entries.get(id.index())?;
        if *its_id == id { value.as_deref() } else { None }
    }

    /// The id's value.
    #[inline]
    pub fn get_mut(&mut self, id: K) -> Option<&mut T> {
        let (its_id, value) = self.entries.get_mut(id.index())?;
        if *its_id == id { value.as_deref_mut() } else { None }
    }

    /// The id's value, which is made first if it has none.
    #[inline]
    pub fn get_or_default(&mut self, id: K) -> &mut T
    where
        T: Default,
    {
        if self.get(id).is_none() {
            return self.insert_default(id);
        }
        self.get_mut(id).expect("the value was just found")
    }

    #[cold]
    fn insert_default(&mut self, id: K) -> &mut T
    where
        T: Default,
    {
        self.insert(id, T::default())
    }

    /// Removes the id's value, and returns it.
    pub fn remove(&mut self, id: K) -> Option<T> {
        let entry = self.entries.get_mut(id.index()).filter(|entry| entry.0 == id)?;
        entry.1.take().map(|value| *value)
    }

    /// The id that has this index now.
    pub fn at(&self, index: usize) -> Option<K> {
        self.entries.get(index).filter(|entry| entry.1.is_some()).map(|entry| entry.0)
    }

    /// The value of the id that has this index now.
    #[inline]
    pub fn value_at(&mut self, index: usize) -> Option<&mut T> {
        self.entries.get_mut(index)?.1.as_deref_mut()
    }

    /// One more than the highest index ever used.
    pub fn span(&self) -> usize {
        self.entries.len()
    }

    /// Every value, by rising index.
    pub fn iter(&self) -> impl Iterator<Item = (K, &T)> {
        self.entries.iter().filter_map(|(id, value)| Some((*id, value.as_deref()?)))
    }

    /// Every value, by rising index.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (K, &mut T)> {
        self.entries.iter_mut().filter_map(|(id, value)| Some((*id, value.as_deref_mut()?)))
    }
}
