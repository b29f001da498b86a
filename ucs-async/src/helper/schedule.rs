//! Which task runs when. It takes the time as an argument and does no I/O.
//!
//! A plain list, scanned on every wakeup: a process has about as many tasks as cores, most of them
//! are due together, and a tick must not allocate.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use super::Task;

/// What a task is waiting for, besides a wake.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    Timer {
        due: Instant,
        period: Duration,
    },
    Event,
    /// Nothing: its fd was readable.
    Fired,
    /// It panicked, or its handle is being dropped.
    Never,
}

pub(super) struct Entry {
    pub(super) id: u64,
    pub(super) task: Arc<dyn Task>,
    pub(super) fd: Option<OwnedFd>,
    pub(super) wait: Wait,
    /// Cleared before a run starts, so a wake during the run earns another.
    pub(super) woken: bool,
    pub(super) running_on: Option<ThreadId>,
    /// The task dropped its own handle, so whoever is running it must remove it.
    pub(super) orphaned: bool,
}

impl Entry {
    pub(super) fn new(id: u64, task: Arc<dyn Task>, fd: Option<OwnedFd>, now: Instant) -> Self {
        let wait = Wait::Timer { due: now, period: Duration::ZERO };
        Self { id, task, fd, wait, woken: true, running_on: None, orphaned: false }
    }

    /// When it is due, and the period that led there: zero if it is not on a timer.
    fn due(&self, now: Instant) -> Option<(Instant, Duration)> {
        match self.wait {
            Wait::Never => None,
            _ if self.woken => Some((now, Duration::ZERO)),
            Wait::Fired => Some((now, Duration::ZERO)),
            Wait::Timer { due, period } => Some((due, period)),
            Wait::Event => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Schedule {
    /// Sorted by id, which is the order of registration.
    entries: Vec<Entry>,
    last_id: u64,
    pub(super) stopped: bool,
}

impl Schedule {
    /// The id for the entry that is pushed next. Ids start at 1 and are never reused.
    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn last_id(&self) -> u64 {
        self.last_id
    }

    pub(super) fn push(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    pub(super) fn get(&mut self, id: u64) -> Option<&mut Entry> {
        self.position(id).map(|index| &mut self.entries[index])
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<Entry> {
        self.position(id).map(|index| self.entries.remove(index))
    }

    fn position(&self, id: u64) -> Option<usize> {
        self.entries.binary_search_by_key(&id, |entry| entry.id).ok()
    }

    /// Notes that a task's fd is readable. That means nothing to a task that has moved to a timer.
    pub(super) fn fire(&mut self, id: u64) {
        if let Some(entry) = self.get(id).filter(|entry| entry.wait == Wait::Event) {
            entry.wait = Wait::Fired;
        }
    }

    /// Marks every task that waits for its fd as fired, unless it was woken.
    pub(super) fn fire_all(&mut self) {
        for entry in &mut self.entries {
            if entry.wait == Wait::Event && !entry.woken {
                entry.wait = Wait::Fired;
            }
        }
    }

    /// The first task after the id `after` that should run at `now`.
    pub(super) fn next_runnable(&mut self, after: u64, now: Instant) -> Option<&mut Entry> {
        let start = self.entries.partition_point(|entry| entry.id <= after);
        self.entries[start..].iter_mut().find(|entry| {
            entry.running_on.is_none() && entry.due(now).is_some_and(|(due, _)| due <= now)
        })
    }

    pub(super) fn next_due(&self, now: Instant) -> Option<Instant> {
        self.deadlines(now).map(|(due, _)| due).min()
    }

    /// When to wake: at the earliest deadline, put off until the tasks of the same period are due
    /// too, but not past any other. Tasks that run together count from the same `now`, and so stay
    /// in step afterwards.
    pub(super) fn next_wakeup(&self, now: Instant) -> Option<Instant> {
        let (first, shared_period) = self.deadlines(now).min()?;
        if first <= now {
            return Some(now);
        }
        let peers = self.deadlines(now).filter(|&(_, period)| period == shared_period);
        let others = self.deadlines(now).filter(|&(_, period)| period != shared_period);
        others.chain(peers.max()).map(|(due, _)| due).min()
    }

    fn deadlines(&self, now: Instant) -> impl Iterator<Item = (Instant, Duration)> {
        self.entries.iter().filter_map(move |entry| entry.due(now))
    }
}
