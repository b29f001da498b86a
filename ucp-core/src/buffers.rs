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
fn class_of(len: usize) -> (usize, usize) {
    let last = len.max(SMALLEST) - 1;
    let step = last.ilog2() - 2;
    (4 * step as usize + (last >> step), ((last >> step) + 1) << step)
}

impl Buffers {
    /// An empty buffer with room for `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Vec<u8> {
        let (class, capacity) = class_of(len);
        let free = self.classes.get_mut(class).and_then(Vec::pop);
        free.inspect(|_| self.kept -= capacity).unwrap_or_else(|| Vec::with_capacity(capacity))
    }

    /// Takes back a buffer. It is kept only if [`take`](Self::take) could have made it.
    #[inline]
    pub fn give(&mut self, mut buffer: Vec<u8>) {
        let (class, capacity) = class_of(buffer.capacity());
        if self.kept + capacity > KEPT_BYTES || capacity != buffer.capacity() {
            return;
        }
        if self.classes.len() <= class {
            self.classes.resize_with(class + 1, Vec::new);
        }
        buffer.clear();
        self.kept += capacity;
        self.classes[class].push(buffer);
    }
}
