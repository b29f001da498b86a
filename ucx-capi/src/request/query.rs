//! What a program can do with a request.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering;

use ucx_facade::raw::out_of_line;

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
        Ok(match slot.status() {
            UCS_INPROGRESS => None,
            status if slot.owner.get() == Owner::Untracked => {
                // SAFETY: it is in no list, and the program frees it before it destroys the worker.
                Some(End::with(status, unsafe { slot.around().outcome().outputs.envelope }, 0))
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
        // SAFETY: it is untracked, and the program frees it before it destroys the worker.
        match unsafe { self.around().has_succeeded() } {
            None => UCS_INPROGRESS,
            Some(true) => UCS_OK,
            Some(false) => self.note_failure(),
        }
    }

    /// Logs why an untracked request has failed, once.
    #[cold]
    extern "C" fn note_failure(self) -> Status {
        // SAFETY: as in `status`, and it is over.
        let end = || unsafe { End::of(self.around().outcome()) };
        let status = guard_hot("a request", || Ok(end().status));
        self.status.store(status, Ordering::Release);
        status
    }

    /// The caller has the worker's lock.
    #[inline(always)]
    fn free(self, worker: &Worker, keeps_callback: bool) {
        match self.owner.get() {
            // SAFETY: it is untracked, and its worker is alive.
            Owner::Untracked => match unsafe { self.around().success() } {
                Some(outputs) => worker.usage.receive(outputs.filled),
                None => return out_of_line(move || self.leave(worker)),
            },
            Owner::Program if self.status.load(Ordering::Relaxed) != UCS_INPROGRESS => {}
            owner => {
                if !keeps_callback {
                    self.callback.set(Callback::NONE);
                }
                return self.owner.set(if owner == Owner::Caller { owner } else { Owner::Engine });
            }
        }
        self.release(worker);
    }

    /// Gives back a request that the program has had, and that is over.
    #[inline(always)]
    fn release(self, worker: &Worker) {
        self.owner.set(Owner::Engine);
        // SAFETY: such a header is in a user area, and the request is in no list.
        unsafe { self.around().release(&worker.engine) };
    }

    /// Lets go of an untracked request that has not succeeded. One that goes on is tracked from now on, to be
    /// released at its end.
    fn leave(self, worker: &Worker) {
        if self.status() != UCS_INPROGRESS {
            // SAFETY: it is untracked, and over.
            worker.usage.receive(unsafe { self.around().outcome().outputs.filled });
            return self.release(worker);
        }
        self.status.store(UCS_INPROGRESS, Ordering::Relaxed);
        self.owner.set(Owner::Engine);
        self.callback.set(Callback::NONE);
        // SAFETY: it was untracked, and is this worker's.
        unsafe {
            self.raw.set(Some(self.around()));
            self.around().track(&worker.engine, self.0.cast());
        }
    }
}

/// Lets go of a request. Its operation goes on.
#[inline(always)]
pub(crate) fn free(request: Request, keeps_callback: bool) -> Result<()> {
    let slot = request.slot()?;
    // SAFETY: the program frees its requests before it destroys their worker.
    let worker = unsafe { slot.worker.as_ref() };
    if worker.lock.exists() {
        free_locked(slot, worker, keeps_callback)
    } else {
        slot.free(worker, keeps_callback)
    }
    Ok(())
}

#[cold]
fn free_locked(slot: Slot, worker: &Worker, keeps_callback: bool) {
    let _lock = worker.lock.hold();
    slot.free(worker, keeps_callback);
}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_free(request: Request) {
    guard_hot("ucp_request_free", || free(request, false))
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
        {
            // SAFETY: that is the header of an untracked request.
            let untracked =
                (slot.owner.get() == Owner::Untracked).then(|| unsafe { slot.around() });
            let Some(raw) = untracked.as_ref().or(slot.engines()) else { return Ok(()) };
            // SAFETY: the request is this worker's.
            if unsafe { raw.cancel(&worker.engine) } {
                worker.complete(slot.0.cast());
            }
        }
        Ok(())
    })
}
