//! Whether the peer's cache is nearer than memory.
//!
//! Between cores that share no cache, a writer spends most of its time winning lines back from the reader, and
//! going through memory is twice as fast. Between others it is half as fast. The kernel's cache topology cannot
//! tell which it is: processes move, and a hypervisor hides it. So at each tick the reader times the load of one
//! line that its peer has just written.

use std::ops::Range;

use uct_api::Slot;

#[cfg_attr(target_arch = "x86_64", path = "distance/x86_64.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "distance/portable.rs")]
#[allow(unsafe_code)]
mod processor;

pub(crate) use self::processor::{Eviction, sample};

/// To a far reader, payloads of this length and more are written past the cache. For shorter ones, the fence
/// that this takes costs too much.
pub(crate) const BYPASS_FROM: usize = 4 << 10;
/// At these lengths, overwriting its lines has the best rate.
pub(crate) const OVERWRITTEN: Range<usize> = 2560..8 << 10;
/// It evicts shorter ones, so that the writer finds their lines in memory.
pub(crate) const EVICTED: Range<usize> = 192..OVERWRITTEN.start;
/// The longest answer whose lines are prefetched, for a far reader and for a near one. Longer ones are written with
/// `rep movsb`, which takes lines over faster than any prefetch.
pub(crate) const FAR_PREFETCHED: usize = 2 << 10;
pub(crate) const NEAR_PREFETCHED: usize = 4352;
/// An interrupt can spoil any one sample, so it takes this many in a row to change the verdict.
const IN_A_ROW: u8 = 3;
/// A line that was prefetched long ago looks near, so it takes more to overturn the verdict that the peer is far.
const NEAR_IN_A_ROW: u8 = 10;
/// A line in our own cache was most likely prefetched. Only so many in a row show a peer on our own core.
const HITS_IN_A_ROW: u8 = 200;

/// Chooses how a payload of `len` bytes is written to a far reader. An answer is the first send since an arrival.
#[inline(always)]
pub(crate) fn choose_stores(slot: &mut Slot<'_>, len: usize, is_answer: bool) {
    let overwrites = is_answer || OVERWRITTEN.contains(&len);
    if !(overwrites && slot.overwrite_lines()) && len >= BYPASS_FROM {
        slot.bypass_cache();
    }
}

/// How far the peer's cache is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Distance {
    #[default]
    Unknown,
    Near,
    Far,
}

/// Where one load has found its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) enum Sample {
    OwnCache,
    Near,
    Far,
}

/// Turns samples into a [`Distance`].
#[derive(Debug, Default)]
pub(crate) struct Gauge {
    pub(crate) distance: Distance,
    /// The latest samples that agree, and their number.
    run: (Distance, u8),
    hits: u8,
    /// What the last sample read. A word that the peer has not written since is in our own cache.
    value: u32,
}

impl Gauge {
    /// Takes a [`sample`], and says whether the distance has changed.
    pub(crate) fn add(&mut self, (value, sample): (u32, Sample)) -> bool {
        if std::mem::replace(&mut self.value, value) == value {
            return false;
        }
        self.hits = if sample == Sample::OwnCache { self.hits.saturating_add(1) } else { 0 };
        let sample = match sample {
            Sample::OwnCache if self.hits < HITS_IN_A_ROW => return false,
            Sample::OwnCache | Sample::Near => Distance::Near,
            Sample::Far => Distance::Far,
        };
        self.run = (sample, if self.run.0 == sample { self.run.1.saturating_add(1) } else { 1 });
        let needed = if self.distance == Distance::Far { NEAR_IN_A_ROW } else { IN_A_ROW };
        self.run.1 >= needed && std::mem::replace(&mut self.distance, sample) != sample
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_distance_follows_runs_of_samples_and_no_stray_ones() {
        let (mut gauge, mut value) = (Gauge::default(), 0);
        // Near, far, a hit in our own cache, or a word that is unchanged.
        let mut after = |samples: &str| {
            let changes = samples.chars().filter(|&sample| {
                value += u32::from(sample != '=');
                let sample = match sample {
                    'f' => Sample::Far,
                    'h' => Sample::OwnCache,
                    _ => Sample::Near,
                };
                gauge.add((value, sample))
            });
            let changes = changes.count();
            (gauge.distance, changes)
        };
        assert_eq!(after("nnff"), (Distance::Unknown, 0));
        assert_eq!(after("nnnnfnffn"), (Distance::Near, 1));
        assert_eq!(after(&"f".repeat(300)), (Distance::Far, 1));
        assert_eq!(after("===="), (Distance::Far, 0));
        assert_eq!(after("nnnnnnnnn"), (Distance::Far, 0));
        assert_eq!(after("n"), (Distance::Near, 1));
        assert_eq!(after("fhhhhfhhhhfhhhh"), (Distance::Far, 1));
        assert_eq!(after(&"h".repeat(300)), (Distance::Near, 1));
    }
}
