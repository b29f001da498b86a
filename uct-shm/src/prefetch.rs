//! Prefetching a cache line for writing.

/// The address of a line. It is never dereferenced, so it may be stale.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hint(usize);

impl Hint {
    #[inline]
    pub(crate) fn at(line: *const u8) -> Self {
        Self(line.addr())
    }

    /// Starts to fetch the line in exclusive state, so that a later store hits.
    #[inline]
    pub(crate) fn prefetch(self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults, and processors that lack this one skip it.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) self.0, options(nostack, nomem, preserves_flags));
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch never faults.
        unsafe {
            std::arch::asm!("prfm pstl1keep, [{}]", in(reg) self.0, options(nostack, nomem, preserves_flags));
        }
    }
}
