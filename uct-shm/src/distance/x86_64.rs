//! Timing one load, and evicting lines.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, __cpuid_count, _mm_clflush, _mm_lfence, _mm_mfence, _rdtsc};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use super::Sample;
use crate::ring::LINE;

/// The cycles from which a load has come from another core, and from which it counts as far: nearly as many as a
/// quick load from memory takes.
static LIMITS: LazyLock<(u64, u64)> = LazyLock::new(|| {
    // In the middle of its array, so that nothing else is on its line.
    let words = [const { AtomicU32::new(0) }; 64];
    let word = std::hint::black_box(&words[32]);
    let mut hits = [(); 32].map(|()| cycles_to_load(word));
    let mut misses = [(); 32].map(|()| {
        // SAFETY: the line is ours, and every x86-64 processor has the instruction.
        unsafe { _mm_clflush(word.as_ptr().cast()) };
        cycles_to_load(word)
    });
    // Not the quickest miss, which a prefetch may have served. Most are slowed by other traffic.
    (*hits.select_nth_unstable(24).1 * 5 / 4, *misses.select_nth_unstable(3).1 * 7 / 8)
});

/// Evicting was found to pay on AMD's processors. Their `clflushopt` does not wait for other lines.
static CAN_EVICT: LazyLock<bool> = LazyLock::new(|| {
    const CLFLUSHOPT: u32 = 1 << 23;
    #[allow(unused_unsafe, reason = "newer compilers know that it is safe")]
    // SAFETY: every x86-64 processor has the instruction.
    let (vendor, features) = unsafe { (__cpuid(0), __cpuid_count(7, 0)) };
    vendor.ebx.to_le_bytes() == *b"Auth" && vendor.eax >= 7 && features.ebx & CLFLUSHOPT != 0
});

fn cycles_to_load(word: &AtomicU32) -> u64 {
    // SAFETY: every x86-64 processor has these instructions.
    unsafe {
        _mm_mfence();
        let start = _rdtsc();
        _mm_lfence();
        std::hint::black_box(word.load(Ordering::Relaxed));
        _mm_lfence();
        _rdtsc().saturating_sub(start)
    }
}

/// Loads a word. Gives its value, and where its line was.
pub(crate) fn sample(word: &AtomicU32) -> (u32, Sample) {
    let (cycles, (near, far)) = (cycles_to_load(word), *LIMITS);
    let distance = match cycles {
        _ if cycles > far => Sample::Far,
        _ if cycles > near => Sample::Near,
        _ => Sample::OwnCache,
    };
    (word.load(Ordering::Relaxed), distance)
}

/// Proof that the processor can evict lines.
#[derive(Debug)]
pub(crate) struct Eviction(());

impl Eviction {
    pub(crate) fn detect() -> Option<Self> {
        CAN_EVICT.then_some(Self(()))
    }

    /// Starts to move the lines of `len` bytes from all caches to memory.
    ///
    /// # Safety
    /// The bytes must be mapped.
    #[inline(never)]
    pub(crate) unsafe fn evict(&self, start: *const u8, len: usize) {
        for line in (start.addr()..start.addr() + len).step_by(LINE) {
            // SAFETY: the caller's promise, and the processor has the instruction. It changes no byte.
            unsafe { asm!("clflushopt [{}]", in(reg) line, options(nostack, preserves_flags)) };
        }
    }
}
