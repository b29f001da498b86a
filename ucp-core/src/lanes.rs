//! A worker's lanes: their ids, their turns, and the budget that they share.

mod credit;
mod flushing;
mod offers;

use std::collections::VecDeque;

use uct_api::{Error, ErrorKind, LinkId, WorkerId};

use crate::budget::Budget;
use crate::lane::Turn;
use crate::{Bulk, Control, Lane, Op, Place, TransportId, Work};

/// How many replies may wait for a peer that reads none, unless it may have more offers than that.
const MAX_REPLIES: usize = 1 << 22;

/// What a worker lets its peers make it hold.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes of messages and streams that the program has not taken, over all peers.
    pub unexpected_bytes: usize,
    /// Unmatched offers from one endpoint. At that many, its sends wait.
    pub offers: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { unexpected_bytes: 64 << 20, offers: 1 << 22 }
    }
}

/// All lanes of one worker.
///
/// A lane that has ended stays here, with its error, for as long as anything refers to it.
#[derive(Debug)]
pub struct Lanes {
    /// A free lane has the id that its next user will get, which nobody knows yet.
    lanes: Vec<Lane>,
    free: Vec<usize>,
    due: VecDeque<LinkId>,
    errands: Vec<(LinkId, Bulk)>,
    broken: Vec<LinkId>,
    /// The lanes whose senders wait for room.
    held_back: Vec<LinkId>,
    budget: Budget,
    max_offers: usize,
}

impl Lanes {
    /// No lanes.
    pub fn new(limits: Limits) -> Self {
        Self {
            lanes: Vec::new(),
            free: Vec::new(),
            due: VecDeque::new(),
            errands: Vec::new(),
            broken: Vec::new(),
            held_back: Vec::new(),
            budget: Budget::new(limits.unexpected_bytes),
            max_offers: limits.offers,
        }
    }

    /// Makes a lane, pinned once for its transport.
    pub fn open(&mut self, transport: TransportId, peer: WorkerId) -> &mut Lane {
        let index = self.free.pop().unwrap_or(self.lanes.len());
        let new = |id| Lane::new(id, transport, peer, self.max_offers);
        match self.lanes.get_mut(index) {
            Some(lane) => *lane = new(lane.id),
            None => self.lanes.push(new(LinkId::new(index as u32, 0))),
        }
        &mut self.lanes[index]
    }

    /// The lane, whether or not it has ended.
    #[inline]
    pub fn get(&mut self, link: LinkId) -> Option<&mut Lane> {
        let lane = self.lanes.get_mut(link.index())?;
        (lane.id == link).then_some(lane)
    }

    /// The lane, unless it has ended.
    #[inline]
    pub fn live(&mut self, link: LinkId) -> Option<&mut Lane> {
        self.get(link).filter(|lane| lane.error.is_none())
    }

    /// Why a lane takes no more operations.
    #[cold]
    pub fn refusal(&mut self, link: LinkId) -> Error {
        let closed = Error::new(ErrorKind::Closed, "the endpoint was closed");
        self.get(link).map_or(closed, |lane| lane.error().unwrap_or(closed.with_peer(lane.name())))
    }

    /// Keeps the lane's id and error valid until [`unpin`](Self::unpin).
    pub fn pin(&mut self, link: LinkId) {
        if let Some(lane) = self.get(link) {
            lane.pins += 1;
        }
    }

    /// Undoes [`pin`](Self::pin) or [`open`](Self::open).
    pub fn unpin(&mut self, link: LinkId) {
        if let Some(lane) = self.get(link) {
            lane.pins -= 1;
            self.free_if_unused(link);
        }
    }

    fn free_if_unused(&mut self, link: LinkId) {
        let Some(lane) = self.get(link) else { return };
        if lane.pins == 0 && lane.quota.held == 0 && lane.accounts.held() == 0 {
            let next = LinkId::new(link.index() as u32, link.generation().wrapping_add(1));
            *lane = Lane::new(next, lane.transport, lane.peer, 0);
            self.free.push(link.index());
        }
    }

    /// Ends a lane. The first cause stands, and [`next_broken`](Self::next_broken) reports it once.
    #[cold]
    pub fn fail(&mut self, link: LinkId, error: Error) {
        let Some(lane) = self.lanes.get_mut(link.index()) else { return };
        if lane.id == link && lane.error.is_none() {
            lane.error = Some(Box::new(error.of_link_to(lane.name())));
            lane.seal();
            for account in lane.accounts.iter_mut() {
                account.window.close(&mut self.budget);
            }
            self.budget.left_behind += lane.accounts.held();
            self.broken.push(link);
        }
    }

    /// A lane that has ended since the last call.
    pub fn next_broken(&mut self) -> Option<LinkId> {
        self.broken.pop()
    }

    /// Whether a lane is due, has an errand or is newly broken.
    #[inline]
    pub fn have_work(&self) -> bool {
        self.due.len() | self.errands.len() | self.broken.len() != 0
    }

    /// How many lanes wait for a turn.
    pub fn due(&self) -> usize {
        self.due.len()
    }

    /// Takes the lane whose turn it is.
    pub fn next_due(&mut self) -> Option<LinkId> {
        let link = self.due.pop_front()?;
        if let Some(lane) = self.get(link) {
            lane.turn = Turn::Idle;
        }
        Some(link)
    }

    /// Gives the lane a turn after those that wait already, unless its transport is busy.
    pub fn schedule(&mut self, link: LinkId) {
        if let Some(lane) = self.live(link).filter(|lane| lane.turn == Turn::Idle) {
            lane.turn = Turn::Due;
            self.due.push_back(link);
        }
    }

    /// Schedules the lane if it has something queued or is closing: what it waited for is over.
    pub fn nudge(&mut self, link: LinkId) {
        if self.live(link).is_some_and(|lane| !lane.is_direct()) {
            self.schedule(link);
        }
    }

    /// Gives the lane no turn until [`unblock`](Self::unblock).
    pub fn block(&mut self, link: LinkId) {
        if let Some(lane) = self.get(link).filter(|lane| lane.turn == Turn::Idle) {
            lane.turn = Turn::Blocked;
        }
    }

    /// The lane's transport has room again.
    pub fn unblock(&mut self, link: LinkId) {
        if let Some(lane) = self.get(link).filter(|lane| lane.turn == Turn::Blocked) {
            lane.turn = Turn::Idle;
            self.schedule(link);
        }
    }

    /// Undoes [`Lane::hold_back`].
    pub fn let_go(&mut self, link: LinkId) {
        if let Some(lane) = self.get(link).filter(|lane| lane.turn == Turn::Held) {
            (lane.turn, lane.direct) = (Turn::Idle, !lane.has_queued() && !lane.sealed);
            self.schedule(link);
        }
    }

    /// Queues a send or a flush behind the lane's others. A lane that has ended hands it back, and so
    /// does one that is closing unless it is a flush.
    pub fn enqueue(&mut self, link: LinkId, mut op: Op) -> Result<(), Op> {
        let lane = self.live(link).filter(|lane| !lane.sealed || op.work() == Work::Flush);
        let Some(lane) = lane else { return Err(op) };
        op.set_place(Place::Queued(link));
        lane.direct = false;
        lane.queues().ordered.push_back(op);
        self.schedule(link);
        Ok(())
    }

    /// Queues a reply. A lane that has ended drops it.
    #[inline(always)]
    pub fn reply(&mut self, link: LinkId, control: Control) {
        let limit = self.max_offers.max(MAX_REPLIES);
        let Some(lane) = self.live(link) else { return };
        if lane.queues().replies.len() > limit {
            return self.fail(link, Error::new(ErrorKind::Limit, "the peer reads no replies"));
        }
        lane.queues().replies.push_back(control);
        self.schedule(link);
    }

    /// Queues a transfer that is ready to move bytes.
    pub fn transfer(&mut self, link: LinkId, bulk: Bulk) {
        if let Some(lane) = self.live(link) {
            lane.bulk().push_back(bulk);
            self.schedule(link);
        }
    }

    /// Queues a step that needs the transport but no room on the link, such as a pull. It does not
    /// wait for the lane's turn, so a peer that reads nothing cannot hold it up.
    pub fn errand(&mut self, link: LinkId, bulk: Bulk) {
        self.errands.push((link, bulk));
    }

    /// Takes an errand.
    pub fn next_errand(&mut self) -> Option<(LinkId, Bulk)> {
        self.errands.pop()
    }
}

#[cfg(test)]
mod tests;
