//! How a cache learns that memory has gone, and what it says when it cannot.

use std::io;

/// How a cache learns that an address no longer means the pages that were registered.
///
/// [`Cache::invalidate`](crate::Cache::invalidate) works in every mode. In none may memory be
/// looked up while another thread is freeing or discarding those same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Invalidation {
    /// The owner promises that it invalidates memory before freeing it. The cache has no thread,
    /// clock or randomness, and does not hear [`report_unmap`](crate::report_unmap).
    Explicit,
    /// The host promises that it calls [`report_unmap`](crate::report_unmap) whenever pages leave
    /// the process, before their addresses can be used again.
    Host,
    /// The kernel reports `munmap`, `mmap` over a mapping, `mremap`, `brk` and `madvise`, however
    /// they are called. The host's reports count too. Only private anonymous memory is cached, and
    /// every lookup makes one system call. The kernel does not report `shmat` with `SHM_REMAP`, or
    /// `MADV_GUARD_INSTALL`: whoever uses those on cached memory must invalidate it.
    ///
    /// The first such cache tests userfaultfd and starts one thread for the life of the process.
    /// If that fails, the cache works without caching, and
    /// [`Cache::why_uncached`](crate::Cache::why_uncached) says why.
    Userfaultfd,
    /// Nobody tells the cache, so it caches nothing: every lookup registers.
    None,
}

/// Why a region is not cached, and so is deregistered with its last guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Uncached {
    /// It came from [`Cache::register_exact`](crate::Cache::register_exact).
    #[error("an exact registration was asked for")]
    Exact,
    /// The mode is [`Invalidation::None`].
    #[error("the cache has no way to learn of unmapped memory")]
    NoInvalidation,
    /// The region alone would break the limit on bytes, or the limit on regions is zero.
    #[error("the region does not fit the cache's limits")]
    OverLimit,
    /// The system refused a userfaultfd, as the seccomp filters of containers often do.
    #[error("cannot open a userfaultfd: {}", os(*errno))]
    UserfaultfdDenied {
        /// The system's error number.
        errno: i32,
    },
    /// The monitor could not set up its self-test or start its thread.
    #[error("cannot start the userfaultfd monitor, which needs /proc and a thread: {}", os(*errno))]
    MonitorNotStarted {
        /// The system's error number.
        errno: i32,
    },
    /// The kernel's userfaultfd has no write-protect mode, which is how ranges are watched.
    #[error(
        "userfaultfd has no write-protect mode here, as on ppc64le, and on aarch64 before Linux 6.10"
    )]
    NoWriteProtection,
    /// The kernel missed an event in the self-test, or hid that one was outstanding.
    #[error("userfaultfd failed its self-test; Linux 5.15 or later is needed")]
    SelfTestFailed,
    /// The monitor's descriptor stopped working.
    #[error("the userfaultfd monitor has stopped: its descriptor was closed, or its use is denied")]
    MonitorLost,
    /// Part of the range is shared, backed by a file, or not mapped. Such pages can be replaced
    /// with no event in this process.
    #[error("the range is not all private anonymous memory")]
    NotPrivateAnonymous,
    /// The kernel would not describe or watch the range. `EBUSY` means that another userfaultfd
    /// has it.
    #[error("cannot watch the range with userfaultfd: {}", os(*errno))]
    Unwatchable {
        /// The system's error number.
        errno: i32,
    },
    /// Other threads' unmaps were outstanding for as long as the lookup waited.
    #[error("other threads kept unmapping memory during the lookup")]
    Unsettled,
}

fn os(errno: i32) -> io::Error {
    io::Error::from_raw_os_error(errno)
}
