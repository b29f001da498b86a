//! Descriptors that a forked child does not keep open, as Linux has no `O_CLOFORK`.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use crate::Process;

/// A bit for each descriptor below Linux's default ceiling. Its pages cost nothing until they are used,
/// and it needs no lock, which a fork could copy while held.
static MARKS: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
/// How many of the words have ever had a mark.
static EXTENT: AtomicUsize = AtomicUsize::new(0);

/// A descriptor that a forked child does not keep open, if its number is below 2^20.
///
/// In the child it becomes a duplicate of an unconnected socket. Closing it would free a number that
/// the child's copy of this value still owns.
#[derive(Debug)]
pub struct CloseOnFork(OwnedFd, Process);

impl CloseOnFork {
    /// Keeps `fd` from every child that is forked from now on.
    pub fn new(fd: OwnedFd) -> Self {
        let this = Self(fd, Process::current());
        let (index, bit) = this.position();
        if let Some(word) = MARKS.get(index) {
            EXTENT.fetch_max(index + 1, SeqCst);
            word.fetch_or(bit, SeqCst);
        }
        this
    }

    fn position(&self) -> (usize, u64) {
        let number = self.0.as_raw_fd() as usize;
        (number / 64, 1 << (number % 64))
    }
}

impl AsFd for CloseOnFork {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for CloseOnFork {
    fn drop(&mut self) {
        let (index, bit) = self.position();
        if let Some(word) = MARKS.get(index).filter(|_| self.1.is_current()) {
            word.fetch_and(!bit, SeqCst);
        }
    }
}

/// Runs in the fork handler, so it makes only async-signal-safe calls.
pub(crate) fn replace_all() {
    // The marks are cleared, because a child may close all descriptors and reuse their numbers.
    let words = MARKS[..EXTENT.swap(0, SeqCst)].iter().map(|word| word.swap(0, SeqCst));
    let mut numbers = (0..).step_by(64).zip(words).flat_map(|(first, word)| {
        (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| first + bit)
    });
    let Some(first) = numbers.next() else { return };
    // SAFETY: a `CloseOnFork` owns each descriptor, and each is open again afterwards. The child has one
    // thread, so the first number stays free meanwhile, and there is room for the new socket.
    unsafe {
        libc::close(first);
        let nowhere = libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0);
        // If even that is denied, any descriptor will do to hold the numbers.
        let nowhere = if nowhere < 0 { libc::eventfd(0, libc::EFD_CLOEXEC) } else { nowhere };
        if nowhere != first {
            libc::dup3(nowhere, first, libc::O_CLOEXEC);
            libc::close(nowhere);
        }
        for number in numbers {
            libc::dup3(first, number, libc::O_CLOEXEC);
        }
    }
}
