//! Sockets that a forked child does not keep open.
//!
//! A connection lasts for as long as any process has its socket. A child that outlived its parent
//! would hide the parent's death from every peer for good, since the kernel goes on answering
//! keepalives, and would keep its ports. So in a child, each such descriptor is made a duplicate of a
//! socket that leads nowhere. Closing it would free a number that the child's copy of us still owns.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};

/// A bit for each descriptor below Linux's default ceiling. Its pages cost nothing until they are used,
/// and it needs no lock, which a fork could copy while held.
static MARKS: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
/// How many of the words have ever had a mark.
static EXTENT: AtomicUsize = AtomicUsize::new(0);
static HANDLER_INSTALLED: AtomicBool = AtomicBool::new(false);

/// Keeps `socket` from children until it is [unmarked](unmark), which must come before it is closed.
pub(super) fn mark(socket: impl AsFd) {
    if !HANDLER_INSTALLED.load(SeqCst) {
        // SAFETY: the handler makes only async-signal-safe calls. A second one does no harm.
        let code = unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        HANDLER_INSTALLED.fetch_or(code == 0, SeqCst);
    }
    let (index, bit) = position(socket);
    if let Some(word) = MARKS.get(index) {
        EXTENT.fetch_max(index + 1, SeqCst);
        word.fetch_or(bit, SeqCst);
    }
}

pub(super) fn unmark(socket: impl AsFd) {
    let (index, bit) = position(socket);
    if let Some(word) = MARKS.get(index) {
        word.fetch_and(!bit, SeqCst);
    }
}

fn position(socket: impl AsFd) -> (usize, u64) {
    let number = socket.as_fd().as_raw_fd() as usize;
    (number / 64, 1 << (number % 64))
}

extern "C" fn in_child() {
    // The marks are cleared, because a child may close all descriptors and reuse their numbers.
    let words = MARKS[..EXTENT.swap(0, SeqCst)].iter().map(|word| word.swap(0, SeqCst));
    let mut numbers = (0..).step_by(64).zip(words).flat_map(|(first, word)| {
        (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| first + bit)
    });
    let Some(first) = numbers.next() else { return };
    // SAFETY: marked descriptors are our sockets, and each is open again afterwards. The child has one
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
        numbers.for_each(|number| _ = libc::dup3(first, number, libc::O_CLOEXEC));
    }
}
