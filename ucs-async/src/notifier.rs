//! A flag that a poller can wait for, over `eventfd(2)`.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{EventfdFlags, eventfd};

/// An fd that is readable from [`notify`](Self::notify) until [`clear`](Self::clear).
///
/// To miss nothing, clear it first and look for the work afterwards.
#[derive(Debug)]
pub struct Notifier(OwnedFd);

impl Notifier {
    /// A notifier that is not yet readable.
    ///
    /// # Errors
    /// If the kernel refuses, as at the limit on descriptors.
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    /// Makes the fd readable. Never blocks.
    pub fn notify(&self) {
        // It fails only if the counter is full, and then the fd is readable already.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Makes the fd unreadable, and returns whether it had been notified. Never blocks.
    pub fn clear(&self) -> bool {
        rustix::io::read(&self.0, &mut [0u8; 8]).is_ok()
    }
}

impl AsFd for Notifier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
