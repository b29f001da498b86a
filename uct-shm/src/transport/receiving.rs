//! Reading rings: which ones to look at, and when to stop looking.

use std::time::Duration;

use ucs_async::barrier;
use uct_api::{Busy, Error, Flow, LinkId, Sink};

use super::{Link, Node};
use crate::doorbell::BELLS;
use crate::handshake;
use crate::ring::{self, Mode};

/// How many rings are polled without a doorbell.
const MAX_HOT: usize = 8;
/// A hot ring that brought nothing for a whole such period goes cold.
const SWEEP: Duration = Duration::from_millis(50);
/// How many messages earn a ring its [`Mode::Streaming`]. Leaving that mode interrupts other cores,
/// which a worker that often sleeps should not do.
const STREAK: usize = 256;
/// One poll takes at most this many bytes of records from one ring, and one more record.
const BATCH: u64 = 64 << 10;

/// Whether a link is among the watched ones, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attention {
    /// It is not.
    Cold,
    /// Its bell rang, but the hot set is full: it is watched until its ring is empty.
    Passing,
    /// It is hot, in this mode.
    Hot(Mode),
}

impl Link {
    /// Delivers a batch of messages.
    #[inline(always)]
    fn deliver(&mut self, link: LinkId, sink: &mut dyn Sink) -> Result<usize, Error> {
        let (mut count, end) = (0, self.inbound.position() + BATCH);
        while let Some(flow) =
            self.inbound.read(|header, payload| sink.message(link, header, payload))?
        {
            count += 1;
            if self.inbound.should_release() {
                self.release();
                if self.inbound.position() >= end {
                    break;
                }
            }
            if flow == Flow::Pause {
                break;
            }
        }
        self.recent += count;
        if count == 0 {
            // It was only a jump, which a producer that has shrunk the ring may be waiting for.
            self.release();
        } else if self.attention == Attention::Hot(Mode::Polled) {
            self.count_streak(count);
        }
        Ok(count)
    }

    #[cold]
    fn release(&mut self) {
        if self.inbound.release() {
            handshake::wake(&self.socket);
        }
    }

    #[cold]
    fn count_streak(&mut self, count: usize) {
        self.streak += count;
        if self.streak >= STREAK && barrier::is_ready() {
            self.attend(Mode::Streaming);
        }
    }

    fn attend(&mut self, mode: Mode) {
        self.inbound.set_mode(mode);
        self.attention = Attention::Hot(mode);
    }
}

impl Node {
    #[inline(always)]
    pub(super) fn poll_rings(&mut self, sink: &mut dyn Sink) -> usize {
        let mut events = 0;
        let unusual = self.asleep
            | self.doorbell.is_rung()
            | (self.reports.len() | self.blocked.len() != 0)
            | (self.watched.len() != self.hot);
        if unusual {
            events += self.poll_unusual(sink);
        }
        for position in 0..self.watched.len() {
            let link = self.watched[position];
            if let Some(state) = self.links.get_mut(link)
                && state.inbound.is_ready()
            {
                // Who sends and then hears is likely to send again. Taking the line from the peer
                // now overlaps that miss with the application's work.
                if let Some(line) = self.likely_reply.take() {
                    line.claim();
                }
                match state.deliver(link, sink) {
                    Ok(count) => events += count,
                    Err(error) => return events + self.corrupt(link, error),
                }
            }
        }
        events
    }

    #[inline(never)]
    fn poll_unusual(&mut self, sink: &mut dyn Sink) -> usize {
        if std::mem::take(&mut self.asleep) {
            self.doorbell.wake_up();
        }
        if self.watched.len() != self.hot {
            self.dismiss_passing();
        }
        if self.doorbell.is_rung() {
            self.answer_doorbell();
        }
        self.report(sink) + self.unblock(sink)
    }

    #[cold]
    fn corrupt(&mut self, link: LinkId, error: Error) -> usize {
        self.break_link(link, error);
        1
    }

    fn answer_doorbell(&mut self) {
        let Self { doorbell, links, watched, hot, .. } = self;
        doorbell.answer(|bell| {
            for index in (bell..links.span()).step_by(BELLS) {
                let Some(link) = links.at(index) else { continue };
                let state = links.get_mut(link).filter(|state| state.error.is_none());
                let Some(state) = state else { continue };
                match state.attention {
                    Attention::Hot(_) => continue,
                    Attention::Passing => {}
                    Attention::Cold => watched.push(link),
                }
                state.attention = Attention::Passing;
                if *hot < MAX_HOT {
                    *hot += 1;
                    state.attend(Mode::Polled);
                    state.recent += 1;
                }
            }
        });
    }

    /// Starts to read a ring whose producer has our doorbell, or will have when it needs it.
    pub(super) fn start_reading(&mut self, link: LinkId) {
        let Some(state) = self.links.get_mut(link) else { return };
        state.inbound.set_mode(Mode::Cold);
        state.attention = Attention::Passing;
        self.watched.push(link);
        ring::await_mode(false);
    }

    /// Takes a link that has ended out of the watched ones.
    pub(super) fn stop_reading(&mut self, link: LinkId) {
        let Some(state) = self.links.get_mut(link) else { return };
        match std::mem::replace(&mut state.attention, Attention::Cold) {
            Attention::Cold => return,
            Attention::Passing => {}
            Attention::Hot(_) => self.hot -= 1,
        }
        self.watched.retain(|&other| other != link);
    }

    /// Stops watching the passing links whose rings are empty.
    fn dismiss_passing(&mut self) {
        let mut corrupt = Vec::new();
        self.watched.retain(|&link| {
            let Some(state) = self.links.get_mut(link) else { return false };
            if state.attention != Attention::Passing || state.inbound.is_ready() {
                return true;
            }
            state.attention = Attention::Cold;
            state.release();
            corrupt.extend(state.inbound.audit().err().map(|error| (link, error)));
            false
        });
        corrupt.into_iter().for_each(|(link, error)| self.break_link(link, error));
    }

    /// Makes the hot links that `idle` picks passing, so that their producers ring again.
    fn cool(&mut self, mut idle: impl FnMut(&mut Link) -> bool) {
        let mut was_streaming = false;
        for &link in &self.watched {
            if let Some(state) = self.links.get_mut(link)
                && let Attention::Hot(mode) = state.attention
                && idle(state)
            {
                was_streaming |= mode == Mode::Streaming;
                state.inbound.set_mode(Mode::Cold);
                (state.attention, state.streak) = (Attention::Passing, 0);
                self.hot -= 1;
            }
        }
        ring::await_mode(was_streaming);
    }

    /// Cools the rings that have gone quiet.
    pub(super) fn sweep(&mut self) {
        if self.hot > 0 && self.now >= self.next_sweep {
            self.next_sweep = self.now + SWEEP;
            self.cool(|state| std::mem::take(&mut state.recent) == 0);
        }
    }

    pub(super) fn fall_asleep(&mut self) -> Result<(), Busy> {
        let ready = |&link: &LinkId| self.links.get(link).is_some_and(|s| s.inbound.is_ready());
        if self.watched.iter().any(ready) {
            return Err(Busy);
        }
        self.cool(|_| true);
        self.dismiss_passing();
        self.nap = self.nap.checked_add(1).unwrap_or(1);
        self.asleep = true;
        let no_room = |&link: &LinkId| self.links.get(link).is_none_or(|s| s.outbound.await_room());
        let quiet = self.watched.is_empty()
            && self.reports.is_empty()
            && self.blocked.iter().all(no_room)
            && self.doorbell.fall_asleep(self.nap);
        if quiet { Ok(()) } else { Err(Busy) }
    }
}
