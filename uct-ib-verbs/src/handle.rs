//! Owning what the C libraries make, and reading their errors.

use std::ffi::c_int;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::{any, fmt, io};

use ucs_async::Process;
use uct_api::{Error, ErrorKind};

/// An object of a library, which is destroyed on drop.
///
/// A struct that holds one declares it before whatever the object was made from, which so outlives it.
pub(crate) struct Handle<T> {
    object: NonNull<T>,
    /// `None` once it is destroyed.
    destructor: Option<unsafe extern "C" fn(*mut T) -> c_int>,
    /// A forked child shares the device's descriptor, and would destroy its parent's object.
    owner: Process,
}

// SAFETY: the libraries tie no object to a thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: a shared handle gives out only a raw pointer.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// Takes over what a call has just returned. For null, the error is in `errno`.
    ///
    /// # Safety
    /// `destructor` must be the object's own, and nothing else may destroy it.
    pub(crate) unsafe fn new(
        object: *mut T,
        destructor: unsafe extern "C" fn(*mut T) -> c_int,
    ) -> io::Result<Self> {
        let object = NonNull::new(object).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { object, destructor: Some(destructor), owner: Process::current() })
    }

    #[inline]
    pub(crate) fn get(&self) -> *mut T {
        self.object.as_ptr()
    }

    /// Destroys the object ahead of the drop, which tries again after a failure.
    ///
    /// # Safety
    /// After success the object must not be used.
    pub(crate) unsafe fn destroy(&mut self) -> io::Result<()> {
        if let Some(destructor) = self.destructor.filter(|_| self.owner.is_current()) {
            // SAFETY: the object is ours, and is still there.
            check(unsafe { destructor(self.get()) })?;
            self.destructor = None;
        }
        Ok(())
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: this is the last use.
        if let Err(error) = unsafe { self.destroy() } {
            let object = any::type_name::<T>();
            ucs_log::warn!("an object ({object}) stays until its device is closed: {error}");
        }
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}

/// The result of a call that returns zero for success.
#[inline]
pub(crate) fn check(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(failure(code)) }
}

/// Calls and providers differ: some return an error number, some its negative, and some -1.
#[cold]
pub(crate) fn failure(code: c_int) -> io::Error {
    match code {
        -1 => io::Error::last_os_error(),
        _ => io::Error::from_raw_os_error(code.saturating_abs()),
    }
}

/// The error of a call that pins memory. `short` says that there was too little to pin.
#[cold]
pub(crate) fn pinning(doing: &'static str, short: &'static str, error: io::Error) -> Error {
    match error.raw_os_error() {
        // The kernel says EPERM if the limit is zero.
        Some(libc::ENOMEM | libc::EPERM) => Error::os(short, error).with_kind(ErrorKind::Limit),
        _ => Error::os(doing, error),
    }
}

/// Makes a library's descriptor nonblocking, and closed by `exec`.
pub(crate) fn configure(fd: BorrowedFd<'_>) -> io::Result<()> {
    rustix::io::ioctl_fionbio(fd, true)?;
    Ok(rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::CLOEXEC)?)
}
