//! How often a poll asks epoll.
//!
//! Asking costs as much as several messages over shared memory, whose polls share the worker's
//! loop. So the gap between two asks widens for as long as they find nothing.

/// The widest gap, in polls, while there is traffic and each poll makes a system call anyway.
const HOT_GAP: u32 = 16;
/// The widest gap otherwise.
const COLD_GAP: u32 = 512;

#[derive(Debug, Default)]
pub(crate) struct Pace {
    gap: u32,
    skipped: u32,
}

impl Pace {
    /// Whether this poll should ask.
    #[inline]
    pub(crate) fn is_due(&mut self, hot: bool) -> bool {
        self.skipped += 1;
        self.skipped > if hot { self.gap.min(HOT_GAP) } else { self.gap }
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
