//! A table that names its entries by numbers which are not soon reused.
//!
//! Numbers are handed out in rising order, and an entry sits at its number modulo the table's size. A
//! number whose place is taken is skipped. So a lookup is one memory access, with no hashing and no
//! second table, which matters when millions of QPs miss every cache.

/// Zero names nothing, and QPs 0 and 1 are special on a card.
const LOWEST: u32 = 2;

pub(crate) struct Numbered<T> {
    /// Empty, or a power of two long.
    places: Vec<Option<(u32, T)>>,
    len: usize,
    next: u32,
    mask: u32,
}

impl<T> Numbered<T> {
    /// A table whose numbers have the bits of `mask`, and start near `first`.
    pub(crate) fn new(mask: u32, first: u32) -> Self {
        Self { places: Vec::new(), len: 0, next: first & mask, mask }
    }

    /// Adds an entry, unless half of all numbers are in use.
    pub(crate) fn insert(&mut self, value: T) -> Option<u32> {
        if self.len > self.mask as usize / 2 {
            return None;
        }
        // With an eighth of the places free, a lap of the table finds one in every eight steps.
        if self.len * 8 >= self.places.len() * 7 {
            self.grow();
        }
        loop {
            let number = self.next;
            self.next = number.wrapping_add(1) & self.mask;
            let place = self.place(number);
            if number >= LOWEST && self.places[place].is_none() {
                self.places[place] = Some((number, value));
                self.len += 1;
                return Some(number);
            }
        }
    }

    /// Numbers that differ modulo the old size also differ modulo the new one.
    fn grow(&mut self) {
        let larger = (0..(self.places.len() * 2).max(8)).map(|_| None).collect();
        for (number, value) in std::mem::replace(&mut self.places, larger).into_iter().flatten() {
            let place = self.place(number);
            self.places[place] = Some((number, value));
        }
    }

    fn place(&self, number: u32) -> usize {
        number as usize & self.places.len().wrapping_sub(1)
    }

    pub(crate) fn get(&self, number: u32) -> Option<&T> {
        let (found, value) = self.places.get(self.place(number))?.as_ref()?;
        (*found == number).then_some(value)
    }

    pub(crate) fn get_mut(&mut self, number: u32) -> Option<&mut T> {
        let place = self.place(number);
        let (found, value) = self.places.get_mut(place)?.as_mut()?;
        (*found == number).then_some(value)
    }

    pub(crate) fn remove(&mut self, number: u32) -> Option<T> {
        let place = self.place(number);
        let (_, value) = self.places.get_mut(place)?.take_if(|(found, _)| *found == number)?;
        self.len -= 1;
        Some(value)
    }

    pub(crate) fn numbers(&self) -> Vec<u32> {
        self.places.iter().flatten().map(|&(number, _)| number).collect()
    }
}

#[cfg(test)]
mod tests;
