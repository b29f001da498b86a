//! Checking a send request, and keeping track of what it refers to until it is over.

use uct_api::Error;
use uct_ib::verbs::{
    Atomicity, DcKey, MAX_SEGMENTS, Operation, Segment, SendRequest, Span, Target,
};

use super::queue_pairs::State;
use super::{LOW_24, NONE, QpId, World};
use crate::{Ah, HostId, QueueKind};

/// A request that has passed the checks, with nothing borrowed.
#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub(super) id: u64,
    pub(super) operation: Operation,
    segments: [Segment; MAX_SEGMENTS],
    /// Zero if it is inline.
    segment_count: u8,
    pub(super) signalled: bool,
    pub(super) fenced: bool,
    /// With the next two, the target of a datagram or a DC request. `NONE` on a connection.
    pub(super) ah: u32,
    pub(super) qp: u32,
    pub(super) key: DcKey,
}

impl Work {
    pub(super) fn segments(&self) -> &[Segment] {
        &self.segments[..self.segment_count.into()]
    }

    /// Whether the response has data: what a fence waits for.
    pub(super) fn fetches(&self) -> bool {
        matches!(self.operation, Operation::Read(_) | Operation::Atomic(..))
    }
}

/// The memory of a request that is not over. A host's are packed together, to be searched quickly.
pub(super) struct Use {
    ranges: [(u64, u64); MAX_SEGMENTS],
    request: u32,
}

impl World {
    pub(crate) fn check_send(
        &mut self,
        id: QpId,
        request: &SendRequest<'_, Ah>,
        max_inline: usize,
    ) -> Result<Work, Error> {
        let SendRequest { operation, signalled, fenced, .. } = *request;
        let (ah, qp, key) = match (self.qp(id).kind, request.target) {
            (QueueKind::Connected, Target::Connected) => (NONE, 0, DcKey::default()),
            (QueueKind::Datagram, Target::Datagram(ah, qp)) => (ah.index, qp.0, DcKey::default()),
            (QueueKind::Dci, Target::Dc(ah, qp, key)) => (ah.index, qp.0, key),
            _ => return Err(self.misuse_of(id, "a request has a target that its QP lacks")),
        };
        if let Some(what) = self.flaw(id, request, max_inline) {
            return Err(self.misuse_of(id, what));
        }
        let kept = if request.inline { &[] } else { request.segments };
        let mut segments = [Segment::default(); MAX_SEGMENTS];
        segments[..kept.len()].copy_from_slice(kept);
        let (id, segment_count, qp) = (request.id, kept.len() as u8, qp & LOW_24);
        Ok(Work { id, operation, segments, segment_count, signalled, fenced, ah, qp, key })
    }

    fn flaw(
        &mut self,
        id: QpId,
        request: &SendRequest<'_, Ah>,
        max_inline: usize,
    ) -> Option<&'static str> {
        let has_atomics = self.host(id.host).port.atomicity != Atomicity::None;
        let pair = self.qp(id);
        let SendRequest { operation, segments, inline, .. } = *request;
        let len: u64 = segments.iter().map(|segment| u64::from(segment.len)).sum();
        let is_atomic = matches!(operation, Operation::Atomic(..));
        let fetches = is_atomic || matches!(operation, Operation::Read(_));
        let is_offered = match operation {
            Operation::Send => true,
            _ if pair.kind == QueueKind::Datagram => false,
            Operation::Write(_) | Operation::Read(_) => true,
            _ => is_atomic && has_atomics,
        };
        let is_ready = pair.state == State::ReadyToSend;
        Some(if !is_ready && !pair.state.flushes_sends() {
            "a send is posted in the wrong state"
        } else if !is_offered {
            "a request has an operation that its QP lacks"
        } else if segments.len() > MAX_SEGMENTS {
            "a request has too many segments"
        } else if segments.iter().any(|segment| segment.len == 0) {
            "a request has an empty segment"
        } else if fetches && (inline || segments.len() != 1 || is_atomic && len != 8) {
            "a read or an atomic lacks its one registered segment"
        } else if fetches && is_ready && pair.retries.reads == 0 {
            "a read or an atomic is posted to a QP that may have none under way"
        } else if inline && len > max_inline as u64 {
            "an inline request is too long"
        } else if pair.occupied == pair.depth {
            "a send queue overflows"
        } else {
            return None;
        })
    }

    /// Notes what a new request refers to, and returns its place among the host's uses.
    pub(super) fn hold(&mut self, host: HostId, work: &Work, request: u32) -> u32 {
        if work.ah != NONE {
            self.ahs[work.ah as usize].users += 1;
        }
        if work.segments().is_empty() {
            return NONE;
        }
        let host = self.host(host);
        work.segments().iter().for_each(|segment| host.regions.hold(segment));
        let range = |Segment { address, len, .. }| (address, address.saturating_add(len.into()));
        host.uses.push(Use { ranges: work.segments.map(range), request });
        host.uses.len() as u32 - 1
    }

    /// Forgets a request that is over, and returns the next one of its queue.
    pub(super) fn release(&mut self, host: HostId, index: u32) -> u32 {
        let request = self.requests.remove(index as usize);
        if request.work.ah != NONE {
            self.release_ah(request.work.ah);
        }
        if request.place != NONE {
            let host = &mut self.hosts[host.index()];
            request.work.segments().iter().for_each(|segment| host.regions.release(segment));
            host.uses.swap_remove(request.place as usize);
            if let Some(moved) = host.uses.get(request.place as usize) {
                self.requests[moved.request as usize].place = request.place;
            }
        }
        request.next
    }

    pub(crate) fn is_using(&self, host: HostId, span: Span) -> bool {
        let (start, end) = (span.start() as u64, span.end() as u64);
        let mut ranges = self.hosts[host.index()].uses.iter().flat_map(|used| &used.ranges);
        ranges.any(|range| range.0 < end && start < range.1)
    }
}
