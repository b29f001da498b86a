//! The standard library's primitives, or loom's when the protocol is being checked.

#[cfg(ucx_loom)]
pub(super) use loom::{
    cell::UnsafeCell,
    sync::atomic::{AtomicBool, AtomicU8},
    sync::{Mutex, MutexGuard},
};
#[cfg(not(ucx_loom))]
pub(super) use std::{
    cell::UnsafeCell,
    sync::atomic::{AtomicBool, AtomicU8},
    sync::{Mutex, MutexGuard},
};

#[cfg(not(ucx_loom))]
#[inline(always)]
pub(super) fn access<T>(cell: &UnsafeCell<T>) -> *mut T {
    cell.get()
}

/// Counts as a write, which loom requires to be ordered against every other access.
#[cfg(ucx_loom)]
pub(super) fn access<T>(cell: &UnsafeCell<T>) -> *mut T {
    cell.with_mut(|value| value)
}
