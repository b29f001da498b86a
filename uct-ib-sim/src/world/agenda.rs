//! Time, chance, and the queue of events.

use std::cmp::Reverse;
use std::time::Duration;

use super::World;
use super::sends::Ticket;
use crate::faults::Delay;

/// A time since the fabric was made, or a length of time.
pub(crate) type Nanos = u64;

/// At most 146 years, so that a sum of a few cannot overflow.
pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().min((Nanos::MAX / 4).into()) as Nanos
}

/// Events of one time run in this type's order, which depends on nothing but the calls made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    /// A send queue takes its next requests to their targets.
    Transmit(Ticket),
    /// A send queue learns how its oldest requests went.
    Conclude(Ticket),
    /// A receive queue lets in the senders that wait for it.
    Serve(u32),
    /// A datagram that was held back arrives.
    Straggle(u32),
    /// A resolver sends a question, or gives up.
    Ask(u32),
    /// The answer to it arrives.
    Reply(u32),
}

impl World {
    pub(crate) fn set_time(&mut self, now: Nanos) {
        self.now = now;
    }

    pub(super) fn schedule(&mut self, time: Nanos, event: Event) {
        self.agenda.push(Reverse((time, event)));
    }

    /// Schedules an event for one crossing of the wire from now.
    pub(super) fn schedule_soon(&mut self, event: Event) {
        let time = self.now + self.latency();
        self.schedule(time, event);
    }

    /// The time of the first event that still has something to do.
    pub(crate) fn next_due(&mut self) -> Option<Nanos> {
        loop {
            let Reverse((time, event)) = *self.agenda.peek()?;
            if self.is_wanted(event) {
                return Some(time);
            }
            self.agenda.pop();
        }
    }

    fn is_wanted(&self, event: Event) -> bool {
        match event {
            Event::Transmit(ticket) | Event::Conclude(ticket) => self.is_current(ticket),
            Event::Serve(queue) => self.receive_queues.contains(queue as usize),
            Event::Straggle(_) => true,
            Event::Ask(ask) | Event::Reply(ask) => self.directory.is_asking(ask),
        }
    }

    pub(crate) fn run_due(&mut self) {
        let horizon = self.now;
        while let Some(&Reverse((time, event))) = self.agenda.peek()
            && time <= horizon
        {
            self.agenda.pop();
            if !self.is_wanted(event) {
                continue;
            }
            self.now = time;
            match event {
                Event::Transmit(ticket) => self.transmit(ticket),
                Event::Conclude(ticket) => self.conclude(ticket),
                Event::Serve(queue) => self.serve(queue),
                Event::Straggle(straggler) => self.deliver_straggler(straggler),
                Event::Ask(ask) => self.send_question(ask),
                Event::Reply(ask) => self.deliver_reply(ask),
            }
        }
        self.now = horizon;
    }

    pub(super) fn chance(&mut self, rate: f64) -> bool {
        rate > 0.0 && self.rng.f64() < rate
    }

    /// One crossing of the wire. It is never zero, so no call sees the effect of its own request.
    pub(super) fn latency(&mut self) -> Nanos {
        self.rng.u64(500..2_000)
    }

    /// From a request's arrival to its completion: nothing, or now and then longer than it takes the
    /// peer to answer.
    pub(super) fn completion_lag(&mut self) -> Nanos {
        match self.rng.u8(..32) {
            0 => self.rng.u64(..30_000),
            1..8 => 0,
            _ => self.latency(),
        }
    }

    pub(super) fn delay(&mut self, delay: Delay) -> Nanos {
        if self.chance(delay.rate) { self.rng.u64(..=nanos(delay.longest)) } else { 0 }
    }
}
