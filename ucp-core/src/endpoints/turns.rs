//! Queueing work on endpoints, and the round-robin among them.

use uct_api::{EndpointId, Error, ErrorKind, out_of_line};

use super::Event;
use crate::endpoint::Turn;
use crate::{Control, Endpoints, Task};

/// How many replies may wait for a peer that reads none, unless it may have more RTSs than that.
pub(super) const MAX_REPLIES: usize = 1 << 22;

impl Endpoints {
    /// Sends a reply, or queues it. An endpoint that has ended drops it.
    #[inline(always)]
    pub fn reply(&mut self, ep: EndpointId, control: Control) {
        if !self.get(ep).is_some_and(|endpoint| endpoint.reply_now(&control)) {
            out_of_line(move || self.queue_reply(ep, control));
        }
    }

    #[inline]
    fn queue_reply(&mut self, ep: EndpointId, control: Control) {
        let limit = self.max_rts.max(MAX_REPLIES);
        let Some(endpoint) = self.live(ep) else { return };
        if endpoint.queues().replies.len() > limit {
            return self.fail(ep, Error::new(ErrorKind::Limit, "the peer reads no replies"));
        }
        endpoint.queues().replies.push_back(control);
        self.schedule(ep);
    }

    /// Queues a task that sends bulk data.
    pub fn queue_task(&mut self, ep: EndpointId, task: Task) {
        if let Some(endpoint) = self.live(ep) {
            endpoint.queues().bulk.push_back(task);
            self.schedule(ep);
        }
    }

    /// Queues a task that needs the transport but no room on the lane, such as a get. It does not wait for
    /// the endpoint's turn, so a peer that reads nothing cannot hold it up.
    pub fn run_soon(&mut self, ep: EndpointId, task: Task) {
        self.post(Event::Task(ep, task));
    }

    /// Gives the endpoint a turn after those that wait already, unless its transport is busy.
    #[inline]
    pub fn schedule(&mut self, ep: EndpointId) {
        if let Some(endpoint) = self.live(ep).filter(|endpoint| endpoint.turn == Turn::Idle) {
            endpoint.turn = Turn::Due;
            self.due.push_back(ep);
            self.has_work = true;
        }
    }

    /// Schedules the endpoint if it has something queued or is closing: what it waited for is over.
    #[inline]
    pub fn nudge(&mut self, ep: EndpointId) {
        if self.live(ep).is_some_and(|endpoint| !endpoint.is_direct) {
            self.schedule(ep);
        }
    }

    /// Holds back what does not pass through the endpoint's queue, until [`lower_fence`](Self::lower_fence).
    pub fn raise_fence(&mut self, ep: EndpointId) {
        if let Some(endpoint) = self.live(ep) {
            endpoint.extras().fences += 1;
        }
    }

    /// Undoes [`raise_fence`](Self::raise_fence).
    pub fn lower_fence(&mut self, ep: EndpointId) {
        if let Some(endpoint) = self.live(ep).filter(|endpoint| endpoint.is_fenced()) {
            endpoint.extras().fences -= 1;
            self.post(Event::Room(ep));
        }
    }

    /// Gives the endpoint no turn until [`unblock`](Self::unblock), since its transport was busy.
    pub fn block(&mut self, ep: EndpointId) {
        self.change_turn(ep, Turn::Idle, Turn::Blocked);
    }

    /// The endpoint's transport has room again.
    pub fn unblock(&mut self, ep: EndpointId) {
        if self.change_turn(ep, Turn::Blocked, Turn::Idle) {
            self.schedule(ep);
        }
    }

    /// Has an idle endpoint queue everything until [`unpause`](Self::unpause), as a new one does.
    pub fn pause(&mut self, ep: EndpointId) {
        self.change_turn(ep, Turn::Idle, Turn::Paused);
    }

    /// Lets the endpoint send on its ordered lane.
    pub fn unpause(&mut self, ep: EndpointId) {
        if self.change_turn(ep, Turn::Paused, Turn::Idle) && self.all[ep.index()].queues.is_some() {
            self.schedule(ep);
        }
    }

    fn change_turn(&mut self, ep: EndpointId, from: Turn, to: Turn) -> bool {
        let Some(endpoint) = self.get(ep).filter(|endpoint| endpoint.turn == from) else {
            return false;
        };
        endpoint.turn = to;
        endpoint.update_direct();
        true
    }

    /// Takes the endpoint whose turn it is.
    pub(crate) fn next_due(&mut self) -> Option<EndpointId> {
        let ep = self.due.pop_front()?;
        if let Some(endpoint) = self.get(ep).filter(|endpoint| endpoint.turn == Turn::Due) {
            endpoint.turn = Turn::Idle;
        }
        Some(ep)
    }
}
