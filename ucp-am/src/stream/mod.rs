//! Byte streams.
//!
//! Writes are kept by endpoint, and bytes that have come by pair. Two endpoints that were each made from the
//! other's address are two connections, and the program reads through its own what has come on the other's.

mod arrival;
mod inflow;
mod marks;
mod read;
mod seams;
mod write;

use std::collections::BTreeMap;

use ucp_core::{
    Awaited, Buffers, Cancellation, Core, Drained, Handle, Lane, Protocol, ProtocolId, Step, Task,
};
use uct_api::{Busy, EndpointId, EndpointMap, Error, ErrorKind, Flow, Header, PairId, Payload};

use self::arrival::Intake;
pub use self::arrival::end_by;
use self::inflow::{Inflow, Reading};
pub use self::read::Fill;
use self::write::{Outflow, Writing};

/// The kinds of message.
mod kind {
    use super::Streams;

    /// Payload: the stream's next bytes.
    pub(super) const BYTES: u8 = Streams::ID.kind(0);
    /// The stream has no more bytes.
    pub(super) const END: u8 = Streams::ID.kind(1);
}

/// One worker's streams.
#[derive(Debug, Default)]
pub struct Streams {
    outflows: EndpointMap<Outflow>,
    inflows: BTreeMap<PairId, Inflow>,
    /// One for each endpoint on which bytes have come.
    intakes: EndpointMap<Intake>,
    /// The sequence of the next read. Each read takes as many numbers as it has room for bytes.
    next_read: u64,
    buffers: Buffers,
    /// Whether the worker is closing, so that nothing will be read any more.
    closed: bool,
    /// Whether we have written since bytes last came. The next ones are then likely an answer, which
    /// should not wait for a batch to fill.
    has_sent: bool,
}

impl Streams {
    /// Its number.
    pub const ID: ProtocolId = ProtocolId::new(2);
    /// The kind of a short write.
    pub const BYTES: u8 = kind::BYTES;

    /// What the end of an endpoint means for the stream that it has brought: no error, if that was shut down.
    pub fn explain(&self, ep: EndpointId, error: Error) -> Error {
        let is_shut_down = self.intakes.get(ep) == Some(&Intake::Ended);
        if is_shut_down { error.with_kind(ErrorKind::PeerClosed) } else { error }
    }
}

impl Protocol for Streams {
    #[inline(always)]
    fn on_message(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        header: Header,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        match header.kind {
            kind::BYTES => return self.on_bytes(core, ep, payload),
            kind::END => self.on_end(core, ep),
            _ => return Err(ProtocolId::UNKNOWN_KIND),
        }
        Ok(Flow::Continue)
    }

    fn run(&mut self, core: &mut Core, lane: &mut Lane<'_>, _: Task) -> Step {
        self.outflows.get_mut(lane.ep).map_or(Step::Finished, |outflow| outflow.push(core, lane))
    }

    fn on_converted(&mut self, core: &mut Core, handle: &Handle) {
        if let Some((ep, Writing)) = core.requests.state(handle) {
            self.on_room(core, ep);
        } else if let Some((_, Reading { pair, .. })) = core.requests.state(handle)
            && let Some(inflow) = self.inflows.get_mut(&pair)
        {
            inflow.serve(core, &mut self.buffers, pair);
        }
    }

    fn cancel(&mut self, core: &mut Core, handle: &Handle) -> Cancellation {
        match (core.requests.state(handle), core.requests.state(handle)) {
            (Some((ep, Writing)), _) => self.withdraw_write(core, ep, handle).into(),
            (_, Some((_, Reading { pair, .. }))) => self.withdraw_read(core, pair, handle).into(),
            _ => Cancellation::TooLate,
        }
    }

    fn set_aside(&mut self, core: &mut Core, lane: &mut Lane<'_>, handle: &Handle, _: bool) {
        let mut writes = self.outflows.get_mut(lane.ep).into_iter().flat_map(|it| &mut it.writes);
        if let Some((op, endpoint)) =
            writes.find(|op| op.is(handle)).zip(core.endpoints.get(lane.ep))
        {
            core.requests.set_aside(op, Err(endpoint.undecided()));
        }
    }

    fn on_room(&mut self, core: &mut Core, ep: EndpointId) {
        if let Some(outflow) = self.outflows.get_mut(ep) {
            outflow.schedule(core, ep);
        }
    }

    fn is_quiet(&mut self, lane: &mut Lane<'_>) -> Result<bool, Busy> {
        Ok(!self.outflows.get(lane.ep).is_some_and(Outflow::is_busy))
    }

    fn on_endpoint_end(&mut self, core: &mut Core, drained: &Drained) -> bool {
        let end = end_by(self.explain(drained.ep(), drained.error));
        if self.intakes.remove(drained.ep()).is_some() {
            self.push_end(core, drained.pair, end);
        }
        let writes = self.outflows.remove(drained.ep()).map(|it| it.writes).unwrap_or_default();
        let is_lost = !writes.is_empty();
        for op in writes {
            core.requests.fail(op, drained.error);
        }
        is_lost
    }

    fn on_worker_close(&mut self, core: &mut Core, error: Error) {
        self.closed = true;
        for inflow in std::mem::take(&mut self.inflows).into_values() {
            self.discard(core, inflow, error);
        }
    }

    fn moved(&self, _: ProtocolId, ep: EndpointId) -> u64 {
        self.outflows.get(ep).map_or(0, |outflow| outflow.moved)
    }

    fn is_awaited(&self) -> bool {
        self.awaited().next().is_some() || self.outflows.iter().any(|(_, it)| it.is_busy())
    }

    fn list_awaited(&self, ep: EndpointId, list: &mut Vec<Awaited>) {
        let busy = self.outflows.get(ep).filter(|outflow| outflow.is_busy());
        list.extend(busy.map(|_| (1, "stream", "with bytes to send".into())));
    }
}
