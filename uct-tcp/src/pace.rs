//! How often a poll asks epoll.
//!
//! Asking costs as much as several messages over shared memory, whose polls share the worker's
//! loop. So the gap between two asks widens for as long as they find nothing.

/// The widest gap, in polls, while each poll reads one connection anyway.
const HOT_GAP: u32 = 16;
/// The widest gap while there is no traffic.
const COLD_GAP: u32 = 512;

/// Where messages have come and gone lately.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traffic {
    Nowhere,
    /// On one connection, which each poll reads.
    Focused,
    /// The next message may come on any connection, so each poll asks.
    Scattered,
}

#[derive(Debug, Default)]
pub(crate) struct Pace {
    gap: u32,
    skipped: u32,
}

impl Pace {
    /// Whether this poll should ask.
    #[inline]
    pub(crate) fn is_due(&mut self, traffic: Traffic) -> bool {
        self.skipped += 1;
        match traffic {
            Traffic::Nowhere => self.skipped > self.gap,
            Traffic::Focused => self.skipped > self.gap.min(HOT_GAP),
            Traffic::Scattered => true,
        }
    }

    /// Epoll was asked, and did or did not have events.
    pub(crate) fn asked(&mut self, found: bool) {
        self.gap = if found { 0 } else { COLD_GAP.min(self.gap + self.gap / 4 + 1) };
        self.skipped = 0;
    }

    /// Makes the next poll ask.
    pub(crate) fn hurry(&mut self) {
        self.skipped = COLD_GAP;
    }
}
