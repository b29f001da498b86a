//! A deadline that a poller can wait for, over `timerfd_create(2)`.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

/// The kernel takes a zero delay to mean "disarm".
const SHORTEST: Duration = Duration::from_nanos(1);
/// 68 years, which fits every `time_t`.
const LONGEST: Duration = Duration::from_secs(i32::MAX as u64);

/// An fd that becomes readable after a delay on the system's monotonic clock, and stays so until it
/// is set again.
#[derive(Debug)]
pub struct Alarm(OwnedFd);

impl Alarm {
    /// A disarmed alarm.
    ///
    /// # Errors
    /// If the kernel refuses, as at the limit on descriptors.
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        Ok(Self(timerfd_create(TimerfdClockId::Monotonic, flags)?))
    }

    /// Clears readiness, and fires once when `after` has passed. Zero fires at once; `None` disarms.
    pub fn set(&self, after: Option<Duration>) {
        let delay = after.map_or(Duration::ZERO, |after| after.clamp(SHORTEST, LONGEST));
        let setting = Itimerspec {
            it_interval: Timespec { tv_sec: 0, tv_nsec: 0 },
            it_value: Timespec { tv_sec: delay.as_secs() as _, tv_nsec: delay.subsec_nanos() as _ },
        };
        // It fails only for a bad fd or a time out of range, and neither can occur here.
        let _ = timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &setting);
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
