//! The usual case of the operations that programs make by the million: contiguous host memory, a worker
//! with no lock, and no error in the arguments.
//!
//! Each function here either does the whole operation or, giving `None`, nothing. The general form then
//! runs, and names any error. Keeping that out of line saves a third of the instructions in these calls.

use ucx_facade::raw::{self, Bare, Posted, RawBuffer, Started};
use ucx_facade::{Envelope, Operation, Request, Selector};

use super::{End, Keeper, Kind, Options, Slot};
use crate::abi::*;
use crate::datatype::element_size;
use crate::endpoint::Endpoint;
use crate::failure::{Reply, Result, Verdict, guard};
use crate::pointers::{Handle, Masked, Memory};
use crate::worker::Worker;

/// The body of the exported function `name`.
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
    guard(
        name,
        #[inline(always)]
        || usual().unwrap_or_else(|| Ok(out_of_line(general))),
    )
}

/// An operation's arguments, once they are known to be usual.
#[derive(Clone, Copy)]
pub(crate) struct Usual<'a> {
    worker: &'a Worker,
    pub(crate) options: Options,
    pub(crate) buffer: RawBuffer,
    pub(crate) len: usize,
}

impl<'a> Usual<'a> {
    #[inline(always)]
    fn new(
        worker: &'a Worker,
        (memory, count): (Memory, usize),
        params: Masked<ucp_request_param_t>,
        unusual: u32,
    ) -> Option<Self> {
        let options = Options::usual(params, unusual | UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)?;
        let len = count.checked_mul(element_size(options.datatype())?)?;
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
        match raw::bare(request) {
            Bare::Immediate(word) => Ok(Reply::failed(
                self.worker.settle(kind, None, End { status: UCS_OK, word, len: 0 }).status,
            )),
            Bare::Started(started) => self.worker.follow(self.options, kind, None, started),
        }
    }

    /// The same for a send of the buffer.
    #[inline(always)]
    pub(crate) fn sent<O: Operation>(self, request: Request<O>) -> Result<Reply> {
        self.worker.usage.send(self.len);
        self.launch(Kind::Plain, request)
    }

    /// Receives a tagged message.
    #[inline(always)]
    pub(crate) fn receive(self, selector: Selector) -> Result<Reply> {
        let slot = self.worker.open(self.options, Kind::Tagged, None);
        match raw::recv_tracked(&self.worker.engine, selector, self.buffer, slot.0.cast()) {
            Posted::Tracked(ticket) => slot.ticket.set(Some(ticket)),
            Posted::Received(Envelope { tag, len, .. }) => {
                let end = End { status: UCS_OK, word: tag, len };
                return received_at_once(self.worker, self.options, slot, end);
            }
            Posted::Over(over) => {
                return received_at_once(self.worker, self.options, slot, end_of(over));
            }
        }
        Ok(slot.reply())
    }
}

#[inline(never)]
fn end_of(over: Started) -> End {
    over.outcome(End::of)
}

#[inline(never)]
fn received_at_once(worker: &Worker, options: Options, slot: Slot, end: End) -> Result<Reply> {
    if slot.keeper.get() == Keeper::Program {
        worker.requests.give_back(slot);
    }
    worker.conclude(options, Kind::Tagged, None, end)
}
