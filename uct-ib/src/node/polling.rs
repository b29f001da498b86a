//! Polling the completion queue: in a round of progress, in a tick, before a sleep and at the end.

use std::mem::MaybeUninit;

use uct_api::{Busy, Sink};

use super::Node;
use crate::Mishap;
use crate::carrier::{Carrier, Time};
use crate::request_id::Queue;
use crate::verbs::{Completion, Verbs};

/// How many completions one poll handles.
const BATCH: usize = 16;
/// How many polls a tick makes before it runs timers, which must not miss an answer that has come.
const POLLS_PER_TICK: usize = 4;
/// How many empty polls the end of a transport waits for its last letters to leave.
const LAST_POLLS: usize = 2000;

impl<V: Verbs, C: Carrier<V>> Node<V, C> {
    /// Says whether there were any completions.
    #[inline]
    pub(super) fn poll_once(&mut self, sink: &mut dyn Sink) -> bool {
        self.push_gathered();
        let mut room = [MaybeUninit::uninit(); BATCH];
        let any = if self.watch.early.is_empty() {
            let completions = self.take_completions(&mut room);
            completions.iter().for_each(|completion| self.on_completion(completion, sink));
            !completions.is_empty()
        } else {
            let early = std::mem::take(&mut self.watch.early);
            early.iter().for_each(|completion| self.on_completion(completion, sink));
            true
        };
        if any || self.carrier.is_behind(&mut self.hub) {
            self.catch_up();
        }
        if !self.hub.events.is_empty() {
            self.report(sink);
        }
        any
    }

    #[inline]
    fn take_completions<'r>(
        &mut self,
        room: &'r mut [MaybeUninit<Completion>],
    ) -> &'r [Completion] {
        let completions = self.hub.device.verbs().poll(&mut self.hub.cq, room);
        let completions = completions.unwrap_or_else(|error| {
            self.collapse(error);
            &[]
        });
        let all = u64::from(self.hub.cq_entries);
        self.hub.polled += if completions.is_empty() { all } else { completions.len() as u64 };
        completions
    }

    #[inline]
    fn on_completion(&mut self, completion: &Completion, sink: &mut dyn Sink) {
        let Self { hub, links, carrier, .. } = self;
        match Queue::of(completion.id) {
            (Queue::DatagramReceive, number) => {
                // SAFETY: the channel reposts and recovers only after the batch.
                let Some(datagram) = (unsafe { hub.channel.on_received(number, completion) })
                else {
                    return;
                };
                match { datagram }.take() {
                    Some([0]) => self.read_letter(datagram, sink),
                    Some(_) => carrier.on_datagram(hub, links, datagram, sink),
                    None => hub.device.note(Mishap::Malformed),
                }
            }
            (Queue::DatagramSend, number) => {
                if let Some((owner, error)) = hub.channel.on_sent(number, completion.status)
                    && let Some(link) = links.get(owner)
                {
                    hub.fail(link, error);
                }
            }
            _ => carrier.on_completion(hub, links, completion, sink),
        }
    }

    #[inline]
    fn catch_up(&mut self) {
        self.hub.channel.repost();
        if self.hub.channel.is_broken() && self.watch.next_recovery == Time::NEVER {
            self.recover();
        }
        if self.hub.mail.waiting() > 0 {
            self.hub.mail.catch_up(&mut self.hub.channel);
        }
        self.carrier.catch_up(&mut self.hub, &mut self.links);
    }

    pub(super) fn do_slow_work(&mut self, sink: &mut dyn Sink) {
        self.run_checks();
        let _ = (0..POLLS_PER_TICK).all(|_| self.poll_once(sink));
        self.run_timers(sink);
        self.carrier.tick(&mut self.hub, &mut self.links);
        if let Some(error) = self.hub.fatal.take() {
            self.collapse(error);
        }
        if self.hub.now >= self.watch.next_recovery {
            self.watch.next_recovery = Time::NEVER;
        }
        self.catch_up();
        self.report(sink);
    }

    pub(super) fn prepare_to_sleep(&mut self) -> Result<(), Busy> {
        self.push_gathered();
        self.watch.armed = true;
        if !self.watch.is_fatal() && self.watch.early.is_empty() {
            if let Err(error) = self.hub.device.verbs().arm(&mut self.hub.cq) {
                self.count_failure(error);
                return Err(Busy);
            }
            if !self.hub.channel.is_broken() {
                self.watch.failures = 0;
            }
            let mut room = [MaybeUninit::uninit(); BATCH];
            self.watch.early = self.take_completions(&mut room).to_vec();
        }
        let must_recover = self.hub.channel.is_broken() && self.watch.next_recovery == Time::NEVER;
        let pending = !self.watch.early.is_empty() || !self.hub.events.is_empty() || must_recover;
        if pending || self.carrier.is_behind(&mut self.hub) { Err(Busy) } else { Ok(()) }
    }

    /// Waits for a moment until the letters have left, and says whether they have. Other completions
    /// are kept for the next poll.
    pub(super) fn see_mail_off(&mut self) -> bool {
        let (mut room, mut polls_left) = ([MaybeUninit::uninit(); BATCH], LAST_POLLS);
        let mut completions = std::mem::take(&mut self.watch.early);
        while polls_left > 0 && !self.watch.is_fatal() {
            polls_left -= 1;
            for completion in completions.drain(..) {
                if let (Queue::DatagramSend, number) = Queue::of(completion.id) {
                    self.hub.channel.on_sent(number, completion.status);
                    polls_left = LAST_POLLS;
                } else {
                    self.watch.early.push(completion);
                }
            }
            self.hub.mail.catch_up(&mut self.hub.channel);
            if self.hub.channel.is_settled() {
                return true;
            }
            completions.extend(self.take_completions(&mut room));
        }
        self.watch.early.append(&mut completions);
        false
    }
}
