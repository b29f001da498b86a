//! A lane's share of the bulk data.
//!
//! The speed that a device states says little about a path. So while all lanes have data in flight, each counts
//! what the peer acknowledges. Those counts are as the lanes' real speeds, and take no clock.

use std::collections::VecDeque;
use std::ops::Range;
/// Once the lanes' weights come to this many bytes they are halved, so that they follow a change.
pub(super) const MEMORY: u64 = 16 << 20;

#[derive(Debug, Default)]
pub(super) struct Share {
    pub(super) weight: u64,
    /// The positions that are not acknowledged, in rising order, and their number.
    ranges: VecDeque<Range<u64>>,
    pub(super) in_flight: u64,
    was_used: bool,
}

impl Share {
    /// A stated speed counts for so little that the first long message corrects it.
    pub(super) fn new(bandwidth: u64) -> Self {
        Self { weight: (bandwidth >> 16).clamp(1, MEMORY / 16), ..Self::default() }
    }

    /// In proportion to the time in which the lane would deliver `len` more bytes.
    pub(super) fn finish(&self, len: usize) -> u64 {
        ((self.in_flight + len as u64) << 24) / self.weight
    }

    pub(super) fn add(&mut self, range: Range<u64>) {
        self.in_flight += range.end - range.start;
        self.was_used = true;
        match self.ranges.back_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.ranges.push_back(range),
        }
    }

    /// The peer has all that this lane has carried before `position`. Returns how many bytes that is news for.
    pub(super) fn acknowledge(&mut self, position: u64) -> u64 {
        let before = self.in_flight;
        while let Some(range) = self.ranges.front_mut().filter(|range| range.start < position) {
            self.in_flight -= range.end.min(position) - range.start;
            range.start = position;
            if range.is_empty() {
                self.ranges.pop_front();
            }
        }
        before - self.in_flight
    }

    /// A lane that gets nothing is not measured either. So it gains with each bulk send that passes it by: a half
    /// for 4 MiB.
    pub(super) fn on_bulk(&mut self, len: usize) {
        if !std::mem::take(&mut self.was_used) {
            self.weight += self.weight * (len as u64).min(MEMORY / 2) / (MEMORY / 2) + 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lane_that_is_passed_by_catches_up_by_the_bytes_that_it_has_missed() {
        let weight_after = |len| {
            let mut share = Share::new(1_250_000_000);
            (0..12).for_each(|_| share.on_bulk(len));
            share.weight
        };
        assert!(weight_after(4 << 20) > MEMORY / 8);
        assert!(weight_after(256 << 10) < MEMORY / 512);
    }
}
