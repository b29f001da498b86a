//! Threads that the host process does not notice.

use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};
use std::{io, ptr};

/// Enough for an engine's progress call, and for a panic to print its backtrace.
const STACK_SIZE: usize = 256 << 10;

/// Starts a thread with a small stack and every signal blocked.
///
/// The mask is inherited from the caller: a thread that set its own could take a signal first.
pub(crate) fn spawn(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let _blocked = BlockedSignals::new()?;
    Builder::new().name(name.into()).stack_size(STACK_SIZE).spawn(body)
}

/// Holds the calling thread's former mask, and restores it on drop.
///
/// This goes through libc, which must keep a few signals for itself: `setuid` waits until every
/// thread has handled one.
struct BlockedSignals(libc::sigset_t);

impl BlockedSignals {
    fn new() -> io::Result<Self> {
        let mut all = MaybeUninit::<libc::sigset_t>::zeroed();
        let mut former = MaybeUninit::<libc::sigset_t>::zeroed();
        // SAFETY: both pointers are to live, writable sets.
        let errno = unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), former.as_mut_ptr())
        };
        if errno != 0 {
            return Err(io::Error::from_raw_os_error(errno));
        }
        // SAFETY: a set is plain integers, and the part that the kernel did not write was zeroed.
        Ok(Self(unsafe { former.assume_init() }))
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set is initialised, and the old mask may be null.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}
