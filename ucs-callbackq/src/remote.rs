//! One-shots from other threads.
//!
//! No closure is run or dropped under the lock, because any of them may post again.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, mem};

use crate::control::{Control, OnceFn};

type Wake = Arc<dyn Fn() + Send + Sync>;

/// The queue behind a [`Remote`] has been dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Closed;

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the callback queue has been dropped")
    }
}

impl std::error::Error for Closed {}

/// Posts one-shots to a [`CallbackQueue`](crate::CallbackQueue) from any thread.
pub struct Remote<C> {
    inbox: Arc<Inbox<C>>,
}

impl<C> Remote<C> {
    pub(crate) fn new(inbox: Arc<Inbox<C>>) -> Self {
        Self { inbox }
    }

    /// Posts a one-shot and calls the [wake hook](crate::CallbackQueue::set_wake). It joins the back
    /// of the queue when the next dispatch starts.
    ///
    /// If the queue is gone, `callback` is dropped without running.
    ///
    /// # Errors
    /// If the queue has been dropped.
    pub fn once(
        &self,
        callback: impl FnOnce(&mut C, &mut Control<C>) -> usize + Send + 'static,
    ) -> Result<(), Closed> {
        if let Some(wake) = self.inbox.post(Box::new(callback))? {
            wake();
        }
        Ok(())
    }
}

impl<C> Clone for Remote<C> {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.inbox))
    }
}

impl<C> fmt::Debug for Remote<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").finish_non_exhaustive()
    }
}

pub(crate) struct Inbox<C> {
    /// The length of `posted`, written under the lock. It only says whether to take the lock, which
    /// orders everything else, so it is relaxed throughout.
    len: AtomicUsize,
    /// `None` once the queue is gone.
    open: Mutex<Option<Open<C>>>,
}

struct Open<C> {
    posted: Vec<OnceFn<C>>,
    wake: Option<Wake>,
}

impl<C> Inbox<C> {
    pub(crate) fn new() -> Self {
        let open = Open { posted: Vec::new(), wake: None };
        Self { len: AtomicUsize::new(0), open: Mutex::new(Some(open)) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len.load(Ordering::Relaxed)
    }

    pub(crate) fn set_wake(&self, wake: Wake) {
        let former = self.lock().as_mut().and_then(|open| open.wake.replace(wake));
        drop(former);
    }

    pub(crate) fn move_into(&self, control: &mut Control<C>) {
        if self.len() == 0 {
            return;
        }
        if let Some(open) = &mut *self.lock() {
            self.len.store(0, Ordering::Relaxed);
            for run in open.posted.drain(..) {
                control.push_once(run);
            }
        }
    }

    pub(crate) fn close(&self) {
        let open = mem::take(&mut *self.lock());
        drop(open);
    }

    /// On failure `run` is dropped after the guard, as arguments outlive locals.
    fn post(&self, run: OnceFn<C>) -> Result<Option<Wake>, Closed> {
        let mut guard = self.lock();
        let open = guard.as_mut().ok_or(Closed)?;
        open.posted.push(run);
        self.len.store(open.posted.len(), Ordering::Relaxed);
        Ok(open.wake.clone())
    }

    fn lock(&self) -> MutexGuard<'_, Option<Open<C>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests;
