//! Taking requests out of the ledger: when they complete, and when their link ends.

use std::mem::MaybeUninit;

use uct_api::{Error, ErrorKind, LinkId};

use super::ledger::{Last, Work};
use super::posting::FAIR_SHARE;
use super::{Flush, Link, Links, Queues, Reliable, State};
use crate::carrier::{Buffer, Hub, LINK_ENDED};
use crate::verbs::{Status, Transition, Verbs};

const WITHDRAWN: Error =
    Error::new(ErrorKind::Reset, "the peer has ended the link while its message was being read");

impl<Seat> State<Seat> {
    /// Completes flushes, oldest first, for as long as they `are_over`.
    pub(super) fn finish_flushes<V: Verbs>(
        &mut self,
        hub: &mut Hub<V>,
        link: LinkId,
        result: Result<(), Error>,
        are_over: impl Fn(&Flush) -> bool,
    ) {
        let Some(flushes) = &mut self.flushes else { return };
        while let Some(flush) = flushes.front().filter(|flush| are_over(flush)) {
            hub.complete(link, flush.token, result);
            flushes.pop_front();
        }
        self.flushes.take_if(|flushes| flushes.is_empty());
    }
}

impl<V: Verbs, Q: Queues<V>> Reliable<V, Q> {
    #[inline]
    pub(super) fn on_sent(
        &mut self,
        hub: &mut Hub<V>,
        links: &mut Links<V, Q::Seat>,
        number: u64,
        status: Status,
    ) {
        let Some(link) = self.ledger.owner(number).and_then(|id| links.get(id)) else { return };
        if let Err(error) = status.result() {
            // A DCT outlives its links, so this can be the first news of the peer's abort.
            let is_withdrawn = status == Status::REMOTE_ACCESS && self.ledger.is_pull(number);
            hub.fail(link, if is_withdrawn { WITHDRAWN } else { error });
        }
        // After a post has failed, an access may lack some of its requests.
        let result = status.result().and(if link.state.unsure { Err(LINK_ENDED) } else { Ok(()) });
        while let Some((taken, work)) = self.ledger.take(&mut link.state.list) {
            let has_failed = !matches!(status, Status::SUCCESS | Status::FLUSHED);
            if has_failed && taken == number && matches!(work, Work::Piece) {
                self.ledger.blame_access(&link.state.list, status);
            }
            // An earlier request that owns anything was signalled. It has not completed, so it never ran.
            let result = if taken == number { result } else { Err(LINK_ENDED) };
            self.finish(hub, link, work, result);
            if taken == number {
                break;
            }
        }
        let (left, added) = (link.state.list.len(), link.state.list.added);
        // An unsignalled request that fails has a completion after all.
        let gone = usize::from(link.state.unsignalled).saturating_sub(left);
        (self.unsignalled, link.state.unsignalled) =
            (self.unsignalled - gone, link.state.unsignalled - gone as u8);
        if link.is_alive() {
            link.state.share = FAIR_SHARE;
            let are_over = |flush: &Flush| usize::from(added.wrapping_sub(flush.requests)) >= left;
            link.state.finish_flushes(hub, link.id, Ok(()), are_over);
            self.release_if_idle(link);
            self.wake(hub, link);
        } else if link.state.stopping && left == 0 {
            self.finish_stop(hub, link);
        }
    }

    #[inline]
    pub(super) fn release_if_idle(&mut self, link: &mut Link<V, Q::Seat>) {
        if link.state.list.len() == 0 {
            self.queues.release(&mut link.state.seat);
        }
    }

    #[inline]
    fn finish(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        work: Work<V>,
        result: Result<(), Error>,
    ) {
        match work {
            Work::Nothing | Work::Piece => {}
            Work::Packet(buffer) => self.pool.give(buffer),
            Work::Access { token, pinned, buffer, last } => {
                let result = if let Last::Fail(status) = last { status.result() } else { result };
                let result = result.and_then(|()| conclude(last, buffer.as_ref()));
                buffer.into_iter().for_each(|buffer| self.pool.give(buffer));
                drop(pinned);
                hub.complete(link.id, token, result);
            }
            Work::Pull(index) => self.advance_pull(hub, link, index, result),
        }
    }

    /// Puts the link's queue pair in the error state, which flushes its requests. Those that have
    /// succeeded unsignalled give no completion, so a marker goes behind them.
    pub(super) fn start_to_drain(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>) {
        let state = &mut link.state;
        state.stopping = true;
        state.finish_flushes(hub, link.id, Err(LINK_ENDED), |_| true);
        let queue = link.peer.as_ref().and_then(|peer| self.queues.queue(&mut state.seat, peer));
        // If this fails, the requests complete in their own time, or the link is halted.
        let _ = queue.map(|(qp, _)| hub.verbs().modify(qp, Transition::Error));
        if std::mem::take(&mut state.loans) > 0 {
            self.loans.settle_all(hub.device(), link.id);
        }
        if state.list.len() == 0 {
            self.finish_stop(hub, link);
        } else if state.unsignalled > 0 || state.unsure || Q::SHARED {
            self.post_marker(hub, link);
        }
    }

    fn finish_stop(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>) {
        link.state.stopping = false;
        self.queues.retire(hub, &mut link.state.seat);
        hub.stopped(link.id);
    }

    pub(super) fn drain_by_force(&mut self, hub: &mut Hub<V>, link: &mut Link<V, Q::Seat>) {
        if std::mem::take(&mut link.state.stopping) {
            self.queues.destroy(hub, &mut link.state.seat);
            self.unsignalled -= usize::from(std::mem::take(&mut link.state.unsignalled));
            while let Some((_, work)) = self.ledger.take(&mut link.state.list) {
                self.finish(hub, link, work, Err(LINK_ENDED));
            }
            hub.stopped(link.id);
        }
    }
}

/// The last step of an access whose requests have succeeded.
fn conclude(last: Last, buffer: Option<&Buffer>) -> Result<(), Error> {
    // SAFETY: the device has filled the segment, and the buffer is not given back yet.
    let read = |len| buffer.map(|buffer| unsafe { buffer.payload(0, len) }).ok_or(LINK_ENDED);
    match last {
        Last::Nothing => Ok(()),
        Last::Fail(status) => status.result(),
        Last::CopyTo(target) => {
            // SAFETY: the target is writable until its token completes.
            let room = unsafe { &mut *(target.as_ptr() as *mut [MaybeUninit<u8>]) };
            read(target.len()).map(|bytes| _ = bytes.copy_to(room))
        }
    }
}
