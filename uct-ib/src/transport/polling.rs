//! Polling the CQ: in a round of progress, in a tick, before a sleep and at the end.

use std::mem::MaybeUninit;

use uct_api::{Busy, Sink};

use super::IbTransport;
use crate::Mishap;
use crate::ops::{Time, TransportOps};
use crate::request_id::Queue;
use crate::verbs::{Completion, Verbs};

/// How many completions one poll handles.
const BATCH: usize = 16;
/// How many polls a tick makes before it runs timers, which must not miss an answer that has come.
const POLLS_PER_TICK: usize = 4;
/// How many empty polls the end of a transport waits for its last wireup datagrams to leave. The later half
/// pause, which comes to about 100 ms.
const LAST_POLLS: usize = 2000;

impl<V: Verbs, C: TransportOps<V>> IbTransport<V, C> {
    /// Says whether there were any completions.
    #[inline]
    pub(super) fn poll_once(&mut self, sink: &mut dyn Sink) -> bool {
        self.push_gathered();
        let mut room = [MaybeUninit::uninit(); BATCH];
        let any = if self.monitor.early.is_empty() {
            let completions = self.take_completions(&mut room);
            completions.iter().for_each(|completion| self.on_completion(completion, sink));
            !completions.is_empty()
        } else {
            let early = std::mem::take(&mut self.monitor.early);
            early.iter().for_each(|completion| self.on_completion(completion, sink));
            true
        };
        if any || self.ops.is_behind(&mut self.iface) {
            self.catch_up();
        }
        if !self.iface.events.is_empty() {
            self.report(sink);
        }
        any
    }

    #[inline]
    fn take_completions<'r>(
        &mut self,
        room: &'r mut [MaybeUninit<Completion>],
    ) -> &'r [Completion] {
        let completions = self.iface.device.verbs().poll(&mut self.iface.cq, room);
        let completions = completions.unwrap_or_else(|error| {
            self.fail_device(error);
            &[]
        });
        let all = u64::from(self.iface.cq_entries);
        self.iface.polled += if completions.is_empty() { all } else { completions.len() as u64 };
        completions
    }

    #[inline]
    fn on_completion(&mut self, completion: &Completion, sink: &mut dyn Sink) {
        let Self { iface, links, ops, .. } = self;
        match Queue::of(completion.id) {
            (Queue::DatagramReceive, number) => {
                // SAFETY: the UD QP reposts and recovers only after the batch.
                let Some(datagram) = (unsafe { iface.ud_qp.on_received(number, completion) })
                else {
                    return;
                };
                match { datagram }.take() {
                    Some([0]) => self.on_wireup(datagram, sink),
                    Some(_) => ops.on_datagram(iface, links, datagram, sink),
                    None => iface.device.note(Mishap::Malformed),
                }
            }
            (Queue::DatagramSend, number) => {
                if let Some((owner, error)) = iface.ud_qp.on_sent(number, completion.status)
                    && let Some(link) = links.get(owner)
                {
                    iface.fail(link, error);
                }
            }
            _ => ops.on_completion(iface, links, completion, sink),
        }
    }

    #[inline]
    fn catch_up(&mut self) {
        self.iface.ud_qp.repost();
        if self.iface.ud_qp.is_broken() && self.monitor.next_recovery == Time::NEVER {
            self.recover();
        }
        if self.iface.wireup.waiting() > 0 {
            self.iface.wireup.catch_up(&mut self.iface.ud_qp);
        }
        self.ops.catch_up(&mut self.iface, &mut self.links);
    }

    pub(super) fn do_slow_work(&mut self, sink: &mut dyn Sink) {
        self.run_checks();
        let _ = (0..POLLS_PER_TICK).all(|_| self.poll_once(sink));
        self.run_timers(sink);
        self.ops.tick(&mut self.iface, &mut self.links);
        if let Some(error) = self.iface.fatal.take() {
            // The device has acknowledged what is still in the CQ, so its senders count it as delivered.
            let _ = (0..self.iface.cq_entries).all(|_| self.poll_once(sink));
            self.fail_device(error);
        }
        if self.iface.now >= self.monitor.next_recovery {
            self.monitor.next_recovery = Time::NEVER;
        }
        self.catch_up();
        self.report(sink);
    }

    pub(super) fn prepare_to_sleep(&mut self) -> Result<(), Busy> {
        self.push_gathered();
        self.monitor.armed = true;
        if !self.monitor.is_fatal() && self.monitor.early.is_empty() {
            if let Err(error) = self.iface.device.verbs().arm(&mut self.iface.cq) {
                self.count_failure(error);
                return Err(Busy);
            }
            if !self.iface.ud_qp.is_broken() {
                self.monitor.failures = 0;
            }
            let mut room = [MaybeUninit::uninit(); BATCH];
            self.monitor.early = self.take_completions(&mut room).to_vec();
        }
        let must_recover =
            self.iface.ud_qp.is_broken() && self.monitor.next_recovery == Time::NEVER;
        let pending =
            !self.monitor.early.is_empty() || !self.iface.events.is_empty() || must_recover;
        if pending || self.ops.is_behind(&mut self.iface) { Err(Busy) } else { Ok(()) }
    }

    /// Waits for a moment until the wireup datagrams have left, and says whether they have. Other
    /// completions are kept for the next poll.
    pub(super) fn drain_wireup_queue(&mut self) -> bool {
        let (mut room, mut polls_left) = ([MaybeUninit::uninit(); BATCH], LAST_POLLS);
        let mut completions = std::mem::take(&mut self.monitor.early);
        while polls_left > 0 && !self.monitor.is_fatal() {
            polls_left -= 1;
            for completion in completions.drain(..) {
                if let (Queue::DatagramSend, number) = Queue::of(completion.id) {
                    self.iface.ud_qp.on_sent(number, completion.status);
                    polls_left = LAST_POLLS;
                } else {
                    self.monitor.early.push(completion);
                }
            }
            self.iface.wireup.catch_up(&mut self.iface.ud_qp);
            if self.iface.ud_qp.is_settled() {
                return true;
            }
            if polls_left < LAST_POLLS / 2 {
                self.iface.verbs().pause();
            }
            completions.extend(self.take_completions(&mut room));
        }
        self.monitor.early.append(&mut completions);
        false
    }
}
