//! Time, chance, and the queue of events.
//!
//! Events happen on ticks, and those of one tick in the order in which they were scheduled. A heap of
//! exact times is slower, and it shuffles the hosts, so that each is woken once for every completion.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::World;
use super::sends::QueueRef;
use crate::faults::Delay;

/// A time since the fabric was made, or a length of time.
pub(crate) type Nanos = u64;

const TICK: Nanos = 500;
/// How many empty lists are kept for their memory: those of the next crossing or two.
const SPARE_LISTS: usize = 8;

/// At most 146 years, so that a sum of a few cannot overflow.
pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().min((Nanos::MAX / 4).into()) as Nanos
}

#[derive(Clone, Copy)]
pub(super) enum Event {
    /// A send queue takes its next requests to their targets.
    Transmit(QueueRef),
    /// A send queue learns how its oldest requests went.
    Conclude(QueueRef),
    /// A receive queue lets in the senders that wait for it.
    Serve(u32),
    /// A datagram that was held back arrives.
    Straggle(u32),
    /// A CM sends a SIDR request, or gives up.
    Lookup(u32),
    /// The answer to it arrives.
    Reply(u32),
}

#[derive(Default)]
pub(super) struct EventQueue {
    /// No list is empty.
    ticks: BTreeMap<Nanos, VecDeque<Event>>,
    spare: Vec<VecDeque<Event>>,
}

impl EventQueue {
    fn push(&mut self, time: Nanos, event: Event) {
        let list = self.ticks.entry(time.next_multiple_of(TICK));
        list.or_insert_with(|| self.spare.pop().unwrap_or_default()).push_back(event);
    }

    fn peek(&self) -> Option<(Nanos, Event)> {
        self.ticks.first_key_value().map(|(&time, list)| (time, list[0]))
    }

    fn pop(&mut self) {
        let Some(mut first) = self.ticks.first_entry() else { return };
        first.get_mut().pop_front();
        if first.get().is_empty() {
            let list = first.remove();
            if self.spare.len() < SPARE_LISTS {
                self.spare.push(list);
            }
        }
    }
}

impl World {
    pub(crate) fn set_time(&mut self, now: Nanos) {
        self.now = now;
    }

    pub(super) fn schedule(&mut self, time: Nanos, event: Event) {
        self.events.push(time, event);
    }

    /// Schedules an event for one crossing of the wire from now.
    pub(super) fn schedule_soon(&mut self, event: Event) {
        let time = self.now + self.latency();
        self.schedule(time, event);
    }

    /// The time of the first event that still has something to do.
    pub(crate) fn next_due(&mut self) -> Option<Nanos> {
        loop {
            let (time, event) = self.events.peek()?;
            if self.is_wanted(event) {
                return Some(time);
            }
            self.events.pop();
        }
    }

    fn is_wanted(&self, event: Event) -> bool {
        match event {
            Event::Transmit(queue_ref) | Event::Conclude(queue_ref) => self.is_current(queue_ref),
            Event::Serve(queue) => self.receive_queues.contains(queue as usize),
            Event::Straggle(_) => true,
            Event::Lookup(lookup) | Event::Reply(lookup) => self.directory.is_looking_up(lookup),
        }
    }

    pub(crate) fn run_due(&mut self) {
        let horizon = self.now;
        while let Some((time, event)) = self.events.peek()
            && time <= horizon
        {
            self.events.pop();
            if !self.is_wanted(event) {
                continue;
            }
            self.now = time;
            match event {
                Event::Transmit(queue_ref) => self.transmit(queue_ref),
                Event::Conclude(queue_ref) => self.conclude(queue_ref),
                Event::Serve(queue) => self.serve(queue),
                Event::Straggle(straggler) => self.deliver_straggler(straggler),
                Event::Lookup(lookup) => self.send_request(lookup),
                Event::Reply(lookup) => self.deliver_reply(lookup),
            }
        }
        self.now = horizon;
    }

    pub(super) fn chance(&mut self, rate: f64) -> bool {
        rate > 0.0 && self.rng.f64() < rate
    }

    /// One crossing of the wire. It is never zero, so no call sees the effect of its own request.
    pub(super) fn latency(&mut self) -> Nanos {
        self.rng.u64(1..=4) * TICK
    }

    /// From a request's arrival to its completion: nothing, or now and then longer than it takes the
    /// peer to answer.
    pub(super) fn completion_lag(&mut self) -> Nanos {
        match self.rng.u8(..32) {
            0 => self.rng.u64(..=60) * TICK,
            1..8 => 0,
            _ => self.latency(),
        }
    }

    pub(super) fn delay(&mut self, delay: Delay) -> Nanos {
        if self.chance(delay.rate) { self.rng.u64(..=nanos(delay.longest)) } else { 0 }
    }
}
