//! A queue for the shortest way in and out.
//!
//! A `VecDeque` keeps a length, and works out and wraps each position from it. This keeps the two positions,
//! and makes each value in its place.

/// The slot at `back` is always empty, so the positions are equal only if the queue is.
#[derive(Debug)]
pub(super) struct Fifo<T> {
    slots: Vec<Option<T>>,
    front: usize,
    back: usize,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), front: 0, back: 0 }
    }
}

impl<T> Fifo<T> {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.front == self.back
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.back + if self.back < self.front { self.slots.len() } else { 0 } - self.front
    }

    /// Whether the next push would grow it.
    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.after(self.back) == self.front
    }

    pub(super) fn capacity(&self) -> usize {
        self.slots.len()
    }

    /// Adds a value behind all others. It is made in its place.
    #[inline(always)]
    pub(super) fn push(&mut self, make: impl FnOnce() -> T) -> &mut T {
        let mut next = self.after(self.back);
        if next == self.front {
            next = self.grow();
        }
        let slot = std::mem::replace(&mut self.back, next);
        self.slots[slot].get_or_insert_with(make)
    }

    /// The same if it need not grow, and `make` gives a value.
    #[inline(always)]
    pub(super) fn try_push(&mut self, make: impl FnOnce() -> Option<T>) -> Option<&mut T> {
        let next = Some(self.after(self.back)).filter(|&next| next != self.front)?;
        let slot = self.slots.get_mut(self.back)?;
        // The slot is empty, so there is nothing to drop.
        std::mem::forget(slot.replace(make()?));
        self.back = next;
        slot.as_mut()
    }

    #[inline(always)]
    pub(super) fn oldest(&self) -> Option<&T> {
        self.slots.get(self.front)?.as_ref()
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<T> {
        self.pop_if(|_| true)
    }

    /// Takes the oldest value, if it is `wanted`.
    #[inline(always)]
    pub(super) fn pop_if(&mut self, wanted: impl FnOnce(&mut T) -> bool) -> Option<T> {
        let next = self.after(self.front);
        let slot = self.slots.get_mut(self.front)?;
        if !wanted(slot.as_mut()?) {
            return None;
        }
        self.front = next;
        // A way back to `None` would keep the caller's arguments in registers.
        Some(slot.take().expect("it was just looked at"))
    }

    /// The value that has `position` others before it.
    #[inline(always)]
    pub(super) fn get(&self, position: usize) -> Option<&T> {
        self.slots.get(self.slot(position)).filter(|_| position < self.len())?.as_ref()
    }

    /// Oldest first.
    #[inline(always)]
    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        let slots = std::iter::successors(Some(self.front), |&slot| Some(self.after(slot)));
        slots.map_while(|slot| self.slots.get(slot)?.as_ref())
    }

    /// The position of the first value that is not `before`, given that all such come first.
    pub(super) fn partition_point(&self, before: impl Fn(&T) -> bool) -> usize {
        let (wrapped, older) = self.slots.split_at(self.front);
        let count = |run: &[Option<T>]| run.partition_point(|s| s.as_ref().is_some_and(&before));
        match count(older) {
            all if all == older.len() => all + count(wrapped),
            some => some,
        }
    }

    /// Takes the value at `position`, and closes the gap from the nearer end.
    pub(super) fn remove(&mut self, position: usize) -> Option<T> {
        let last = self.len().checked_sub(1).filter(|&last| position <= last)?;
        if position <= last / 2 {
            (0..position).rev().for_each(|position| self.swap_with_next(position));
            return self.pop();
        }
        (position..last).for_each(|position| self.swap_with_next(position));
        self.back = self.slot(last);
        self.slots[self.back].take()
    }

    fn swap_with_next(&mut self, position: usize) {
        let (one, next) = (self.slot(position), self.slot(position + 1));
        self.slots.swap(one, next);
    }

    #[inline(always)]
    fn after(&self, slot: usize) -> usize {
        if slot + 1 < self.slots.len() { slot + 1 } else { 0 }
    }

    #[inline(always)]
    fn slot(&self, position: usize) -> usize {
        let slot = self.front + position;
        slot.checked_sub(self.slots.len()).unwrap_or(slot)
    }

    /// Doubles the room, and returns the slot after `back`.
    #[cold]
    fn grow(&mut self) -> usize {
        let len = self.len();
        self.slots.rotate_left(self.front);
        self.slots.resize_with((2 * self.slots.len()).max(16), || None);
        (self.front, self.back) = (0, len);
        len + 1
    }
}

#[cfg(test)]
mod tests;
