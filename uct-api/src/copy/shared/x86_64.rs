//! Copies of shared memory on x86-64: the instructions of an ordinary copy, as assembly.

use std::arch::asm;

use super::opaque_memcpy;
use crate::copy::x86_64::{LINE, LONG, LOOP_IS_FASTER};

/// What one turn of a loop copies.
const BLOCK: usize = 4 * LINE;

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
                return copy_long(from, to, len);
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

/// # Safety
/// As [`opaque_memcpy`].
#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise, and the processor has AVX2 if the loop is faster.
    unsafe {
        if len >= LONG && *LOOP_IS_FASTER {
            by_blocks(from, to, len, store_blocks);
        } else {
            opaque_memcpy(from, to, len);
        }
    }
}

/// # Safety
/// As [`super::load`].
#[inline(never)]
pub(super) unsafe fn load_past_cache(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if len >= LONG / 2 {
            by_blocks(from, to, len, stream_blocks);
        } else {
            load(from, to, len);
        }
    }
}

/// Has `copy_blocks` copy whole blocks from the target's first whole line on, and copies the rest.
///
/// # Safety
/// As [`opaque_memcpy`], `len` is at least a line and a block, and the processor can run `copy_blocks`.
#[inline(always)]
pub(super) unsafe fn by_blocks(
    from: *const u8,
    to: *mut u8,
    len: usize,
    copy_blocks: unsafe fn(*const u8, *mut u8, usize),
) {
    let head = to.addr().wrapping_neg() % LINE;
    let middle = (len - head) / BLOCK * BLOCK;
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
/// Both sides must hold `len` bytes, which is one or more blocks, and `to` must start a line.
unsafe fn stream_blocks(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: as in `store_blocks`. The fence keeps later stores behind these, as ordinary ones are.
    unsafe {
        asm!(
            "2:",
            ".irp at, 0, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240",
            "movups xmm0, [rsi + rcx + \\at]",
            "movntps [rdi + rcx + \\at], xmm0",
            ".endr",
            "add rcx, {block}",
            "jnz 2b",
            "sfence",
            block = const BLOCK,
            in("rsi") from.add(len),
            in("rdi") to.add(len),
            inout("rcx") len.wrapping_neg() => _,
            out("xmm0") _,
            options(nostack),
        );
    }
}
