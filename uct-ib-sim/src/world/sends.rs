//! Send queues: the order in which requests run, complete and flush.
//!
//! A queue is a list through the fabric's one table of requests, with three cursors:
//!
//! ```text
//! oldest ── done, but unsignalled ── unanswered ── on the wire ── unsent ── waiting ── newest
//! ```
//!
//! Each of the two moving cursors has at most one event, however long the list is.

mod running;

use std::mem::{replace, take};

use uct_ib::verbs::Status;

use super::completions::Frees;
use super::events::Event;
use super::posting::Work;
use super::trouble::InjectedError;
use super::{NONE, Nanos, QpId, World};
use crate::QueueKind;

/// How many copies of inline requests are kept for their memory.
const SPARE_INLINE: usize = 256;

/// Names a send queue until it empties, starts to flush or is reset, which so cancels its events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct QueueRef {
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
    injected: Option<InjectedError>,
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
    pub(super) queue_ref: QueueRef,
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
    pub(super) fn is_current(&self, queue_ref: QueueRef) -> bool {
        self.send_queues
            .get(queue_ref.queue as usize)
            .is_some_and(|it| it.serial == queue_ref.serial)
    }

    fn queue(&mut self, queue_ref: QueueRef) -> &mut SendQueue {
        &mut self.send_queues[queue_ref.queue as usize]
    }

    fn next_serial(&mut self) -> u32 {
        self.last_serial = self.last_serial.wrapping_add(1);
        self.last_serial
    }

    fn queue_ref_of(&mut self, id: QpId) -> Option<QueueRef> {
        let queue = self.qp(id).sends;
        Some(QueueRef { queue, serial: self.send_queues.get(queue as usize)?.serial })
    }

    fn open_queue(&mut self, qp: QpId) -> QueueRef {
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
        QueueRef { queue, serial }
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
            injected: None,
            silences: 0,
            refusals: 0,
            loaded: false,
            old: 0,
        };
        self.requests.insert(request);
        let queue_ref = self.queue_ref_of(id).unwrap_or_else(|| self.open_queue(id));
        let queue = self.queue(queue_ref);
        for cursor in [&mut queue.oldest, &mut queue.unanswered, &mut queue.unsent] {
            if *cursor == NONE {
                *cursor = index;
            }
        }
        let previous = replace(&mut queue.newest, index);
        if previous != NONE {
            self.requests[previous as usize].next = index;
        }
        self.resume(queue_ref);
    }

    /// Frees a queue that is empty, or else makes sure that it has the event which it needs.
    fn resume(&mut self, queue_ref: QueueRef) {
        let SendQueue { qp, oldest, unsent, halted, .. } = *self.queue(queue_ref);
        if oldest == NONE {
            self.send_queues.remove(queue_ref.queue as usize);
            self.qp(qp).sends = NONE;
        } else if self.qp(qp).state.flushes_sends() {
            if !replace(&mut self.queue(queue_ref).concluding, true) {
                self.schedule_soon(Event::Conclude(queue_ref));
            }
        } else if unsent != NONE
            && !halted
            && !replace(&mut self.queue(queue_ref).transmitting, true)
        {
            let due = self.requests[unsent as usize].due.max(self.now);
            self.schedule(due, Event::Transmit(queue_ref));
        }
    }

    /// Ends the oldest unanswered request.
    fn finish(&mut self, queue_ref: QueueRef, status: Status) {
        let queue = &mut self.send_queues[queue_ref.queue as usize];
        let (qp, index) = (queue.qp, queue.unanswered);
        let Request { work, next, place, .. } = self.requests[index as usize];
        queue.unanswered = next;
        let is_alone = queue.oldest == index;
        self.qp(qp).unreported += 1;
        if work.signalled || status != Status::SUCCESS {
            self.release_done(queue_ref);
            let frees = Frees::Sends(take(&mut self.qp(qp).unreported));
            let outcome = if status == Status::SUCCESS { Ok(None) } else { Err(status) };
            self.complete(qp, work.id, outcome, frees);
        } else if is_alone && place == NONE && work.ah == NONE {
            // It is not over, but no oracle can tell, and an idle connection should cost nothing.
            self.release_done(queue_ref);
        }
    }

    fn release_done(&mut self, queue_ref: QueueRef) {
        let SendQueue { qp, mut oldest, unanswered, .. } = *self.queue(queue_ref);
        while oldest != unanswered {
            oldest = self.release(qp.host, oldest);
        }
        let queue = self.queue(queue_ref);
        queue.oldest = oldest;
        if oldest == NONE {
            queue.newest = NONE;
        }
    }

    /// Cancels what a queue was doing. The flush itself comes a little later, as on a card, and so
    /// leaves out the unsignalled requests that are done.
    pub(super) fn start_flush(&mut self, id: QpId) {
        let Some(old) = self.queue_ref_of(id) else { return };
        let queue_ref = QueueRef { serial: self.next_serial(), ..old };
        let queue = self.queue(queue_ref);
        queue.serial = queue_ref.serial;
        queue.concluding = false;
        self.release_done(queue_ref);
        self.resume(queue_ref);
    }

    pub(super) fn discard_sends(&mut self, id: QpId) {
        if let Some(queue_ref) = self.queue_ref_of(id) {
            self.queue(queue_ref).unanswered = NONE;
            self.release_done(queue_ref);
            self.resume(queue_ref);
        }
    }
}
