//! How long an acknowledgement takes.

use std::time::Duration;

/// A peer that computes answers within two milliseconds, and times are known only to within one.
const LEAST: Duration = Duration::from_millis(3);
const UNMEASURED: Duration = Duration::from_millis(20);

/// The estimator of RFC 6298, in microseconds.
#[derive(Debug, Default)]
pub(super) struct RoundTrip {
    /// Zero until the first sample.
    smoothed: u32,
    deviation: u32,
}

impl RoundTrip {
    pub(super) fn sample(&mut self, time: Duration) {
        let sample = time.as_micros().clamp(1, 1_000_000) as u32;
        if self.smoothed == 0 {
            (self.smoothed, self.deviation) = (sample, sample / 2);
        }
        self.deviation = (3 * self.deviation + self.smoothed.abs_diff(sample)) / 4;
        self.smoothed = (7 * self.smoothed + sample) / 8;
    }

    /// How long to wait before a packet is sent again.
    pub(super) fn timeout(&self) -> Duration {
        match self.smoothed {
            0 => UNMEASURED,
            smoothed => LEAST.max(Duration::from_micros((smoothed + 4 * self.deviation).into())),
        }
    }
}
