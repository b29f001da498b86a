//! Churning the registration cache, as a program does that frees its buffers after each use.

use std::ptr::NonNull;

use uct_ib::Device;
use uct_ib::verbs::{Access, Span};
use uct_ib_sim::Host;
use ucx_facade::Error;

/// How many regions each rank registers and invalidates, at least.
pub(crate) const QUOTA: u64 = 1000;
/// How many are invalidated at once, at most.
const BATCH: usize = 256;
const REGION: usize = 8;

/// Registers and invalidates regions until the cache has seen `goal` of them go. It leaves their
/// deregistration to the cache. Returns the longest backlog of that.
#[allow(unsafe_code)]
pub(crate) fn top_up(device: &Device<Host>, goal: u64) -> Result<usize, Error> {
    let mut memory = [[0_u8; REGION]; BATCH];
    let whole = Span::of(&memory).expect("it is not empty");
    let (mut missing, mut backlog) = (goal.saturating_sub(device.cache_stats().invalidations), 0);
    while missing > 0 {
        let batch = &mut memory[..BATCH.min(missing as usize)];
        missing -= batch.len() as u64;
        let pin = |region: &mut [u8; REGION]| {
            // SAFETY: the memory is borrowed.
            unsafe { device.pin(NonNull::from(&mut region[..]), Access::LOCAL_WRITE) }.map(drop)
        };
        let pinned = batch.iter_mut().try_for_each(pin);
        device.invalidate(whole);
        pinned?;
        backlog = backlog.max(device.cache_stats().deferred.regions);
    }
    Ok(backlog)
}
