//! A transport's table of links.

use crate::LinkId;

/// Per-link state, found by [`LinkId`] without hashing. A stale id finds nothing.
///
/// A worker numbers the links of all its transports together, so values are boxed: another
/// transport's link costs this table 16 bytes.
#[derive(Debug)]
pub struct LinkMap<T> {
    entries: Vec<(LinkId, Option<Box<T>>)>,
}

impl<T> Default for LinkMap<T> {
    fn default() -> Self {
        Self { entries: Vec::new() }
    }
}

impl<T> LinkMap<T> {
    /// Stores `value`, in place of any link with the same index.
    pub fn insert(&mut self, link: LinkId, value: T) -> &mut T {
        if self.entries.len() <= link.index() {
            self.entries.resize_with(link.index() + 1, || (link, None));
        }
        let entry = &mut self.entries[link.index()];
        entry.0 = link;
        entry.1.insert(Box::new(value))
    }

    /// The link's state.
    #[inline]
    pub fn get(&self, link: LinkId) -> Option<&T> {
        let (id, value) = self.entries.get(link.index())?;
        if *id == link { value.as_deref() } else { None }
    }

    /// The link's state.
    #[inline]
    pub fn get_mut(&mut self, link: LinkId) -> Option<&mut T> {
        let (id, value) = self.entries.get_mut(link.index())?;
        if *id == link { value.as_deref_mut() } else { None }
    }

    /// Removes the link, and returns its state.
    pub fn remove(&mut self, link: LinkId) -> Option<T> {
        let entry = self.entries.get_mut(link.index()).filter(|entry| entry.0 == link)?;
        entry.1.take().map(|value| *value)
    }

    /// The link that has this index now.
    pub fn at(&self, index: usize) -> Option<LinkId> {
        self.entries.get(index).filter(|entry| entry.1.is_some()).map(|entry| entry.0)
    }

    /// The state of the link that has this index now.
    #[inline]
    pub fn value_at(&mut self, index: usize) -> Option<&mut T> {
        self.entries.get_mut(index)?.1.as_deref_mut()
    }

    /// One more than the highest index ever used.
    pub fn span(&self) -> usize {
        self.entries.len()
    }

    /// Every link, by rising index.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (LinkId, &mut T)> {
        self.entries.iter_mut().filter_map(|(link, value)| Some((*link, value.as_deref_mut()?)))
    }
}

impl<T: Default> LinkMap<T> {
    /// The link's value, which is made first if it has none.
    #[inline]
    pub fn get_or_default(&mut self, link: LinkId) -> &mut T {
        if self.get(link).is_none() {
            return self.insert_default(link);
        }
        self.get_mut(link).expect("the link was just found")
    }

    #[cold]
    fn insert_default(&mut self, link: LinkId) -> &mut T {
        self.insert(link, T::default())
    }
}
