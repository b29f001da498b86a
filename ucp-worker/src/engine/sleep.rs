//! Getting ready to sleep, and being woken.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant};

use ucp_core::Notice;
use ucs_async::{Alarm, Events, Interest, Notifier, Poller};
use uct_api::{Busy, Error};

use super::Engine;
use super::sleepers::{Cause, Doorbell, Sleepers, Thread, Way};

const NOTIFIER: u64 = 0;
const OTHER: u64 = 1;

/// The part of sleeping that other threads share.
#[derive(Debug)]
pub(crate) struct Bell {
    /// The transports, the alarm and the notifier: what the application's threads sleep on.
    pub(crate) events: Poller,
    /// The same without the notifier: what the helper and the drivers of futures sleep on.
    pub(crate) sources: Poller,
    pub(crate) notifier: Notifier,
    /// Set by a `Signal`, until the application's own `arm` has seen it.
    pub(crate) signalled: AtomicBool,
    /// Whether someone sleeps, whom the helper should give a head start.
    pub(crate) attended: AtomicBool,
    /// Whether the reactor has left active messages for a task to handle.
    pub(crate) has_deliveries: AtomicBool,
    /// As [`Transport::workers_per_cpu`](uct_api::Transport::workers_per_cpu), for the helper.
    pub(crate) workers_per_cpu: AtomicUsize,
    /// What the alarm would be set to, if it could follow a manual clock.
    manual_alarm: Mutex<Option<Instant>>,
}

impl Bell {
    pub(crate) fn manual_alarm(&self) -> MutexGuard<'_, Option<Instant>> {
        self.manual_alarm.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Doorbell for Bell {
    fn ring(&self) {
        self.notifier.notify();
    }

    fn clear(&self) {
        self.notifier.clear();
    }
}

#[derive(Debug)]
pub(super) struct Sleep {
    pub(super) bell: Arc<Bell>,
    alarm: Alarm,
    alarm_at: Option<Instant>,
    ready: Events,
    pub(super) sleepers: Sleepers,
}

impl Sleep {
    pub(super) fn new() -> Result<Self, Error> {
        let failed = |error| Error::os("creating the worker's event descriptors", error);
        let bell = Bell {
            events: Poller::new().map_err(failed)?,
            sources: Poller::new().map_err(failed)?,
            notifier: Notifier::new().map_err(failed)?,
            signalled: AtomicBool::new(false),
            attended: AtomicBool::new(false),
            has_deliveries: AtomicBool::new(false),
            workers_per_cpu: AtomicUsize::new(1),
            manual_alarm: Mutex::new(None),
        };
        bell.events.add(&bell.notifier, NOTIFIER, Interest::READ).map_err(failed)?;
        let (alarm, ready) = (Alarm::new().map_err(failed)?, Events::with_capacity(8));
        let sleep = Self {
            bell: Arc::new(bell),
            alarm,
            alarm_at: None,
            ready,
            sleepers: Sleepers::default(),
        };
        sleep.watch(sleep.alarm.as_fd())?;
        Ok(sleep)
    }

    pub(super) fn watch(&self, fd: BorrowedFd<'_>) -> Result<(), Error> {
        let sets = [&self.bell.events, &self.bell.sources];
        sets.into_iter()
            .try_for_each(|set| set.add(fd, OTHER, Interest::READ))
            .map_err(|error| Error::os("watching a transport", error))
    }

    pub(super) fn unwatch(&self, fd: BorrowedFd<'_>) {
        let _ = (self.bell.events.remove(fd), self.bell.sources.remove(fd));
    }

    /// In a forked child, keeps the parent's alarm and notifier from being touched. Only arming would
    /// undo this, and the child is never armed.
    pub(super) fn disown(&mut self) {
        self.alarm_at = None;
        // Their wakers lead to the parent's descriptors and locks.
        std::mem::forget(std::mem::take(&mut self.sleepers));
    }

    /// Silences an alarm that has gone off.
    pub(super) fn reset_alarm(&mut self, now: Instant) {
        if self.alarm_at.is_some_and(|due| due <= now) {
            self.set_alarm(None, now);
        }
    }

    fn set_alarm(&mut self, due: Option<Instant>, now: Instant) {
        if std::mem::replace(&mut self.alarm_at, due) != due {
            self.alarm.set(due.map(|due| due.saturating_duration_since(now)));
        }
    }
}

impl Engine {
    pub(crate) fn bell(&self) -> Arc<Bell> {
        self.sleep.bell.clone()
    }

    /// When a timer of the engine or of a transport is due.
    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        let transports = self.interfaces.all.iter().filter_map(|it| it.transport.deadline());
        transports.chain(self.timers.next_due()).min()
    }

    /// Makes every coming event show on the descriptors, unless there is work to do now.
    pub(crate) fn arm_transports(&mut self) -> Result<(), Busy> {
        self.router.check_stalls(true);
        if self.router.has_work() || self.is_inherited {
            return Err(Busy);
        }
        let armed = self.interfaces.arm();
        let now = self.now();
        self.watch_for_stall(now);
        let due = self.next_deadline();
        if armed.is_err() || self.router.has_work() || due.is_some_and(|due| due <= now) {
            self.catch_up();
            return Err(Busy);
        }
        if self.config.clock.is_manual() {
            *self.sleep.bell.manual_alarm() = due;
        } else {
            self.sleep.set_alarm(due, now);
        }
        Ok(())
    }

    /// Prepares the sleep of this thread. It is busy if anything has happened since the last round of
    /// progress, whoever handled it. Unless the thread sleeps on the descriptor, it calls [`woke`](Self::woke).
    pub(crate) fn arm(&mut self, way: Way) -> Result<(), Busy> {
        let thread = Thread::current();
        if way != Way::Request {
            self.sleep.sleepers.remove((thread, Way::Descriptor), &*self.sleep.bell);
        }
        self.arm_sources()?;
        // They are user code, which must not unwind past a thread that counts as asleep.
        if self.has_notices() {
            return Err(Busy);
        }
        let now = self.now();
        let Sleep { bell, sleepers, .. } = &mut self.sleep;
        sleepers.admit((thread, way), now, &**bell)
    }

    pub(crate) fn woke(&mut self, way: Way) {
        self.sleep.sleepers.remove((Thread::current(), way), &*self.sleep.bell);
    }

    /// The same for a driver of futures, which sleeps on the sources and on `waker`.
    #[cfg(feature = "tokio")]
    pub(crate) fn arm_driver(&mut self, waker: &Waker) -> Result<(), Busy> {
        self.arm_sources()?;
        if self.has_conversions() {
            return Err(Busy);
        }
        self.admit_driver(waker);
        Ok(())
    }

    /// The transports must be armed. `waker` must run no user code.
    pub(crate) fn admit_driver(&mut self, waker: &Waker) {
        self.sleep.sleepers.admit_driver(waker);
    }

    pub(crate) fn driver_woke(&mut self, waker: &Waker) {
        self.sleep.sleepers.remove_driver(waker);
    }

    fn arm_sources(&mut self) -> Result<(), Busy> {
        if self.progress() > 0 {
            return Err(Busy);
        }
        self.ring_if_news();
        self.arm_transports()?;
        // An edge-triggered sleeper would never hear of what is ready already.
        let Sleep { bell, ready, sleepers, .. } = &mut self.sleep;
        if bell.events.wait(ready, Some(Duration::ZERO)).is_ok() {
            if ready.iter().any(|event| event.key == NOTIFIER) {
                sleepers.ring_threads(&**bell);
            }
            if ready.iter().any(|event| event.key == OTHER) {
                self.catch_up();
                return Err(Busy);
            }
        }
        bell.attended.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Whether something waits for the program's thread to leave the engine.
    #[inline(always)]
    pub(crate) fn has_notices(&mut self) -> bool {
        !self.requests().notices().is_empty()
    }

    /// Whether leaving the engine takes more than letting go of it.
    #[inline(always)]
    pub(crate) fn has_aftermath(&mut self) -> bool {
        self.has_notices() || self.sleep.sleepers.any_asleep()
    }

    /// A call may have taken an event or disarmed the transports. This makes up for it to those who sleep.
    #[cold]
    pub(crate) fn attend_to_sleepers(&mut self, cause: Cause) {
        if !self.sleep.sleepers.any_asleep() {
            return;
        }
        let has_news = std::mem::take(&mut self.requests().has_news) && self.may_concern_sleepers();
        if !self.sleep.sleepers.may_sleep_on(cause, has_news) || self.arm_transports().is_err() {
            self.ring();
        }
    }

    /// For a caller that keeps the transports armed itself.
    pub(crate) fn ring_if_news(&mut self) {
        if std::mem::take(&mut self.requests().has_news) {
            self.ring();
        }
    }

    /// Wakes all who sleep on the worker.
    pub(crate) fn ring(&mut self) {
        self.sleep.sleepers.ring(&*self.sleep.bell);
    }

    /// For a worker that several threads use: notes that this one has taken the events, if there were any.
    #[inline]
    pub(crate) fn share_news(&mut self) {
        if std::mem::take(&mut self.requests().has_news) {
            self.announce();
        }
    }

    /// Tells the other threads that this one has done something that they may wait for.
    pub(crate) fn announce(&mut self) {
        self.sleep.sleepers.note_taker(Thread::current());
        if self.sleep.sleepers.any_asleep() && self.may_concern_sleepers() {
            self.ring();
        }
    }

    /// Whether an event that this call has taken may. A driver is needed only for handlers, since the call wakes
    /// the tasks whose requests have ended.
    fn may_concern_sleepers(&self) -> bool {
        self.sleep.sleepers.has_threads() || self.has_deliveries()
    }

    /// Like [`attend_to_sleepers`](Self::attend_to_sleepers), for a call that may deliver no notices.
    pub(crate) fn leave_to_sleepers(&mut self, cause: Cause) {
        self.attend_to_sleepers(cause);
        if self.has_notices() && self.sleep.sleepers.any_asleep() {
            self.ring();
        }
    }

    /// Notes that the helper has taken the worker over, or leaves it.
    pub(crate) fn set_with_helper(&mut self, is_with_helper: bool) {
        self.router.protocols.rma.is_with_helper = is_with_helper;
    }

    /// A round of progress on the application's behalf. Says whether anything happened.
    pub(crate) fn step_for_owner(&mut self) -> bool {
        let events = self.step();
        self.count_events(events);
        events > 0
    }

    /// Whether a task has to be woken, for its request or to run user code.
    pub(crate) fn keeps_a_task_waiting(&mut self) -> bool {
        let needs_one = self.has_deliveries() || self.has_conversions();
        needs_one && self.requests().waiting_tasks() > 0
            || self.requests().notices().iter().any(|notice| matches!(notice, Notice::Wake(_)))
    }

    /// Takes the next waker that is due, and leaves other user code for the owner's thread.
    pub(crate) fn next_waker(&mut self) -> Option<Notice> {
        let notices = self.requests().notices();
        notices.remove(notices.iter().position(|notice| matches!(notice, Notice::Wake(_)))?)
    }
}
