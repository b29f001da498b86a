//! One background thread that serves many tasks.

mod runner;
mod schedule;

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io};

use crate::{Clock, barrier};
use runner::Runner;

/// Background work. Tasks run one after another, so a run should be short and should not block.
pub trait Task: Send + Sync {
    /// Does the work, and says when to run again.
    ///
    /// `now` is read once for all the tasks of one wakeup. `woken_by_event` is true if the task was
    /// in [`Next::OnEvent`] and its fd became readable, and false if only a timer or
    /// [`TaskHandle::wake`] caused the run. A manual helper cannot see fds, so it passes true to
    /// every task in `OnEvent` that was not woken.
    ///
    /// A task that panics never runs again. Other tasks are unaffected.
    fn run(&self, now: Instant, woken_by_event: bool) -> Next;
}

/// When a task runs next, unless [`TaskHandle::wake`] comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// No sooner than this long after `now`. The task's fd is ignored meanwhile.
    ///
    /// The helper's thread sleeps in whole milliseconds. It holds a task back, by less than its
    /// period, to bring it into step with others of the same period.
    After(Duration),
    /// When the task's fd is readable. No timer runs.
    OnEvent,
}

/// Runs [`Task`]s, on a thread of its own or when told to.
///
/// Dropping it waits for the running task and joins the thread. Handles may outlive it. The thread
/// does not survive a `fork`, so in a child the parent's helper takes no tasks, and waking or
/// dropping does nothing.
#[doc(alias = "ucs_async_thread")]
pub struct Helper {
    runner: Arc<Runner>,
    thread: Option<JoinHandle<()>>,
}

impl Helper {
    /// Calls [`barrier::prepare`] and starts a thread, named `ucx-helper`, with a 256 KiB stack and
    /// every signal blocked.
    ///
    /// The thread sleeps in real time. It notices that a manual clock has advanced only when it
    /// next wakes.
    ///
    /// # Errors
    /// If the thread or its descriptors cannot be made.
    pub fn spawn(clock: Clock) -> io::Result<Self> {
        // First, while the process may still have one thread and registering is quick.
        barrier::prepare();
        let runner = Arc::new(Runner::with_fds(clock)?);
        let served = Arc::clone(&runner);
        let thread = crate::thread::spawn("ucx-helper", move || served.serve())?;
        Ok(Self { runner, thread: Some(thread) })
    }

    /// A helper with no thread and no fds, for simulations and tests. Its tasks run only in
    /// [`run_due`](Self::run_due).
    pub fn manual(clock: Clock) -> Self {
        Self { runner: Arc::new(Runner::new(clock)), thread: None }
    }

    /// Adds a task, which is due at once. `fd` is what ends its [`Next::OnEvent`]; the helper
    /// watches a duplicate of it until the handle is dropped.
    ///
    /// # Errors
    /// If `fd` cannot be duplicated or watched.
    pub fn add(&self, task: Arc<dyn Task>, fd: Option<BorrowedFd<'_>>) -> io::Result<TaskHandle> {
        if self.runner.is_inherited() {
            return Err(io::Error::other(
                "the helper's thread is in the process that forked this one",
            ));
        }
        let id = self.runner.add(task, fd)?;
        Ok(TaskHandle { runner: Arc::clone(&self.runner), id })
    }

    /// Runs each task that is due on the clock, was woken, or is in [`Next::OnEvent`], once, in the
    /// order they were added. Returns how many ran.
    ///
    /// On a helper that has a thread, it runs nothing.
    pub fn run_due(&self) -> usize {
        if self.thread.is_some() { 0 } else { self.runner.run_due() }
    }

    /// When the earliest task is due: the present, for one that is new or woken. Tasks that wait in
    /// [`Next::OnEvent`] do not count.
    pub fn next_due(&self) -> Option<Instant> {
        self.runner.next_due()
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        if self.runner.is_inherited() {
            return std::mem::forget(thread);
        }
        self.runner.stop();
        // A task may drop its own helper, and a thread cannot join itself.
        if thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Helper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Helper").field("manual", &self.thread.is_none()).finish_non_exhaustive()
    }
}

/// Keeps a task on its helper.
///
/// Dropping it waits for a run in progress, and releases the helper's reference to the task on the
/// dropping thread. Only a task that drops its own handle is released by the helper, after that run.
#[must_use = "dropping the handle removes the task"]
pub struct TaskHandle {
    runner: Arc<Runner>,
    id: u64,
}

impl TaskHandle {
    /// Makes the task run soon, or run again if it is running now. Never waits for a running task.
    pub fn wake(&self) {
        self.runner.wake(self.id);
    }

    /// A waker that does the same. It does not keep the task on its helper.
    pub fn waker(&self) -> Waker {
        Arc::new(TaskWaker(self.runner.clone(), self.id)).into()
    }
}

struct TaskWaker(Arc<Runner>, u64);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.0.wake(self.1);
    }
}

impl Drop for TaskHandle {
    fn drop(&mut self) {
        if !self.runner.is_inherited() {
            self.runner.remove(self.id);
        }
    }
}

impl fmt::Debug for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle").field("id", &self.id).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod manual_tests;
#[cfg(test)]
mod thread_tests;
