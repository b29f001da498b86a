//! How often a poll calls `epoll_wait`.
//!
//! The call costs as much as several messages over shared memory, whose polls share the worker's
//! loop. So the gap between two calls widens for as long as they find nothing.

/// The widest gap, in polls, while each poll reads one connection anyway.
const HOT_GAP: u32 = 16;
/// The widest gap while there is no traffic.
const COLD_GAP: u32 = 512;

/// Where messages have come and gone lately.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traffic {
    Idle,
    /// On one connection, which each poll reads.
    Single,
    /// The next message may come on any connection, so each poll calls epoll.
    Mixed,
}

#[derive(Debug, Default)]
pub(crate) struct EpollBackoff {
    gap: u32,
    skipped: u32,
}

impl EpollBackoff {
    /// Whether this poll should call epoll.
    #[inline]
    pub(crate) fn is_due(&mut self, traffic: Traffic) -> bool {
        self.skipped += 1;
        match traffic {
            Traffic::Idle => self.skipped > self.gap,
            Traffic::Single => self.skipped > self.gap.min(HOT_GAP),
            Traffic::Mixed => true,
        }
    }

    /// Records whether a call of epoll had events.
    pub(crate) fn record(&mut self, found: bool) {
        self.gap = if found { 0 } else { COLD_GAP.min(self.gap + self.gap / 4 + 1) };
        self.skipped = 0;
    }

    /// Makes the next poll call epoll.
    pub(crate) fn force(&mut self) {
        self.skipped = COLD_GAP;
    }
}
