use std::time::Duration;

use super::*;

/// The records in a lap of the ring.
const LAP: usize = 8;

/// A ring that remembers how each record was last written.
struct Ring {
    stores: StorePolicy,
    written: usize,
    bypassed: [bool; LAP],
}

impl Ring {
    fn new() -> Self {
        Self { stores: StorePolicy::new(), written: 0, bypassed: [false; LAP] }
    }

    /// Writes until `bypass` is the settled choice. `millis` is a record's time, given whether it bypasses the
    /// cache, and whether the one before it in the same place did.
    fn converge(&mut self, bypass: bool, millis: impl Fn(bool, bool) -> u64) {
        let limit = self.written + 100 * usize::from(TRIAL_INTERVAL);
        while self.stores.votes != if bypass { MAX_VOTES } else { -MAX_VOTES } {
            assert!(self.written < limit, "the votes stand at {}", self.stores.votes);
            self.write(&millis);
        }
        assert_eq!(self.write(&millis), bypass);
    }

    fn write(&mut self, millis: impl Fn(bool, bool) -> u64) -> bool {
        let (lap, last) = (self.written / LAP, &mut self.bypassed[self.written % LAP]);
        let may_be_timed = !matches!(self.stores.trial, Trial::Due(_));
        self.written += 1;
        self.stores.write(lap as u64, LONG, |bypass| {
            let before = std::mem::replace(last, bypass);
            if may_be_timed {
                std::thread::sleep(Duration::from_millis(millis(bypass, before)));
            }
        });
        *last
    }
}

#[test]
fn the_choice_follows_the_faster_way() {
    let mut ring = Ring::new();
    for faster in [true, false, true] {
        ring.converge(faster, |bypass, _| u64::from(bypass != faster));
    }
}

#[test]
fn lines_that_were_bypassed_do_not_count_against_the_cache() {
    let mut ring = Ring::new();
    ring.converge(true, |bypass, _| u64::from(!bypass));
    ring.converge(false, |bypass, before| if bypass { 1 } else { 10 * u64::from(before) });
}
