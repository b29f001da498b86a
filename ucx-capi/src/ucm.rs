//! The host's reports of unmapped memory.
//!
//! An installed UCX may be in the process too, and serve other parts of the host. It hears all that we do.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::abi::*;

static HOST_REPORTS: AtomicBool = AtomicBool::new(false);
static NEXT_MUNMAP: OnceLock<extern "C" fn(Opaque, usize)> = OnceLock::new();

/// Reports come from inside `free`, where `dlsym` must not run. So it runs when we are loaded.
#[used]
#[unsafe(link_section = ".init_array")]
static FIND_NEXT_MUNMAP: extern "C" fn() = find_next_munmap;

extern "C" fn find_next_munmap() {
    // SAFETY: that is its type.
    if let Some(function) = unsafe { next(c"ucm_vm_munmap") } {
        NEXT_MUNMAP.get_or_init(|| function);
    }
}

/// The function that ours hides, if there is one.
///
/// # Safety
/// `F` must be its pointer type.
unsafe fn next<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let symbol = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        (!symbol.is_null()).then(|| std::mem::transmute_copy(&symbol))
    }
}

pub(crate) fn host_reports_unmaps() -> bool {
    HOST_REPORTS.load(Ordering::Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn ucm_set_external_event(events: c_int) {
    HOST_REPORTS.fetch_or(events & UCM_EVENT_VM_UNMAPPED != 0, Ordering::Relaxed);
    // SAFETY: that is its type.
    if let Some(next) = unsafe { next::<extern "C" fn(c_int)>(c"ucm_set_external_event") } {
        next(events);
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucm_vm_munmap(start: Opaque, len: usize) {
    ucx_facade::report_unmap(start.addr(), len);
    if let Some(next) = NEXT_MUNMAP.get() {
        next(start, len);
    }
}

/// Hosts ask to learn whether cached registrations are safe. Ours are, since we cache none where we
/// would not hear of an unmap. So only the other library can say no.
fn test(name: &CStr, events: c_int) -> Status {
    // SAFETY: both callers name functions of that type.
    unsafe { next::<extern "C" fn(c_int) -> Status>(name) }.map_or(UCS_OK, |next| next(events))
}

#[unsafe(no_mangle)]
extern "C" fn ucm_test_events(events: c_int) -> Status {
    test(c"ucm_test_events", events)
}

#[unsafe(no_mangle)]
extern "C" fn ucm_test_external_events(events: c_int) -> Status {
    test(c"ucm_test_external_events", events)
}
