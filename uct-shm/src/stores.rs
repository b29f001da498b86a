//! The choice between cached and non-temporal stores for long records.
//!
//! Between cores that share a cache, cached stores are twice as fast as non-temporal ones. Between
//! others it is the reverse, since each line must first be fetched from the reader. The kernel's
//! cache topology cannot tell which it is: processes move, and a hypervisor hides it. So each link
//! times one record of either kind now and then.

use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

/// Shorter records always go through the cache.
pub(crate) const LONG: usize = 2 << 10;
/// How many long records pass between trials once the choice is settled. Until then, each lap has one.
const TRIAL_INTERVAL: u16 = 512;
/// The lead in trials at which the choice is settled. An interrupt can spoil any one trial.
const MAX_VOTES: i8 = 2;
/// Bypassing must be this much faster for the writer, because its reader then has to go to memory.
const MARGIN: f32 = 1.5;

/// One link's choice.
#[derive(Debug)]
pub(crate) struct StorePolicy {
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
    /// The cached write took this many seconds a byte. The next record bypasses the cache.
    Timed(f32),
}

impl StorePolicy {
    pub(crate) fn new() -> Self {
        Self { trial: Trial::Due(0), lap: 0, votes: 0 }
    }

    /// Calls `write` for a record of `len` bytes in the ring's `lap`, with true to bypass the
    /// cache.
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
        self.votes = (self.votes + vote).clamp(-MAX_VOTES, MAX_VOTES);
        self.trial =
            if self.votes.abs() < MAX_VOTES { Trial::Primed } else { Trial::Due(TRIAL_INTERVAL) };
    }
}

fn time(write: impl FnOnce()) -> f32 {
    // The fences exclude earlier stores from the time, and include all of the record's.
    fence(Ordering::SeqCst);
    let start = Instant::now();
    write();
    fence(Ordering::SeqCst);
    start.elapsed().as_secs_f32()
}

#[cfg(test)]
mod tests;
