//! The queue and its dispatch loop.

use std::fmt;
use std::sync::Arc;

use crate::control::{Callback, CallbackId, Control};
use crate::remote::{Inbox, Remote};

/// How many one-shots a dispatch runs, until [`CallbackQueue::set_once_limit`] says otherwise.
pub const DEFAULT_ONCE_LIMIT: usize = 64;

/// Callbacks over a context `C`. Each returns how much work it did.
///
/// Dropping the queue drops its one-shots without running them, remote ones too.
#[doc(alias = "ucs_callbackq")]
pub struct CallbackQueue<C> {
    callbacks: Vec<Callback<C>>,
    control: Control<C>,
    inbox: Arc<Inbox<C>>,
    once_limit: usize,
}

impl<C> CallbackQueue<C> {
    /// An empty queue.
    pub fn new() -> Self {
        Self {
            callbacks: Vec::new(),
            control: Control::new(),
            inbox: Arc::new(Inbox::new()),
            once_limit: DEFAULT_ONCE_LIMIT,
        }
    }

    /// Adds a callback that runs in every dispatch until it is removed.
    pub fn add(
        &mut self,
        callback: impl FnMut(&mut C, &mut Control<C>) -> usize + Send + 'static,
    ) -> CallbackId {
        self.control.add(callback)
    }

    /// Queues a one-shot.
    pub fn once(
        &mut self,
        callback: impl FnOnce(&mut C, &mut Control<C>) -> usize + Send + 'static,
    ) -> CallbackId {
        self.control.once(callback)
    }

    /// Removes and drops a callback or a waiting one-shot. Returns false if there was none.
    pub fn remove(&mut self, id: CallbackId) -> bool {
        let removed = self.control.remove(id);
        self.apply_changes();
        removed
    }

    /// Runs every callback and then the oldest one-shots, and returns the sum of their results.
    ///
    /// A panic ends the dispatch early. A callback that panicked stays in the queue, and a one-shot
    /// that panicked is spent. Whatever had yet to run is left for the next dispatch.
    #[inline]
    pub fn dispatch(&mut self, context: &mut C) -> usize {
        if self.control.changed || self.pending_once() != 0 {
            return self.dispatch_all(context);
        }
        let work = match &mut self.callbacks[..] {
            // The usual case needs no loop, whose state would have to outlive the call.
            [only] => {
                self.control.current = only.id;
                (only.run)(context, &mut self.control)
            }
            _ => return self.dispatch_several(context),
        };
        self.apply_changes();
        work
    }

    #[inline(never)]
    fn dispatch_several(&mut self, context: &mut C) -> usize {
        let work = self.run_callbacks(context);
        self.apply_changes();
        work
    }

    /// Sets how many one-shots a dispatch may run. Zero holds them all back.
    pub fn set_once_limit(&mut self, limit: usize) {
        self.once_limit = limit;
    }

    /// How many one-shots are waiting, remote ones included. Dispatch until it is zero before going
    /// to sleep.
    #[inline]
    pub fn pending_once(&self) -> usize {
        self.control.once_count() + self.inbox.len()
    }

    /// How many callbacks and waiting one-shots there are, remote ones included.
    #[inline]
    pub fn len(&self) -> usize {
        self.control.callback_count() + self.pending_once()
    }

    /// Whether there is nothing to dispatch.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A handle for posting one-shots from any thread.
    pub fn remote(&self) -> Remote<C> {
        Remote::new(Arc::clone(&self.inbox))
    }

    /// Sets the hook that rouses a sleeping owner, for remotes old and new. The posting thread calls
    /// it after each [`Remote::once`], with no lock held.
    pub fn set_wake(&mut self, wake: impl Fn() + Send + Sync + 'static) {
        self.inbox.set_wake(Arc::new(wake));
    }

    #[inline(never)]
    fn dispatch_all(&mut self, context: &mut C) -> usize {
        self.apply_changes();
        self.inbox.move_into(&mut self.control);
        let youngest = self.control.last_id();
        let mut work = self.run_callbacks(context);
        for _ in 0..self.once_limit {
            let Some(run) = self.control.start_once(youngest) else { break };
            work = work.saturating_add(run(context, &mut self.control));
        }
        self.apply_changes();
        work
    }

    #[inline]
    fn run_callbacks(&mut self, context: &mut C) -> usize {
        let mut work = 0usize;
        for callback in &mut self.callbacks {
            if self.control.changed && !self.control.is_live(callback.id) {
                continue;
            }
            self.control.current = callback.id;
            work = work.saturating_add((callback.run)(context, &mut self.control));
        }
        work
    }

    #[inline]
    fn apply_changes(&mut self) {
        if self.control.changed {
            self.control.apply(&mut self.callbacks);
        }
    }
}

impl<C> Default for CallbackQueue<C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<C> Drop for CallbackQueue<C> {
    fn drop(&mut self) {
        self.inbox.close();
    }
}

impl<C> fmt::Debug for CallbackQueue<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallbackQueue")
            .field("callbacks", &self.control.callback_count())
            .field("one_shots", &self.pending_once())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod model_tests;
#[cfg(test)]
mod tests;
