//! Copies of shared memory on any processor: an atomic for an aligned word, and otherwise `memcpy`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::opaque_memcpy;

pub(super) use self::load as load_past_cache;

/// # Safety
/// As [`super::load`].
#[inline(always)]
pub(super) unsafe fn load(from: *const u8, to: *mut u8, len: usize) {
    let aligned = from.addr() & len.wrapping_sub(1) == 0;
    // SAFETY: each arm accesses `len` bytes, and the atomics are aligned. A relaxed load of a word
    // works on read-only pages too.
    unsafe {
        match (len, aligned) {
            (8, true) => {
                to.cast::<u64>().write_unaligned((*from.cast::<AtomicU64>()).load(Relaxed))
            }
            (4, true) => {
                to.cast::<u32>().write_unaligned((*from.cast::<AtomicU32>()).load(Relaxed))
            }
            (2, true) => {
                to.cast::<u16>().write_unaligned((*from.cast::<AtomicU16>()).load(Relaxed))
            }
            (1, _) => to.write((*from.cast::<AtomicU8>()).load(Relaxed)),
            _ => opaque_memcpy(from, to, len),
        }
    }
}

/// # Safety
/// As [`super::store`].
#[inline(always)]
pub(super) unsafe fn store(from: *const u8, to: *mut u8, len: usize) {
    let aligned = to.addr() & len.wrapping_sub(1) == 0;
    // SAFETY: each arm accesses `len` bytes, and the atomics are aligned.
    unsafe {
        match (len, aligned) {
            (8, true) => {
                (*to.cast::<AtomicU64>()).store(from.cast::<u64>().read_unaligned(), Relaxed)
            }
            (4, true) => {
                (*to.cast::<AtomicU32>()).store(from.cast::<u32>().read_unaligned(), Relaxed)
            }
            (2, true) => {
                (*to.cast::<AtomicU16>()).store(from.cast::<u16>().read_unaligned(), Relaxed)
            }
            (1, _) => (*to.cast::<AtomicU8>()).store(from.read(), Relaxed),
            _ => opaque_memcpy(from, to, len),
        }
    }
}
