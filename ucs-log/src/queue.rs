//! The records that wait for a subscriber, and their delivery.
//!
//! One thread delivers at a time, which keeps the order. A second one leaves its records to the
//! first and does not wait, since it may hold a lock that the subscriber needs. No subscriber runs,
//! or is dropped, under the queue's lock.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::per_process::PerProcess;
use crate::record::Record;

/// The bytes that the queue holds. Warnings and errors may take as many again.
const CAPACITY: usize = 4 << 20;
/// How many later records a thread delivers for others before it returns to its own work.
const MAX_FOR_OTHERS: usize = 1024;

static QUEUE: PerProcess<Mutex<Queue>> = PerProcess::new();
/// Whether there are records that no thread is about to deliver. It is written under the lock.
static PENDING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IN_SUBSCRIBER: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct Queue {
    records: VecDeque<Record>,
    bytes: usize,
    /// While a thread delivers: how many records it has left to deliver.
    due: Option<usize>,
}

fn lock() -> MutexGuard<'static, Queue> {
    QUEUE.get().lock().unwrap_or_else(PoisonError::into_inner)
}

impl Queue {
    /// Makes all records due. Returns their number if the caller is to deliver them.
    fn begin(&mut self) -> Option<usize> {
        PENDING.store(false, Ordering::Relaxed);
        let count = self.records.len();
        (count > 0 && self.due.replace(count).is_none()).then_some(count)
    }

    fn pop_due(&mut self) -> Option<Record> {
        self.due = Some(self.due?.checked_sub(1)?);
        let record = self.records.pop_front()?;
        self.bytes -= record.size();
        Some(record)
    }

    /// Ends a delivery.
    fn release(&mut self) {
        self.due = None;
        PENDING.store(!self.records.is_empty(), Ordering::Relaxed);
    }
}

pub(crate) fn push(record: Record) {
    let limit = if record.is_warning_or_error() { 2 * CAPACITY } else { CAPACITY };
    let mut queue = lock();
    if queue.bytes < limit {
        queue.bytes += record.size();
        queue.records.push_back(record);
        PENDING.store(true, Ordering::Relaxed);
    } else if let Some(last) = queue.records.back_mut() {
        last.lost_after += 1;
    }
}

/// Whether [`deliver`] has anything to do. It is one relaxed load.
#[inline]
pub fn is_pending() -> bool {
    PENDING.load(Ordering::Relaxed)
}

/// Hands the queued records to their subscribers, oldest first. Call it where the program's code may
/// run.
///
/// If another thread is delivering, that one takes them over. A call from within the subscriber does
/// nothing, and a panic of the subscriber loses only that record.
#[inline]
pub fn deliver() {
    if is_pending() {
        deliver_here();
    }
}

#[cold]
fn deliver_here() {
    if IN_SUBSCRIBER.get() {
        return;
    }
    let begun = lock().begin();
    if let Some(count) = begun {
        drain(count);
    }
}

/// Like [`deliver`], but on a thread that ends when it is done: for a caller that must never run the
/// program's code. If no thread can be started, the records stay pending.
pub fn deliver_in_background() {
    if !is_pending() {
        return;
    }
    let Some(count) = lock().begin() else { return };
    if thread::Builder::new().name("ucx-log".to_owned()).spawn(move || drain(count)).is_err() {
        lock().release();
    }
}

/// Delivers the `count` records that `begin` returned, and some that other threads add meanwhile.
fn drain(count: usize) {
    IN_SUBSCRIBER.set(true);
    let mut queue = lock();
    for _ in 0..count + MAX_FOR_OTHERS {
        let Some(record) = queue.pop_due() else { break };
        drop(queue);
        // The panic hook has reported it, and the call that happens to deliver is not at fault.
        let _ = panic::catch_unwind(AssertUnwindSafe(|| record.emit()));
        queue = lock();
    }
    queue.release();
    IN_SUBSCRIBER.set(false);
}
