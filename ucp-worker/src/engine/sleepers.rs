//! Who sleeps on a worker, and waking all of them.
//!
//! Sleepers wait on the transports' descriptors. But any thread that enters the engine may take an event
//! first, or disarm the transports. So whoever leaves the engine while others sleep either arms the
//! transports again or, if something has happened, rings.
//!
//! Threads share one doorbell, since the program's descriptor has to show it. A thread in `poll` looks at
//! a descriptor again when it gets to run, so the doorbell is not cleared until all who were rung are back.

use std::task::Waker;
use std::time::{Duration, Instant};

use uct_api::Busy;

/// How long the doorbell stays set for a thread that has armed the descriptor, and may never come back.
const GRACE: Duration = Duration::from_millis(50);
/// After so many calls in one sleep, waking the sleepers costs less than arming after each.
const MAX_REARMS: u8 = 8;

/// A descriptor that is readable from `ring` until `clear`.
pub(crate) trait Doorbell {
    fn ring(&self);
    fn clear(&self);
}

/// Tells the living threads apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Thread(pub(super) usize);

impl Thread {
    pub(crate) fn current() -> Self {
        thread_local!(static MARK: u8 = const { 0 });
        MARK.with(|mark| Self(std::ptr::from_ref(mark).addr()))
    }
}

/// How a thread sleeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    /// By its own means, on the armed descriptor. It does not say when it has woken.
    Descriptor,
    /// In `wait`, for anything.
    Wait,
    /// In a blocking call, for its request.
    Request,
}

/// Why a thread was in the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// Polling, which comes before every sleep. If that woke the others, no two could sleep at once.
    Poll,
    Other,
}

#[derive(Clone, Copy, Debug)]
struct Sleeper {
    thread: Thread,
    way: Way,
    is_rung: bool,
}

/// The threads that have taken events of a worker that several use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Takers {
    #[default]
    None,
    One(Thread),
    Several,
}

#[derive(Debug, Default)]
pub(crate) struct Sleepers {
    /// Whether any thread or driver has not been rung yet.
    any_asleep: bool,
    threads: Vec<Sleeper>,
    /// Those that sleep for futures. These wakers are ours, and run no user code.
    drivers: Vec<Waker>,
    is_ringing: bool,
    /// Since when a thread cannot sleep because the doorbell is set for another.
    refused_since: Option<Instant>,
    rearms: u8,
    takers: Takers,
    /// The threads that were told of all the events that others have taken.
    informed: Vec<Thread>,
}

impl Sleepers {
    #[inline(always)]
    pub(crate) fn any_asleep(&self) -> bool {
        self.any_asleep
    }

    pub(crate) fn has_threads(&self) -> bool {
        !self.threads.is_empty()
    }

    pub(crate) fn any_awaits_a_request(&self) -> bool {
        self.threads.iter().any(|sleeper| sleeper.way == Way::Request)
    }

    /// The last step before `thread` sleeps, with the transports armed.
    pub(crate) fn admit(
        &mut self,
        (thread, way): (Thread, Way),
        now: Instant,
        doorbell: &impl Doorbell,
    ) -> Result<(), Busy> {
        // It has looked for what it waits for, but another thread may have taken that since.
        let others_take =
            !matches!(self.takers, Takers::None) && self.takers != Takers::One(thread);
        if way != Way::Request && others_take && !self.informed.contains(&thread) {
            self.informed.push(thread);
            return Err(Busy);
        }
        if self.is_ringing {
            if now.duration_since(*self.refused_since.get_or_insert(now)) >= GRACE {
                self.threads.retain(|other| other.way != Way::Descriptor || other.thread == thread);
            }
            if self.threads.iter().any(|other| other.is_rung && other.thread != thread) {
                return Err(Busy);
            }
            doorbell.clear();
            self.is_ringing = false;
            self.refused_since = None;
        }
        self.threads.push(Sleeper { thread, way, is_rung: false });
        self.any_asleep = true;
        self.rearms = 0;
        Ok(())
    }

    /// The last step before a driver of futures sleeps, with the transports armed.
    pub(crate) fn admit_driver(&mut self, waker: &Waker) {
        self.remove_driver(waker);
        self.drivers.push(waker.clone());
        self.any_asleep = true;
        self.rearms = 0;
    }

    pub(crate) fn remove_driver(&mut self, waker: &Waker) {
        self.drivers.retain(|other| !other.will_wake(waker));
        self.count_sleepers();
    }

    /// `thread` no longer sleeps in this way.
    pub(crate) fn remove(&mut self, (thread, way): (Thread, Way), doorbell: &impl Doorbell) {
        self.threads.retain(|other| (other.thread, other.way) != (thread, way));
        self.count_sleepers();
        // It had armed the descriptor too, and has cleared the doorbell in order to block.
        if self.threads.iter().any(|other| other.thread == thread && other.is_rung) {
            self.ring_threads(doorbell);
        }
    }

    fn count_sleepers(&mut self) {
        self.any_asleep = !self.drivers.is_empty() || self.threads.iter().any(|s| !s.is_rung);
    }

    /// A call leaves the engine while some sleep. Says whether to arm the transports for them, and not
    /// to [`ring`](Self::ring).
    pub(crate) fn may_sleep_on(&mut self, cause: Cause, has_news: bool) -> bool {
        self.rearms = self.rearms.saturating_add((cause == Cause::Other).into());
        !has_news && self.rearms <= MAX_REARMS
    }

    /// Wakes everyone.
    pub(crate) fn ring(&mut self, doorbell: &impl Doorbell) {
        self.drivers.drain(..).for_each(Waker::wake);
        if !self.threads.is_empty() {
            self.ring_threads(doorbell);
        }
        self.any_asleep = false;
    }

    /// Wakes the threads. The doorbell may be set already, by a signal.
    pub(crate) fn ring_threads(&mut self, doorbell: &impl Doorbell) {
        for sleeper in &mut self.threads {
            sleeper.is_rung = true;
        }
        self.count_sleepers();
        if !std::mem::replace(&mut self.is_ringing, true) {
            doorbell.ring();
        }
    }

    /// `thread` has taken an event, or run its handlers. Each other thread is kept from its next sleep.
    pub(crate) fn note_taker(&mut self, thread: Thread) {
        self.informed.retain(|&other| other == thread);
        self.takers = match self.takers {
            Takers::None => Takers::One(thread),
            Takers::One(only) if only == thread => self.takers,
            _ => Takers::Several,
        };
    }
}

#[cfg(all(test, ucx_loom))]
mod loom_tests;
