//! Threads that the host process does not notice.

use crate::Unwatched;
use std::thread::{Builder, JoinHandle};
use std::{io, mem, ptr};

/// Enough for an engine's progress call, and for a panic to print its backtrace.
const STACK_SIZE: usize = 256 << 10;

/// Starts a thread with a small stack and every signal blocked.
///
/// The mask is inherited from the caller: a thread that set its own could take a signal first. It is
/// set through libc, which must keep a few signals for itself: `setuid` waits until every thread has
/// handled one.
pub(crate) fn spawn(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    // SAFETY: a signal set is plain integers, and the pointers are to these two locals.
    let (errno, former) = unsafe {
        let (mut all, mut former) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        (libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut former), former)
    };
    if errno != 0 {
        return Err(io::Error::from_raw_os_error(errno));
    }
    // The first use looks symbols up, which takes the loader's lock. The caller may have that.
    drop(Unwatched::begin(None));
    let body = || {
        let _unwatched = Unwatched::begin(None);
        body();
    };
    let spawned = Builder::new().name(name.into()).stack_size(STACK_SIZE).spawn(body);
    // SAFETY: the set is the one saved above, and the old mask may be null.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &former, ptr::null_mut()) };
    spawned
}
