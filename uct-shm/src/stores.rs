//! Whether long records are written through the cache or past it.
//!
//! Between cores that share a cache, ordinary stores are twice as fast as those that bypass it. Between
//! others it is the reverse: each line has to be won back from the reader first. The kernel's map of caches
//! cannot tell which it is, since processes move and a hypervisor hides the truth. So each link times one
//! record of either kind now and then.

use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

/// Shorter records always go through the cache.
pub(crate) const LONG: usize = 2 << 10;
/// How many long records pass between trials once the choice is settled. Until then, each lap has one.
const REST: u16 = 512;
/// How many more trials one way must have won for the choice to be settled. An interrupt can spoil any one.
const CONVICTION: i8 = 2;
/// Bypassing must be this much faster for the writer, because its reader then has to go to memory.
const MARGIN: f32 = 1.5;

/// One link's choice.
#[derive(Debug)]
pub(crate) struct Stores {
    trial: Trial,
    /// The ring's lap at the last long record.
    lap: u64,
    /// Above zero if bypassing is faster.
    votes: i8,
}

/// Lines that were last written past the cache are slow to write through it, so that bypassing would always
/// look right once it is chosen. A trial therefore writes the start of the ring twice, and times the second.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Trial {
    /// It begins with the first lap after so many records.
    Due(u16),
    /// This lap's first record went through the cache, and the next lap's will be timed.
    Primed,
    /// That took so many seconds a byte. The next record bypasses the cache.
    Timed(f32),
}

impl Stores {
    pub(crate) fn new() -> Self {
        Self { trial: Trial::Due(0), lap: 0, votes: 0 }
    }

    /// Has `write` write a record of `len` bytes in the ring's `lap`, and tells it whether to bypass the cache.
    #[inline]
    pub(crate) fn write(&mut self, lap: u64, len: usize, write: impl FnOnce(bool)) {
        let opens_lap = std::mem::replace(&mut self.lap, lap) != lap;
        match self.trial {
            Trial::Due(0) if opens_lap => {
                self.trial = Trial::Primed;
                write(false);
            }
            Trial::Due(records) => {
                self.trial = Trial::Due(records.saturating_sub(1));
                write(self.votes > 0);
            }
            Trial::Primed if opens_lap => {
                self.trial = Trial::Timed(time(|| write(false)) / len as f32);
            }
            Trial::Primed => write(self.votes > 0),
            Trial::Timed(cached) => self.vote(cached, time(|| write(true)) / len as f32),
        }
    }

    fn vote(&mut self, cached: f32, bypassing: f32) {
        let vote = if bypassing * MARGIN < cached { 1 } else { -1 };
        self.votes = (self.votes + vote).clamp(-CONVICTION, CONVICTION);
        self.trial = if self.votes.abs() < CONVICTION { Trial::Primed } else { Trial::Due(REST) };
    }
}

fn time(write: impl FnOnce()) -> f32 {
    // The fences leave out the stores that were under way, and count in those that still are.
    fence(Ordering::SeqCst);
    let start = Instant::now();
    write();
    fence(Ordering::SeqCst);
    start.elapsed().as_secs_f32()
}

#[cfg(test)]
mod tests;
