//! The handler of the active-message tests.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use ucx_facade::{ActiveMessage, Threading};

pub(crate) const ID: u16 = 0;

/// As in `ucx_perftest`, data that comes with its message is counted and not copied. Only one thread uses it, though a
/// shared worker's handler must be fit for any.
#[derive(Debug)]
pub(crate) struct Inbox<M: Threading> {
    /// How many messages were only counted, and how many are kept.
    counts: [AtomicU64; 2],
    kept: Mutex<VecDeque<ActiveMessage<M>>>,
    keeps_all: AtomicBool,
}

impl<M: Threading> Inbox<M> {
    pub(crate) fn new() -> Self {
        Self { counts: Default::default(), kept: Mutex::default(), keeps_all: false.into() }
    }

    #[inline]
    pub(crate) fn handle(&self, message: ActiveMessage<M>) {
        let keeps = message.data().is_none() || self.keeps_all.load(Relaxed);
        if keeps {
            self.kept.lock().push_back(message);
        }
        let count = &self.counts[usize::from(keeps)];
        count.store(count.load(Relaxed) + 1, Relaxed);
    }

    /// Whether to keep every message, so that its bytes can be checked.
    pub(crate) fn keep_all(&self, keep: bool) {
        self.keeps_all.store(keep, Relaxed);
    }

    #[inline]
    pub(crate) fn has_message(&self) -> bool {
        self.counts.iter().any(|count| count.load(Relaxed) > 0)
    }

    /// Takes one message, and returns it if it was kept.
    #[inline]
    pub(crate) fn take(&self) -> Option<ActiveMessage<M>> {
        let [counted, kept] = &self.counts;
        if let Some(left) = counted.load(Relaxed).checked_sub(1) {
            counted.store(left, Relaxed);
            return None;
        }
        kept.store(kept.load(Relaxed).saturating_sub(1), Relaxed);
        self.kept.lock().pop_front()
    }
}
