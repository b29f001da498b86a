//! Putting requests on the wire, and taking their answers.

use std::mem::{replace, take};

use uct_ib::verbs::Status;

use super::super::events::Event;
use super::super::queue_pairs::State;
use super::super::trouble::{InjectedError, Life};
use super::super::{QpId, World};
use super::{Attempt, QueueRef, Request, SPARE_INLINE, SendQueue, Setback};
use crate::QueueKind;
use crate::memory::Source;

impl World {
    /// Whether the device keeps away from its send queues. If it may come back, the event waits.
    fn stalls(&mut self, qp: QpId, event: Event) -> bool {
        let flushes = self.qp(qp).state.flushes_sends();
        let host = self.host(qp.host);
        match &mut host.held {
            _ if host.life != Life::Working => {}
            Some(held) if !flushes => held.push(event),
            _ => return false,
        }
        true
    }

    pub(in crate::world) fn transmit(&mut self, queue_ref: QueueRef) {
        let from = self.queue(queue_ref).qp;
        if self.stalls(from, Event::Transmit(queue_ref)) {
            return;
        }
        let (kind, most_fetches) = (self.qp(from).kind, self.qp(from).retries.reads);
        while let SendQueue { unsent, fetching, halted: false, .. } = *self.queue(queue_ref)
            && let Some(&Request { work, due, .. }) = self.requests.get(unsent as usize)
        {
            if due > self.now {
                return self.schedule(due, Event::Transmit(queue_ref));
            }
            if work.fenced && fetching > 0 || work.fetches() && fetching >= most_fetches {
                break;
            }
            let outcome =
                self.run(Attempt { queue_ref, from, request: unsent as usize, work }, kind);
            // A QP that is connected to itself may just have failed as the target.
            if !self.is_current(queue_ref) {
                return;
            }
            let (status, wait) = match outcome {
                Ok(()) => (Status::SUCCESS, 0),
                Err(Setback::Failed(status, wait)) => (status, wait),
                Err(Setback::Retry(wait)) => {
                    return self.schedule(self.now + wait, Event::Transmit(queue_ref));
                }
                Err(Setback::Parked) => return,
            };
            let lag = if wait > 0 { wait } else { self.completion_lag() + self.extra_delay(kind) };
            let request = &mut self.requests[unsent as usize];
            (request.status, request.due, request.silences) = (status, self.now + lag, 0);
            let inline = take(&mut request.inline);
            if inline.capacity() > 0 && self.spare_inline.len() < SPARE_INLINE {
                self.spare_inline.push(inline);
            }
            let queue = &mut self.send_queues[queue_ref.queue as usize];
            queue.unsent = request.next;
            queue.fetching += u8::from(work.fetches());
            queue.halted = status != Status::SUCCESS;
            if !replace(&mut queue.concluding, true) {
                self.schedule(self.now + lag, Event::Conclude(queue_ref));
            }
        }
        self.queue(queue_ref).transmitting = false;
    }

    /// Takes a request to its target, with any failure that it was picked for.
    fn run(&mut self, attempt: Attempt, kind: QueueKind) -> Result<(), Setback> {
        let Attempt { from, request, work, .. } = attempt;
        if !replace(&mut self.requests[request].started, true) {
            self.requests[request].injected = self.draw_error(from.host, kind);
        }
        let injected = self.requests[request].injected;
        if let Some(InjectedError { status, runs_first: false }) = injected {
            return Err(status.into());
        }
        let inline = take(&mut self.requests[request].inline);
        let payload = match work.segments() {
            [] => Source::of(&inline),
            _ if work.fetches() => Source::default(),
            segments => self.host(from.host).regions.source(segments)?,
        };
        let outcome = match kind {
            QueueKind::Datagram => self.send_datagram(&attempt, payload),
            _ => self.send_reliably(&attempt, payload),
        };
        self.requests[request].inline = inline;
        outcome?;
        injected.map_or(Ok(()), |injected| Err(injected.status.into()))
    }

    pub(in crate::world) fn conclude(&mut self, queue_ref: QueueRef) {
        let from = self.queue(queue_ref).qp;
        if self.stalls(from, Event::Conclude(queue_ref)) {
            return;
        }
        let (kind, flushes) = (self.qp(from).kind, self.qp(from).state.flushes_sends());
        while let SendQueue { unanswered, unsent, .. } = *self.queue(queue_ref)
            && let Some(&Request { work, due, status, .. }) = self.requests.get(unanswered as usize)
        {
            if flushes {
                self.finish(queue_ref, Status::FLUSHED);
                continue;
            }
            if unanswered == unsent {
                break;
            }
            if due > self.now {
                return self.schedule(due, Event::Conclude(queue_ref));
            }
            let attempt = Attempt { queue_ref, from, request: unanswered as usize, work };
            let outcome = match status {
                Status::SUCCESS => self.take_response(&attempt, kind),
                failure => Err(failure.into()),
            };
            if !self.is_current(queue_ref) {
                return;
            }
            match outcome {
                Ok(()) => {
                    self.queue(queue_ref).fetching -= u8::from(work.fetches());
                    self.finish(queue_ref, Status::SUCCESS);
                }
                Err(Setback::Failed(status, 0)) => {
                    self.finish(queue_ref, status);
                    let is_datagram = kind == QueueKind::Datagram;
                    return self
                        .stop(from, if is_datagram { State::SendError } else { State::Failed });
                }
                Err(Setback::Failed(status, wait)) => {
                    let request = &mut self.requests[attempt.request];
                    (request.status, request.due) = (status, self.now + wait);
                }
                Err(Setback::Retry(wait)) => self.requests[attempt.request].due = self.now + wait,
                Err(Setback::Parked) => unreachable!("a response needs no receive"),
            }
        }
        self.queue(queue_ref).concluding = false;
        self.resume(queue_ref);
    }
}
