//! The handler of the active-message tests.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use ucx_facade::{ActiveMessage, Worker};

pub(crate) const ID: u16 = 0;

/// As in `ucx_perftest`, data that comes with its message is counted and not copied.
#[derive(Debug, Default)]
pub(crate) struct Inbox {
    counted: Cell<u64>,
    kept: RefCell<VecDeque<ActiveMessage>>,
    keeps_all: Cell<bool>,
}

impl Inbox {
    pub(crate) fn of(worker: &Worker) -> Rc<Self> {
        let inbox = Rc::new(Self::default());
        let ours = inbox.clone();
        worker.set_handler(ID, move |message| {
            if message.data().is_none() || ours.keeps_all.get() {
                ours.kept.borrow_mut().push_back(message);
            } else {
                ours.counted.set(ours.counted.get() + 1);
            }
        });
        inbox
    }

    /// Whether to keep every message, so that its bytes can be checked.
    pub(crate) fn keep_all(&self, keep: bool) {
        self.keeps_all.set(keep);
    }

    #[inline(always)]
    pub(crate) fn has_message(&self) -> bool {
        self.counted.get() > 0 || !self.kept.borrow().is_empty()
    }

    /// Takes one message, and returns it if it was kept.
    #[inline(always)]
    pub(crate) fn take(&self) -> Option<ActiveMessage> {
        let Some(left) = self.counted.get().checked_sub(1) else {
            return self.kept.borrow_mut().pop_front();
        };
        self.counted.set(left);
        None
    }
}
