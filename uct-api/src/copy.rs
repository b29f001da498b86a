//! Copying bytes, in the way that suits their number and the processor.

use std::ptr;

pub(crate) mod shared;

#[cfg(not(target_arch = "x86_64"))]
pub(crate) use std::ptr::{
    copy_nonoverlapping as copy_for_reading, copy_nonoverlapping as copy_past_cache,
    copy_nonoverlapping as copy_whole_lines,
};

#[cfg(target_arch = "x86_64")]
pub(crate) use self::shared::x86_64::{
    copy_for_reading, copy_whole_lines, has_whole_lines, load_past_cache as copy_past_cache,
};

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn has_whole_lines() -> bool {
    false
}

/// Must follow one or more [`copy_past_cache`], before anything else uses their bytes. It keeps later stores behind theirs, as
/// behind ordinary ones, and takes as long as a copy of 4 KiB.
#[inline]
pub(crate) fn fence_past_cache() {
    // SAFETY: every x86-64 processor has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence()
    };
}

/// `memcpy`, without the call for up to 64 bytes: there it costs more than the copy, and makes the
/// caller save its registers.
///
/// # Safety
/// As [`ptr::copy_nonoverlapping`].
#[inline(always)]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm stays within `len` bytes of both pointers.
    unsafe {
        if (8..=16).contains(&len) {
            copy_ends::<8>(from, to, len);
        } else if len > 64 {
            crate::rare();
            #[cfg(target_arch = "x86_64")]
            shared::x86_64::copy_long::<false>(from, to, len);
            #[cfg(not(target_arch = "x86_64"))]
            ptr::copy_nonoverlapping(from, to, len);
        } else if len > 32 {
            copy_ends::<32>(from, to, len);
        } else if len > 16 {
            copy_ends::<16>(from, to, len);
        } else if len >= 4 {
            copy_ends::<4>(from, to, len);
        } else if len >= 2 {
            copy_ends::<2>(from, to, len);
        } else if len == 1 {
            to.write(from.read());
        }
    }
}

/// Reads bytes that a peer may be changing. The reads are volatile, so that the compiler cannot read a field
/// again, and get another value, after the caller has checked it. They are by words, because a volatile
/// array is read byte by byte.
///
/// # Safety
/// `N` bytes must be readable.
#[inline(always)]
pub(crate) unsafe fn read_once<const N: usize>(from: *const u8) -> [u8; N] {
    #[repr(C, packed)]
    struct Unaligned<T>(T);

    let (mut bytes, mut at) = ([0; N], 0);
    // SAFETY: each read lies within the `N` bytes, and needs no alignment.
    unsafe {
        while N - at >= 8 {
            let Unaligned(word) = from.add(at).cast::<Unaligned<u64>>().read_volatile();
            bytes[at..at + 8].copy_from_slice(&word.to_ne_bytes());
            at += 8;
        }
        while N - at >= 2 {
            let Unaligned(pair) = from.add(at).cast::<Unaligned<u16>>().read_volatile();
            bytes[at..at + 2].copy_from_slice(&pair.to_ne_bytes());
            at += 2;
        }
        if at < N {
            bytes[at] = from.add(at).read_volatile();
        }
    }
    bytes
}

/// Copies the first and the last `N` bytes, which is all of them.
///
/// # Safety
/// As [`ptr::copy_nonoverlapping`], and `N <= len <= 2 * N`.
#[inline(always)]
unsafe fn copy_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: both ranges lie within `len` bytes.
    unsafe {
        ptr::copy_nonoverlapping(from, to, N);
        ptr::copy_nonoverlapping(from.add(len - N), to.add(len - N), N);
    }
}
