//! The part of a queue that a running callback may change.
//!
//! The list of closures is borrowed while one of them runs, so it is not here. Changes are recorded
//! against ids, and the queue applies them once the borrow ends. Taking each closure out of the
//! list to call it would avoid the two steps, but would cost on every call what this costs on a
//! change.

use std::collections::VecDeque;
use std::fmt;

/// Names a callback or a one-shot in the queue that issued it. An id is never reused, so a stale
/// one is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallbackId(u64);

type RepeatFn<C> = Box<dyn FnMut(&mut C, &mut Control<C>) -> usize + Send>;
pub(crate) type OnceFn<C> = Box<dyn FnOnce(&mut C, &mut Control<C>) -> usize + Send>;

pub(crate) struct Callback<C> {
    pub(crate) id: CallbackId,
    pub(crate) run: RepeatFn<C>,
}

/// Lets a running callback change its queue.
pub struct Control<C> {
    pub(crate) current: CallbackId,
    /// Whether the queue's list of closures differs from `live`.
    pub(crate) changed: bool,
    // Ids only grow, so the three lists are sorted by id.
    live: Vec<CallbackId>,
    added: Vec<Callback<C>>,
    one_shots: VecDeque<(CallbackId, OnceFn<C>)>,
    last_id: CallbackId,
}

impl<C> Control<C> {
    /// Adds a callback that runs in every dispatch, starting with the next.
    pub fn add(
        &mut self,
        callback: impl FnMut(&mut C, &mut Control<C>) -> usize + Send + 'static,
    ) -> CallbackId {
        let id = self.next_id();
        self.added.push(Callback { id, run: Box::new(callback) });
        self.live.push(id);
        self.changed = true;
        id
    }

    /// Queues a one-shot for a later dispatch.
    pub fn once(
        &mut self,
        callback: impl FnOnce(&mut C, &mut Control<C>) -> usize + Send + 'static,
    ) -> CallbackId {
        self.push_once(Box::new(callback))
    }

    /// Removes a callback, which may be the running one, or a one-shot that has not started. Its
    /// closure is dropped by the time the dispatch returns.
    ///
    /// Returns false if there was nothing to remove.
    pub fn remove(&mut self, id: CallbackId) -> bool {
        if let Ok(index) = self.live.binary_search(&id) {
            self.live.remove(index);
            self.changed = true;
            return true;
        }
        let index = self.one_shots.binary_search_by_key(&id, |&(id, _)| id);
        index.is_ok_and(|index| self.one_shots.remove(index).is_some())
    }

    /// The id of the running callback or one-shot.
    #[inline]
    pub fn current(&self) -> CallbackId {
        self.current
    }

    pub(crate) fn new() -> Self {
        Self {
            current: CallbackId(0),
            changed: false,
            live: Vec::new(),
            added: Vec::new(),
            one_shots: VecDeque::new(),
            last_id: CallbackId(0),
        }
    }

    pub(crate) fn last_id(&self) -> CallbackId {
        self.last_id
    }

    #[inline]
    pub(crate) fn callback_count(&self) -> usize {
        self.live.len()
    }

    #[inline]
    pub(crate) fn once_count(&self) -> usize {
        self.one_shots.len()
    }

    #[cold]
    pub(crate) fn is_live(&self, id: CallbackId) -> bool {
        self.live.binary_search(&id).is_ok()
    }

    pub(crate) fn push_once(&mut self, run: OnceFn<C>) -> CallbackId {
        let id = self.next_id();
        self.one_shots.push_back((id, run));
        id
    }

    /// Takes the oldest one-shot and makes it current, unless it is younger than `youngest`.
    pub(crate) fn start_once(&mut self, youngest: CallbackId) -> Option<OnceFn<C>> {
        self.one_shots.front().filter(|&&(id, _)| id <= youngest)?;
        let (id, run) = self.one_shots.pop_front()?;
        self.current = id;
        Some(run)
    }

    /// Brings the queue's list of closures up to date.
    #[cold]
    pub(crate) fn apply(&mut self, callbacks: &mut Vec<Callback<C>>) {
        callbacks.append(&mut self.added);
        callbacks.retain(|callback| self.is_live(callback.id));
        // Last, so that the rest is done again if a closure panics as it is dropped.
        self.changed = false;
    }

    fn next_id(&mut self) -> CallbackId {
        self.last_id.0 += 1;
        self.last_id
    }
}

impl<C> fmt::Debug for Control<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("current", &self.current).finish_non_exhaustive()
    }
}
