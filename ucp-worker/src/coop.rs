//! Giving the executor a turn, in a task whose requests all complete at once.
//!
//! Otherwise its timers would never fire, and its thread's other tasks never run. Tokio's own budget would
//! help on no other executor.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Context, Poll};

/// How many results a thread's tasks get in a row.
const TURN: u8 = 128;

thread_local!(static RESULTS: Cell<u8> = const { Cell::new(0) });

/// Counts a result that the task is about to get, or has the task polled again for it.
#[inline]
pub(crate) fn poll_turn(context: &mut Context<'_>) -> Poll<()> {
    if RESULTS.get() < TURN {
        RESULTS.set(RESULTS.get() + 1);
        return Poll::Ready(());
    }
    end_turn();
    context.waker().wake_by_ref();
    Poll::Pending
}

/// The task is returning to its executor.
#[inline]
pub(crate) fn end_turn() {
    RESULTS.set(0);
}

pub(crate) async fn turn() {
    poll_fn(poll_turn).await;
}
