//! Long copies on x86-64.

use std::arch::x86_64::{
    __cpuid, __m128i, __m256i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128, _mm256_loadu_si256,
};
use std::ptr;
use std::sync::LazyLock;

pub(super) const LINE: usize = 64;
/// From about this length on, `memcpy` uses `rep movsb`.
pub(super) const LONG: usize = 2 << 10;

/// On AMD's Zen 3, `rep movsb` is down to half its speed when it reads another core's lines, and to less
/// at some alignments. Its successors have AVX-512 and no such trouble, and its predecessors no `rep movsb`
/// that `memcpy` would use.
pub(super) static LOOP_IS_FASTER: LazyLock<bool> = LazyLock::new(|| {
    #[allow(unused_unsafe, reason = "newer compilers know that it is safe")]
    // SAFETY: every x86-64 processor has the instruction.
    let is_amd = unsafe { __cpuid(0) }.ebx.to_le_bytes() == *b"Auth";
    is_amd && is_x86_feature_detected!("avx2") && !is_x86_feature_detected!("avx512f")
});

/// # Safety
/// As [`ptr::copy_nonoverlapping`].
#[inline(never)]
pub(super) unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise, and the processor has AVX2 if the loop is faster.
    unsafe {
        if len >= LONG && *LOOP_IS_FASTER {
            by_lines(from, to, len, |from, to, lines| store_lines(from, to, lines));
        } else {
            ptr::copy_nonoverlapping(from, to, len);
        }
    }
}

/// Copies with stores that go straight to memory.
///
/// # Safety
/// As [`ptr::copy_nonoverlapping`].
#[inline(never)]
pub(crate) unsafe fn copy_past_cache(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if len >= LONG / 2 {
            by_lines(from, to, len, |from, to, lines| stream_lines(from, to, lines));
        } else {
            ptr::copy_nonoverlapping(from, to, len);
        }
    }
}

/// Has `copy_lines` copy the whole lines of the target, and copies what lies before and behind them.
///
/// # Safety
/// As [`ptr::copy_nonoverlapping`], and `len` is at least a line.
#[inline(always)]
unsafe fn by_lines(
    from: *const u8,
    to: *mut u8,
    len: usize,
    copy_lines: impl FnOnce(*const u8, *mut u8, usize),
) {
    let head = to.addr().wrapping_neg() % LINE;
    let lines = (len - head) / LINE;
    let tail = head + lines * LINE;
    // SAFETY: the three parts make up `len` bytes.
    unsafe {
        ptr::copy_nonoverlapping(from, to, head);
        ptr::copy_nonoverlapping(from.add(tail), to.add(tail), len - tail);
        copy_lines(from.add(head), to.add(head), lines);
    }
}

/// # Safety
/// Both sides must hold so many lines, `to` must start one, and the processor must have AVX2.
#[target_feature(enable = "avx2")]
unsafe fn store_lines(from: *const u8, to: *mut u8, lines: usize) {
    let (from, to) = (from.cast::<__m256i>(), to.cast::<__m256i>());
    for half in 0..2 * lines {
        // SAFETY: the caller's promise. The store is volatile so that the loop does not become `memcpy`.
        unsafe { to.add(half).write_volatile(_mm256_loadu_si256(from.add(half))) };
    }
}

/// # Safety
/// Both sides must hold so many lines, and `to` must start one.
unsafe fn stream_lines(from: *const u8, to: *mut u8, lines: usize) {
    let (from, to) = (from.cast::<__m128i>(), to.cast::<__m128i>());
    // SAFETY: the caller's promise. The fence keeps later stores behind these, as ordinary ones are.
    unsafe {
        for quarter in 0..4 * lines {
            _mm_stream_si128(to.add(quarter), _mm_loadu_si128(from.add(quarter)));
        }
        _mm_sfence();
    }
}
