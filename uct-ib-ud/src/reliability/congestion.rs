//! How many packets the path and the receiver's queue are thought to hold.

/// A loss never takes the window below this, so that there are later packets to show the next loss.
const LEAST: u16 = 8;
const INITIAL: u16 = 32;

/// A window that doubles each round trip until the first loss, and then grows by one.
#[derive(Debug)]
pub(super) struct Congestion {
    window: u16,
    threshold: u16,
    /// Packets acknowledged since the window last grew.
    acked: u16,
}

impl Congestion {
    pub(super) fn new() -> Self {
        Self { window: INITIAL, threshold: u16::MAX, acked: 0 }
    }

    #[inline]
    pub(super) fn window(&self) -> usize {
        self.window.into()
    }

    /// `count` packets were acknowledged, of `in_flight`. A window that is not used does not grow.
    pub(super) fn on_acked(&mut self, count: usize, in_flight: usize, limit: u16) {
        if in_flight * 2 < self.window() {
            return;
        }
        self.acked += count as u16;
        let growth =
            if self.window < self.threshold { self.acked } else { self.acked / self.window };
        self.acked = if self.window < self.threshold { 0 } else { self.acked % self.window };
        self.window = (self.window + growth).min(limit.max(LEAST));
    }

    /// A round trip had a loss. The cut is mild, because a fabric also loses packets that it had room for.
    pub(super) fn on_loss(&mut self) {
        self.window = (self.window * 3 / 4).max(LEAST);
        (self.threshold, self.acked) = (self.window, 0);
    }

    /// Nothing has been acknowledged for a while.
    pub(super) fn on_silence(&mut self) {
        self.threshold = self.threshold.min(self.window * 3 / 4).max(LEAST);
        (self.window, self.acked) = (LEAST, 0);
    }
}
