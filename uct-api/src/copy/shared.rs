//! Copying to and from memory that other threads, peers and devices access at the same time.
//!
//! An ordinary copy promises that nobody does, so the compiler may hoist it out of a loop or drop it. A
//! volatile one is still a data race, and Rust has no atomic `memcpy`. So each access here is an atomic,
//! inline assembly, or a call of machine code that the compiler knows nothing about. The last two act as
//! relaxed atomic accesses of some of the bytes at a time.
//!
//! A word of 1, 2, 4 or 8 bytes is one access, so an aligned one is never torn. Nor is it stored
//! twice, which could overwrite a peer's reply in the same word.

use std::ffi::c_void;
use std::sync::atomic::{Ordering, fence};

#[cfg(any(test, not(target_arch = "x86_64")))]
mod portable;
#[cfg(target_arch = "x86_64")]
pub(super) mod x86_64;

#[cfg(not(target_arch = "x86_64"))]
use self::portable as native;
#[cfg(target_arch = "x86_64")]
use self::x86_64 as native;

/// Copies out of shared memory. Later accesses stay behind it.
///
/// # Safety
/// `len` initialised bytes must be readable at `from`, and as many others writable at `to`. Only those at
/// `from` may be in use elsewhere.
#[inline(always)]
pub(crate) unsafe fn load(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { native::load(from, to, len) };
    // Pairs with the fence in `store`, or with any other release.
    fence(Ordering::Acquire);
}

/// Like [`load`], with non-temporal stores where that is possible.
///
/// # Safety
/// As [`load`].
#[inline]
pub(crate) unsafe fn load_past_cache(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { native::load_past_cache(from, to, len) };
    super::fence_past_cache();
    fence(Ordering::Acquire);
}

/// Copies into shared memory. Earlier accesses stay ahead of it.
///
/// # Safety
/// `len` initialised bytes must be readable at `from`, and as many others writable at `to`. No other
/// thread may write those at `from`.
#[inline(always)]
pub(crate) unsafe fn store(from: *const u8, to: *mut u8, len: usize) {
    // Pairs with the fence in `load`, or with any other acquire.
    fence(Ordering::Release);
    // SAFETY: the caller's promise.
    unsafe { native::store(from, to, len) };
}

/// The C library's `memcpy`, through a pointer that the compiler cannot follow.
///
/// # Safety
/// `len` bytes must be readable at `from`, and as many others writable at `to`.
#[inline(always)]
unsafe fn opaque_memcpy(from: *const u8, to: *mut u8, len: usize) {
    type Memcpy = unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void;
    static MEMCPY: Memcpy = libc::memcpy;
    // SAFETY: the static is never written, and the rest is the caller's promise.
    unsafe { (&raw const MEMCPY).read_volatile()(to.cast(), from.cast(), len) };
}

#[cfg(test)]
mod tests;
