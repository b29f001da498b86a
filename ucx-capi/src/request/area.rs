//! The program's part of each request, and its hooks.

use std::ptr::NonNull;

use ucx_facade::raw::Areas;

use super::{HEADER_SIZE, Header, Slot};
use crate::abi::RequestHook;
use crate::failure::{Failure, Result};

const MAX_AREA: usize = 1 << 20;

/// What the program has asked for in `ucp_init`.
#[derive(Clone, Copy)]
pub(crate) struct UserArea {
    /// Of the header and the program's part together.
    pub(crate) size: u32,
    init: RequestHook,
    cleanup: RequestHook,
}

impl UserArea {
    pub(crate) fn new(size: usize, init: RequestHook, cleanup: RequestHook) -> Result<Self> {
        match size <= MAX_AREA {
            true => Ok(Self { size: (HEADER_SIZE + size) as u32, init, cleanup }),
            false => Err(Failure::invalid("the request size is above 1 MiB")),
        }
    }
}

/// The user areas of a worker's requests. Each gets the program's `init` when it is first used, and its
/// `cleanup` when this is dropped.
pub(crate) struct Hooks(pub(crate) UserArea, pub(crate) Areas);

impl Hooks {
    /// Readies a request's user area for a header.
    #[inline(always)]
    pub(super) fn prepare(&self, area: NonNull<u8>) -> NonNull<Header> {
        #[cold]
        fn initialise(hook: RequestHook, slot: Slot) {
            hook.inspect(|init| init(slot.request()));
        }
        if !is_used(area) {
            initialise(self.0.init, Slot(area.cast()));
        }
        area.cast()
    }
}

/// An area starts zeroed, and a header never is.
#[inline(always)]
pub(super) fn is_used(area: NonNull<u8>) -> bool {
    // SAFETY: every area has room for a header, whose first field is a pointer.
    unsafe { !area.cast::<*const ()>().read().is_null() }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        for area in self.1.list().into_iter().filter(|&area| is_used(area)) {
            self.0.cleanup.inspect(|cleanup| cleanup(Slot(area.cast()).request()));
            // SAFETY: it has a header, which is not used again.
            unsafe { area.cast::<Header>().drop_in_place() };
        }
    }
}
