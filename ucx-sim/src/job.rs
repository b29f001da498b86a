//! What the ranks share: the launcher's directory, and the books that the oracles keep.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use fastrand::Rng;
use ucx_facade::sim::Clock;
use ucx_facade::{Address, ErrorKind, Window};

use crate::blame::{Blame, Way};
use crate::failure::Verdict;
use crate::traffic::{Traffic, mix};
use crate::{Oracle, Report, Scenario};

/// A window starts with a `u64` for fetching atomics and a `u32` for posted ones. Each rank's slot follows.
pub(crate) const TICKETS: usize = 0;
pub(crate) const TALLY: usize = 8;
const SLOTS: usize = 16;

/// Additions to a word. One that failed may or may not have happened.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Additions {
    pub(crate) started: u64,
    pub(crate) confirmed: u64,
}

/// A rank, as the others see it. Its window outlives it, to be checked at the end.
#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) address: Address,
    pub(crate) window: Window,
    pub(crate) tickets: Additions,
    pub(crate) tally: Additions,
    /// Which old values of the ticket word have been fetched.
    drawn: Vec<bool>,
}

#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) scenario: Scenario,
    pub(crate) clock: Clock,
    pub(crate) start: Instant,
    pub(crate) rng: Rng,
    pub(crate) members: Vec<Member>,
    pub(crate) blame: Blame,
    pub(crate) report: Report,
    /// How many exchanges have begun. Faults are timed by it.
    pub(crate) steps: usize,
}

impl Job {
    pub(crate) fn new(scenario: Scenario) -> Self {
        let clock = Clock::manual();
        Self {
            scenario,
            start: clock.now(),
            clock,
            rng: Rng::with_seed(mix(scenario.seed, 1)),
            members: Vec::with_capacity(scenario.ranks),
            blame: Blame::default(),
            report: Report::default(),
            steps: 0,
        }
    }

    pub(crate) fn enrol(&mut self, address: Address, window: Window) {
        let (tickets, tally) = Default::default();
        // Each rank draws one, and the owner one more for each of them.
        let drawn = vec![false; 2 * self.scenario.ranks];
        self.members.push(Member { address, window, tickets, tally, drawn });
    }

    fn slot_len(&self) -> usize {
        ((64 << 10) / self.scenario.ranks).clamp(32, 12 << 10)
    }

    /// Where this rank's slot is in every window.
    pub(crate) fn slot(&self, rank: usize) -> usize {
        SLOTS + rank * self.slot_len()
    }

    pub(crate) fn traffic(&self, way: Way) -> Traffic {
        Traffic::between(self.scenario.seed, way.from, way.to, self.slot_len())
    }

    /// Adds an event, and the time, to the digest.
    pub(crate) fn record(&mut self, event: u64) {
        let time = (self.clock.now() - self.start).as_nanos() as u64;
        self.report.digest = mix(mix(self.report.digest, time), event);
    }

    pub(crate) fn count(&mut self, way: Way, failure: Option<ErrorKind>) {
        let outcome = failure.map_or(0, |kind| kind as u64 + 1);
        self.record(mix(mix(way.from as u64, way.to as u64), outcome));
        match failure {
            None => self.report.successes += 1,
            Some(_) => self.report.errors += 1,
        }
    }

    /// An addition of one to `owner`'s ticket word has found `old` there.
    pub(crate) fn draw(&mut self, owner: usize, old: u64) -> Verdict {
        let member = &mut self.members[owner];
        member.tickets.confirmed += 1;
        let fresh = old < member.tickets.started
            && !std::mem::replace(&mut member.drawn[old as usize], true);
        Oracle::Completion.demand(fresh, || {
            format!("an atomic on rank {owner} fetched {old}, which is taken or was never reached")
        })
    }

    /// The owner's processor adds to the word too, which a device's atomic must not undo.
    pub(crate) fn draw_locally(&mut self, owner: usize) -> Verdict {
        let member = &mut self.members[owner];
        member.tickets.started += 1;
        let word = member.window.atomic_u64(TICKETS).expect("the word is in the window");
        let old = word.fetch_add(1, Relaxed);
        self.draw(owner, old)
    }

    /// A flush has succeeded, so the accesses before it are done.
    pub(crate) fn confirm_flush(&mut self, way: Way) -> Verdict {
        self.members[way.to].tally.confirmed += 1;
        let put = self.traffic(way).put;
        let mut found = vec![0; put.len];
        let window = &self.members[way.to].window;
        window.read(self.slot(way.from), &mut found).expect("the slot is in the window");
        Oracle::Payload.demand(put.is(&found), || format!("a flushed put is not there: {way:?}"))
    }

    pub(crate) fn check_counters(&self) -> Verdict {
        for (rank, Member { window, tickets, tally, .. }) in self.members.iter().enumerate() {
            let wide = window.atomic_u64(TICKETS).expect("the word is in the window");
            let narrow = window.atomic_u32(TALLY).expect("the word is in the window");
            for (value, sum) in
                [(wide.load(Relaxed), tickets), (narrow.load(Relaxed).into(), tally)]
            {
                Oracle::Completion
                    .demand((sum.confirmed..=sum.started).contains(&value), || {
                        format!("a counter of rank {rank} is {value} after {sum:?}")
                    })?;
            }
        }
        Ok(())
    }
}
