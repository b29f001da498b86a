//! When each rank has its next turn.

use std::collections::BTreeSet;
use std::time::Instant;

#[derive(Debug)]
pub(crate) struct Agenda {
    queue: BTreeSet<(Instant, usize)>,
    due: Vec<Option<Instant>>,
}

impl Agenda {
    pub(crate) fn new(ranks: usize) -> Self {
        Self { queue: BTreeSet::new(), due: vec![None; ranks] }
    }

    /// Gives the rank a turn at `time`, unless it has an earlier one.
    pub(crate) fn wake(&mut self, rank: usize, time: Instant) {
        if self.is_due_by(rank, time) {
            return;
        }
        if let Some(later) = self.due[rank].replace(time) {
            self.queue.remove(&(later, rank));
        }
        self.queue.insert((time, rank));
    }

    pub(crate) fn is_due_by(&self, rank: usize, time: Instant) -> bool {
        self.due[rank].is_some_and(|due| due <= time)
    }

    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.queue.first().map(|next| next.0)
    }

    pub(crate) fn pop_due(&mut self, now: Instant) -> Option<usize> {
        self.next_due().filter(|&due| due <= now)?;
        let (_, rank) = self.queue.pop_first()?;
        self.due[rank] = None;
        Some(rank)
    }
}
