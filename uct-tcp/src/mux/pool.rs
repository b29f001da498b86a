//! Spare buffers.

/// The most capacity that the pool keeps, in bytes.
const KEPT: usize = 4 << 20;

/// Gives buffers to connections while they have bytes to hold. So an idle connection has none, and
/// a busy one does not allocate.
#[derive(Default)]
pub(super) struct Pool {
    spare: Vec<Vec<u8>>,
    capacity: usize,
}

impl Pool {
    /// Gives `bytes` some capacity, if it has none and there is some to spare.
    #[inline]
    pub(super) fn supply(&mut self, bytes: &mut Vec<u8>) {
        if bytes.capacity() == 0
            && let Some(spare) = self.spare.pop()
        {
            self.capacity -= spare.capacity();
            *bytes = spare;
        }
    }

    /// Empties `bytes`, and takes its capacity.
    #[inline]
    pub(super) fn recycle(&mut self, bytes: &mut Vec<u8>) {
        let mut bytes = std::mem::take(bytes);
        if bytes.capacity() > 0 && self.capacity + bytes.capacity() <= KEPT {
            bytes.clear();
            self.capacity += bytes.capacity();
            self.spare.push(bytes);
        }
    }
}
