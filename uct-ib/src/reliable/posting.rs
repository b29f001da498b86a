//! Who may post, and posting.
//!
//! Of the ledger, the first quarter may go to requests that are not signalled, and the last quarter is
//! kept for the markers that end those. From half on, only links with few requests get more: so peers
//! that are stopped or dead cannot take it all.

use uct_api::Busy;

use super::ledger::{ENTRIES, Work};
use super::{DEPTH, Link, Links, Purpose, Queues, Reliable, State};
use crate::carrier::Hub;
use crate::verbs::{Operation, RemotePlace, Segment, SendRequest, Verbs};

/// The most requests of one operation.
pub(super) const MAX_CHAIN: usize = 32;
/// A send queue keeps room for the marker of a flush, and for that of a drain.
pub(super) const USABLE_DEPTH: usize = DEPTH as usize - 2;
/// At least one in so many of a link's requests is signalled.
const SIGNAL_EVERY: u8 = 16;
/// How many requests a link may have while the ledger or the pool is crowded.
pub(super) const FAIR_SHARE: u8 = 2;
/// How many starved links are woken at once.
const WAKE: usize = 16;

bitflags::bitflags! {
    /// What a link does when it can post again.
    #[derive(Clone, Copy, Debug)]
    pub(super) struct Wants: u8 {
        const WRITABLE = 1;
        const PROBE = 1 << 1;
        /// It is among the starved links.
        const COMMON_ROOM = 1 << 2;
    }
}

/// A request without its place in the queue.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request<'a> {
    pub(super) operation: Operation,
    pub(super) segments: &'a [Segment],
    pub(super) inline: bool,
}

impl<'a> Request<'a> {
    #[inline]
    pub(super) fn new(operation: Operation, segments: &'a [Segment]) -> Self {
        Self { operation, segments, inline: false }
    }
}

impl<V: Verbs, Q: Queues<V>> Reliable<V, Q> {
    #[inline]
    fn has_common_room(&mut self, hub: &Hub<V>, requests: usize, buffers: usize) -> bool {
        self.ledger.len() + requests <= ENTRIES / 4 * 3 && self.pool.has_room(hub.device(), buffers)
    }

    /// A pool that cannot grow that far has done what it can once all its buffers are free.
    fn has_room_for_packets(&mut self, hub: &Hub<V>, count: usize) -> bool {
        self.has_common_room(hub, count, count)
            || self.pool.in_use() == 0 && self.has_common_room(hub, count, 1)
    }

    #[inline]
    pub(super) fn can_wake_starved(&mut self, hub: &Hub<V>) -> bool {
        let next = self.starved.front().copied();
        next.is_some_and(|(_, count)| self.has_room_for_packets(hub, count))
    }

    /// Whether the link may post `count` requests, with one buffer. If not, it does what it `wants` once
    /// that may have changed.
    #[inline(always)]
    pub(super) fn admit(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        count: usize,
        wants: Wants,
    ) -> bool {
        let posted = link.state.list.len();
        let crowded = self.ledger.len() >= ENTRIES / 2 || self.pool.is_crowded();
        let purpose = if wants.contains(Wants::PROBE) { Purpose::Probe } else { Purpose::Traffic };
        if posted + count > USABLE_DEPTH || crowded && posted >= link.state.share.into() {
            self.signal_tail(hub, link);
        } else if !self.has_common_room(hub, count, 1) {
            self.starve(link, count);
        } else if self.queues.acquire(hub, link.id, &mut link.state.seat, purpose, 1) {
            return true;
        }
        link.state.wants |= wants;
        false
    }

    /// Whether the link's next `count` packets would all be admitted. If not, it is writable later.
    pub(super) fn admit_packets(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        count: usize,
    ) -> Result<(), Busy> {
        let posted = link.state.list.len();
        let crowded = self.ledger.len() >= ENTRIES / 2 || self.pool.is_crowded();
        if posted + count > USABLE_DEPTH || crowded && posted >= FAIR_SHARE.into() {
            self.signal_tail(hub, link);
        } else if !self.has_room_for_packets(hub, count) {
            self.starve(link, count);
        } else if self.queues.acquire(hub, link.id, &mut link.state.seat, Purpose::Traffic, count) {
            link.state.share = FAIR_SHARE.max((posted + count) as u8);
            // If nothing is sent after all, that takes the QP back.
            self.starve(link, 0);
            return Ok(());
        }
        link.state.wants |= Wants::WRITABLE;
        Err(Busy)
    }

    #[cold]
    fn starve(&mut self, link: &mut Link<V, Q::Seat>, count: usize) {
        if !link.state.wants.contains(Wants::COMMON_ROOM) {
            link.state.wants |= Wants::COMMON_ROOM;
            self.starved.push_back((link.id, count));
        }
    }

    /// The longest inline request of a link that was admitted.
    #[inline]
    pub(super) fn max_inline(&mut self, hub: &Hub<V>, link: &mut Link<V, Q::Seat>) -> usize {
        let queue =
            link.peer.as_ref().and_then(|peer| self.queues.queue(&mut link.state.seat, peer));
        queue.map_or(0, |(qp, _)| hub.verbs().max_inline(qp))
    }

    /// Posts a request for a link that was admitted. If the device refuses it, the link fails.
    ///
    /// # Safety
    /// Unless the request is inline, `work` or that of a later request must keep its memory valid.
    #[inline(always)]
    pub(super) unsafe fn post(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        request: Request<'_>,
        work: Work<V>,
    ) {
        let is_marker = request.segments.is_empty();
        let signalled = Q::SHARED
            || is_marker
            || !matches!(work, Work::Nothing | Work::Piece)
            || link.state.unsignalled + 1 >= SIGNAL_EVERY
            || self.ledger.len() >= ENTRIES / 4;
        let State { seat, list, unsignalled, .. } = &mut link.state;
        let id = self.ledger.add(link.id, list, work);
        if signalled {
            self.unsignalled -= usize::from(std::mem::take(unsignalled));
        } else {
            (self.unsignalled, *unsignalled) = (self.unsignalled + 1, *unsignalled + 1);
        }
        let queue = link.peer.as_ref().and_then(|peer| self.queues.queue(seat, peer));
        let posted = queue.ok_or(crate::carrier::LINK_ENDED).and_then(|(qp, target)| {
            let Request { operation, segments, inline } = request;
            let request =
                SendRequest { id, operation, target, segments, signalled, inline, fenced: false };
            // SAFETY: the caller's promise. The link keeps its route for longer than its requests.
            unsafe { hub.verbs().post_send(qp, &[request]) }
        });
        if let Err(error) = posted {
            link.state.unsure = true;
            hub.fail(link, error);
        }
    }

    /// Posts a request that does nothing but complete, after all earlier ones and the peer's device.
    #[inline(never)]
    pub(super) fn post_marker(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>) {
        if self.ledger.len() < ENTRIES && link.state.list.len() < DEPTH as usize {
            let marker = Request::new(Operation::Write(RemotePlace::default()), &[]);
            // SAFETY: it has no memory.
            unsafe { self.post(hub, link, marker, Work::Nothing) };
        }
    }

    /// Makes sure that a completion will tell when all the link's requests are over.
    #[inline]
    pub(super) fn signal_tail(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>) {
        if link.state.unsignalled > 0 {
            self.post_marker(hub, link);
        }
    }

    /// Idle links keep their unsignalled requests. When they have many, busy links get the entries back.
    pub(super) fn reclaim_tails(&mut self, hub: &mut Hub<V>, links: &mut Links<V, Q::Seat>) {
        if self.unsignalled >= ENTRIES / 8 {
            for id in self.ledger.recent_owners() {
                links.alive(id).into_iter().for_each(|link| self.signal_tail(hub, link));
            }
        }
    }

    /// A request that is outstanding is as good as a probe.
    pub(super) fn send_probe(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>) {
        if link.state.list.len() > 0 {
            self.signal_tail(hub, link);
        } else if self.admit(hub, link, 1, Wants::PROBE) {
            self.post_marker(hub, link);
        }
    }

    /// Lets a link do what it has wanted to.
    #[inline]
    pub(super) fn wake(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>) {
        let wants = link.state.wants - Wants::COMMON_ROOM;
        if wants.is_empty() || !link.is_alive() {
            return;
        }
        link.state.wants -= wants;
        if wants.contains(Wants::WRITABLE) {
            hub.writable(link.id);
        }
        if wants.contains(Wants::PROBE) {
            self.send_probe(hub, link);
        }
    }

    #[inline(never)]
    pub(super) fn wake_waiters(&mut self, hub: &mut Hub<V>, links: &mut Links<V, Q::Seat>) {
        for _ in 0..self.queues.turns() {
            if let Some(link) = self.queues.next_turn().and_then(|id| links.alive(id)) {
                self.queues.give_turn(&mut link.state.seat);
                self.wake(hub, link);
            }
        }
        for _ in 0..WAKE {
            let next = self.can_wake_starved(hub).then(|| self.starved.pop_front()).flatten();
            let Some((id, _)) = next else { return };
            if let Some(link) = links.alive(id) {
                link.state.wants -= Wants::COMMON_ROOM;
                self.release_if_idle(link);
                self.wake(hub, link);
            }
        }
    }
}
