//! Reused storage for the payloads of messages that wait for the application.

/// How many bytes of free buffers are kept.
const KEPT_BYTES: usize = 8 << 20;
const SMALLEST: usize = 64;

/// Free buffers by size class. There are four classes to each doubling, so a buffer is at most a
/// quarter larger than its message.
#[derive(Debug, Default)]
pub struct Buffers {
    classes: Vec<Vec<Vec<u8>>>,
    kept: usize,
}

/// The class for `len` bytes, and the capacity of its buffers.
#[inline(always)]
fn class_of(len: usize) -> (usize, usize) {
    let last = len.max(SMALLEST) - 1;
    let step = last.ilog2() - 2;
    (4 * step as usize + (last >> step), ((last >> step) + 1) << step)
}

impl Buffers {
    /// An empty buffer with room for `len` bytes.
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Vec<u8> {
        let (class, capacity) = class_of(len);
        let free = self.classes.get_mut(class).and_then(Vec::pop);
        free.inspect(|_| self.kept -= capacity).unwrap_or_else(|| self.allocate(class, capacity))
    }

    #[cold]
    fn allocate(&mut self, class: usize, capacity: usize) -> Vec<u8> {
        self.classes.resize_with(self.classes.len().max(class + 1), Vec::new);
        Vec::with_capacity(capacity)
    }

    /// Takes back a buffer. It is kept only if [`take`](Self::take) could have made it.
    #[inline(always)]
    pub fn give(&mut self, mut buffer: Vec<u8>) {
        let (class, capacity) = class_of(buffer.capacity());
        let free = self
            .classes
            .get_mut(class)
            .filter(|_| self.kept + capacity <= KEPT_BYTES && capacity == buffer.capacity());
        let Some(free) = free else { return };
        buffer.clear();
        self.kept += capacity;
        free.push(buffer);
    }
}
