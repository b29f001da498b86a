//! Runs the schedule, and keeps it consistent with the threads that change it.
//!
//! The lock is never held while a task runs or is dropped. So a wake cannot wait on a task, and a
//! task may add, wake and remove tasks.

use std::io;
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::schedule::{Entry, Schedule, Wait};
use super::{Next, Task};
use crate::{Clock, Events, Interest, Notifier, Poller, Process};

/// The notifier's key. Every other key is a task's id.
const NOTIFIER: u64 = 0;
/// How often to poll the tasks if epoll itself fails.
const RETRY: Duration = Duration::from_millis(1);
/// A century: as good as for ever, and it cannot overflow an `Instant`.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(super) struct Runner {
    clock: Clock,
    schedule: Mutex<Schedule>,
    /// Signalled when a task that is being removed ends its run.
    finished: Condvar,
    /// `None` in a manual helper.
    fds: Option<Fds>,
}

struct Fds {
    poller: Poller,
    notifier: Notifier,
    process: Process,
}

impl Runner {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, schedule: Mutex::default(), finished: Condvar::new(), fds: None }
    }

    pub(super) fn with_fds(clock: Clock) -> io::Result<Self> {
        let (poller, notifier) = (Poller::new()?, Notifier::new()?);
        poller.add(&notifier, NOTIFIER, Interest::READ)?;
        Ok(Self {
            fds: Some(Fds { poller, notifier, process: Process::current() }),
            ..Self::new(clock)
        })
    }

    /// Whether the thread and the fds are a parent process's. The lock may have been copied while held.
    pub(super) fn is_inherited(&self) -> bool {
        self.fds.as_ref().is_some_and(|fds| !fds.process.is_current())
    }

    pub(super) fn add(&self, task: Arc<dyn Task>, fd: Option<BorrowedFd<'_>>) -> io::Result<u64> {
        // With a duplicate, no task can close a registered fd under us, and two may share one.
        let fd = fd.filter(|_| self.fds.is_some()).map(|fd| fd.try_clone_to_owned()).transpose()?;
        let mut schedule = self.lock();
        let id = schedule.next_id();
        if let (Some(fds), Some(fd)) = (&self.fds, &fd) {
            // Registered now, though disarmed, so that the caller gets any error.
            fds.poller.add(fd, id, Interest::NONE.once())?;
        }
        schedule.push(Entry::new(id, task, fd, self.clock.now()));
        drop(schedule);
        self.notify();
        Ok(id)
    }

    pub(super) fn wake(&self, id: u64) {
        let wake = |entry: &mut Entry| !std::mem::replace(&mut entry.woken, true);
        if !self.is_inherited() && self.lock().get(id).is_some_and(wake) {
            self.notify();
        }
    }

    pub(super) fn remove(&self, id: u64) {
        let mut schedule = self.lock();
        while let Some(entry) = schedule.get(id) {
            entry.wait = Wait::Never;
            let Some(runner) = entry.running_on else { break };
            if runner == thread::current().id() {
                entry.orphaned = true;
                return;
            }
            schedule = self.finished.wait(schedule).unwrap_or_else(PoisonError::into_inner);
        }
        self.release(schedule, id);
    }

    pub(super) fn stop(&self) {
        self.lock().stopped = true;
        self.notify();
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.lock().next_due(self.clock.now())
    }

    /// The body of the helper's thread.
    pub(super) fn serve(&self) {
        let Some(Fds { poller, notifier, .. }) = &self.fds else { return };
        let mut events = Events::with_capacity(64);
        loop {
            let schedule = self.lock();
            if schedule.stopped {
                return;
            }
            let now = self.clock.now();
            let timeout = schedule.next_wakeup(now).map(|at| at.saturating_duration_since(now));
            drop(schedule);

            if poller.wait(&mut events, timeout).is_err() {
                thread::sleep(RETRY);
                self.lock().fire_all();
            }
            for event in events.iter() {
                match event.key {
                    // Cleared before the schedule is read, so a later change notifies afresh.
                    NOTIFIER => _ = notifier.clear(),
                    id => self.lock().fire(id),
                }
            }
            self.run_round();
        }
    }

    /// One round of a manual helper.
    pub(super) fn run_due(&self) -> usize {
        self.lock().fire_all();
        self.run_round()
    }

    /// Runs each runnable task once. Tasks added meanwhile wait, so that a round always ends.
    fn run_round(&self) -> usize {
        let this_thread = thread::current().id();
        let last_id = self.lock().last_id();
        let now = self.clock.now();
        let (mut id, mut ran) = (0, 0);
        loop {
            let mut schedule = self.lock();
            let stopped = schedule.stopped;
            let entry = schedule.next_runnable(id, now);
            let Some(entry) = entry.filter(|entry| entry.id <= last_id && !stopped) else {
                return ran;
            };
            id = entry.id;
            entry.woken = false;
            entry.running_on = Some(this_thread);
            let (task, by_event) = (Arc::clone(&entry.task), entry.wait == Wait::Fired);
            drop(schedule);

            let next = catch_unwind(AssertUnwindSafe(|| task.run(now, by_event))).ok();
            // While the entry still holds its own reference, so that ours is never the last.
            drop(task);
            self.finish(id, now, next);
            ran += 1;
        }
    }

    /// Records the end of a run. `next` is `None` after a panic.
    fn finish(&self, id: u64, now: Instant, next: Option<Next>) {
        let mut schedule = self.lock();
        let Some(entry) = schedule.get(id) else { return };
        entry.running_on = None;
        if entry.orphaned {
            return self.release(schedule, id);
        }
        if entry.wait == Wait::Never {
            // Only here, because signalling is a system call even when nobody waits.
            return self.finished.notify_all();
        }
        let timer = |period: Duration| Wait::Timer { due: now + period.min(LONGEST), period };
        entry.wait = match next {
            Some(Next::After(period)) => timer(period),
            Some(Next::OnEvent) if self.arm(entry).is_ok() => Wait::Event,
            Some(Next::OnEvent) => timer(RETRY),
            None => Wait::Never,
        };
    }

    /// Readiness is level-triggered, so an event that came before this call still fires.
    fn arm(&self, entry: &Entry) -> io::Result<()> {
        let (Some(fds), Some(fd)) = (&self.fds, &entry.fd) else { return Ok(()) };
        fds.poller.modify(fd, entry.id, Interest::READ.once())
    }

    /// Takes out a task that is not running, and drops it after unlocking.
    fn release(&self, mut schedule: MutexGuard<'_, Schedule>, id: u64) {
        let entry = schedule.remove(id);
        drop(schedule);
        if let (Some(fds), Some(Entry { fd: Some(fd), .. })) = (&self.fds, &entry) {
            // Closing our duplicate would not deregister it. If this fails, the fd fires at most
            // once more, for an id that nobody has.
            let _ = fds.poller.remove(fd);
        }
    }

    fn notify(&self) {
        if let Some(fds) = &self.fds {
            fds.notifier.notify();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Schedule> {
        self.schedule.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
