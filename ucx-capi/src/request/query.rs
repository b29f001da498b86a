//! What a program can do with a request.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering;

use super::{ASK_ENGINE, Callback, End, HEADER_SIZE, Kind, Owner, Slot};
use crate::abi::*;
use crate::failure::{Failure, Reply, Result, guard_hot};
use crate::pointers::{Handle, Masked, Out};
use crate::worker::{Worker, on_worker};

/// A request that an operation has returned or was given, and that the program has not freed.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Request(Reply);

impl Request {
    /// # Safety
    /// `reply` must have come from an operation, and not have been freed.
    pub(crate) unsafe fn new(reply: Reply) -> Self {
        Self(reply)
    }

    #[inline(always)]
    fn slot(self) -> Result<Slot> {
        self.try_slot().ok_or_else(|| Failure::invalid("the request is null, or is a status"))
    }

    /// A status is zero or negative as a pointer, and no request is.
    #[inline(always)]
    fn try_slot(self) -> Option<Slot> {
        let is_request = self.0.0 as isize > HEADER_SIZE.max(Status::MAX as usize) as isize;
        // SAFETY: a request lies behind its header.
        is_request
            .then(|| Slot(unsafe { NonNull::new_unchecked(self.0.0.byte_sub(HEADER_SIZE).cast()) }))
    }

    /// How it has ended, if it has. This needs no lock.
    #[inline(always)]
    pub(crate) fn end(self) -> Result<Option<End>> {
        let slot = self.slot()?;
        Ok(match (slot.status(), slot.engines()) {
            (UCS_INPROGRESS, _) => None,
            (status, Some(raw)) if slot.owner.get() == Owner::Untracked => {
                // SAFETY: it is in no list, and the program frees it before it destroys the worker.
                Some(End::with(status, unsafe { raw.outcome() }.outputs.envelope, 0))
            }
            _ => Some(slot.end()),
        })
    }

    #[inline(always)]
    fn test(self, tell: impl FnOnce(End)) -> Result {
        Ok(self.end()?.inspect(|&end| tell(end)).map_or(UCS_INPROGRESS, |end| end.status))
    }
}

impl Slot {
    /// This needs no lock.
    #[inline(always)]
    fn status(self) -> Status {
        // Pairs with the release in `Worker::announce`.
        let status = self.status.load(Ordering::Acquire);
        if status != ASK_ENGINE {
            return status;
        }
        // SAFETY: an untracked request has the engine's, and the program frees it before it destroys the worker.
        match unsafe { self.engines().unwrap_unchecked().has_succeeded() } {
            None => UCS_INPROGRESS,
            Some(true) => UCS_OK,
            Some(false) => self.note_failure(),
        }
    }

    /// Logs why an untracked request has failed, once.
    #[cold]
    extern "C" fn note_failure(self) -> Status {
        // SAFETY: as in `status`, and it is over.
        let end = || self.engines().map(|raw| End::of(unsafe { raw.outcome() }));
        let status =
            guard_hot("a request", || Ok(end().map_or(UCS_ERR_IO_ERROR, |end| end.status)));
        self.status.store(status, Ordering::Release);
        status
    }

    /// Lets go of an untracked request. One that goes on is tracked from now on, to be released at its end.
    fn free_untracked(self, worker: &Worker) {
        let Some(raw) = self.engines() else { return };
        if self.status() == UCS_INPROGRESS {
            self.status.store(UCS_INPROGRESS, Ordering::Relaxed);
            self.callback.set(Callback::NONE);
            // SAFETY: it is this worker's.
            unsafe { raw.track(&worker.engine, self.0.cast()) };
        } else {
            // SAFETY: it is over.
            worker.usage.receive(unsafe { raw.outcome() }.outputs.filled);
            worker.release(self.raw.take());
        }
    }
}

/// Lets go of a request. Its operation goes on.
#[inline(always)]
pub(crate) fn free(request: Request, keeps_callback: bool) -> Result<()> {
    let slot = request.slot()?;
    // SAFETY: the program frees its requests before it destroys their worker.
    let worker = unsafe { slot.worker.as_ref() };
    let _lock = worker.lock.hold();
    if !keeps_callback {
        slot.callback.set(Callback::NONE);
    }
    if slot.owner.get() == Owner::Untracked {
        slot.owner.set(Owner::Engine);
        slot.free_untracked(worker);
    } else if slot.owner.get() == Owner::Program {
        slot.owner.set(Owner::Engine);
        if slot.status.load(Ordering::Relaxed) != UCS_INPROGRESS {
            worker.release(slot.raw.take());
        }
    }
    Ok(())
}

/// The fast path of [`free`]: an operation that has succeeded, on a worker with no lock.
#[inline(always)]
fn free_ended(request: Request) -> Option<()> {
    let slot = request.try_slot()?;
    // SAFETY: as in `free`.
    let worker = unsafe { slot.worker.as_ref() };
    if worker.lock.exists() {
        return None;
    }
    // SAFETY: it is this worker's, and in no list. Nothing follows the header of a request that is the engine's again.
    let release = || unsafe { slot.engines()?.try_release(&worker.engine) };
    if slot.owner.get() == Owner::Untracked {
        worker.usage.receive(release()?);
    } else if slot.owner.get() == Owner::Program && slot.status.load(Ordering::Relaxed) == UCS_OK {
        release()?;
    } else {
        return None;
    }
    slot.owner.set(Owner::Engine);
    Some(())
}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_free(request: Request) {
    #[inline(never)]
    extern "C" fn general(request: Request) {
        guard_hot("ucp_request_free", || free(request, false))
    }
    if guard_hot("ucp_request_free", || Ok(u32::from(free_ended(request).is_none()))) != 0 {
        general(request);
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_release(request: Request) {
    guard_hot("ucp_request_release", || free(request, true))
}

/// The manual has it return null: callers allocate their requests themselves.
#[unsafe(no_mangle)]
extern "C" fn ucp_request_alloc(worker: Handle<Worker>) -> Opaque {
    on_worker("ucp_request_alloc", worker, |_| Ok(ptr::null_mut()))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_check_status(request: Request) -> Status {
    #[inline(never)]
    extern "C" fn general(request: Request) -> Status {
        guard_hot("ucp_request_check_status", || request.test(drop))
    }
    // Programs spin on this.
    request.try_slot().map_or_else(|| general(request), Slot::status)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_is_completed(request: Request) -> u32 {
    guard_hot("ucp_request_is_completed", || Ok(request.end()?.is_some().into()))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_test(request: Request, info: Out<ucp_tag_recv_info_t>) -> Status {
    guard_hot("ucp_request_test", || {
        let is_tagged = matches!(request.slot()?.kind.get(), Kind::Tagged);
        request.test(|end| _ = is_tagged.then(|| info.set_if_wanted(end.info())))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_recv_request_test(
    request: Request,
    info: Out<ucp_tag_recv_info_t>,
) -> Status {
    guard_hot("ucp_tag_recv_request_test", || request.test(|end| info.set_if_wanted(end.info())))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_stream_recv_request_test(request: Request, length: Out<usize>) -> Status {
    guard_hot("ucp_stream_recv_request_test", || request.test(|end| length.set_if_wanted(end.len)))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_query(request: Request, attr: Masked<ucp_request_attr_t>) -> Status {
    guard_hot("ucp_request_query", || {
        let (slot, attr, status) =
            (request.slot()?, attr.fields(REQUEST_ATTRS)?, request.test(drop)?);
        if let Some(target) = field!(attr, UCP_REQUEST_ATTR_FIELD_INFO_STRING, debug_string) {
            let size = required!(attr, UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE, debug_string_size)?;
            let operation = match slot.kind.get() {
                Kind::Send => "tagged send",
                Kind::Plain => "send, access, flush or close",
                Kind::Tagged => "tagged receive",
                Kind::Data => "receive of an active message",
                Kind::Stream { .. } => "read of a stream",
                Kind::Fetch32(_) | Kind::Fetch64(_) => "fetching atomic",
            };
            let text = format!("{operation}: {}", describe(status).to_string_lossy());
            let text: Vec<u8> =
                text.bytes().take(size.saturating_sub(1)).chain([0]).take(size).collect();
            target.fill(&text)?;
        }
        answer!(attr, UCP_REQUEST_ATTR_FIELD_STATUS, status = status);
        answer!(attr, UCP_REQUEST_ATTR_FIELD_MEM_TYPE, mem_type = UCS_MEMORY_TYPE_HOST);
        Ok(UCS_OK)
    })
}

/// Only receives and unmatched tagged sends are cancelled, and their callbacks run before this returns.
#[unsafe(no_mangle)]
extern "C" fn ucp_request_cancel(worker: Handle<Worker>, request: Request) {
    on_worker("ucp_request_cancel", worker, |worker| {
        let slot = request.slot()?;
        if slot.worker != worker.into() {
            return Err(Failure::invalid("the request is another worker's"));
        }
        if matches!(slot.kind.get(), Kind::Send | Kind::Tagged | Kind::Stream { .. })
            && slot.status() == UCS_INPROGRESS
            && let Some(raw) = slot.engines()
        {
            // SAFETY: the request is this worker's.
            if unsafe { raw.cancel(&worker.engine) } {
                worker.complete(slot.0.cast());
            }
        }
        Ok(())
    })
}
