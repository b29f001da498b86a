//! The source of time, real or driven by hand.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// A monotonic clock. Clones of a manual clock share one time.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    manual: Option<Arc<Manual>>,
}

#[derive(Debug)]
struct Manual {
    origin: Instant,
    nanos: AtomicU64,
}

impl Clock {
    /// The system's monotonic clock.
    pub const fn system() -> Self {
        Self { manual: None }
    }

    /// A clock that moves only when it is advanced, for up to 584 years in all.
    pub fn manual() -> Self {
        let manual = Manual { origin: Instant::now(), nanos: AtomicU64::new(0) };
        Self { manual: Some(Arc::new(manual)) }
    }

    /// The present time.
    #[inline]
    pub fn now(&self) -> Instant {
        match &self.manual {
            None => Instant::now(),
            Some(clock) => clock.origin + Duration::from_nanos(clock.nanos.load(Ordering::Acquire)),
        }
    }

    /// Whether this clock came from [`Clock::manual`].
    #[inline]
    pub fn is_manual(&self) -> bool {
        self.manual.is_some()
    }

    /// Moves a manual clock forward. Does nothing to the system clock.
    pub fn advance(&self, by: Duration) {
        if let Some(clock) = &self.manual {
            let add = |now: u64| Some(now.saturating_add(nanos(by)));
            // `add` never declines, so this cannot fail.
            let _ = clock.nanos.fetch_update(Ordering::AcqRel, Ordering::Acquire, add);
        }
    }

    /// Moves a manual clock to `to`, unless that is in its past. Does nothing to the system clock.
    pub fn advance_to(&self, to: Instant) {
        if let Some(clock) = &self.manual {
            let elapsed = to.saturating_duration_since(clock.origin);
            clock.nanos.fetch_max(nanos(elapsed), Ordering::AcqRel);
        }
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests;
