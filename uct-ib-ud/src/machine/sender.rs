//! The sending half: what is under way, and what of that is lost.

use std::collections::VecDeque;
use std::time::Duration;

use uct_ib::carrier::{Patience, Time};

use super::congestion::Congestion;
use super::round_trip::RoundTrip;
use super::{ACK_DELAY, Ack, Serial, WINDOW};

/// A packet is lost once one that was sent this much later has come.
const REORDERING: i32 = 3;
/// At least one in so many packets asks for an acknowledgement.
const ASK_EVERY: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    UnderWay,
    Lost,
    /// It has come, but an earlier one has not.
    Early,
}

#[derive(Debug)]
pub(crate) struct Unacked<P> {
    packet: P,
    stamp: Serial,
    fate: Fate,
}

/// The packets that have not been acknowledged in order.
pub(crate) type Flight<P> = VecDeque<Unacked<P>>;

/// What goes with a packet, this time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Transmission {
    pub(crate) number: Serial,
    pub(crate) stamp: Serial,
    /// Whether the receiver should answer without delay.
    pub(crate) asks: bool,
}

/// What the time has brought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// Nothing is under way.
    Idle,
    /// Ask again then.
    Wait(Time),
    /// This many timeouts in a row have passed. A packet is to be sent again, and then ask again then.
    Resend(u8, Time),
    GiveUp,
}

/// One link's outgoing packets, each of which is a `P`.
#[derive(Debug)]
pub(crate) struct Sender<P> {
    /// The number of the first in `flight`.
    oldest: Serial,
    /// Whoever has spare room for it may swap it while it is empty.
    pub(crate) flight: Flight<P>,
    stamp: Serial,
    lost: u16,
    early: u16,
    /// How many the peer has room for.
    limit: u16,
    /// How many have gone since one asked for an answer.
    unasked: u16,
    congestion: Congestion,
    /// Losses of stamps up to this one have cut the window already.
    cut_at: Serial,
    round_trip: RoundTrip,
    /// The transmission that is being timed, if `timed_at` is not never.
    timed: Serial,
    timed_at: Time,
    /// Never, until [`on_time`](Self::on_time) starts the timer: a packet is sent with no clock at hand.
    due: Time,
    /// Whether no tick has seen these packets. The time that they were sent at is then that of the last
    /// tick before them, which after a sleep is long ago.
    rested: bool,
    timeouts: u8,
    waited_millis: u32,
}

impl<P> Sender<P> {
    pub(crate) fn new() -> Self {
        Self {
            oldest: Serial::FIRST,
            flight: VecDeque::new(),
            stamp: Serial::FIRST,
            lost: 0,
            early: 0,
            limit: 1,
            unasked: 0,
            congestion: Congestion::new(),
            cut_at: Serial::FIRST,
            round_trip: RoundTrip::default(),
            timed: Serial::FIRST,
            timed_at: Time::NEVER,
            due: Time::NEVER,
            rested: true,
            timeouts: 0,
            waited_millis: 0,
        }
    }

    /// The peer has room for so many packets.
    pub(crate) fn set_limit(&mut self, packets: usize) {
        self.limit = packets.clamp(1, WINDOW) as u16;
    }

    /// The number of the next new packet.
    #[inline]
    pub(crate) fn next(&self) -> Serial {
        self.oldest.plus(self.flight.len())
    }

    /// Whether all packets before this one have been acknowledged.
    pub(crate) fn has_delivered(&self, end: Serial) -> bool {
        self.oldest.after(end) >= 0
    }

    #[inline]
    fn window(&self) -> usize {
        (self.congestion.window() + usize::from(self.early)).min(self.limit.into())
    }

    /// Whether a new packet may go. Lost ones go first.
    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.flight.len() < self.window() && self.lost == 0
    }

    /// Adds a packet that there is room for. With `urgent` it asks for an answer.
    #[inline]
    pub(crate) fn push(&mut self, packet: P, urgent: bool, now: Time) -> (Transmission, &mut P) {
        let (number, window) = (self.next(), self.window());
        let enough = usize::from(self.unasked) + 1 >= (window / 2).min(ASK_EVERY);
        let transmission =
            self.stamp(number, urgent || enough || self.flight.len() + 1 >= window, now);
        self.flight.push_back(Unacked { packet, stamp: transmission.stamp, fate: Fate::UnderWay });
        let newest = self.flight.len() - 1;
        (transmission, &mut self.flight[newest].packet)
    }

    #[inline]
    fn stamp(&mut self, number: Serial, asks: bool, now: Time) -> Transmission {
        self.stamp = self.stamp.plus(1);
        self.unasked = if asks { 0 } else { self.unasked + 1 };
        if asks && self.timed_at == Time::NEVER {
            (self.timed, self.timed_at) = (self.stamp, now);
        }
        Transmission { number, stamp: self.stamp, asks }
    }

    /// Says whether the receiver has to be asked separately, if an answer is to come without delay.
    pub(crate) fn hurry(&mut self) -> bool {
        !self.flight.is_empty() && std::mem::take(&mut self.unasked) > 0
    }

    pub(crate) fn has_lost(&self) -> bool {
        self.lost > 0
    }

    /// The oldest packet that has to be sent again, as the caller now does.
    pub(crate) fn resend(&mut self, now: Time) -> Option<(Transmission, &mut P)> {
        self.lost = self.lost.checked_sub(1)?;
        let index = self.flight.iter().position(|unacked| unacked.fate == Fate::Lost)?;
        let transmission = self.stamp(self.oldest.plus(index), true, now);
        let unacked = &mut self.flight[index];
        (unacked.stamp, unacked.fate) = (transmission.stamp, Fate::UnderWay);
        Some((transmission, &mut unacked.packet))
    }

    /// The peer has all packets before `next`. Hands them to `free`, and says whether there were any.
    /// A number that was never sent, or is old news, does nothing.
    #[inline]
    pub(crate) fn on_delivered(&mut self, next: Serial, free: impl FnMut(P)) -> bool {
        let count = next.after(self.oldest) as usize;
        let is_news = (1..=self.flight.len()).contains(&count);
        if is_news {
            self.congestion.on_acked(count, self.flight.len(), self.limit);
            self.remove(count, free);
            (self.due, self.timeouts, self.waited_millis) = (Time::NEVER, 0, 0);
        }
        is_news
    }

    fn remove(&mut self, count: usize, mut free: impl FnMut(P)) {
        for unacked in self.flight.drain(..count) {
            self.lost -= u16::from(unacked.fate == Fate::Lost);
            self.early -= u16::from(unacked.fate == Fate::Early);
            free(unacked.packet);
        }
        self.oldest = self.oldest.plus(count);
        self.unasked = self.unasked.min(self.flight.len() as u16);
    }

    /// Takes the rest of an acknowledgement, after [`on_delivered`](Self::on_delivered).
    pub(crate) fn on_ack(&mut self, ack: &Ack, now: Time) {
        if ack.next != self.oldest || ack.echo.after(self.stamp) > 0 {
            return;
        }
        if self.timed_at != Time::NEVER && ack.echo.after(self.timed) >= 0 {
            let took = now - std::mem::replace(&mut self.timed_at, Time::NEVER);
            self.round_trip.sample(if self.rested { Duration::ZERO } else { took });
        }
        // If our last transmission has come, no later one will show what is missing.
        let margin = if ack.echo == self.stamp { 1 } else { REORDERING };
        let mut cuts = false;
        for (index, unacked) in self.flight.iter_mut().enumerate() {
            // The oldest is the one that the receiver lacks, whatever its bit says.
            let has_come = index > 0 && ack.beyond[index / 8] >> (index % 8) & 1 == 1;
            if has_come && unacked.fate != Fate::Early {
                self.lost -= u16::from(unacked.fate == Fate::Lost);
                (unacked.fate, self.early) = (Fate::Early, self.early + 1);
            } else if unacked.fate == Fate::UnderWay && ack.echo.after(unacked.stamp) >= margin {
                (unacked.fate, self.lost) = (Fate::Lost, self.lost + 1);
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
    pub(crate) fn on_time(&mut self, now: Time, patience: Patience) -> Verdict {
        if self.flight.is_empty() {
            (self.rested, self.timed_at) = (true, Time::NEVER);
            return Verdict::Idle;
        }
        if std::mem::take(&mut self.rested) && self.timed_at != Time::NEVER {
            self.timed_at = now;
        }
        if self.due == Time::NEVER {
            self.due = now + self.wait(patience);
        }
        if now < self.due {
            return Verdict::Wait(self.due);
        }
        let waited = self.wait(patience).as_micros().div_ceil(1000) as u32;
        self.waited_millis = self.waited_millis.saturating_add(waited);
        if patience.is_spent(Duration::from_millis(self.waited_millis.into())) {
            return Verdict::GiveUp;
        }
        // The first is a cheap guess that the tail was lost. Only the second says that something is wrong.
        self.timeouts = self.timeouts.saturating_add(1);
        if self.timeouts == 2 {
            self.congestion.on_silence();
        }
        let oldest = &mut self.flight[0];
        self.early -= u16::from(oldest.fate == Fate::Early);
        self.lost += u16::from(std::mem::replace(&mut oldest.fate, Fate::Lost) != Fate::Lost);
        (self.timed_at, self.due) = (Time::NEVER, now + self.wait(patience));
        Verdict::Resend(self.timeouts, self.due)
    }

    fn wait(&self, patience: Patience) -> Duration {
        let delay = if self.unasked > 0 && self.timeouts == 0 { ACK_DELAY } else { Duration::ZERO };
        let doubled = self.round_trip.timeout().saturating_mul(1 << self.timeouts.min(16));
        (doubled + delay).min(patience.longest_wait())
    }

    /// Gives up all packets.
    pub(crate) fn abandon(&mut self, free: impl FnMut(P)) {
        self.remove(self.flight.len(), free);
    }
}
