//! What all requests have in common: starting, and getting a buffer back early.

use ucp_am::Streams;
use ucp_core::Conversion;
use ucp_core::Notice;
use ucp_core::{Cancellation, Direction, Handle, Op};
use ucp_tag::Tags;
use uct_api::{EndpointId, Error, ErrorKind};

use super::{Engine, Router};

pub(super) const CANCELLED: Error = Error::new(ErrorKind::Cancelled, "the request was withdrawn");

/// Which outcome won when an operation was cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cancel {
    /// The operation has ended as [`Cancelled`](ErrorKind::Cancelled), and had no effect.
    Cancelled,
    /// The operation is over or has matched, and ends as it would have anyway.
    TooLate,
    /// The peer was asked to forget the send. The request will end either as cancelled or as
    /// delivered, and what it says is what happened.
    Pending,
}

impl Engine {
    /// Starts an operation that has no buffer.
    pub(super) fn start_wait(&mut self) -> (Handle, Op) {
        // SAFETY: there is no buffer, and every handle keeps this engine alive.
        unsafe { self.requests().start(Direction::None, &[][..]) }
    }

    /// An operation that is over before it began.
    pub(crate) fn finished(&mut self, result: Result<(), Error>) -> Handle {
        let (handle, op) = self.start_wait();
        self.requests().finish(op, result);
        handle
    }

    /// Starts `op` behind whatever the endpoint has queued.
    #[inline(always)]
    pub(super) fn submit(&mut self, ep: EndpointId, op: Op) {
        self.router.core.submit(&mut self.router.protocols, &mut self.interfaces.all, ep, op);
        self.serve_now();
    }

    /// Takes back a conversion that has run, and sends what it has packed.
    ///
    /// # Safety
    /// It must have come from this engine.
    pub(crate) unsafe fn end_conversion(&mut self, conversion: Conversion) {
        // SAFETY: the caller's promise.
        unsafe { self.router.core.end_conversion(&mut self.router.protocols, conversion) };
        self.count_events(1);
        self.serve_now();
    }

    /// Whether a pack or an unpack function waits for the program's thread.
    pub(crate) fn has_conversions(&mut self) -> bool {
        self.requests().notices().iter().any(|notice| matches!(notice, Notice::Convert(_)))
    }

    pub(crate) fn cancel(&mut self, handle: &Handle) -> Cancel {
        let outcome = match self.router.core.cancel(&mut self.router.protocols, handle) {
            Cancellation::Withdrawn(op) => {
                self.requests().fail(op, CANCELLED);
                Cancel::Cancelled
            }
            Cancellation::Pending => Cancel::Pending,
            Cancellation::TooLate => Cancel::TooLate,
        };
        self.serve_now();
        outcome
    }

    /// Cancels an operation that would otherwise wait for a message or a client that nobody wants.
    pub(crate) fn withdraw_unmatched(&mut self, handle: &Handle) {
        self.leave_transit(handle);
        if self.requests().is_passive(handle) {
            self.cancel(handle);
        }
    }

    fn leave_transit(&mut self, handle: &Handle) {
        if let Some(op) =
            self.router.protocols.tags.withdraw_from_transit(&mut self.router.core, handle)
        {
            self.requests().fail(op, CANCELLED);
        }
    }

    /// Completes an operation that could not be cancelled, by letting it go on without its buffer if it can.
    pub(crate) fn set_aside(&mut self, handle: &Handle, has_stalled: bool) {
        self.leave_transit(handle);
        self.router.core.set_aside(
            &mut self.router.protocols,
            &mut self.interfaces.all,
            handle,
            has_stalled,
        );
    }

    /// The endpoint that a started transfer waits for, and a count that grows as bytes move on it.
    pub(crate) fn movement(&mut self, handle: &Handle) -> Option<(EndpointId, u64)> {
        self.router.core.movement(&self.router.protocols, handle)
    }

    /// Fails an endpoint, because that is the only way left to get a buffer back.
    pub(crate) fn abandon(&mut self, ep: EndpointId) {
        let cause = "a transfer stalled past its deadline, so its endpoint was given up";
        self.router.core.endpoints.fail(ep, Error::new(ErrorKind::TimedOut, cause));
        self.serve_now();
    }

    /// Gives up a receive or a read whose result nobody has taken, so that the next one gets its bytes.
    ///
    /// # Safety
    /// The operation's buffer must be valid for as long as `owner` lives.
    pub(crate) unsafe fn give_back(&mut self, handle: Handle, owner: Box<dyn Send>) {
        self.withdraw_unmatched(&handle);
        let Router { core, protocols, wireup, .. } = &mut self.router;
        let matched = core.requests.matched(&handle).filter(|_| wireup.refusal().is_none());
        let pair = Streams::pair_of(core, &handle).filter(|&pair| wireup.pairs.exists(pair));
        let is_news = match (matched, pair) {
            (Some((Tags::ID, sequence, envelope)), _) => {
                let keeper = protocols.tags.give_back(core, sequence, envelope);
                // SAFETY: the caller's promise.
                unsafe { core.requests.hand_bytes_to(handle, keeper, owner) };
                true
            }
            (Some((Streams::ID, sequence, _)), Some(pair)) => {
                // SAFETY: the read is over, and `owner` is still there.
                let bytes = unsafe { core.requests.copy_filled(&handle) };
                protocols.streams.give_back(core, pair, sequence, bytes);
                core.requests.orphan(handle, Some(owner));
                true
            }
            _ => {
                core.requests.orphan(handle, Some(owner));
                false
            }
        };
        self.count_events(is_news.into());
        self.serve_now();
    }
}
