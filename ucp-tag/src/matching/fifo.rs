//! A queue for the shortest way in and out.
//!
//! A `VecDeque` keeps a length, and works out and wraps each position from it. This keeps the two positions,
//! and makes each value in its place.

/// The slot at `back` is always empty, so the positions are equal only if the queue is. The number of slots is a power
/// of two.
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
        self.back.wrapping_sub(self.front) & self.slots.len().wrapping_sub(1)
    }

    /// Whether the next push would grow it.
    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.back >= self.slots.len() || self.after(self.back) == self.front
    }

    pub(super) fn capacity(&self) -> usize {
        self.slots.len()
    }

    /// Adds a value behind all others. It is made in its place.
    #[inline(always)]
    pub(super) fn push(&mut self, make: impl FnOnce() -> T) -> &mut T {
        if self.is_full() {
            return uct_api::out_of_line(move || {
                self.grow();
                self.push(make)
            });
        }
        let next = self.after(self.back);
        let slot = &mut self.slots[std::mem::replace(&mut self.back, next)];
        // The slot is empty, so there is nothing to drop.
        std::mem::forget(slot.take());
        slot.insert(make())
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
    pub(super) fn pop_if(&mut self, wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        let next = self.after(self.front);
        let value = self.slots.get_mut(self.front)?.take_if(|value| wanted(value))?;
        self.front = next;
        Some(value)
    }

    /// Shows `take` the oldest value, and drops that in its place if it gives something.
    #[inline(always)]
    pub(super) fn pop_with<R>(&mut self, take: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        let next = self.after(self.front);
        let slot = self.slots.get_mut(self.front)?;
        let taken = take(slot.as_mut()?)?;
        self.front = next;
        *slot = None;
        Some(taken)
    }

    pub(super) fn get_mut(&mut self, position: usize) -> Option<&mut T> {
        let slot = (position < self.len()).then(|| self.slot(position))?;
        self.slots[slot].as_mut()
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
        (slot + 1) & self.slots.len().wrapping_sub(1)
    }

    #[inline(always)]
    fn slot(&self, position: usize) -> usize {
        let slot = self.front + position;
        slot.checked_sub(self.slots.len()).unwrap_or(slot)
    }

    /// Doubles the room.
    fn grow(&mut self) {
        let len = self.len();
        self.slots.rotate_left(self.front);
        self.slots.resize_with((2 * self.slots.len()).max(16), || None);
        (self.front, self.back) = (0, len);
    }
}

#[cfg(test)]
mod tests;
