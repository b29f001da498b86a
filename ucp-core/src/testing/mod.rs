//! Two workers' protocols joined in memory, for a protocol's tests and examples.

mod pipe;

use std::ptr::NonNull;

use uct_api::{Attributes, EndpointId, Error, ErrorKind, LinkId, PairId, TransportId, WorkerId};

pub use self::pipe::ATTRIBUTES;
use self::pipe::{Arrival, Pipe};
use crate::{
    Cancellation, Core, Direction, Endpoints, Handle, Interface, Lane, Limits, Op, OpState,
    Protocol, Report, Requests, Transports,
};

const LINK: LinkId = LinkId::new(0, 0);
const TRANSPORT: TransportId = TransportId(0);

/// One of the two workers. It has one endpoint, to the other.
#[derive(Debug)]
pub struct Side<P> {
    /// Its transport.
    pub interfaces: Transports,
    /// Its core.
    pub core: Core,
    /// Its protocols.
    pub protocols: P,
    /// Its endpoint.
    pub ep: EndpointId,
    /// What its core has reported.
    pub reports: Vec<Report>,
    pipe: Pipe,
}

/// An operation of a [`Side`]. It and its buffer are never freed.
#[derive(Debug)]
pub struct Request {
    /// The operation's handle.
    pub handle: Handle,
    buffer: NonNull<[u8]>,
}

impl Request {
    /// What a receive that is over has written.
    pub fn received(&self) -> &[u8] {
        let filled = self.handle.outputs().filled;
        // SAFETY: the buffer is leaked, and the operation is over.
        unsafe { &self.buffer.as_ref()[..filled] }
    }

    /// The kind of its error, once it is over.
    pub fn outcome(&self) -> Option<Result<(), ErrorKind>> {
        self.handle.result().map(|result| result.map_err(|error| error.kind()))
    }
}

impl<P: Protocol> Side<P> {
    fn new(peer: u64, pipe: Pipe, limits: Limits, protocols: P) -> Self {
        let mut endpoints = Endpoints::new(limits);
        let ep = endpoints.open(PairId::first(WorkerId::new(peer).expect("it is not zero"))).id();
        endpoints.add_lane(ep, TRANSPORT);
        endpoints.unpause(ep);
        let interfaces = vec![Interface::new("pipe", Box::new(pipe.clone()))].into();
        let core = Core { requests: Requests::default(), endpoints };
        Self { interfaces, core, protocols, ep, reports: Vec::new(), pipe }
    }

    /// Starts an operation on a copy of `bytes`, and has `begin` hand it to this side.
    ///
    /// # Safety
    /// The op must not go anywhere else, and the request must not be used after this side is dropped.
    pub unsafe fn start(
        &mut self,
        direction: Direction,
        bytes: &[u8],
        begin: impl FnOnce(&mut Self, Op),
    ) -> Request {
        let buffer = NonNull::from(bytes.to_vec().leak());
        // SAFETY: nothing else has the buffer, and the rest is the caller's promise.
        let (handle, op) = unsafe { self.core.requests.start(direction, buffer) };
        begin(self, op);
        Request { handle, buffer }
    }

    /// [Submits](Core::submit) an op.
    pub fn submit(&mut self, op: Op) {
        self.core.submit(&mut self.protocols, &mut self.interfaces, self.ep, op);
    }

    /// Starts an operation with this state, and submits it.
    ///
    /// # Safety
    /// As [`start`](Self::start).
    pub unsafe fn submit_new(
        &mut self,
        state: impl OpState,
        direction: Direction,
        bytes: &[u8],
    ) -> Request {
        // SAFETY: the caller's promise.
        unsafe {
            self.start(direction, bytes, |side, mut op| {
                op.set_state(state);
                side.submit(op);
            })
        }
    }

    /// As [`Core::flush`].
    pub fn flush(&mut self, op: Op) {
        self.core.flush(&mut self.protocols, &mut self.interfaces, self.ep, op, false);
    }

    /// Cancels an operation, and says whether it has ended by that.
    pub fn cancel(&mut self, request: &Request) -> bool {
        let Cancellation::Withdrawn(op) = self.core.cancel(&mut self.protocols, &request.handle)
        else {
            return false;
        };
        self.core.requests.fail(op, Error::new(ErrorKind::Cancelled, "it was withdrawn"));
        true
    }

    /// As [`Core::set_aside`].
    pub fn set_aside(&mut self, request: &Request) {
        self.core.set_aside(&mut self.protocols, &mut self.interfaces, &request.handle, false);
    }

    /// Its lane, to send what no protocol would.
    pub fn lane(&mut self) -> Lane<'_> {
        Lane::single(self.ep, LINK, &mut self.interfaces[0])
    }

    /// How many buffers the other side may read.
    pub fn exposed(&self) -> usize {
        self.pipe.exposed()
    }

    /// Fails the endpoint and ends what it had. Says whether a send was lost.
    pub fn kill(&mut self, error: Error) -> bool {
        self.core.endpoints.fail(self.ep, error);
        self.interfaces[0].transport.abort(LINK);
        // SAFETY: the pipe does nothing more on an aborted link.
        let remains = unsafe { self.core.end(&mut self.protocols, &mut self.interfaces, self.ep) };
        remains.flushes.into_iter().for_each(|op| self.core.requests.fail(op, error));
        remains.lost_sends
    }

    /// Takes what has come and sends what is queued. Says whether there was anything.
    pub fn step(&mut self) -> bool {
        let mut events = 0;
        while let Some(arrival) = self.pipe.take() {
            let Self { core, protocols, .. } = self;
            match arrival {
                Arrival::Message(header, bytes) => {
                    _ = core.deliver(protocols, LINK, header, bytes[..].into())
                }
                // SAFETY: the pipe has finished what these protocols asked of it.
                Arrival::Completion(token, result) => unsafe {
                    core.complete(protocols, (LINK, TRANSPORT), token, result);
                },
                Arrival::Room => core.endpoints.unblock(self.ep),
            }
            events += 1;
        }
        events += self.core.serve(&mut self.protocols, &mut self.interfaces);
        self.reports.extend(std::iter::from_fn(|| Some(self.core.endpoints.next_report()?.1)));
        events > 0
    }
}

/// Workers 1 and 2, and a transport between them that holds 8 messages each way.
#[derive(Debug)]
pub struct Rig<P> {
    /// Worker 1.
    pub a: Side<P>,
    /// Worker 2.
    pub b: Side<P>,
}

impl<P: Protocol> Rig<P> {
    /// With [`ATTRIBUTES`] and the default limits.
    pub fn new(protocols: impl Fn() -> P) -> Self {
        Self::with(ATTRIBUTES, Limits::default(), protocols)
    }

    /// The transport also does the zero-copy sends and the gets that `attributes` state.
    pub fn with(attributes: Attributes, limits: Limits, protocols: impl Fn() -> P) -> Self {
        let [a, b] = Pipe::pair(attributes);
        Self { a: Side::new(2, a, limits, protocols()), b: Side::new(1, b, limits, protocols()) }
    }

    /// Steps both sides until neither has anything to do.
    pub fn settle(&mut self) {
        while self.a.step() | self.b.step() {}
    }
}
