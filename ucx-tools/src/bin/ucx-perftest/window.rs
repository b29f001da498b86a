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
mod tests {
    use super::Window;

    #[test]
    fn requests_leave_oldest_first_and_only_when_it_is_full() {
        let mut window = Window::new(3);
        let mut evicted = Vec::new();
        for request in 0..5 {
            evicted.push(window.make_room());
            window.push(request);
        }
        assert_eq!(evicted, [None, None, None, Some(0), Some(1)]);
        assert_eq!(window.into_requests().collect::<Vec<_>>(), [2, 3, 4]);
    }
}
