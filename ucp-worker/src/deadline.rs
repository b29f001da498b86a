//! How long to wait.

use std::time::{Duration, Instant};

/// When to give up. Wherever one is asked for, a [`Duration`] or an [`Instant`] will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline(When);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum When {
    Never,
    /// Resolved only once waiting begins, so a call that need not wait reads no clock.
    After(Duration),
    At(Instant),
}

impl Deadline {
    /// Wait for as long as it takes. A peer's death still ends the wait.
    pub const NEVER: Self = Self(When::Never);

    pub(crate) fn resolve(self, now: Instant) -> Option<Instant> {
        match self.0 {
            When::Never => None,
            When::After(time) => now.checked_add(time),
            When::At(instant) => Some(instant),
        }
    }
}

impl From<Duration> for Deadline {
    #[inline]
    fn from(time: Duration) -> Self {
        Self(When::After(time))
    }
}

impl From<Instant> for Deadline {
    #[inline]
    fn from(instant: Instant) -> Self {
        Self(When::At(instant))
    }
}

impl<T: Into<Deadline>> From<Option<T>> for Deadline {
    #[inline]
    fn from(deadline: Option<T>) -> Self {
        deadline.map_or(Self::NEVER, Into::into)
    }
}
