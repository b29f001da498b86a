//! Readiness of many fds, over `epoll(7)`.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;
use std::{fmt, io};

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;

/// What to watch an fd for. Readiness is level-triggered.
///
/// An error or a full hang-up is reported whatever the interest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest(EventFlags);

impl Interest {
    /// Neither direction.
    pub const NONE: Self = Self(EventFlags::empty());
    /// Data to read, or a peer that has shut down its sending side.
    pub const READ: Self = Self(EventFlags::IN.union(EventFlags::RDHUP));
    /// Room to write.
    pub const WRITE: Self = Self(EventFlags::OUT);
    /// Both directions.
    pub const READ_WRITE: Self = Self(Self::READ.0.union(Self::WRITE.0));

    /// Reports one event, and then nothing until [`Poller::modify`].
    #[must_use]
    pub const fn once(self) -> Self {
        Self(self.0.union(EventFlags::ONESHOT))
    }
}

/// The readiness of one fd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The key that the fd was registered with.
    pub key: u64,
    /// A read would not block.
    pub readable: bool,
    /// A write would not block.
    pub writable: bool,
    /// The fd has an error, or its peer hung up or stopped sending. Data may remain to be read.
    pub closed: bool,
}

/// A reusable buffer for [`Poller::wait`].
pub struct Events(Vec<epoll::Event>);

// SAFETY: an `epoll::Event` may hold a pointer in place of its key, and ours only hold integers.
unsafe impl Send for Events {}
// SAFETY: as for `Send`.
unsafe impl Sync for Events {}

impl Events {
    /// Room for `capacity` events from each wait, and at least one.
    pub fn with_capacity(capacity: usize) -> Self {
        Self(Vec::with_capacity(capacity.max(1)))
    }

    /// The events from the last wait.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Event> + '_ {
        const CLOSED: EventFlags = EventFlags::HUP.union(EventFlags::RDHUP).union(EventFlags::ERR);
        self.0.iter().map(|&epoll::Event { flags, data, .. }| Event {
            key: data.u64(),
            readable: flags.contains(EventFlags::IN),
            writable: flags.contains(EventFlags::OUT),
            closed: flags.intersects(CLOSED),
        })
    }

    /// How many events the last wait gave.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether the last wait gave none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// A set of fds to wait on. Its own fd is readable while any of them is ready, so pollers nest.
#[derive(Debug)]
#[doc(alias = "ucs_event_set")]
pub struct Poller(OwnedFd);

impl Poller {
    /// An empty set.
    ///
    /// # Errors
    /// If the kernel refuses, as at the limit on descriptors.
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(CreateFlags::CLOEXEC)?))
    }

    /// Starts watching `fd`. Its events carry `key`.
    ///
    /// # Errors
    /// Those of `epoll_ctl`.
    pub fn add(&self, fd: impl AsFd, key: u64, interest: Interest) -> io::Result<()> {
        Ok(epoll::add(&self.0, fd, EventData::new_u64(key), interest.0)?)
    }

    /// Replaces the key and the interest of a watched fd.
    ///
    /// # Errors
    /// Those of `epoll_ctl`.
    pub fn modify(&self, fd: impl AsFd, key: u64, interest: Interest) -> io::Result<()> {
        Ok(epoll::modify(&self.0, fd, EventData::new_u64(key), interest.0)?)
    }

    /// Stops watching `fd`. Closing it is not enough while a duplicate lives, as after a `fork`.
    ///
    /// # Errors
    /// Those of `epoll_ctl`.
    pub fn remove(&self, fd: impl AsFd) -> io::Result<()> {
        Ok(epoll::delete(&self.0, fd)?)
    }

    /// Waits until an fd is ready or `timeout` passes, and replaces the contents of `events`.
    ///
    /// The timeout rounds up to whole milliseconds and is clamped to about 24 days; `None` waits
    /// for ever. A signal ends the wait with no events. It never allocates.
    ///
    /// # Errors
    /// Those of `epoll_wait`.
    pub fn wait(&self, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        events.0.clear();
        let timeout = timeout.map(whole_milliseconds);
        match epoll::wait(&self.0, spare_capacity(&mut events.0), timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A timeout that fits an `int` of milliseconds. Any other needs `epoll_pwait2`, from Linux 5.11.
fn whole_milliseconds(timeout: Duration) -> Timespec {
    let partial = u64::from(timeout.subsec_nanos().div_ceil(1_000_000));
    let millis = timeout.as_secs().saturating_mul(1000).saturating_add(partial);
    let millis = millis.min(i32::MAX as u64);
    Timespec { tv_sec: (millis / 1000) as _, tv_nsec: (millis % 1000 * 1_000_000) as _ }
}

#[cfg(test)]
mod tests;
