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
/// One trial is made in so many long records once the choice is settled, and until then.
const PERIOD: u16 = 1024;
const PERIOD_IN_DOUBT: u16 = 16;
/// How many more trials one way must have won for the choice to be settled. An interrupt can spoil any one.
const CONVICTION: i8 = 2;
/// Bypassing must be this much faster for the writer, because its reader then has to go to memory.
const MARGIN: f32 = 1.1;

/// One link's choice.
#[derive(Debug, Default)]
pub(crate) struct Stores {
    /// Long records since the last trial began.
    count: u16,
    /// Above zero if bypassing is faster.
    votes: i8,
    /// The seconds a byte of the trial's first record.
    cached: f32,
}

impl Stores {
    /// Has `write` write a record of `len` bytes, and tells it whether to bypass the cache.
    #[inline]
    pub(crate) fn write(&mut self, len: usize, write: impl FnOnce(bool)) {
        let turn = self.count;
        let period = if self.votes.abs() < CONVICTION { PERIOD_IN_DOUBT } else { PERIOD };
        self.count = (turn + 1) % period;
        match turn {
            0 => self.cached = time(|| write(false)) / len as f32,
            1 => self.vote(time(|| write(true)) / len as f32),
            _ => write(self.votes > 0),
        }
    }

    fn vote(&mut self, bypassing: f32) {
        let vote = if bypassing * MARGIN < self.cached { 1 } else { -1 };
        self.votes = (self.votes + vote).clamp(-CONVICTION, CONVICTION);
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
