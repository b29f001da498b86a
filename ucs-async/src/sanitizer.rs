//! Keeping ThreadSanitizer quiet about this library, in a program that was built with it.
//!
//! It sees our calls of `malloc` and `memcpy`, and none of the atomics that order them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::sync::LazyLock;

type Annotation = unsafe extern "C" fn(*const c_char, c_int);
type Edge = unsafe extern "C" fn(usize);

#[derive(Debug)]
struct Runtime {
    begin: Annotation,
    end: Annotation,
    acquire: Edge,
    release: Edge,
}

static RUNTIME: LazyLock<Option<Runtime>> = LazyLock::new(|| {
    /// # Safety
    /// `F` must be the function's pointer type.
    unsafe fn find<F>(name: &CStr) -> Option<F> {
        // SAFETY: the name is a C string, and the caller vouches for the type.
        unsafe {
            let symbol: *mut c_void = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            (!symbol.is_null()).then(|| std::mem::transmute_copy(&symbol))
        }
    }
    // SAFETY: those are their types.
    unsafe {
        Some(Runtime {
            acquire: find(c"__tsan_acquire")?,
            release: find(c"__tsan_release")?,
            begin: find(c"AnnotateIgnoreWritesBegin")?,
            end: find(c"AnnotateIgnoreWritesEnd")?,
        })
    }
});

/// While it lives, ThreadSanitizer ignores this thread's accesses. Without that tool it does nothing.
#[derive(Debug)]
#[must_use]
pub struct Unwatched {
    runtime: Option<&'static Runtime>,
    lock: Option<usize>,
    not_send: PhantomData<*const ()>,
}

impl Unwatched {
    /// `lock` is the address of one that the thread holds meanwhile, and that orders the program's own accesses too.
    #[inline]
    pub fn begin(lock: Option<usize>) -> Self {
        let runtime = RUNTIME.as_ref();
        if let Some(runtime) = runtime {
            // SAFETY: neither follows its arguments.
            unsafe {
                lock.into_iter().for_each(|lock| (runtime.acquire)(lock));
                (runtime.begin)(c"".as_ptr(), 0);
            }
        }
        Self { runtime, lock, not_send: PhantomData }
    }
}

impl Drop for Unwatched {
    #[inline]
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime {
            // SAFETY: as in `begin`, whose thread this is.
            unsafe {
                (runtime.end)(c"".as_ptr(), 0);
                self.lock.into_iter().for_each(|lock| (runtime.release)(lock));
            }
        }
    }
}
