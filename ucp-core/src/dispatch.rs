//! Handing messages, completions, cancellations and the ends of endpoints to their protocols.

use crate::Conversion;
use uct_api::{
    EndpointId, Error, ErrorKind, Flow, Header, LinkId, PairId, Payload, Token, TransportId,
};

use crate::endpoints::Event;
use crate::request::Summary;
use crate::{
    Cancellation, Core, Envelope, Handle, Keeper, Op, Order, Protocol, ProtocolId, Rts, Task,
    Transports,
};

pub(crate) const REPEAT: Error = Error::new(ErrorKind::Busy, "the lane of a transfer has failed");

/// Proof that a transport has finished a task, and is done with its memory.
#[derive(Debug)]
pub struct Completion {
    ep: EndpointId,
    task: Task,
    result: Result<(), Error>,
}

impl Completion {
    /// The endpoint, which may have ended.
    pub fn ep(&self) -> EndpointId {
        self.ep
    }

    /// The task that the token stood for.
    pub fn task(&self) -> Task {
        self.task
    }

    /// Whether a device may have done only some of a transfer, on a lane that has failed. The endpoint goes on.
    pub fn must_repeat(&self) -> bool {
        self.result == Err(REPEAT)
    }

    /// How it went.
    ///
    /// # Errors
    /// Why it has failed.
    pub fn result(&self) -> Result<(), Error> {
        self.result
    }
}

/// Proof that an endpoint has no lane left, so that no transport uses its buffers.
#[derive(Debug)]
pub struct Drained {
    ep: EndpointId,
    /// The pair that it belonged to.
    pub pair: PairId,
    /// Why it has ended.
    pub error: Error,
}

impl Drained {
    /// The endpoint.
    pub fn ep(&self) -> EndpointId {
        self.ep
    }
}

/// What is left of an endpoint that has [ended](Core::end).
#[derive(Debug)]
#[must_use]
pub struct Remains {
    /// Whether a send had not been delivered.
    pub lost_sends: bool,
    /// Its flushes, whose results depend on how it has ended.
    pub flushes: Vec<Op>,
}

impl Core {
    /// Handles a message. One that breaks its protocol fails the endpoint.
    #[inline]
    pub fn deliver(
        &mut self,
        protocols: &mut impl Protocol,
        link: LinkId,
        header: Header,
        payload: Payload<'_>,
    ) -> Flow {
        // The message may be about one whose bytes have just come.
        self.hand_out_kept(protocols);
        self.dispatch(protocols, link, header, payload)
    }

    /// The same for a message that is about no earlier one of the peer's.
    #[inline(always)]
    pub fn dispatch(
        &mut self,
        protocols: &mut impl Protocol,
        link: LinkId,
        header: Header,
        payload: Payload<'_>,
    ) -> Flow {
        let Some(ep) = self.endpoints.lanes.owner(link) else { return Flow::Continue };
        // In the way in which protocols look it up again, so that the compiler does it once.
        if self.endpoints.live(ep).is_none() {
            return Flow::Continue;
        }
        let flow = match ProtocolId::of(header.kind) {
            ProtocolId::CREDIT => self.endpoints.on_credit_message(ep, header, payload),
            ProtocolId::FLUSH => self.endpoints.on_flush_message(ep, header),
            _ => protocols.on_message(self, ep, header, payload),
        };
        flow.unwrap_or_else(|breach| {
            self.endpoints.fail(ep, breach);
            Flow::Continue
        })
    }

    /// Handles the completion of a token.
    ///
    /// # Safety
    /// The transport must have reported just this, and `protocols` must be those that gave it the token.
    pub unsafe fn complete(
        &mut self,
        protocols: &mut impl Protocol,
        (link, transport): (LinkId, TransportId),
        token: Token,
        result: Result<(), Error>,
    ) {
        let Some(ep) = self.endpoints.owner(link).map(|endpoint| endpoint.id) else { return };
        let task = Task::from(token);
        if ProtocolId::of(task.kind) != ProtocolId::FLUSH {
            protocols.on_completion(self, Completion { ep, task, result });
        } else if result.is_ok() {
            // Otherwise the lane's failure follows, after its last messages.
            self.on_transport_flushed(ep, transport, task);
        }
    }

    /// Fails all that is left on an endpoint that has failed.
    ///
    /// # Safety
    /// Each of its lanes must have drained, or be on a transport that is never used again.
    pub unsafe fn end(
        &mut self,
        protocols: &mut impl Protocol,
        interfaces: &mut Transports,
        ep: EndpointId,
    ) -> Remains {
        self.serve_events(protocols, interfaces);
        let (error, mut flushes) = (self.endpoints.refusal(ep), Vec::new());
        let Some(pair) = self.endpoints.get(ep).map(|endpoint| endpoint.pair()) else {
            return Remains { lost_sends: false, flushes };
        };
        let mut lost_sends = protocols.on_endpoint_end(self, &Drained { ep, pair, error });
        if let Some(queues) = self.endpoints.get(ep).and_then(|endpoint| endpoint.queues.take()) {
            for mut op in
                queues.flushes.into_iter().chain(queues.epochs.flushes).chain(queues.ordered)
            {
                op.set_queued(false);
                if op.protocol() == ProtocolId::FLUSH {
                    flushes.push(op);
                } else {
                    lost_sends = true;
                    self.requests.fail(op, error);
                }
            }
        }
        Remains { lost_sends, flushes }
    }

    /// Has the rendezvous protocol append the bytes of an RTS that no receive has matched to `bytes`, for a
    /// keeper.
    ///
    /// # Panics
    /// If the vector has no room for them.
    pub fn fetch(&mut self, ep: EndpointId, rts: Rts, keeper: Keeper, bytes: Vec<u8>) {
        let Some(peer) = self.endpoints.get(ep).map(|endpoint| endpoint.peer()) else { return };
        // SAFETY: the op goes to a protocol of this core, which completes it with this pool.
        let op = unsafe { self.requests.start_fetch(keeper, bytes, rts.len) };
        let envelope = Envelope::new(0, rts.len, peer);
        self.endpoints.post(Event::Order(Order { ep, rts, envelope, op, has_matched: false }));
    }

    /// Takes back a conversion that has run, and lets its operation go on.
    ///
    /// # Safety
    /// It must have come from this core.
    pub unsafe fn end_conversion(&mut self, protocols: &mut impl Protocol, conversion: Conversion) {
        // SAFETY: the caller's promise, and protocols only borrow the handle.
        if let Some(handle) = unsafe { self.requests.end_conversion(conversion) } {
            protocols.on_converted(self, &handle);
        }
    }

    /// Tries to take an operation back. The caller completes one that is withdrawn.
    pub fn cancel(&mut self, protocols: &mut impl Protocol, handle: &Handle) -> Cancellation {
        let Some(Summary { ep, protocol, is_queued }) = self.requests.summary(handle) else {
            return Cancellation::TooLate;
        };
        if !is_queued && protocol != ProtocolId::FLUSH {
            return protocols.cancel(self, handle);
        }
        // What waited behind it for credit may need none.
        self.endpoints.schedule(ep);
        let Some(endpoint) = self.endpoints.get(ep) else { return Cancellation::TooLate };
        match endpoint.find_queued(handle) {
            Some(at) if endpoint.queues().ordered[at].has_begun() => Cancellation::TooLate,
            Some(at) => endpoint.take_queued(at).into(),
            None => endpoint.withdraw_flush(handle).into(),
        }
    }

    /// Completes an operation that could not be cancelled, if it can go on without its buffer.
    pub fn set_aside(
        &mut self,
        protocols: &mut impl Protocol,
        interfaces: &mut Transports,
        handle: &Handle,
        has_stalled: bool,
    ) {
        let Some(summary) = self.requests.summary(handle) else { return };
        let Some(endpoint) = self.endpoints.live(summary.ep) else { return };
        if let Some(at) = endpoint.find_queued(handle) {
            let error = endpoint.undecided();
            self.requests.set_aside(&mut endpoint.queues().ordered[at], Err(error));
        } else if let Some(mut lane) = endpoint.lane(interfaces) {
            protocols.set_aside(self, &mut lane, handle, has_stalled);
        }
    }

    /// The endpoint that an operation which has begun waits for, and a count that grows as its protocol moves
    /// bytes there.
    pub fn movement(
        &mut self,
        protocols: &impl Protocol,
        handle: &Handle,
    ) -> Option<(EndpointId, u64)> {
        let summary = self.requests.summary(handle)?;
        Some((summary.ep, protocols.moved(summary.protocol, summary.ep)))
    }
}
