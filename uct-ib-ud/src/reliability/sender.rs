//! The sending half: what is in flight, and what of that is lost.

use std::collections::VecDeque;
use std::time::Duration;

use super::congestion::Congestion;
use super::round_trip::RoundTrip;
use super::{ACK_DELAY, Ack, NEVER, Nanos, Serial, Timeouts, WINDOW};

/// A packet is lost once one that was sent this much later has come.
const REORDERING: i32 = 3;
/// At least one in so many packets requests an acknowledgement.
const REQUEST_EVERY: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum PacketState {
    InFlight,
    Lost,
    /// It has come, but an earlier one has not.
    Early,
}

#[derive(Debug)]
struct Unacked<P> {
    packet: P,
    stamp: Serial,
    state: PacketState,
}

/// Room for packets in flight, which an idle [`Sender`] can pass on to a busy one.
#[derive(Debug)]
pub struct Storage<P>(VecDeque<Unacked<P>>);

/// The header of one transmission of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transmission {
    /// The packet's sequence number.
    pub number: Serial,
    /// Greater than that of every earlier transmission.
    pub stamp: Serial,
    /// Whether the receiver should acknowledge without delay.
    pub ack_request: bool,
}

/// The state of the retransmission timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// Nothing is in flight.
    Idle,
    /// It is due then.
    Wait(Nanos),
    /// It has expired, this many times in a row, so a packet is [lost](Sender::has_lost). It is next due
    /// then.
    Resend(u8, Nanos),
    /// The peer has been silent for too long.
    GiveUp,
}

/// One direction's outgoing packets, each of which is a `P`.
#[derive(Debug)]
pub struct Sender<P> {
    /// The number of the first in `flight`.
    oldest: Serial,
    /// The packets that have not been acknowledged in order.
    flight: VecDeque<Unacked<P>>,
    stamp: Serial,
    lost: u16,
    early: u16,
    /// How many the peer has room for.
    limit: u16,
    /// How many were sent since the last ack request.
    unrequested: u16,
    congestion: Congestion,
    /// Losses of stamps up to this one have cut the window already.
    cut_at: Serial,
    round_trip: RoundTrip,
    /// The transmission that is being timed, if `timed_at` is not never.
    timed: Serial,
    timed_at: Nanos,
    /// Never, until [`on_time`](Self::on_time) starts the timer: a packet is sent with no clock at hand.
    due: Nanos,
    /// Whether no tick has seen these packets. The time that they were sent at is then that of the last
    /// tick before them, which after a sleep is long ago.
    rested: bool,
    timeouts: u8,
    waited_millis: u32,
}

impl<P> Default for Sender<P> {
    fn default() -> Self {
        Self::new()
    }
}

impl<P> Sender<P> {
    /// One that has sent nothing, and has room for one packet until its [limit](Self::set_limit) is set.
    pub fn new() -> Self {
        Self {
            oldest: Serial::FIRST,
            flight: VecDeque::new(),
            stamp: Serial::FIRST,
            lost: 0,
            early: 0,
            limit: 1,
            unrequested: 0,
            congestion: Congestion::new(),
            cut_at: Serial::FIRST,
            round_trip: RoundTrip::default(),
            timed: Serial::FIRST,
            timed_at: NEVER,
            due: NEVER,
            rested: true,
            timeouts: 0,
            waited_millis: 0,
        }
    }

    /// The peer has room for so many packets.
    pub fn set_limit(&mut self, packets: usize) {
        self.limit = packets.clamp(1, WINDOW) as u16;
    }

    /// How many packets have not been acknowledged in order.
    #[inline]
    pub fn in_flight(&self) -> usize {
        self.flight.len()
    }

    /// Gives up its room for packets, if it has some and uses none.
    pub fn take_storage(&mut self) -> Option<Storage<P>> {
        let is_spare = self.flight.is_empty() && self.flight.capacity() > 0;
        is_spare.then(|| Storage(std::mem::take(&mut self.flight)))
    }

    /// Takes one of the `spare` ones if it has no room, so that its next packet needs no allocation.
    pub fn reuse_storage(&mut self, spare: &mut Vec<Storage<P>>) {
        if self.flight.capacity() == 0 {
            self.flight = spare.pop().map(|storage| storage.0).unwrap_or_default();
        }
    }

    /// The number of the next new packet.
    #[inline]
    pub fn next(&self) -> Serial {
        self.oldest.plus(self.flight.len())
    }

    /// Whether all packets before this one have been acknowledged.
    pub fn has_delivered(&self, end: Serial) -> bool {
        self.oldest.after(end) >= 0
    }

    #[inline]
    fn window(&self) -> usize {
        (self.congestion.window() + usize::from(self.early)).min(self.limit.into())
    }

    /// Whether a new packet may go. Lost ones go first.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.flight.len() < self.window() && self.lost == 0
    }

    /// Adds a packet that there is [room](Self::has_room) for, which the caller now sends. With `urgent` it
    /// requests an acknowledgement.
    #[inline(always)]
    pub fn push(&mut self, packet: P, urgent: bool, now: Nanos) -> (Transmission, &mut P) {
        let (number, window) = (self.next(), self.window());
        let enough = usize::from(self.unrequested) + 1 >= (window / 2).min(REQUEST_EVERY);
        let transmission =
            self.stamp(number, urgent || enough || self.flight.len() + 1 >= window, now);
        let (newest, state) = (self.flight.len(), PacketState::InFlight);
        self.flight.push_back(Unacked { packet, stamp: transmission.stamp, state });
        (transmission, &mut self.flight[newest].packet)
    }

    #[inline]
    fn stamp(&mut self, number: Serial, ack_request: bool, now: Nanos) -> Transmission {
        self.stamp = self.stamp.plus(1);
        self.unrequested = if ack_request { 0 } else { self.unrequested + 1 };
        if ack_request && self.timed_at == NEVER {
            (self.timed, self.timed_at) = (self.stamp, now);
        }
        Transmission { number, stamp: self.stamp, ack_request }
    }

    /// For a caller that waits: whether to send a bare [ack request](super::Receiver::on_ack_request),
    /// because the last packet had none.
    pub fn needs_ack_request(&mut self) -> bool {
        !self.flight.is_empty() && std::mem::take(&mut self.unrequested) > 0
    }

    /// Whether a packet waits to be [resent](Self::resend).
    pub fn has_lost(&self) -> bool {
        self.lost > 0
    }

    /// The oldest packet that has to be sent again, as the caller now does.
    pub fn resend(&mut self, now: Nanos) -> Option<(Transmission, &mut P)> {
        self.lost = self.lost.checked_sub(1)?;
        let index = self.flight.iter().position(|unacked| unacked.state == PacketState::Lost)?;
        let transmission = self.stamp(self.oldest.plus(index), true, now);
        let unacked = &mut self.flight[index];
        (unacked.stamp, unacked.state) = (transmission.stamp, PacketState::InFlight);
        Some((transmission, &mut unacked.packet))
    }

    /// The peer has all packets before `next`. Hands them to `free`, and says whether there were any.
    /// A number that was never sent, or is old news, does nothing.
    #[inline]
    pub fn on_delivered(&mut self, next: Serial, free: impl FnMut(P)) -> bool {
        let count = next.after(self.oldest) as usize;
        let is_news = (1..=self.flight.len()).contains(&count);
        if is_news {
            self.congestion.on_acked(count, self.flight.len(), self.limit);
            self.remove(count, free);
            (self.due, self.timeouts, self.waited_millis) = (NEVER, 0, 0);
        }
        is_news
    }

    #[inline(never)]
    fn remove(&mut self, count: usize, mut free: impl FnMut(P)) {
        for unacked in self.flight.drain(..count) {
            self.lost -= u16::from(unacked.state == PacketState::Lost);
            self.early -= u16::from(unacked.state == PacketState::Early);
            free(unacked.packet);
        }
        self.oldest = self.oldest.plus(count);
        self.unrequested = self.unrequested.min(self.flight.len() as u16);
    }

    /// Takes the rest of an acknowledgement, after [`on_delivered`](Self::on_delivered).
    pub fn on_ack(&mut self, ack: &Ack, now: Nanos) {
        if ack.next != self.oldest || ack.echo.after(self.stamp) > 0 {
            return;
        }
        if self.timed_at != NEVER && ack.echo.after(self.timed) >= 0 {
            let took = now.saturating_sub(std::mem::replace(&mut self.timed_at, NEVER));
            self.round_trip.sample(Duration::from_nanos(if self.rested { 0 } else { took }));
        }
        // If our last transmission has come, no later one will show what is missing.
        let margin = if ack.echo == self.stamp { 1 } else { REORDERING };
        let mut cuts = false;
        for (index, unacked) in self.flight.iter_mut().take(WINDOW).enumerate() {
            // The oldest is the one that the receiver lacks, whatever its bit says.
            let has_come = index > 0 && ack.sack[index / 8] >> (index % 8) & 1 == 1;
            if has_come && unacked.state != PacketState::Early {
                self.lost -= u16::from(unacked.state == PacketState::Lost);
                (unacked.state, self.early) = (PacketState::Early, self.early + 1);
            } else if unacked.state == PacketState::InFlight
                && ack.echo.after(unacked.stamp) >= margin
            {
                (unacked.state, self.lost) = (PacketState::Lost, self.lost + 1);
                cuts |= unacked.stamp.after(self.cut_at) > 0;
            }
        }
        if cuts {
            self.congestion.on_loss();
            self.cut_at = self.stamp;
        } else if self.stamp.after(self.cut_at) > 1 << 30 {
            self.cut_at = self.stamp;
        }
    }

    /// Starts or checks the timer. Call it soon after a packet was pushed or delivered, and when it says.
    pub fn on_time(&mut self, now: Nanos, limits: Timeouts) -> Timer {
        if self.flight.is_empty() {
            (self.rested, self.timed_at) = (true, NEVER);
            return Timer::Idle;
        }
        if std::mem::take(&mut self.rested) && self.timed_at != NEVER {
            self.timed_at = now;
        }
        if self.due == NEVER {
            self.due = now.saturating_add(self.wait(limits).as_nanos() as u64);
        }
        if now < self.due {
            return Timer::Wait(self.due);
        }
        let waited = self.wait(limits).as_micros().div_ceil(1000) as u32;
        self.waited_millis = self.waited_millis.saturating_add(waited);
        if limits
            .give_up
            .is_some_and(|limit| Duration::from_millis(self.waited_millis.into()) >= limit)
        {
            return Timer::GiveUp;
        }
        // The first is a cheap guess that the tail was lost. Only the second says that something is wrong.
        self.timeouts = self.timeouts.saturating_add(1);
        if self.timeouts == 2 {
            self.congestion.on_silence();
        }
        let oldest = &mut self.flight[0];
        self.early -= u16::from(oldest.state == PacketState::Early);
        self.lost +=
            u16::from(std::mem::replace(&mut oldest.state, PacketState::Lost) != PacketState::Lost);
        (self.timed_at, self.due) =
            (NEVER, now.saturating_add(self.wait(limits).as_nanos() as u64));
        Timer::Resend(self.timeouts, self.due)
    }

    fn wait(&self, limits: Timeouts) -> Duration {
        let delay =
            if self.unrequested > 0 && self.timeouts == 0 { ACK_DELAY } else { Duration::ZERO };
        let doubled = self.round_trip.timeout().saturating_mul(1 << self.timeouts.min(16));
        (doubled + delay).min(limits.longest_wait)
    }

    /// Gives up all packets.
    pub fn abandon(&mut self, free: impl FnMut(P)) {
        self.remove(self.flight.len(), free);
    }
}
