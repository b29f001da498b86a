//! The fast path of the operations that programs make by the million: contiguous host memory, a worker
//! with no lock, and no error in the arguments.
//!
//! Each function here either does the whole operation or, giving `None`, nothing. The general form then
//! runs, and names any error. Keeping that out of line saves a third of the instructions in these calls.

use std::ptr::NonNull;

use ucx_facade::raw::{self, Posted, RawBuffer, Untyped};
use ucx_facade::{Envelope, Operation, Request, SendBuffer};

use super::area::is_used;
use super::{End, Kind, Options, Owner, Slot};
use crate::abi::*;
use crate::endpoint::Endpoint;
use crate::failure::{Reply, Result, Verdict, guard_hot};
use crate::pointers::{Handle, Masked, Memory};
use crate::worker::Worker;

/// The fields and flags with which a receive that is over at once has more to tell than its status.
const HEARS_OF_IMMEDIATE: u32 =
    UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FIELD_RECV_INFO;

/// The body of the exported function `name`. `general` must have a guard of its own.
#[inline(always)]
pub(crate) fn first(
    name: &'static str,
    fast: impl FnOnce() -> Option<Result<Reply>>,
    general: impl FnOnce() -> Reply,
) -> Reply {
    #[inline(never)]
    fn out_of_line(general: impl FnOnce() -> Reply) -> Reply {
        general()
    }
    let reply = guard_hot(
        name,
        #[inline(always)]
        move || fast().transpose(),
    );
    match reply {
        Some(reply) => reply,
        None => out_of_line(general),
    }
}

/// The same where `fast` calls a function. Storing the arguments once costs less than keeping them in registers.
#[inline(always)]
pub(crate) fn first_with_call(
    name: &'static str,
    fast: impl FnOnce() -> Option<Result<Reply>>,
    general: impl Fn() -> Reply,
) -> Reply {
    std::hint::black_box(&general);
    first(name, fast, &general)
}

/// An operation's arguments, once they are known to suit the fast path.
#[derive(Clone, Copy)]
pub(crate) struct FastPath<'a> {
    worker: &'a Worker,
    pub(crate) options: Options,
    pub(crate) buffer: RawBuffer,
    pub(crate) len: usize,
}

impl<'a> FastPath<'a> {
    #[inline(always)]
    fn new(
        worker: &'a Worker,
        (memory, count): (Memory, usize),
        params: Masked<ucp_request_param_t>,
        excluded: u32,
    ) -> Option<Self> {
        let (options, len) =
            Options::contiguous(params, count, excluded | UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)?;
        let buffer = memory.try_buffer(len).filter(|_| !worker.lock.exists())?;
        Some(Self { worker, options, buffer, len })
    }

    /// For an operation that gives nothing but its status, or a word.
    #[inline(always)]
    pub(crate) fn outgoing(
        endpoint: Handle<Endpoint>,
        data: (Memory, usize),
        params: Masked<ucp_request_param_t>,
    ) -> Option<(&'a Endpoint, Self)> {
        let endpoint = endpoint.optional()?;
        Some((endpoint, Self::new(endpoint.worker(), data, params, UCP_OP_ATTR_FLAG_NO_IMM_CMPL)?))
    }

    #[inline(always)]
    pub(crate) fn incoming(
        worker: &'a Worker,
        data: (Memory, usize),
        params: Masked<ucp_request_param_t>,
    ) -> Option<Self> {
        Self::new(worker, data, params, 0)
    }

    /// Makes the reply for what [`outgoing`](Self::outgoing) has allowed.
    #[inline(always)]
    pub(crate) fn launch<O: Operation>(self, kind: Kind, request: Request<O>) -> Result<Reply> {
        match raw::untyped(request) {
            Untyped::Immediate(word) => {
                Ok(Reply::failed(self.worker.settle(kind, None, End::immediate(word)).status))
            }
            Untyped::Started(started) => self.worker.follow(self.options, kind, None, started),
        }
    }

    /// The same for a send of the buffer.
    #[inline(always)]
    pub(crate) fn sent<O: Operation>(self, request: Request<O>) -> Result<Reply> {
        self.worker.usage.send(self.len);
        self.launch(Kind::Plain, request)
    }

    /// Has `send` send a copy of the buffer, if it can.
    #[inline(always)]
    pub(crate) fn send_copy(self, send: impl FnOnce(&[u8]) -> bool) -> Option<Result<Reply>> {
        // SAFETY: the program leaves the bytes alone during the call.
        send(unsafe { self.buffer.bytes().as_ref() }).then(|| {
            self.worker.usage.send(self.len);
            Ok(Reply::DONE)
        })
    }

    /// Starts a short synchronous send.
    #[inline(always)]
    pub(crate) fn send_sync(self, endpoint: &Endpoint, tag: u64) -> Option<Result<Reply>> {
        let raw = raw::try_send_sync(endpoint.engine(), tag, self.buffer)?;
        self.worker.usage.send(self.len);
        Some(Ok(self.worker.hand_out(self.options, Kind::Send, None, raw)))
    }

    /// Receives a tagged message, as [`raw::try_recv`] does. Its request is filled in only once it has to wait.
    #[inline(always)]
    pub(crate) fn receive<const LONG: bool>(self, tags: (u64, u64)) -> Option<Result<Reply>> {
        let Self { worker, options, buffer, .. } = self;
        let suits = move |area| is_used(area) || options.room().is_some();
        let cookie = move |area: NonNull<u8>| {
            options.needs_tracking().then(|| options.room().map_or(area.cast(), NonNull::cast))
        };
        // SAFETY: neither function uses the worker.
        let raw =
            match unsafe { raw::try_recv::<LONG>(&worker.engine, tags, buffer, suits, cookie) }? {
                Posted::Pending(raw) => raw,
                Posted::Received(Envelope { tag, len, .. }) => {
                    if options.fields.has(HEARS_OF_IMMEDIATE) {
                        return Some(received(worker, options, tag, len));
                    }
                    worker.usage.receive(len);
                    return Some(Ok(Reply::DONE));
                }
            };
        // SAFETY: it has a header unless the caller has left room for one.
        let slot = unsafe {
            if options.needs_tracking() {
                let (room, owner) = options
                    .room()
                    .map_or((raw.area().cast(), Owner::Program), |room| (room, Owner::Caller));
                Slot::fill(
                    room,
                    worker.header(owner, Kind::Tagged, options.callback(), None, Some(raw)),
                )
            } else {
                Slot::untracked(Kind::Tagged, raw)
            }
        };
        Some(Ok(slot.reply()))
    }
}

#[inline(never)]
fn received(worker: &Worker, options: Options, tag: u64, len: usize) -> Result<Reply> {
    worker.conclude(options, Kind::Tagged, None, End { tag, ..End::new(UCS_OK, len) })
}
