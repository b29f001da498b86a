//! An asymmetric memory fence, over `membarrier(2)`.
//!
//! Two threads that each store a flag and then load the other's need a full fence in between, or
//! both may miss. When one side runs far more often, it can use [`light`], which costs nothing, if
//! the other uses [`heavy`], which interrupts every running thread and makes it fence. The pair
//! then acts as two `SeqCst` fences.
//!
//! The light side may rely on this only while [`is_ready`], and needs a real fence or a lock
//! otherwise. The heavy side must cope with being denied, which a seccomp filter can do at any time.
//!
//! ```
//! use std::sync::atomic::{Ordering, fence};
//! use ucs_async::barrier;
//!
//! barrier::prepare();
//! if barrier::is_ready() { barrier::light() } else { fence(Ordering::SeqCst) }
//! ```

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering, compiler_fence};

use rustix::thread::{MembarrierCommand, membarrier};

const UNREGISTERED: u8 = 0;
const READY: u8 = 1;
const DENIED: u8 = 2;

/// Only ever rises, so a late registration cannot undo a denial.
static STATUS: AtomicU8 = AtomicU8::new(UNREGISTERED);

/// Registers the process for both heavy barriers. Calls after the first do nothing.
///
/// In a process with several threads the kernel waits 10 ms or more for an RCU grace period. There
/// a short-lived thread does the waiting, and [`is_ready`] turns true some time after this returns.
pub fn prepare() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if STARTED.swap(true, Ordering::Relaxed) {
        return;
    }
    if is_single_threaded() {
        register();
    } else if crate::thread::spawn("ucx-barrier", register).is_err() {
        // Out of threads for now: let a later call try again.
        STARTED.store(false, Ordering::Relaxed);
    }
}

/// Whether heavy barriers reach this process. False until [`prepare`] has taken effect, and false
/// for good once any call has been denied.
#[inline]
pub fn is_ready() -> bool {
    // Acquires the release in `register`.
    STATUS.load(Ordering::Acquire) == READY
}

/// The frequent side of the fence. It restrains the compiler and emits no instruction.
#[inline(always)]
pub fn light() {
    compiler_fence(Ordering::SeqCst);
}

/// The rare side of the fence, against every thread of this process.
///
/// Returns false, having ordered nothing, if it was denied or the process is not ready.
#[must_use]
pub fn heavy() -> bool {
    // The kernel refuses an unregistered process, which must not be mistaken for a denial.
    is_ready() && issue(MembarrierCommand::PrivateExpedited)
}

/// The rare side of the fence, against every thread of every process that [`is_ready`]. The caller
/// need not be ready itself.
///
/// Returns false, having ordered nothing, if it was denied.
#[must_use]
pub fn heavy_global() -> bool {
    issue(MembarrierCommand::GlobalExpedited)
}

fn register() {
    if issue(MembarrierCommand::RegisterPrivateExpedited)
        && issue(MembarrierCommand::RegisterGlobalExpedited)
    {
        STATUS.fetch_max(READY, Ordering::Release);
    }
}

fn issue(command: MembarrierCommand) -> bool {
    let allowed = membarrier(command).is_ok();
    if !allowed {
        STATUS.store(DENIED, Ordering::SeqCst);
    }
    allowed
}

/// A directory has two links, and one for each subdirectory. Without `/proc`, assume the worst.
fn is_single_threaded() -> bool {
    rustix::fs::stat("/proc/self/task").is_ok_and(|tasks| tasks.st_nlink == 3)
}
