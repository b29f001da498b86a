//! What a flush waits for that has left its endpoint's queue: stream writes, and announced sends whose
//! bytes are due.
//!
//! Each flush ends an *epoch*, and every operation belongs to the epoch in which it was started. A flush
//! waits beside the queue until nothing of its own epoch or an earlier one is unsent. Waiting in the queue
//! would be simpler, but would hold up a later message that the receiver wants first.

use std::collections::VecDeque;

use crate::Op;

#[derive(Debug, Default)]
pub(crate) struct Epochs {
    /// How much is unsent in each epoch, in rising order. The first count is not zero.
    unsent: VecDeque<(u64, usize)>,
    /// The epochs of the flushes that wait for the peer to say which sends it has matched.
    pub(crate) asked: VecDeque<u64>,
    /// Oldest first.
    pub(crate) flushes: VecDeque<Op>,
}

impl Epochs {
    pub(crate) fn is_empty(&self) -> bool {
        self.unsent.is_empty() && self.asked.is_empty() && self.flushes.is_empty()
    }

    pub(crate) fn add(&mut self, epoch: u64) {
        match self.unsent.binary_search_by_key(&epoch, |entry| entry.0) {
            Ok(position) => self.unsent[position].1 += 1,
            Err(position) => self.unsent.insert(position, (epoch, 1)),
        }
    }

    pub(crate) fn remove(&mut self, epoch: u64) {
        if let Ok(position) = self.unsent.binary_search_by_key(&epoch, |entry| entry.0) {
            self.unsent[position].1 -= 1;
        }
        while self.unsent.front().is_some_and(|entry| entry.1 == 0) {
            self.unsent.pop_front();
        }
    }

    /// Whether the flush that ends `epoch` has to wait.
    pub(crate) fn holds_up(&self, epoch: u64) -> bool {
        self.unsent.front().is_some_and(|entry| entry.0 <= epoch)
            || self.asked.front().is_some_and(|&asked| asked <= epoch)
    }

    /// Moves the flushes that need wait no longer to the front of `queue`, and says whether there were any.
    pub(crate) fn release(&mut self, queue: &mut VecDeque<Op>) -> bool {
        let ready = self.flushes.iter().take_while(|op| !self.holds_up(op.epoch())).count();
        for mut op in self.flushes.drain(..ready).rev() {
            op.set_queued(true);
            queue.push_front(op);
        }
        ready > 0
    }
}
