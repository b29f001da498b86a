//! Time, in eight bytes, because every link keeps some.

use std::ops::{Add, Sub};
use std::time::Duration;

use uct_api::PATIENCE;

use crate::link::Link;
use crate::ops::Iface;
use crate::verbs::Verbs;

/// A moment, as the nanoseconds since a transport was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(u64);

impl Time {
    /// When the transport was opened.
    pub const START: Self = Self(0);
    /// Later than any other moment.
    pub const NEVER: Self = Self(u64::MAX);

    /// The nanoseconds since the [start](Self::START).
    #[inline]
    pub fn as_nanos(self) -> u64 {
        self.0
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0.saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    /// Zero if `earlier` is later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// How long a peer may leave us without an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeout(Option<Duration>);

impl Timeout {
    /// Three quarters of the keepalive time: a ping starts within the first quarter.
    pub fn of_keepalive(keepalive: Option<Duration>) -> Self {
        Self(keepalive.map(|time| time / 4 * 3))
    }

    /// The same for one link, which may be [patient](uct_api::Transport::be_patient).
    pub fn of_link<V: Verbs, S>(self, link: &Link<V, S>) -> Self {
        Self(self.0.map(|time| if link.is_patient { time.max(PATIENCE) } else { time }))
    }

    /// Whether it is over once tries have waited this long in all.
    ///
    /// Callers add up the waits that they meant, not the time that passed. So a process that was itself
    /// stopped does not blame its peers.
    pub fn is_spent(self, waited: Duration) -> bool {
        self.0.is_some_and(|timeout| waited >= timeout)
    }

    /// The longest wait between two tries: short enough for 16 of them.
    pub fn longest_wait(self) -> Duration {
        const MAX: Duration = Duration::from_secs(1);
        // A timer that is due again at once would never let its tick end.
        const MIN: Duration = Duration::from_micros(100);
        self.0.map_or(MAX, |timeout| (timeout / 16).clamp(MIN, MAX))
    }

    /// The whole time, unless peers are waited for without end.
    pub fn limit(self) -> Option<Duration> {
        self.0
    }
}

/// The waits between the tries of a datagram: 10 ms at first, and doubling up to a limit. Values are
/// ordered by when they are due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Backoff {
    pub(crate) due: Time,
    wait: Duration,
    pub(crate) waited: Duration,
}

impl Backoff {
    /// Starts the first wait.
    pub fn start<V: Verbs>(iface: &Iface<V>) -> Self {
        Self::after(iface, Duration::from_millis(10).min(iface.timeout.longest_wait()))
    }

    /// Starts a first wait of another length.
    pub fn after<V: Verbs>(iface: &Iface<V>, wait: Duration) -> Self {
        Self { due: iface.now + wait, wait, waited: Duration::ZERO }
    }

    /// When the present wait is over.
    pub fn due(self) -> Time {
        self.due
    }

    /// Starts the next wait. It is cut short at random, so that many senders whose datagrams have overrun
    /// one receive queue do not all come back at once.
    pub fn again<V: Verbs>(&mut self, iface: &mut Iface<V>) {
        self.waited += self.wait;
        let full = (self.wait * 2).min(iface.timeout.longest_wait());
        self.wait = full - full / 1024 * u32::from(iface.random() as u8);
        self.due = iface.now + self.wait;
    }
}
