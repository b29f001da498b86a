//! What a link waits for, and trying again until it comes.

#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use uct_api::{Error, ErrorKind, LinkId, Sink};
use zerocopy::IntoBytes;

use super::Node;
use super::text::{self, Text};
use crate::carrier::{Carrier, Hub, LinkKey, Retry, Terms, Time};
use crate::verbs::Verbs;
use crate::wire::{Introduction, Verb};

/// How long the device may take to give back the requests of a link that has ended.
const DRAIN_TIME: Duration = Duration::from_secs(1);

const NO_ANSWER: Error = Error::new(ErrorKind::TimedOut, "the peer does not answer the handshake");
const SILENT: Error = Error::new(ErrorKind::TimedOut, "the peer has stopped answering");

#[derive(Debug)]
pub(super) enum Task {
    Connect(Introduction),
    /// Until the resolver has answered, there is no peer to call. Once the server has the greeting, its
    /// first part is enough to show that we still wait.
    Call {
        server: SocketAddr,
        terms: Terms,
        greeting: Vec<u8>,
        delivered: bool,
    },
    Accept {
        terms: Terms,
        answer: Vec<u8>,
    },
    Ping,
    /// The device is to give back the link's requests.
    Drain,
}

#[derive(Debug)]
pub(crate) struct Errand {
    pub(super) task: Task,
    pub(super) retry: Retry,
    /// As much as has come of the answer to a `Connect` or a `Call`.
    pub(super) answer: Text,
}

/// Whom a timer is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Errand(LinkId),
    Farewell(LinkKey),
    Call(LinkKey),
}

/// Timers are never cancelled. One whose subject has gone, or is due at another time, does nothing.
#[derive(Debug, Default)]
pub(super) struct Agenda {
    /// Those of first tries. They all wait equally long, so they need no sorting, and most are in vain.
    first: VecDeque<(Time, Subject)>,
    others: BinaryHeap<Reverse<(Time, Subject)>>,
}

impl Agenda {
    pub(super) fn add(&mut self, due: Time, subject: Subject) {
        self.others.push(Reverse((due, subject)));
    }

    /// Starts the waits of something new.
    pub(super) fn start<V: Verbs>(&mut self, hub: &Hub<V>, subject: Subject) -> Retry {
        let retry = Retry::start(hub);
        self.first.push_back((retry.due, subject));
        retry
    }

    pub(super) fn next_due(&self) -> Time {
        let first = self.first.front().map_or(Time::NEVER, |next| next.0);
        first.min(self.others.peek().map_or(Time::NEVER, |next| next.0.0))
    }

    fn pop_due(&mut self, now: Time) -> Option<(Time, Subject)> {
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

impl<V: Verbs, C: Carrier<V>> Node<V, C> {
    /// Gives a link this task, in place of any other, and makes the first try.
    pub(super) fn assign(&mut self, id: LinkId, task: Task) {
        let Some(link) = self.links.get(id) else { return };
        let retry = self.agenda.start(&self.hub, Subject::Errand(id));
        link.errand = Some(Box::new(Errand { task, retry, answer: Text::default() }));
        self.try_errand(id);
    }

    /// Checks that an open link's peer is there, unless that is under way.
    pub(super) fn ping(&mut self, id: LinkId) {
        if self.links.open(id).is_some_and(|link| link.errand.is_none()) {
            self.assign(id, Task::Ping);
        }
    }

    pub(super) fn try_errand(&mut self, id: LinkId) {
        let Some(link) = self.links.get(id) else { return };
        let Some((errand, peer)) = link.errand.as_ref().zip(link.peer.as_ref()) else { return };
        let mut send = |verb, body: &[u8]| self.hub.send_letter((link.key, peer), verb, body);
        match &errand.task {
            Task::Connect(introduction) => send(Verb::Connect, introduction.as_bytes()),
            Task::Call { terms, greeting, delivered, .. } => {
                let parts = text::parts(*terms, greeting);
                parts
                    .take(if *delivered { 1 } else { usize::MAX })
                    .for_each(|b| send(Verb::Call, &b));
            }
            Task::Accept { terms, answer } => {
                text::parts(*terms, answer).for_each(|body| send(Verb::Accept, &body));
            }
            Task::Ping => send(Verb::Ping, &[]),
            Task::Drain => {}
        }
    }

    pub(super) fn run_timers(&mut self, sink: &mut dyn Sink) {
        while let Some((due, subject)) = self.agenda.pop_due(self.hub.now) {
            match subject {
                Subject::Errand(link) => self.retry_errand(link, due),
                Subject::Farewell(key) => self.repeat_farewell(key),
                Subject::Call(key) => self.age_call(key, sink),
            }
        }
    }

    fn retry_errand(&mut self, id: LinkId, due: Time) {
        let Some(link) = self.links.get(id) else { return };
        let Some(errand) = link.errand.as_mut().filter(|e| e.retry.due == due) else { return };
        errand.retry.again(&mut self.hub);
        let (waited, patience) = (errand.retry.waited, self.hub.patience);
        match errand.task {
            Task::Drain if waited >= DRAIN_TIME => {
                ucs_log::warn!("the device does not give back the requests of {id:?}");
                // A halt may take a reset that has to be tried again, so the errand stays.
                errand.retry.waited = Duration::ZERO;
                self.agenda.add(errand.retry.due, Subject::Errand(id));
                self.carrier.halt(&mut self.hub, link);
            }
            // The peer may only be stopped, which its device can tell.
            Task::Ping if C::RELIABLE && waited >= patience.longest_wait() / 2 => {
                link.errand = None;
                if link.is_alive() {
                    self.carrier.keepalive(&mut self.hub, link);
                }
            }
            Task::Ping if patience.is_spent(waited) => self.hub.fail(link, SILENT),
            Task::Connect(_) | Task::Call { .. } | Task::Accept { .. }
                if patience.is_spent(waited) =>
            {
                self.hub.fail(link, NO_ANSWER);
            }
            _ => {
                self.agenda.add(errand.retry.due, Subject::Errand(id));
                self.try_errand(id);
            }
        }
    }
}
