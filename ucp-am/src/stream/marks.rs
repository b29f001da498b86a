//! Where the latest fragments of a stream begin.
//!
//! Their bytes are gathered into chunks. But programs that take a stream piece by piece through libucp
//! count on a piece never holding bytes of two writes.

use std::collections::VecDeque;

/// How many runs are remembered. What lies before them counts as one fragment.
const MAX_RUNS: usize = 2048;

/// Runs of fragments, oldest first: their length, and how many there are.
#[derive(Debug, Default)]
pub(super) struct Marks(VecDeque<(u32, u32)>);

impl Marks {
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    /// Notes a fragment. No transport has one of 4 GiB.
    #[inline(always)]
    pub(super) fn note(&mut self, len: usize) {
        match self.0.back_mut() {
            Some((last, count)) if *last == len as u32 => *count = count.saturating_add(1),
            _ => self.begin_run(len as u32),
        }
    }

    #[inline(never)]
    fn begin_run(&mut self, len: u32) {
        if self.0.len() == MAX_RUNS {
            self.0.pop_front();
        }
        self.0.push_back((len, 1));
    }

    /// How many of the last `unread` bytes belong to the first fragment among them.
    pub(super) fn first_piece(&self, mut unread: usize) -> usize {
        for &(len, count) in self.0.iter().rev() {
            let (len, count) = (len as usize, count as usize);
            if (1..=len * count).contains(&unread) {
                return (unread - 1) % len + 1;
            }
            unread = unread.saturating_sub(len * count);
        }
        unread
    }
}

#[cfg(test)]
mod tests;
