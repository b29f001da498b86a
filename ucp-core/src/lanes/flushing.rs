//! Flushes that wait beside their lane's queue. [`epoch`](crate::epoch) says why.

use uct_api::LinkId;

use super::Lanes;
use crate::{Handle, Lane, Op};

impl Lane {
    /// The epoch of an operation that starts now. It is kept as the op's [sequence](Op::sequence).
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Ends the epoch for a flush that starts now, and returns it.
    pub fn end_epoch(&mut self) -> u64 {
        self.epoch += 1;
        self.epoch - 1
    }

    /// Has the flushes that cover `op` wait until [`Lanes::note_sent`].
    pub fn note_unsent(&mut self, op: &Op) {
        self.queues().epochs.add(op.sequence());
    }

    /// Has the flush of `epoch` wait until [`Lanes::note_answer`].
    pub fn note_question(&mut self, epoch: u64) {
        self.queues().epochs.asked.push_back(epoch);
    }

    /// Keeps a flush for as long as something holds it up, and otherwise hands it back. A kept one
    /// returns to the front of the queue.
    pub fn hold_flush(&mut self, op: Op) -> Option<Op> {
        let Some(queues) = self.queues.as_mut().filter(|q| q.epochs.holds_up(op.sequence())) else {
            return Some(op);
        };
        let flushes = &mut queues.epochs.flushes;
        flushes.insert(flushes.partition_point(|other| other.sequence() < op.sequence()), op);
        None
    }

    /// How many flushes are kept.
    pub fn held_flushes(&self) -> usize {
        self.queues.as_ref().map_or(0, |queues| queues.epochs.flushes.len())
    }

    /// Takes back the kept flush of `handle`.
    pub fn withdraw_flush(&mut self, handle: &Handle) -> Option<Op> {
        let flushes = &mut self.queues.as_mut()?.epochs.flushes;
        flushes.remove(flushes.iter().position(|op| op.is(handle))?)
    }

    /// Takes all the flushes that have left the queue, of a lane that has ended.
    pub fn drain_flushes(&mut self) -> impl Iterator<Item = Op> {
        let epochs = self.queues.as_mut().map(|queues| std::mem::take(&mut queues.epochs));
        self.flushes.drain().chain(epochs.into_iter().flat_map(|epochs| epochs.flushes))
    }
}

impl Lanes {
    /// Undoes [`Lane::note_unsent`]: the transport has all of `op`, or it was withdrawn.
    pub fn note_sent(&mut self, link: LinkId, op: &Op) {
        if let Some(lane) = self.live(link) {
            lane.queues().epochs.remove(op.sequence());
            self.release_flushes(link);
        }
    }

    /// The flushes up to that of `epoch` need not wait for the peer any more.
    pub fn note_answer(&mut self, link: LinkId, epoch: u64) {
        if let Some(queues) = self.live(link).and_then(|lane| lane.queues.as_mut()) {
            let asked = &mut queues.epochs.asked;
            asked.drain(..asked.partition_point(|&asked| asked <= epoch));
            self.release_flushes(link);
        }
    }

    fn release_flushes(&mut self, link: LinkId) {
        let Some(lane) = self.live(link) else { return };
        let queues = lane.queues();
        if queues.epochs.release(&mut queues.ordered) {
            lane.direct = false;
            self.schedule(link);
        }
    }
}
