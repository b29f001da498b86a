//! The operations that are outstanding.

/// A fixed ring of requests. The next slot to fill is also that of the oldest request, so making
/// room is one look at one slot.
#[derive(Debug)]
pub(crate) struct Window<R> {
    slots: Box<[Option<R>]>,
    next: usize,
}

impl<R> Window<R> {
    /// `size` must be at least 1.
    pub(crate) fn new(size: usize) -> Self {
        Self { slots: (0..size).map(|_| None).collect(), next: 0 }
    }

    /// Gives up the oldest request if the window is full.
    #[inline(always)]
    pub(crate) fn make_room(&mut self) -> Option<R> {
        self.slots[self.next].take()
    }

    /// Adds a request, after [`make_room`](Self::make_room).
    #[inline(always)]
    pub(crate) fn push(&mut self, request: R) {
        let vacancy = self.slots[self.next].replace(request);
        debug_assert!(vacancy.is_none());
        // Dropping it would cost a test on every message.
        std::mem::forget(vacancy);
        self.next = if self.next + 1 == self.slots.len() { 0 } else { self.next + 1 };
    }

    /// All requests, oldest first.
    pub(crate) fn into_requests(mut self) -> impl Iterator<Item = R> {
        self.slots.rotate_left(self.next);
        self.slots.into_iter().flatten()
    }
}

#[cfg(test)]
mod tests;
