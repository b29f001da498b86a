//! What a link waits for, and trying again until it comes.

#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use uct_api::{Error, ErrorKind, LinkId, Sink};
use zerocopy::IntoBytes;

use super::IbTransport;
use super::private_data::{self, PrivateData};
use crate::ops::{Backoff, Iface, LinkKey, QpParams, Time, TransportOps};
use crate::verbs::Verbs;
use crate::wire::{ConnectRequest, Opcode};

/// How long the device may take to flush the WRs of a link that has ended.
const DRAIN_TIME: Duration = Duration::from_secs(1);
/// The least that a client waits for the CM's answer: four SIDR requests, which the kernel sends 4 s apart.
const LOOKUP_TIME: Duration = Duration::from_secs(15);

const NO_ANSWER: Error = Error::new(ErrorKind::TimedOut, "the peer does not answer the handshake");
const SILENT: Error = Error::new(ErrorKind::TimedOut, "the peer has stopped answering");

#[derive(Debug)]
pub(super) enum Task {
    Connect(ConnectRequest),
    /// Until the CM has answered, there is no peer. Once the server has the private data, its
    /// first part is enough to show that we still wait.
    Dial {
        server: SocketAddr,
        qp_params: QpParams,
        private_data: Vec<u8>,
        delivered: bool,
    },
    Accept {
        qp_params: QpParams,
        answer: Vec<u8>,
    },
    Ping,
    /// Nothing is sent: the device is to flush the link's WRs.
    Drain,
}

#[derive(Debug)]
pub(crate) struct Retry {
    pub(super) task: Task,
    pub(super) backoff: Backoff,
    /// As much as has come of the answer to a `Connect` or a `Dial`.
    pub(super) answer: PrivateData,
}

/// What a timer is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Retry(LinkId),
    Disconnect(LinkKey),
    Client(LinkKey),
}

/// Timers are never cancelled. One whose subject has gone, or is due at another time, does nothing.
#[derive(Debug, Default)]
pub(super) struct TimerQueue {
    /// The timers of first tries. They all wait equally long, so they need no sorting, and most are in
    /// vain.
    first: VecDeque<(Time, Timer)>,
    others: BinaryHeap<Reverse<(Time, Timer)>>,
}

impl TimerQueue {
    pub(super) fn add(&mut self, due: Time, timer: Timer) {
        self.others.push(Reverse((due, timer)));
    }

    /// Starts the timer of a first try.
    pub(super) fn start<V: Verbs>(&mut self, iface: &Iface<V>, timer: Timer) -> Backoff {
        let backoff = Backoff::start(iface);
        self.first.push_back((backoff.due, timer));
        backoff
    }

    pub(super) fn next_due(&self) -> Time {
        let first = self.first.front().map_or(Time::NEVER, |next| next.0);
        first.min(self.others.peek().map_or(Time::NEVER, |next| next.0.0))
    }

    fn pop_due(&mut self, now: Time) -> Option<(Time, Timer)> {
        let due = Some(self.next_due()).filter(|&due| due <= now)?;
        if self.first.len() * 4 < self.first.capacity() {
            self.first.shrink_to(self.first.len() * 2);
        }
        if self.others.len() * 4 < self.others.capacity() {
            self.others.shrink_to(self.others.len() * 2);
        }
        match self.first.front() {
            Some(next) if next.0 == due => self.first.pop_front(),
            _ => self.others.pop().map(|next| next.0),
        }
    }
}

impl<V: Verbs, C: TransportOps<V>> IbTransport<V, C> {
    /// Gives a link this task, in place of any other, and makes the first try.
    pub(super) fn start_retry(&mut self, id: LinkId, task: Task) {
        let Some(link) = self.links.get(id) else { return };
        let backoff = self.timers.start(&self.iface, Timer::Retry(id));
        link.retry = Some(Box::new(Retry { task, backoff, answer: PrivateData::default() }));
        self.send_try(id);
    }

    /// Checks that an open link's peer is there, unless that is under way.
    pub(super) fn ping(&mut self, id: LinkId) {
        if self.links.open(id).is_some_and(|link| link.retry.is_none()) {
            self.start_retry(id, Task::Ping);
        }
    }

    pub(super) fn send_try(&mut self, id: LinkId) {
        let Some(link) = self.links.get(id) else { return };
        let Some((retry, peer)) = link.retry.as_ref().zip(link.peer.as_ref()) else { return };
        let mut send = |opcode, body: &[u8]| self.iface.send_wireup((link.key, peer), opcode, body);
        match &retry.task {
            Task::Connect(request) => send(Opcode::Connect, request.as_bytes()),
            Task::Dial { qp_params, private_data, delivered, .. } => {
                let parts = private_data::parts(*qp_params, private_data);
                parts
                    .take(if *delivered { 1 } else { usize::MAX })
                    .for_each(|b| send(Opcode::Dial, &b));
            }
            Task::Accept { qp_params, answer } => {
                private_data::parts(*qp_params, answer)
                    .for_each(|body| send(Opcode::Accept, &body));
            }
            Task::Ping => send(Opcode::Ping, &[]),
            Task::Drain => {}
        }
    }

    pub(super) fn run_timers(&mut self, sink: &mut dyn Sink) {
        while let Some((due, timer)) = self.timers.pop_due(self.iface.now) {
            match timer {
                Timer::Retry(link) => self.on_retry_timer(link, due),
                Timer::Disconnect(key) => self.retry_disconnect(key),
                Timer::Client(key) => self.age_client(key, sink),
            }
        }
    }

    fn on_retry_timer(&mut self, id: LinkId, due: Time) {
        let Some(link) = self.links.get(id) else { return };
        let patience = self.iface.timeout.of_link(link);
        let Some(retry) = link.retry.as_mut().filter(|e| e.backoff.due == due) else { return };
        retry.backoff.again(&mut self.iface);
        let (waited, timeout) = (retry.backoff.waited, self.iface.timeout);
        match retry.task {
            Task::Drain if waited >= DRAIN_TIME => {
                ucs_log::warn!("the device does not flush the work requests of {id:?}");
                // A halt may take a QP reset that has to be tried again, so the task stays.
                retry.backoff.waited = Duration::ZERO;
                self.timers.add(retry.backoff.due, Timer::Retry(id));
                self.ops.halt(&mut self.iface, link);
            }
            // Its process may only be stopped. If so, its device still acknowledges a WR.
            Task::Ping if C::RELIABLE && waited >= timeout.longest_wait() / 2 => {
                link.retry = None;
                if link.is_alive() {
                    self.ops.keepalive(&mut self.iface, link);
                }
            }
            Task::Ping if patience.is_spent(waited) => self.iface.fail(link, SILENT),
            Task::Connect(_) | Task::Dial { .. } | Task::Accept { .. }
                if timeout.is_spent(waited) && (link.peer.is_some() || waited >= LOOKUP_TIME) =>
            {
                self.iface.fail(link, NO_ANSWER);
            }
            _ => {
                self.timers.add(retry.backoff.due, Timer::Retry(id));
                self.send_try(id);
            }
        }
    }
}
