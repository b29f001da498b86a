//! What becomes of a stream's bytes when they arrive.

use ucp_core::{Buffers, Core, Direction, Envelope};
use uct_api::{EndpointId, Error, ErrorKind, Flow, PairId, Payload, WorkerId};

use super::Streams;
use super::inflow::{Inflow, Item, Origin, has_enough};

/// Short writes are gathered into chunks of this size.
const CHUNK: usize = 4 << 10;
/// Up to this length, copying a write twice costs less than polling for it alone.
const SHORT: usize = 64;

/// What becomes of an endpoint's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Intake {
    #[default]
    Kept,
    /// Nobody can read them. They are still credited, so that their writer can finish and close.
    Dropped,
    /// The writer has shut down.
    Ended,
}

/// How a stream ends whose endpoint has ended with `error`: well, if the peer closed in good order.
///
/// # Errors
/// `error`, for any other end.
pub fn end_by(error: Error) -> Result<(), Error> {
    if error.kind() == ErrorKind::PeerClosed { Ok(()) } else { Err(error) }
}

impl Inflow {
    /// Keeps bytes that no read has taken.
    #[inline(always)]
    fn keep(
        &mut self,
        core: &mut Core,
        buffers: &mut Buffers,
        ep: EndpointId,
        mut rest: Payload<'_>,
    ) {
        if self.items.is_empty() {
            self.marks.clear();
        }
        self.marks.note(rest.len());
        let mut least = CHUNK;
        match self.items.back_mut() {
            Some(Item::Bytes { origin, bytes, .. }) if *origin == Origin::Endpoint(ep) => {
                rest.take_up_to(bytes.capacity() - bytes.len()).append_to(bytes);
            }
            // Two endpoints that take turns must not cost a whole chunk for each byte.
            Some(_) => least = 0,
            None => {}
        }
        if !rest.is_empty() {
            let mut bytes = buffers.take(rest.len().max(least));
            rest.append_to(&mut bytes);
            core.endpoints.hold(ep, Streams::ID, bytes.capacity());
            self.items.push_back(Item::Bytes { origin: Origin::Endpoint(ep), bytes, start: 0 });
        }
    }
}

impl Streams {
    #[inline(always)]
    pub(super) fn on_bytes(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        bytes: Payload<'_>,
    ) -> Result<Flow, Error> {
        let Some(endpoint) = core.endpoints.live(ep) else { return Ok(Flow::Continue) };
        let (pair, is_low) = (endpoint.pair(), endpoint.arrived(Self::ID, bytes.len()));
        let flow = match *self.intakes.get_or_default(ep) {
            Intake::Ended => return Err(Error::protocol("the peer wrote after its stream's end")),
            Intake::Kept if !self.closed => self.take_in(core, ep, pair, bytes),
            Intake::Kept | Intake::Dropped => Flow::Continue,
        };
        if is_low {
            core.endpoints.review(ep, Self::ID);
        }
        Ok(flow)
    }

    #[inline(always)]
    fn take_in(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        pair: PairId,
        mut bytes: Payload<'_>,
    ) -> Flow {
        let inflow = self.inflows.entry(pair).or_default();
        // Further bytes would be copied twice, unless the reader gets to post its next read.
        let urgent = std::mem::take(&mut self.has_sent) || bytes.len() > SHORT;
        let flow = if urgent && !inflow.reads.is_empty() { Flow::Pause } else { Flow::Continue };
        while let Some(op) = inflow
            .reads
            .front_mut()
            .filter(|op| op.direction() == Direction::In && !op.is_pipelined())
        {
            bytes.take_up_to(op.fill(bytes));
            let len = op.filled();
            if !has_enough(op) {
                return Flow::Continue;
            }
            let op = inflow.reads.pop_front().expect("it was just at the front");
            core.requests.received(op, Envelope::new(0, len, pair.peer));
        }
        inflow.orphaned = false;
        if !bytes.is_empty() {
            inflow.keep(core, &mut self.buffers, ep, bytes);
            if !inflow.reads.is_empty() {
                inflow.serve(core, &mut self.buffers, pair);
            }
        }
        flow
    }

    pub(super) fn on_end(&mut self, core: &mut Core, ep: EndpointId) {
        let Some(pair) = core.endpoints.live(ep).map(|endpoint| endpoint.pair()) else { return };
        let before = std::mem::replace(self.intakes.get_or_default(ep), Intake::Ended);
        if before == Intake::Kept && !self.closed {
            self.inflows.entry(pair).or_default().orphaned = false;
            self.push_end(core, pair, Ok(()));
        }
    }

    /// No more bytes can come for this pair, because of `error`.
    pub fn end_pair(&mut self, core: &mut Core, pair: PairId, error: Error) {
        self.push_end(core, pair, end_by(error));
        if let Some(inflow) = self.inflows.get_mut(&pair) {
            inflow.orphaned = true;
            if inflow.is_spent() {
                self.inflows.remove(&pair);
            }
        }
    }

    /// The same for all pairs with this worker.
    pub fn end_peer(&mut self, core: &mut Core, peer: WorkerId, error: Error) {
        let pairs = self.inflows.range(PairId::first(peer)..).map(|(&pair, _)| pair);
        for pair in pairs.take_while(|pair| pair.peer == peer).collect::<Vec<_>>() {
            self.end_pair(core, pair, error);
        }
    }

    pub(super) fn push_end(&mut self, core: &mut Core, pair: PairId, end: Result<(), Error>) {
        let Some(inflow) = self.inflows.get_mut(&pair) else { return };
        if !matches!(inflow.items.back(), Some(Item::End(_))) {
            inflow.items.push_back(Item::End(end));
        }
        inflow.serve(core, &mut self.buffers, pair);
    }
}
