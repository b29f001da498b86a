//! What becomes of a stream's bytes when they arrive.

use ucp_core::{Class, Core, Envelope, Work};
use uct_api::{Error, ErrorKind, Flow, LinkId, Payload, WorkerId};

use super::Streams;
use super::inflow::{Item, Origin};

/// Short writes are gathered into chunks of this size.
const CHUNK: usize = 4 << 10;
/// Up to this length, copying a write twice costs less than polling for it alone.
const SHORT: usize = 64;

/// What becomes of a link's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Intake {
    #[default]
    Kept,
    /// Nobody can read them. They are still credited, so that their writer can finish and close.
    Dropped,
    /// The writer has shut down.
    Ended,
}

/// How a stream ends whose link has ended with `error`: well, if the peer closed in good order.
pub fn end_by(error: Error) -> Result<(), Error> {
    if error.kind() == ErrorKind::PeerClosed { Ok(()) } else { Err(error) }
}

impl Streams {
    /// Handles [`Kind::Stream`](ucp_core::Kind::Stream) in a flood of short writes, or else does nothing: the bytes fit the
    /// chunk that the link's last ones went to.
    #[inline(always)]
    pub fn on_short(&mut self, core: &mut Core, link: LinkId, bytes: Payload<'_>) -> Option<Flow> {
        let lane = core.lanes.live(link)?;
        let inflow = self.inflows.get_mut(&lane.peer)?;
        let Item::Bytes { origin, bytes: chunk, .. } = inflow.items.back_mut()? else {
            return None;
        };
        let usual = *origin == Origin::Link(link)
            && bytes.len() <= SHORT.min(chunk.capacity() - chunk.len())
            && self.intakes.get(link) == Some(&Intake::Kept)
            && lane.arrived_within_credit(Class::Stream, bytes.len());
        if !usual {
            return None;
        }
        inflow.marks.note(bytes.len());
        bytes.append_to(chunk);
        Some(Flow::Continue)
    }

    /// Handles [`Kind::Stream`](ucp_core::Kind::Stream).
    #[inline]
    pub fn on_bytes(
        &mut self,
        core: &mut Core,
        link: LinkId,
        bytes: Payload<'_>,
    ) -> Result<Flow, Error> {
        let Some(lane) = core.lanes.live(link) else { return Ok(Flow::Continue) };
        let (peer, is_low) = (lane.peer, lane.arrived(Class::Stream, bytes.len()));
        let flow = match *self.intakes.get_or_default(link) {
            Intake::Ended => return Err(Error::protocol("the peer wrote after its stream's end")),
            Intake::Kept if !self.closed => self.take_in(core, (link, peer), bytes),
            Intake::Kept | Intake::Dropped => Flow::Continue,
        };
        if is_low {
            core.lanes.review(link, Class::Stream);
        }
        Ok(flow)
    }

    #[inline]
    fn take_in(
        &mut self,
        core: &mut Core,
        (link, peer): (LinkId, WorkerId),
        mut bytes: Payload<'_>,
    ) -> Flow {
        let inflow = self.inflows.entry(peer).or_default();
        // Further bytes would be copied twice, unless the reader gets to post its next read.
        let urgent = std::mem::take(&mut self.has_spoken) || bytes.len() > SHORT;
        let flow = if urgent && !inflow.reads.is_empty() { Flow::Pause } else { Flow::Continue };
        while let Some(op) = inflow.reads.front_mut().filter(|op| op.work() == Work::Read) {
            bytes.take_up_to(op.fill(bytes));
            let len = op.filled().len();
            if (len as u64) < op.tag() {
                return Flow::Continue;
            }
            let op = inflow.reads.pop_front().expect("it was just at the front");
            core.requests.received(op, Envelope::new(0, len, peer));
        }
        inflow.orphaned = false;
        if !bytes.is_empty() {
            self.keep(core, link, peer, bytes);
        }
        flow
    }

    fn keep(&mut self, core: &mut Core, link: LinkId, peer: WorkerId, mut rest: Payload<'_>) {
        let inflow = self.inflows.entry(peer).or_default();
        if inflow.items.is_empty() {
            inflow.marks.clear();
        }
        inflow.marks.note(rest.len());
        let mut least = CHUNK;
        match inflow.items.back_mut() {
            Some(Item::Bytes { origin, bytes, .. }) if *origin == Origin::Link(link) => {
                rest.take_up_to(bytes.capacity() - bytes.len()).append_to(bytes);
            }
            // Two links that take turns must not cost a whole chunk for each byte.
            Some(_) => least = 0,
            None => {}
        }
        if !rest.is_empty() {
            let mut bytes = self.buffers.take(rest.len().max(least));
            rest.append_to(&mut bytes);
            core.lanes.hold(link, Class::Stream, bytes.capacity());
            inflow.items.push_back(Item::Bytes { origin: Origin::Link(link), bytes, start: 0 });
        }
        inflow.serve(core, &mut self.buffers, peer);
    }

    /// Handles [`Kind::StreamEnd`](ucp_core::Kind::StreamEnd).
    pub fn on_end(&mut self, core: &mut Core, link: LinkId) {
        let Some(peer) = core.lanes.live(link).map(|lane| lane.peer) else { return };
        let before = std::mem::replace(self.intakes.get_or_default(link), Intake::Ended);
        if before == Intake::Kept && !self.closed {
            self.inflows.entry(peer).or_default().orphaned = false;
            self.push_end(core, peer, Ok(()));
        }
    }

    pub(super) fn end_inflow(&mut self, core: &mut Core, peer: WorkerId, error: Error, last: bool) {
        self.push_end(core, peer, end_by(error));
        if let Some(inflow) = self.inflows.get_mut(&peer).filter(|_| last) {
            inflow.orphaned = true;
            if inflow.is_spent() {
                self.inflows.remove(&peer);
            }
        }
    }

    pub(super) fn push_end(&mut self, core: &mut Core, peer: WorkerId, end: Result<(), Error>) {
        let Some(inflow) = self.inflows.get_mut(&peer) else { return };
        if !matches!(inflow.items.back(), Some(Item::End(_))) {
            inflow.items.push_back(Item::End(end));
        }
        inflow.serve(core, &mut self.buffers, peer);
    }
}
