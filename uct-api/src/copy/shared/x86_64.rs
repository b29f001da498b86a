//! Copies of shared memory on x86-64: the instructions of an ordinary copy, as assembly.
//! Long copies of private memory use them too.

use std::arch::asm;
use std::arch::x86_64::__cpuid;
use std::sync::LazyLock;

use super::opaque_memcpy;

const LINE: usize = 64;
/// What one iteration of the vector loop copies.
pub(super) const BLOCK: usize = 4 * LINE;
/// From about this length on, `memcpy` uses `rep movsb`.
const LONG: usize = 2 << 10;
/// The longest copy whose source and target fit the first-level cache, with room to spare.
const FIRST_LEVEL: usize = 12 << 10;

/// The length up to which a loop of vector moves beats `rep movsb`.
///
/// On AMD's Zen 3, `rep movsb` is down to half its speed when it reads another core's lines, and to less at some
/// alignments. On Zen 5, which has AVX-512, it is only slow to start. Zen 3's predecessors have none that `memcpy` would use.
static LOOP_UP_TO: LazyLock<usize> = LazyLock::new(|| {
    #[allow(unused_unsafe, reason = "newer compilers know that it is safe")]
    // SAFETY: every x86-64 processor has the instruction.
    let is_amd = unsafe { __cpuid(0) }.ebx.to_le_bytes() == *b"Auth";
    match (is_amd && is_x86_feature_detected!("avx2"), is_x86_feature_detected!("avx512f")) {
        (false, _) => 0,
        (true, false) => usize::MAX,
        (true, true) => 4352,
    }
});

/// Copies one register's worth from `$front` bytes after the start, and one from `$back` bytes before
/// the end. `$register` is the template of `{t}` in the right width.
macro_rules! copy_ends {
    (
        $mov:literal, $class:ident, $register:literal,
        $from:expr, $to:expr, $len:expr, $front:literal, $back:literal
    ) => {
        asm!(
            concat!($mov, " ", $register, ", [{from} + ", $front, "]"),
            concat!($mov, " [{to} + ", $front, "], ", $register),
            concat!($mov, " ", $register, ", [{from} + {len} - ", $back, "]"),
            concat!($mov, " [{to} + {len} - ", $back, "], ", $register),
            from = in(reg) $from,
            to = in(reg) $to,
            len = in(reg) $len,
            t = out($class) _,
            options(nostack, preserves_flags),
        )
    };
}

/// Copies with one load and one store.
macro_rules! copy_word {
    ($register:literal, $from:expr, $to:expr) => {
        asm!(
            concat!("mov ", $register, ", [{from}]"),
            concat!("mov [{to}], ", $register),
            from = in(reg) $from,
            to = in(reg) $to,
            t = out(reg) _,
            options(nostack, preserves_flags),
        )
    };
}

/// # Safety
/// As [`super::load`].
#[inline(always)]
pub(super) unsafe fn load(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm accesses `len` bytes.
    unsafe {
        if len == 8 {
            // In a register, so that the caller's array need not be in memory.
            let word: u64;
            asm!("mov {}, [{}]", lateout(reg) word, in(reg) from, options(nostack, preserves_flags));
            to.cast::<u64>().write_unaligned(word);
        } else {
            copy(from, to, len);
        }
    }
}

/// # Safety
/// As [`super::store`].
#[inline(always)]
pub(super) unsafe fn store(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm accesses `len` bytes.
    unsafe {
        if len == 8 {
            let word = from.cast::<u64>().read_unaligned();
            asm!("mov [{}], {}", in(reg) to, in(reg) word, options(nostack, preserves_flags));
        } else {
            copy(from, to, len);
        }
    }
}

/// # Safety
/// As [`opaque_memcpy`].
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm stays within `len` bytes of both pointers.
    unsafe {
        if len > 16 {
            if len > 64 {
                return copy_long::<true>(from, to, len);
            }
            copy_ends!("movups", xmm_reg, "{t}", from, to, len, 0, 16);
            if len > 32 {
                copy_ends!("movups", xmm_reg, "{t}", from, to, len, 16, 32);
            }
        } else if len >= 8 {
            copy_ends!("mov", reg, "{t}", from, to, len, 0, 8);
        } else if len > 4 {
            copy_ends!("mov", reg, "{t:e}", from, to, len, 0, 4);
        } else if len == 4 {
            copy_word!("{t:e}", from, to);
        } else if len == 3 {
            copy_ends!("mov", reg, "{t:x}", from, to, len, 0, 2);
        } else if len == 2 {
            copy_word!("{t:x}", from, to);
        } else if len == 1 {
            copy_word!("{t:l}", from, to);
        }
    }
}

/// It saves no registers on its way to `memcpy`: behind a store that misses, each further store takes room in the store queue.
///
/// # Safety
/// As [`opaque_memcpy`]. Unless `SHARED`, nothing else accesses the bytes.
#[inline(never)]
pub(crate) unsafe fn copy_long<const SHARED: bool>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if len >= LONG {
            copy_longer::<SHARED>(from, to, len)
        } else {
            memcpy::<SHARED>(from, to, len)
        }
    }
}

/// # Safety
/// As [`copy_long`], with at least [`LONG`] bytes.
#[inline(never)]
unsafe fn copy_longer<const SHARED: bool>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise, and the processor has AVX2 if the loop is faster.
    unsafe {
        if len <= *LOOP_UP_TO {
            by_blocks::<BLOCK>(from, to, len, store_blocks);
        } else {
            memcpy::<SHARED>(from, to, len);
        }
    }
}

/// # Safety
/// As [`copy_long`].
#[inline(always)]
unsafe fn memcpy<const SHARED: bool>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if SHARED { opaque_memcpy(from, to, len) } else { from.copy_to_nonoverlapping(to, len) }
    }
}

/// Where the vector loop is used at all, it also serves for longer bytes that are read next. `rep movsb` would not leave those in the
/// first-level cache.
///
/// # Safety
/// As [`opaque_memcpy`], and nothing else accesses the bytes.
pub(crate) unsafe fn copy_for_reading(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: as in `copy_long`.
    unsafe {
        if (LONG..=FIRST_LEVEL).contains(&len) && *LOOP_UP_TO > 0 {
            by_blocks::<BLOCK>(from, to, len, store_blocks);
        } else {
            copy_long::<false>(from, to, len);
        }
    }
}

/// # Safety
/// As [`super::load`], and [a fence](crate::copy::fence_past_cache) must follow.
#[inline(never)]
pub(crate) unsafe fn load_past_cache(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if len >= LONG / 2 {
            by_blocks::<LINE>(from, to, len, store_lines_past_cache);
        } else {
            load(from, to, len);
        }
    }
}

/// Whether [`copy_whole_lines`] is worth using.
#[inline]
pub(crate) fn has_whole_lines() -> bool {
    *LOOP_UP_TO != usize::MAX && is_x86_feature_detected!("ermsb")
}

/// Copies with `rep movsb`, which takes whole lines over without reading them.
///
/// # Safety
/// As [`opaque_memcpy`].
#[inline(never)]
pub(crate) unsafe fn copy_whole_lines(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise. Later stores stay behind all of this instruction's.
    unsafe {
        if len <= BLOCK {
            return opaque_memcpy(from, to, len);
        }
        asm!(
            "rep movsb",
            inout("rsi") from => _,
            inout("rdi") to => _,
            inout("rcx") len => _,
            options(nostack, preserves_flags),
        );
    }
}

/// Uses `copy_blocks` for the line-aligned blocks of `SIZE` bytes, and `memcpy` for both ends.
///
/// # Safety
/// As [`opaque_memcpy`], `len` is at least a line and a block, and the processor can run `copy_blocks`.
#[inline(always)]
pub(super) unsafe fn by_blocks<const SIZE: usize>(
    from: *const u8,
    to: *mut u8,
    len: usize,
    copy_blocks: unsafe fn(*const u8, *mut u8, usize),
) {
    let head = to.addr().wrapping_neg() % LINE;
    let middle = (len - head) / SIZE * SIZE;
    let tail = head + middle;
    // SAFETY: the three parts make up `len` bytes.
    unsafe {
        opaque_memcpy(from, to, head);
        opaque_memcpy(from.add(tail), to.add(tail), len - tail);
        copy_blocks(from.add(head), to.add(head), middle);
    }
}

/// # Safety
/// Both sides must hold `len` bytes, which is one or more blocks. `to` must start a line, and the
/// processor must have AVX.
pub(super) unsafe fn store_blocks(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise. The index runs from `-len` to 0.
    unsafe {
        asm!(
            "2:",
            ".irp at, 0, 32, 64, 96, 128, 160, 192, 224",
            "vmovups ymm0, [rsi + rcx + \\at]",
            "vmovaps [rdi + rcx + \\at], ymm0",
            ".endr",
            "add rcx, {block}",
            "jnz 2b",
            "vzeroupper",
            block = const BLOCK,
            in("rsi") from.add(len),
            in("rdi") to.add(len),
            in("rcx") len.wrapping_neg(),
            clobber_abi("C"),
            options(nostack),
        );
    }
}

/// # Safety
/// Both sides must hold `len` bytes, which is one or more lines, and `to` must start a line.
unsafe fn store_lines_past_cache(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: as in `store_blocks`.
    unsafe {
        asm!(
            "2:",
            ".irp at, 0, 16, 32, 48",
            "movups xmm0, [rsi + rcx + \\at]",
            "movntps [rdi + rcx + \\at], xmm0",
            ".endr",
            "add rcx, {line}",
            "jnz 2b",
            line = const LINE,
            in("rsi") from.add(len),
            in("rdi") to.add(len),
            inout("rcx") len.wrapping_neg() => _,
            out("xmm0") _,
            options(nostack),
        );
    }
}
