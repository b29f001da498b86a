//! Putting requests on the wire, and taking their answers.

use std::mem::{replace, take};

use uct_ib::verbs::Status;

use super::super::agenda::Event;
use super::super::queue_pairs::State;
use super::super::trouble::{Doom, Life};
use super::super::{QpId, World};
use super::{Attempt, Request, SPARE_INLINE, SendQueue, Setback, Ticket};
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

    pub(in crate::world) fn transmit(&mut self, ticket: Ticket) {
        let from = self.queue(ticket).qp;
        if self.stalls(from, Event::Transmit(ticket)) {
            return;
        }
        let (kind, most_fetches) = (self.qp(from).kind, self.qp(from).retries.reads);
        while let SendQueue { unsent, fetching, halted: false, .. } = *self.queue(ticket)
            && let Some(&Request { work, due, .. }) = self.requests.get(unsent as usize)
        {
            if due > self.now {
                return self.schedule(due, Event::Transmit(ticket));
            }
            if work.fenced && fetching > 0 || work.fetches() && fetching >= most_fetches {
                break;
            }
            let outcome = self.run(Attempt { ticket, from, request: unsent as usize, work }, kind);
            // A queue pair that is connected to itself may just have failed as the target.
            if !self.is_current(ticket) {
                return;
            }
            let (status, wait) = match outcome {
                Ok(()) => (Status::SUCCESS, 0),
                Err(Setback::Failed(status, wait)) => (status, wait),
                Err(Setback::Retry(wait)) => {
                    return self.schedule(self.now + wait, Event::Transmit(ticket));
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
            let queue = &mut self.send_queues[ticket.queue as usize];
            queue.unsent = request.next;
            queue.fetching += u8::from(work.fetches());
            queue.halted = status != Status::SUCCESS;
            if !replace(&mut queue.concluding, true) {
                self.schedule(self.now + lag, Event::Conclude(ticket));
            }
        }
        self.queue(ticket).transmitting = false;
    }

    /// Takes a request to its target, with any failure that it was picked for.
    fn run(&mut self, attempt: Attempt, kind: QueueKind) -> Result<(), Setback> {
        let Attempt { from, request, work, .. } = attempt;
        if !replace(&mut self.requests[request].started, true) {
            self.requests[request].doom = self.draw_doom(from.host, kind);
        }
        let doom = self.requests[request].doom;
        if let Some(Doom { status, runs_first: false }) = doom {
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
        doom.map_or(Ok(()), |doom| Err(doom.status.into()))
    }

    pub(in crate::world) fn conclude(&mut self, ticket: Ticket) {
        let from = self.queue(ticket).qp;
        if self.stalls(from, Event::Conclude(ticket)) {
            return;
        }
        let (kind, flushes) = (self.qp(from).kind, self.qp(from).state.flushes_sends());
        while let SendQueue { unanswered, unsent, .. } = *self.queue(ticket)
            && let Some(&Request { work, due, status, .. }) = self.requests.get(unanswered as usize)
        {
            if flushes {
                self.finish(ticket, Status::FLUSHED);
                continue;
            }
            if unanswered == unsent {
                break;
            }
            if due > self.now {
                return self.schedule(due, Event::Conclude(ticket));
            }
            let attempt = Attempt { ticket, from, request: unanswered as usize, work };
            let outcome = match status {
                Status::SUCCESS => self.take_response(&attempt, kind),
                failure => Err(failure.into()),
            };
            if !self.is_current(ticket) {
                return;
            }
            match outcome {
                Ok(()) => {
                    self.queue(ticket).fetching -= u8::from(work.fetches());
                    self.finish(ticket, Status::SUCCESS);
                }
                Err(Setback::Failed(status, 0)) => {
                    self.finish(ticket, status);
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
        self.queue(ticket).concluding = false;
        self.resume(ticket);
    }
}
