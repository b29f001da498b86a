//! Send queues: the order in which requests run, complete and flush.
//!
//! A queue is a list through the fabric's one table of requests, with three cursors:
//!
//! ```text
//! oldest ── done, but unsignalled ── unanswered ── on the wire ── unsent ── waiting ── newest
//! ```
//!
//! Each of the two moving cursors has at most one event, however long the list is.

use std::mem::{replace, take};

use uct_ib::verbs::Status;

use super::agenda::Event;
use super::completions::Frees;
use super::posting::Work;
use super::queue_pairs::State;
use super::trouble::{Doom, Life};
use super::{NONE, Nanos, QpId, World};
use crate::QueueKind;
use crate::memory::Source;

/// How many copies of inline requests are kept for their memory.
const SPARE_INLINE: usize = 256;

/// Names a send queue until it empties, starts to flush or is reset, which so cancels its events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket {
    queue: u32,
    serial: u32,
}

pub(super) struct SendQueue {
    qp: QpId,
    serial: u32,
    oldest: u32,
    unanswered: u32,
    unsent: u32,
    newest: u32,
    /// The reads and atomics on the wire.
    fetching: u8,
    /// Whether a `Transmit` is scheduled, held or parked.
    transmitting: bool,
    /// Whether a `Conclude` is scheduled or held.
    concluding: bool,
    /// A request has failed, so no later one runs, although the failure has yet to be reported.
    halted: bool,
}

pub(super) struct Request {
    pub(super) work: Work,
    inline: Vec<u8>,
    pub(super) next: u32,
    /// Its place among the host's uses.
    pub(super) place: u32,
    /// When its next step may happen.
    due: Nanos,
    status: Status,
    started: bool,
    doom: Option<Doom>,
    /// How often it has met silence, and a target with no receive.
    pub(super) silences: u8,
    pub(super) refusals: u8,
    /// A read has its data already, or an atomic has loaded its word.
    pub(super) loaded: bool,
    /// What an atomic found.
    pub(super) old: u64,
}

/// A request in the hands of the device.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub(super) ticket: Ticket,
    pub(super) from: QpId,
    pub(super) request: usize,
    pub(super) work: Work,
}

/// Why a step of a request has not succeeded.
pub(super) enum Setback {
    /// It has failed, which its sender finds out after so long.
    Failed(Status, Nanos),
    /// It is to be tried again after so long.
    Retry(Nanos),
    /// A receive queue will have it tried again.
    Parked,
}

impl From<Status> for Setback {
    fn from(status: Status) -> Self {
        Self::Failed(status, 0)
    }
}

impl World {
    pub(super) fn is_current(&self, ticket: Ticket) -> bool {
        self.send_queues.get(ticket.queue as usize).is_some_and(|it| it.serial == ticket.serial)
    }

    fn queue(&mut self, ticket: Ticket) -> &mut SendQueue {
        &mut self.send_queues[ticket.queue as usize]
    }

    fn next_serial(&mut self) -> u32 {
        self.last_serial = self.last_serial.wrapping_add(1);
        self.last_serial
    }

    fn ticket_of(&mut self, id: QpId) -> Option<Ticket> {
        let queue = self.qp(id).sends;
        Some(Ticket { queue, serial: self.send_queues.get(queue as usize)?.serial })
    }

    fn open_queue(&mut self, qp: QpId) -> Ticket {
        let serial = self.next_serial();
        let queue = self.send_queues.insert(SendQueue {
            qp,
            serial,
            oldest: NONE,
            unanswered: NONE,
            unsent: NONE,
            newest: NONE,
            fetching: 0,
            transmitting: false,
            concluding: false,
            halted: false,
        }) as u32;
        self.qp(qp).sends = queue;
        Ticket { queue, serial }
    }

    /// The injected delay of one crossing.
    fn extra_delay(&mut self, kind: QueueKind) -> Nanos {
        if kind == QueueKind::Datagram { 0 } else { self.delay(self.faults.reliable_delay) }
    }

    pub(crate) fn enqueue(&mut self, id: QpId, work: Work, inline: Vec<u8>) {
        let pair = self.qp(id);
        pair.occupied += 1;
        let kind = pair.kind;
        self.count(id.host, |stats| stats.requests += 1);
        let index = self.requests.vacant_key() as u32;
        let request = Request {
            work,
            inline,
            next: NONE,
            place: self.hold(id.host, &work, index),
            due: self.now + self.latency() + self.extra_delay(kind),
            status: Status::SUCCESS,
            started: false,
            doom: None,
            silences: 0,
            refusals: 0,
            loaded: false,
            old: 0,
        };
        self.requests.insert(request);
        let ticket = self.ticket_of(id).unwrap_or_else(|| self.open_queue(id));
        let queue = self.queue(ticket);
        for cursor in [&mut queue.oldest, &mut queue.unanswered, &mut queue.unsent] {
            if *cursor == NONE {
                *cursor = index;
            }
        }
        let previous = replace(&mut queue.newest, index);
        if previous != NONE {
            self.requests[previous as usize].next = index;
        }
        self.resume(ticket);
    }

    /// Frees a queue that is empty, or else makes sure that it has the event which it needs.
    fn resume(&mut self, ticket: Ticket) {
        let SendQueue { qp, oldest, unsent, halted, .. } = *self.queue(ticket);
        if oldest == NONE {
            self.send_queues.remove(ticket.queue as usize);
            self.qp(qp).sends = NONE;
        } else if self.qp(qp).state.flushes_sends() {
            if !replace(&mut self.queue(ticket).concluding, true) {
                self.schedule_soon(Event::Conclude(ticket));
            }
        } else if unsent != NONE && !halted && !replace(&mut self.queue(ticket).transmitting, true)
        {
            let due = self.requests[unsent as usize].due.max(self.now);
            self.schedule(due, Event::Transmit(ticket));
        }
    }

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

    pub(super) fn transmit(&mut self, ticket: Ticket) {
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

    pub(super) fn conclude(&mut self, ticket: Ticket) {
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

    /// Ends the oldest unanswered request.
    fn finish(&mut self, ticket: Ticket, status: Status) {
        let queue = &mut self.send_queues[ticket.queue as usize];
        let (qp, index) = (queue.qp, queue.unanswered);
        let Request { work, next, place, .. } = self.requests[index as usize];
        queue.unanswered = next;
        let is_alone = queue.oldest == index;
        self.qp(qp).unreported += 1;
        if work.signalled || status != Status::SUCCESS {
            self.release_done(ticket);
            let frees = Frees::Sends(take(&mut self.qp(qp).unreported));
            let outcome = if status == Status::SUCCESS { Ok(None) } else { Err(status) };
            self.complete(qp, work.id, outcome, frees);
        } else if is_alone && place == NONE && work.ah == NONE {
            // It is not over, but no oracle can tell, and an idle connection should cost nothing.
            self.release_done(ticket);
        }
    }

    fn release_done(&mut self, ticket: Ticket) {
        let SendQueue { qp, mut oldest, unanswered, .. } = *self.queue(ticket);
        while oldest != unanswered {
            oldest = self.release(qp.host, oldest);
        }
        let queue = self.queue(ticket);
        queue.oldest = oldest;
        if oldest == NONE {
            queue.newest = NONE;
        }
    }

    /// Cancels what a queue was doing. The flush itself comes a little later, as on a card, and so
    /// leaves out the unsignalled requests that are done.
    pub(super) fn start_flush(&mut self, id: QpId) {
        let Some(old) = self.ticket_of(id) else { return };
        let ticket = Ticket { serial: self.next_serial(), ..old };
        let queue = self.queue(ticket);
        queue.serial = ticket.serial;
        queue.concluding = false;
        self.release_done(ticket);
        self.resume(ticket);
    }

    pub(super) fn discard_sends(&mut self, id: QpId) {
        if let Some(ticket) = self.ticket_of(id) {
            self.queue(ticket).unanswered = NONE;
            self.release_done(ticket);
            self.resume(ticket);
        }
    }
}
