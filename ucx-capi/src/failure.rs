//! What leaves an exported function when it fails: a status, and a line in the log.

use std::any::Any;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use ucx_facade::{AddressError, Error, ErrorKind, SetupError};

use crate::abi::*;

pub(crate) type Result<T = Status, E = Failure> = std::result::Result<T, E>;

/// Whether the program has ever set one. It then expects its peers to come and go.
pub(crate) static HAS_ERROR_HANDLER: AtomicBool = AtomicBool::new(false);

/// It is one pointer, so that results stay in registers.
#[derive(Debug)]
pub(crate) struct Failure(Box<Cause>);

#[derive(Debug)]
enum Cause {
    Ours(Status, String),
    Engine(Error),
}

impl Failure {
    #[cold]
    pub(crate) fn new(status: Status, cause: impl Display) -> Self {
        Self(Box::new(Cause::Ours(status, cause.to_string())))
    }

    #[cold]
    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::new(UCS_ERR_INVALID_PARAM, cause)
    }

    #[cold]
    pub(crate) fn unsupported(cause: impl Display) -> Self {
        Self::new(UCS_ERR_UNSUPPORTED, cause)
    }

    #[cold]
    pub(crate) fn no_memory(len: usize) -> Self {
        Self::new(UCS_ERR_NO_MEMORY, format_args!("there is no memory for {len} bytes"))
    }

    #[cold]
    pub(crate) fn os(doing: &'static str) -> Self {
        Error::os(doing, std::io::Error::last_os_error()).into()
    }

    #[cold]
    fn of_panic(panic: Box<dyn Any + Send>) -> Self {
        let text = panic
            .downcast_ref::<String>()
            .map_or(panic.downcast_ref().copied().unwrap_or(""), String::as_str);
        if text.contains("entered it again") || text.contains("borrowed") {
            return Self::invalid(
                "the worker was in use already: two threads may share one only with UCS_THREAD_MODE_MULTI, and a pack \
                 or unpack function must not call it",
            );
        }
        Self::new(
            UCS_ERR_IO_ERROR,
            "a bug in this library, unless threads share a worker without UCS_THREAD_MODE_MULTI",
        )
    }

    /// Logs the failure of `what`, and returns its status.
    #[cold]
    pub(crate) fn report(self, what: &str) -> Status {
        crate::config::start_log();
        match *self.0 {
            Cause::Ours(status, cause) => {
                ucs_log::error!("{what}: {cause}");
                status
            }
            Cause::Engine(error) => report(what, error),
        }
    }
}

/// Logs the failure of `what`, and returns its status. What programs handle as a matter of course is
/// not logged by default.
#[cold]
pub(crate) fn report(what: &str, error: Error) -> Status {
    use ErrorKind::*;
    /// A peer's death fails all its operations, and is worth one line.
    static LAST: Mutex<Option<Error>> = Mutex::new(None);
    match error.kind() {
        Busy | Cancelled | Truncated | Closed | PeerClosed | Rejected | Unhandled => {
            ucs_log::debug!("{what}: {error}");
        }
        Reset | Refused if HAS_ERROR_HANDLER.load(Ordering::Relaxed) => {
            ucs_log::info!("{what}: {error}")
        }
        Reset | TimedOut | Refused if LAST.lock().replace(error) == Some(error) => {}
        Reset | TimedOut | Refused => ucs_log::warn!("{what}: {error}"),
        _ => ucs_log::error!("{what}: {error}"),
    }
    match error.kind() {
        // As in UCX, the sender gets what the handler has returned.
        Unhandled => error.handler_code().map_or(UCS_ERR_INVALID_PARAM, |code| {
            Status::try_from(code.get())
                .ok()
                .filter(|status| (-100..0).contains(status))
                .unwrap_or(UCS_ERR_REJECTED)
        }),
        _ if error.raw_os_error() == Some(libc::EADDRINUSE) => UCS_ERR_BUSY,
        _ if error.raw_os_error() == Some(libc::ENOMEM) => UCS_ERR_NO_MEMORY,
        Busy => UCS_ERR_NO_RESOURCE,
        Cancelled | Closed => UCS_ERR_CANCELED,
        TimedOut => UCS_ERR_ENDPOINT_TIMEOUT,
        Truncated => UCS_ERR_MESSAGE_TRUNCATED,
        PeerClosed | Reset => UCS_ERR_CONNECTION_RESET,
        Refused => UCS_ERR_NOT_CONNECTED,
        Rejected => UCS_ERR_REJECTED,
        Unreachable | Incompatible => UCS_ERR_UNREACHABLE,
        Access => UCS_ERR_INVALID_ADDR,
        Limit => UCS_ERR_EXCEEDS_LIMIT,
        InvalidInput => UCS_ERR_INVALID_PARAM,
        Unsupported => UCS_ERR_UNSUPPORTED,
        _ => UCS_ERR_IO_ERROR,
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        Self(Box::new(Cause::Engine(error)))
    }
}

impl From<SetupError> for Failure {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Start(error) => error.into(),
            file @ SetupError::File { .. } => Self::new(UCS_ERR_IO_ERROR, file),
            setting => Self::invalid(setting),
        }
    }
}

impl From<AddressError> for Failure {
    fn from(error: AddressError) -> Self {
        Self::new(UCS_ERR_INVALID_ADDR, error)
    }
}

/// `ucs_status_ptr_t`: null for success, a small negative number for an error, or else a pointer.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(crate) struct Reply(pub(crate) Opaque);

impl Reply {
    pub(crate) const DONE: Self = Self(ptr::null_mut());

    /// The status, unless it is a pointer.
    #[inline]
    pub(crate) fn status(self) -> Option<Status> {
        Status::try_from(self.0 as isize).ok()
    }
}

/// What an exported function returns.
pub(crate) trait Verdict {
    fn failed(status: Status) -> Self;
}

impl Verdict for Status {
    fn failed(status: Status) -> Self {
        status
    }
}

impl Verdict for Reply {
    fn failed(status: Status) -> Self {
        Self(ptr::without_provenance_mut(status as usize))
    }
}

/// A count, or else a status.
impl Verdict for isize {
    fn failed(status: Status) -> Self {
        status.into()
    }
}

/// A count or a truth value, which has no room for a status.
impl Verdict for u32 {
    fn failed(_: Status) -> Self {
        0
    }
}

impl Verdict for Opaque {
    fn failed(_: Status) -> Self {
        ptr::null_mut()
    }
}

impl Verdict for () {
    fn failed(_: Status) {}
}

/// Runs the body of the exported function `name`.
#[inline(always)]
pub(crate) fn guard<T: Verdict>(name: &'static str, body: impl FnOnce() -> Result<T>) -> T {
    let _unwatched = ucs_async::Unwatched::begin(None);
    guard_hot(name, body)
}

/// The same for one that is called by the million, and uses only its worker's memory.
#[inline(always)]
pub(crate) fn guard_hot<T: Verdict>(name: &'static str, body: impl FnOnce() -> Result<T>) -> T {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => value,
        Ok(Err(failure)) => T::failed(failure.report(name)),
        Err(panic) => T::failed(Failure::of_panic(panic).report(name)),
    }
}

#[cfg(test)]
mod tests;
