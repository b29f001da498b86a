//! Receive queues, shared or not, and the senders that wait for them.

use std::collections::VecDeque;

use uct_api::Error;
use uct_ib::verbs::{GRH, RecvRequest, Status};

use super::completions::Frees;
use super::events::Event;
use super::queue_pairs::State;
use super::sends::QueueRef;
use super::trouble::Life;
use super::{QpId, World};
use crate::memory::Source;
use crate::{Call, HostId, QueueKind};

pub(super) struct ReceiveQueue {
    host: HostId,
    posted: VecDeque<RecvRequest>,
    /// The posted receives, and those whose completions have not been polled.
    pub(super) occupied: u32,
    capacity: u32,
    /// Senders that retry for ever. They cost no events while nothing changes.
    waiting: VecDeque<Waiter>,
}

#[derive(Clone, Copy)]
struct Waiter {
    queue_ref: QueueRef,
    from: HostId,
    to: QpId,
}

impl World {
    pub(super) fn add_receive_queue(&mut self, host: HostId, capacity: u32) -> u32 {
        let (posted, waiting) = Default::default();
        let queue = ReceiveQueue { host, posted, occupied: 0, capacity, waiting };
        self.receive_queues.insert(queue) as u32
    }

    pub(crate) fn create_srq(&mut self, host: HostId, capacity: u32) -> Result<u32, Error> {
        self.admit_working(host, Call::CreateSrq)?;
        self.check_depth(host, capacity)?;
        self.count(host, |stats| stats.srqs.raise());
        Ok(self.add_receive_queue(host, capacity))
    }

    pub(crate) fn destroy_srq(&mut self, index: u32) {
        self.discard_receives(index);
        let host = self.receive_queues.remove(index as usize).host;
        self.count(host, |stats| stats.srqs.lower());
    }

    pub(super) fn discard_receives(&mut self, index: u32) {
        while self.take_receive(index).is_some() {}
        self.receive_queues[index as usize].occupied = 0;
    }

    pub(crate) fn post_recv(&mut self, id: QpId, requests: &[RecvRequest]) -> Result<(), Error> {
        let (taken, result) = self.admit_chain(id.host, Call::PostRecv, requests.len());
        if taken == 0 {
            return result;
        }
        let pair = self.qp(id);
        let (kind, state, queue) = (pair.kind, pair.state, pair.receives);
        if kind != QueueKind::Datagram {
            return Err(self.misuse_of(id, "a receive is posted to a QP with no queue of its own"));
        }
        if state == State::Reset {
            return Err(self.misuse_of(id, "a receive is posted in the wrong state"));
        }
        let posted = self.add_receives(queue, &requests[..taken]);
        if state.is_error() {
            self.flush_receives(id);
        }
        posted.and(result)
    }

    pub(crate) fn post_shared_recv(&mut self, index: u32, requests: &[RecvRequest]) -> usize {
        let queue = &self.receive_queues[index as usize];
        // While it has both receives and waiters, an event is on its way already.
        if queue.posted.is_empty() && !queue.waiting.is_empty() {
            self.schedule_soon(Event::Serve(index));
        }
        let host = self.receive_queues[index as usize].host;
        let (admitted, _) = self.admit_chain(host, Call::PostSharedRecv, requests.len());
        requests[..admitted]
            .chunks(1)
            .take_while(|one| self.add_receives(index, one).is_ok())
            .count()
    }

    fn add_receives(&mut self, index: u32, requests: &[RecvRequest]) -> Result<(), Error> {
        let queue = &mut self.receive_queues[index as usize];
        let host = queue.host;
        for request in requests {
            if request.segment.len == 0 {
                return Err(self.misuse(host, "a receive has an empty segment"));
            }
            if queue.occupied == queue.capacity {
                return Err(self.misuse(host, "a receive queue overflows"));
            }
            queue.occupied += 1;
            queue.posted.push_back(*request);
            self.hosts[host.index()].regions.hold(&request.segment);
        }
        Ok(())
    }

    fn take_receive(&mut self, index: u32) -> Option<RecvRequest> {
        let queue = &mut self.receive_queues[index as usize];
        let request = queue.posted.pop_front()?;
        self.hosts[queue.host.index()].regions.release(&request.segment);
        Some(request)
    }

    /// Flushes a QP's own receives. Shared ones stay for the others.
    pub(super) fn flush_receives(&mut self, id: QpId) {
        let queue = self.qp(id).receives;
        if self.qp(id).kind == QueueKind::Datagram && self.host(id.host).life == Life::Working {
            while let Some(request) = self.take_receive(queue) {
                self.complete(id, request.id, Err(Status::FLUSHED), Frees::Receive);
            }
        }
    }

    /// Puts a message in the oldest receive, and completes that. `None` if there is none.
    pub(super) fn receive(&mut self, id: QpId, message: Source<'_>) -> Option<Result<(), Status>> {
        let pair = self.qp(id);
        let (header, queue) =
            (if pair.kind == QueueKind::Datagram { GRH } else { 0 }, pair.receives);
        let RecvRequest { id: request, segment } = self.take_receive(queue)?;
        let len = header + message.len();
        let sink = match self.host(id.host).regions.sink(&segment) {
            Ok(_) if len > segment.len as usize => Err(Status::LOCAL_LENGTH),
            sink => sink,
        };
        if let Ok(sink) = sink {
            let mut junk = [0; GRH];
            self.rng.fill(&mut junk[..header]);
            sink.write(0, Source::of(&junk[..header]));
            sink.write(header, message);
        }
        self.complete(id, request, sink.map(|_| Some(len as u32)), Frees::Receive);
        Some(sink.map(drop))
    }

    /// Keeps a sender until `to` has a receive, or can no longer be reached.
    pub(super) fn park(&mut self, queue_ref: QueueRef, from: HostId, to: QpId) {
        let pair = self.qp(to);
        pair.awaited = true;
        let queue = pair.receives as usize;
        self.receive_queues[queue].waiting.push_back(Waiter { queue_ref, from, to });
    }

    /// Senders run here and not in events of their own, so that one which takes no receive after all
    /// cannot leave the others waiting.
    pub(super) fn serve(&mut self, index: u32) {
        while let queue = &mut self.receive_queues[index as usize]
            && !queue.posted.is_empty()
            && let Some(waiter) = queue.waiting.pop_front()
        {
            if self.is_current(waiter.queue_ref) {
                self.transmit(waiter.queue_ref);
            }
        }
    }

    /// Has those who wait for a QP find out that it has stopped.
    pub(super) fn rouse_senders_to(&mut self, id: QpId) {
        let pair = self.qp(id);
        if std::mem::take(&mut pair.awaited) {
            let queue = pair.receives as usize;
            self.rouse(queue, |_, waiter| waiter.to == id);
        }
    }

    /// Has every waiting sender that has lost its path find that out.
    pub(super) fn rouse_stranded(&mut self) {
        let queues = self.receive_queues.iter().filter(|(_, queue)| !queue.waiting.is_empty());
        for queue in queues.map(|(index, _)| index).collect::<Vec<_>>() {
            self.rouse(queue, |world, waiter| !world.has_path(waiter.from, waiter.to.host));
        }
    }

    fn rouse(&mut self, queue: usize, concerns: impl Fn(&Self, &Waiter) -> bool) {
        let mut waiting = std::mem::take(&mut self.receive_queues[queue].waiting);
        waiting.retain(|waiter| {
            let roused = concerns(self, waiter);
            if roused {
                self.schedule_soon(Event::Transmit(waiter.queue_ref));
            }
            !roused
        });
        self.receive_queues[queue].waiting = waiting;
    }
}
