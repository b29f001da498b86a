//! From an operation that has started to what its C function returns.

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicI8;
use std::time::Duration;

use ucx_facade::{Cancel, Operation, Request, raw};

use super::{Callback, Chore, End, HEADER_SIZE, Header, Keeper, Kind, Slot};
use crate::abi::*;
use crate::context::check_memory_type;
use crate::failure::{Failure, Reply, Result, Verdict};
use crate::pointers::{Fields, Masked, Memory};
use crate::worker::Worker;

/// How long a call that must complete at once waits for an operation that it cannot take back.
const FORCED_WAIT: Duration = Duration::from_secs(1);

/// An operation's `ucp_request_param_t`.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub(crate) fields: Fields<ucp_request_param_t, u32>,
    /// The exported function, for the log.
    function: &'static str,
    /// Whether that is one of `ucp_compat.h`.
    is_old: bool,
    /// Where a read of a stream that is over at once leaves its length.
    pub(crate) length: Memory,
}

impl Options {
    #[inline(always)]
    pub(crate) fn new(function: &'static str, params: Masked<ucp_request_param_t>) -> Result<Self> {
        let fields = params.fields(OP_ATTRS)?;
        check_memory_type(field!(fields, UCP_OP_ATTR_FIELD_MEMORY_TYPE, memory_type))?;
        Self { fields, function, is_old: false, length: Memory::NULL }.checked()
    }

    /// # Safety
    /// `params` must outlive the result, and hold what a program would have to pass.
    #[inline(always)]
    pub(crate) unsafe fn old(function: &'static str, params: &ucp_request_param_t) -> Result<Self> {
        // SAFETY: the caller's promise.
        let fields = unsafe { Fields::of(params, params.op_attr_mask) };
        Self { fields, function, is_old: true, length: Memory::NULL }.checked()
    }

    #[inline(always)]
    fn checked(self) -> Result<Self> {
        match self.storage() {
            Some(request) if request.is_null() => Err(Failure::invalid("the request is null")),
            Some(request) if !request.cast::<Header>().is_aligned() => {
                Err(Failure::invalid("the request is not aligned to 8 bytes"))
            }
            _ => Ok(self),
        }
    }

    #[inline(always)]
    fn storage(&self) -> Option<Opaque> {
        field!(self.fields, UCP_OP_ATTR_FIELD_REQUEST, request)
    }

    #[inline(always)]
    pub(crate) fn flags(&self) -> u32 {
        field!(self.fields, UCP_OP_ATTR_FIELD_FLAGS, flags).unwrap_or(0)
    }

    #[inline(always)]
    pub(crate) fn datatype(&self) -> u64 {
        field!(self.fields, UCP_OP_ATTR_FIELD_DATATYPE, datatype).unwrap_or(1 << UCP_DATATYPE_SHIFT)
    }

    /// Whether the operation must be over when its call returns, or else not start.
    #[inline(always)]
    pub(crate) fn is_forced(&self) -> bool {
        self.fields.has(UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)
    }

    #[inline(always)]
    fn callback(&self) -> Callback {
        let user_data = field!(self.fields, UCP_OP_ATTR_FIELD_USER_DATA, user_data);
        Callback {
            function: field!(self.fields, UCP_OP_ATTR_FIELD_CALLBACK, cb).flatten(),
            user_data: user_data.unwrap_or(ptr::null_mut()),
            is_old: self.is_old,
        }
    }

    /// Tells what a receive has got, where no request will.
    #[inline(always)]
    fn tell(&self, kind: Kind, end: End) -> Result<()> {
        let info = field!(self.fields, UCP_OP_ATTR_FIELD_RECV_INFO, recv_info);
        let wanted = |target: Option<Memory>| target.filter(|&target| target != Memory::NULL);
        match kind {
            Kind::Tagged => wanted(info).map(|info| info.write(end.info())),
            Kind::Data => wanted(info).map(|length| length.write(end.len)),
            Kind::Stream { .. } => wanted(Some(self.length)).map(|length| length.write(end.len)),
            _ => None,
        }
        .unwrap_or(Ok(()))
    }
}

impl Worker {
    /// Makes the reply for an operation that has started.
    #[inline(always)]
    pub(crate) fn launch<O: Operation>(
        &self,
        options: Options,
        kind: Kind,
        chore: Option<Chore>,
        request: Request<O>,
    ) -> Result<Reply> {
        if !request.is_complete() {
            if !options.is_forced() {
                return Ok(self.track(self.open(options, kind, chore), request));
            }
            return self.force(options, kind, chore, request);
        }
        let end = raw::outcome(request, |outcome| End::of(options.function, outcome));
        self.conclude(options, kind, chore, end)
    }

    /// The same for an operation whose end must not be heard of before those that it has ended.
    pub(crate) fn launch_last(&self, options: Options, request: Request<()>) -> Result<Reply> {
        let is_over = request.is_complete();
        self.collect();
        if !is_over || self.requests.has_ended() {
            return Ok(self.track(self.open(options, Kind::Plain, None), request));
        }
        let end = raw::outcome(request, |outcome| End::of(options.function, outcome));
        self.conclude(options, Kind::Plain, None, end)
    }

    /// Takes an operation back, or else waits for it. A request is the last resort.
    #[cold]
    fn force<O: Operation>(
        &self,
        options: Options,
        kind: Kind,
        chore: Option<Chore>,
        request: Request<O>,
    ) -> Result<Reply> {
        let withdrawn = request.cancel() == Cancel::Cancelled;
        if !withdrawn && !request.completes_by(FORCED_WAIT) {
            return Ok(self.track(self.open(options, kind, chore), request));
        }
        match raw::outcome(request, |outcome| End::of(options.function, outcome)) {
            End { status: UCS_ERR_CANCELED, .. } => Ok(Reply::failed(UCS_ERR_NO_RESOURCE)),
            end => self.conclude(options, kind, chore, end),
        }
    }

    /// Makes the reply for an operation that is over within its call.
    #[inline(always)]
    pub(crate) fn conclude(
        &self,
        options: Options,
        kind: Kind,
        chore: Option<Chore>,
        end: End,
    ) -> Result<Reply> {
        let end = self.settle(kind, chore, end);
        let is_receive = matches!(kind, Kind::Tagged | Kind::Data | Kind::Stream { .. });
        if options.fields.has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL) && (is_receive || end.status == UCS_OK)
        {
            let slot = self.open(options, kind, None);
            self.announce(slot, end);
            return Ok(slot.reply());
        }
        if options.storage().is_some() {
            let slot = self.open(options, kind, None);
            slot.callback.set(Callback::NONE);
            self.announce(slot, end);
        }
        options.tell(kind, end)?;
        Ok(Reply::failed(end.status))
    }

    /// Runs `chore` within progress, once an operation of our own is over.
    pub(crate) fn after<O: Operation>(
        &self,
        request: Request<O>,
        chore: impl FnOnce(&Worker, &mut End) + 'static,
    ) {
        let header = self.header(Keeper::Pool, Kind::Plain, Callback::NONE, Some(Box::new(chore)));
        // SAFETY: the pool gives room for a header.
        self.track(unsafe { Slot::fill(self.requests.take(), header) }, request);
    }

    #[inline(always)]
    fn open(&self, options: Options, kind: Kind, chore: Option<Chore>) -> Slot {
        let storage =
            options.storage().map(|request| request.wrapping_byte_sub(HEADER_SIZE).cast());
        let (room, keeper) = match storage.and_then(NonNull::new) {
            Some(room) => (room, Keeper::Caller),
            None => (self.requests.take(), Keeper::Program),
        };
        // SAFETY: the pool gives room for a header, and so does a caller, before its request.
        unsafe { Slot::fill(room, self.header(keeper, kind, options.callback(), chore)) }
    }

    #[inline(always)]
    fn header(
        &self,
        keeper: Keeper,
        kind: Kind,
        callback: Callback,
        chore: Option<Chore>,
    ) -> Header {
        Header {
            worker: self.into(),
            status: AtomicI8::new(UCS_INPROGRESS),
            keeper: Cell::new(keeper),
            kind,
            callback: Cell::new(callback),
            ticket: Cell::new(None),
            chore: Cell::new(chore),
            end: Cell::new(End::new(UCS_INPROGRESS, 0)),
            next: Cell::new(None),
        }
    }

    /// The request must be one that was not over within its call, or one that only waits.
    #[inline(always)]
    fn track<O: Operation>(&self, slot: Slot, request: Request<O>) -> Reply {
        slot.ticket.set(raw::track(request, slot.0.cast()));
        slot.reply()
    }
}

impl Slot {
    /// # Safety
    /// `room` must be aligned and writable, and stay so for as long as the request is used.
    #[inline(always)]
    unsafe fn fill(room: NonNull<Header>, header: Header) -> Self {
        // SAFETY: the caller's promise.
        unsafe { room.write(header) };
        Self(room)
    }
}
