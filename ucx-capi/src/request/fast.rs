//! The fast path of the operations that programs make by the million: contiguous host memory, a worker
//! with no lock, and no error in the arguments.
//!
//! Each function here either does the whole operation or, giving `None`, nothing. The general form then
//! runs, and names any error. Keeping that out of line saves a third of the instructions in these calls.

use std::ptr::NonNull;

use ucx_facade::raw::{self, Posted, RawBuffer, Untyped};
use ucx_facade::{Envelope, Operation, Request};

use super::{End, Kind, Options};
use crate::abi::*;
use crate::datatype::element_size;
use crate::endpoint::Endpoint;
use crate::failure::{Reply, Result, Verdict, guard};
use crate::pointers::{Handle, Masked, Memory};
use crate::worker::Worker;

/// The body of the exported function `name`. `general` must have a [`guard`] of its own.
#[inline(always)]
pub(crate) fn first(
    name: &'static str,
    usual: impl FnOnce() -> Option<Result<Reply>>,
    general: impl FnOnce() -> Reply,
) -> Reply {
    #[inline(never)]
    fn out_of_line(general: impl FnOnce() -> Reply) -> Reply {
        general()
    }
    let reply = guard(
        name,
        #[inline(always)]
        move || usual().transpose(),
    );
    match reply {
        Some(reply) => reply,
        None => out_of_line(general),
    }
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
        unusual: u32,
    ) -> Option<Self> {
        let options = Options::usual(params, unusual | UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)?;
        let len = match options.given_datatype() {
            Some(datatype) => count.checked_mul(element_size(datatype)?)?,
            None => count,
        };
        let buffer = memory.usual_buffer(len).filter(|_| !worker.lock.exists())?;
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

    /// Receives a tagged message. Its request is filled in only once it has to wait.
    #[inline(always)]
    pub(crate) fn receive(self, tags: (u64, u64)) -> Option<Result<Reply>> {
        let Self { worker, options, buffer, .. } = self;
        Some(
            match raw::try_recv(&worker.engine, tags, buffer, options.room().map(NonNull::cast))? {
                Posted::Tracked(tracked) => {
                    Ok(worker.open(options, Kind::Tagged, None, Some(tracked)).reply())
                }
                Posted::Received(Envelope { tag, len, .. }) => received(worker, options, tag, len),
            },
        )
    }
}

#[inline(never)]
fn received(worker: &Worker, options: Options, tag: u64, len: usize) -> Result<Reply> {
    worker.conclude(options, Kind::Tagged, None, End { tag, ..End::new(UCS_OK, len) })
}
