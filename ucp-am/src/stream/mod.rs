//! Byte streams.
//!
//! Writes are kept by link, and bytes that have come by the worker that wrote them: two endpoints that
//! were each made from the other's address are two links, but one stream each way.

mod arrival;
mod inflow;
mod marks;
mod read;
mod seams;
mod write;

use std::collections::BTreeMap;

use arrival::Intake;
pub use arrival::end_by;
pub use read::Fill;
use ucp_core::{Buffers, Core};
use uct_api::{Error, ErrorKind, LinkId, LinkMap, WorkerId};

use self::inflow::Inflow;
use self::write::Outflow;

/// One worker's streams.
///
/// The `on_*` methods each handle one kind of message. An error from them is the peer's breach of
/// the protocol, for which the caller fails the lane.
#[derive(Debug, Default)]
pub struct Streams {
    outflows: LinkMap<Outflow>,
    inflows: BTreeMap<WorkerId, Inflow>,
    /// One for each link whose stream has begun.
    intakes: LinkMap<Intake>,
    /// The sequence of the next read. Each read takes as many numbers as it has room for bytes.
    next_read: u64,
    buffers: Buffers,
    /// Whether the worker is closing, so that nothing will be read any more.
    closed: bool,
    /// Whether we have written since bytes last came. The next ones are then likely an answer, which
    /// should not wait for a batch to fill.
    has_spoken: bool,
}

impl Streams {
    /// What the end of a link means for the stream that it has brought: none, if that was shut down.
    pub fn explain(&self, link: LinkId, error: Error) -> Error {
        let shut_down = self.intakes.get(link) == Some(&Intake::Ended);
        if shut_down { error.with_kind(ErrorKind::PeerClosed) } else { error }
    }

    /// Ends the streams of a link that has drained, and says whether a write was lost. `silence` is
    /// why no other link brings bytes from its peer either, if none does.
    pub fn end_link(
        &mut self,
        core: &mut Core,
        (link, peer): (LinkId, WorkerId),
        error: Error,
        silence: Option<Error>,
    ) -> bool {
        let explained = self.explain(link, error);
        if let Some(end) = self.intakes.remove(link).map(|_| explained).or(silence) {
            self.end_inflow(core, peer, end, silence.is_some());
        }
        let writes = self.outflows.remove(link).map(|outflow| outflow.writes).unwrap_or_default();
        let lost = !writes.is_empty();
        writes.into_iter().for_each(|op| core.requests.fail(op, error));
        lost
    }
}
