//! Getting ready to sleep, and being woken.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ucp_core::Notice;
use ucs_async::{Alarm, Events, Interest, Notifier, Poller};
use uct_api::{Busy, Error};

use super::Engine;

const NOTIFIER: u64 = 0;
const OTHER: u64 = 1;

/// The part of sleeping that other threads share.
#[derive(Debug)]
pub(crate) struct Bell {
    /// The transports, the alarm and the notifier: what the application sleeps on.
    pub(crate) events: Poller,
    /// The same without the notifier, through which the helper speaks to the application.
    pub(crate) helper_events: Poller,
    pub(crate) notifier: Notifier,
    /// Set by a `Signal`, until the application's own `arm` has seen it.
    pub(crate) signalled: AtomicBool,
    /// Whether someone sleeps on `events`, whom the helper should give a head start.
    pub(crate) attended: AtomicBool,
    /// What the alarm would be set to, if it could follow a manual clock.
    manual_alarm: Mutex<Option<Instant>>,
}

impl Bell {
    pub(crate) fn manual_alarm(&self) -> MutexGuard<'_, Option<Instant>> {
        self.manual_alarm.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
pub(super) struct Sleep {
    bell: Arc<Bell>,
    alarm: Alarm,
    alarm_at: Option<Instant>,
    ready: Events,
    /// Whether the notifier is known to be set, so that setting it again can be saved.
    roused: bool,
}

impl Sleep {
    pub(super) fn new() -> Result<Self, Error> {
        let failed = |error| Error::os("creating the worker's event descriptors", error);
        let bell = Bell {
            events: Poller::new().map_err(failed)?,
            helper_events: Poller::new().map_err(failed)?,
            notifier: Notifier::new().map_err(failed)?,
            signalled: AtomicBool::new(false),
            attended: AtomicBool::new(false),
            manual_alarm: Mutex::new(None),
        };
        bell.events.add(&bell.notifier, NOTIFIER, Interest::READ).map_err(failed)?;
        let (alarm, ready) = (Alarm::new().map_err(failed)?, Events::with_capacity(8));
        let sleep = Self { bell: Arc::new(bell), alarm, alarm_at: None, ready, roused: false };
        sleep.watch(sleep.alarm.as_fd())?;
        Ok(sleep)
    }

    pub(super) fn watch(&self, fd: BorrowedFd<'_>) -> Result<(), Error> {
        let sets = [&self.bell.events, &self.bell.helper_events];
        sets.into_iter()
            .try_for_each(|set| set.add(fd, OTHER, Interest::READ))
            .map_err(|error| Error::os("watching a transport", error))
    }

    pub(super) fn unwatch(&self, fd: BorrowedFd<'_>) {
        let _ = (self.bell.events.remove(fd), self.bell.helper_events.remove(fd));
    }

    /// In a forked child, keeps the parent's alarm and notifier from being touched. Only arming would
    /// undo this, and the child is never armed.
    pub(super) fn disown(&mut self) {
        (self.alarm_at, self.roused) = (None, true);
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
        let transports = self.plane.ports.iter().filter_map(|port| port.transport.deadline());
        let ours = [self.timers.next_due(), self.next_probe, self.watchdog.due()];
        transports.chain(ours.into_iter().flatten()).min()
    }

    /// Makes every coming event show on the descriptors, unless there is work to do now.
    pub(crate) fn arm_transports(&mut self) -> Result<(), Busy> {
        let router = &mut self.plane.router;
        router.transfers.check_stalls(&mut router.core, true);
        if router.has_work() || self.is_inherited() {
            return Err(Busy);
        }
        let armed = self.plane.ports.iter_mut().try_for_each(|port| port.transport.arm());
        let (now, due) = (self.now(), self.next_deadline());
        if armed.is_err() || due.is_some_and(|due| due <= now) {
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

    /// Prepares the application's sleep. It is busy if anything has happened since the last round of
    /// progress, whoever handled it.
    pub(crate) fn arm(&mut self) -> Result<(), Busy> {
        if self.progress() > 0 {
            return Err(Busy);
        }
        self.arm_transports()?;
        // An edge-triggered sleeper would never hear of what is ready already.
        let Sleep { bell, ready, roused, .. } = &mut self.sleep;
        if bell.events.wait(ready, Some(Duration::ZERO)).is_ok() && !ready.is_empty() {
            if ready.iter().any(|event| event.key == NOTIFIER) {
                bell.notifier.clear();
                *roused = false;
            }
            self.catch_up();
            return Err(Busy);
        }
        bell.attended.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Whether leaving the engine takes more than letting go of it.
    #[inline(always)]
    pub(crate) fn has_aftermath(&mut self) -> bool {
        let requests = self.requests();
        requests.notices().len() | requests.waiting_tasks() != 0
    }

    /// A call may have disarmed the transports or queued work while tasks wait. Whoever sleeps on
    /// their behalf is woken, once, to arm them again.
    pub(crate) fn rouse_driver(&mut self) {
        if self.requests().waiting_tasks() > 0 {
            self.rouse();
        }
    }

    /// Wakes the application if something was done that it has not heard of.
    pub(crate) fn report_to_sleeper(&mut self) {
        if self.unreported > 0 {
            self.rouse();
        }
    }

    /// Wakes whoever sleeps on the worker's descriptor.
    pub(crate) fn rouse(&mut self) {
        if !std::mem::replace(&mut self.sleep.roused, true) {
            self.sleep.bell.notifier.notify();
        }
    }

    /// A round of progress on the application's behalf. Says whether anything happened.
    pub(crate) fn step_for_owner(&mut self) -> bool {
        let events = self.step();
        self.unreported += events;
        events > 0
    }

    /// Takes the next waker that is due, and leaves other user code for the owner's thread.
    pub(crate) fn next_waker(&mut self) -> Option<Notice> {
        let notices = self.requests().notices();
        notices.remove(notices.iter().position(|notice| matches!(notice, Notice::Wake(_)))?)
    }
}
