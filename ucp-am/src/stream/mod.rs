//! Byte streams.
//!
//! Writes are kept by link, and bytes that have come by the worker that wrote them: two endpoints that
//! were each made from the other's address are two links, but one stream each way.

mod read;
mod write;

use std::collections::BTreeMap;

pub use read::{Fill, end_by};
use ucp_core::{Buffers, Core};
use uct_api::{Error, LinkId, LinkMap, WorkerId};

use self::read::{Inflow, Window};
use self::write::Outflow;

/// How many bytes a link may send before any is read.
const BASE_WINDOW: u64 = 256 << 10;
/// What that grows to while the reader keeps up.
const MAX_WINDOW: u64 = 4 << 20;

/// One worker's streams.
///
/// The `on_*` methods each handle one kind of message. An error from them is the peer's breach of
/// the protocol, for which the caller fails the lane.
#[derive(Debug, Default)]
pub struct Streams {
    outflows: LinkMap<Outflow>,
    inflows: BTreeMap<WorkerId, Inflow>,
    /// One for each link whose stream has begun.
    windows: LinkMap<Window>,
    buffers: Buffers,
}

impl Streams {
    /// Ends the streams of a link that has drained, and says whether a write was lost. If it was the
    /// `last` link to its peer, no more bytes can come from there.
    pub fn end_link(
        &mut self,
        core: &mut Core,
        (link, peer): (LinkId, WorkerId),
        error: Error,
        last: bool,
    ) -> bool {
        if self.windows.remove(link).is_some() || last {
            self.end_inflow(core, peer, error, last);
        }
        let writes = self.outflows.remove(link).map(|outflow| outflow.writes).unwrap_or_default();
        let lost = !writes.is_empty();
        writes.into_iter().for_each(|op| core.requests.fail(op, error));
        lost
    }
}
