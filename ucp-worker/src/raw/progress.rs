//! A round of progress for a language binding.

use ucp_am::{AmFlags, Delivery};
use ucp_core::Cookie;
use ucs_async::OwnerGuard;

use crate::engine::{Cause, Engine};
use crate::{ActiveMessage, Worker};

/// A whole active message, before its handler has seen it.
#[derive(Debug)]
pub struct Arrival<'a> {
    worker: &'a Worker,
    slot: &'a mut Option<Delivery>,
}

impl Arrival<'_> {
    /// Its id and flags, its header and its data.
    #[inline(always)]
    pub fn parts(&self) -> (u16, AmFlags, &[u8], &[u8]) {
        let delivery = self.slot.as_ref().expect("it is there until it is kept");
        let (header, data) = delivery.parts();
        (delivery.id(), delivery.flags(), header, data)
    }

    /// Keeps it. Its bytes do not move.
    #[cold]
    pub fn keep(self) -> ActiveMessage {
        let (inner, delivery) = (&self.worker.inner, self.slot.take().expect("it is kept once"));
        inner.quietly(|engine| engine.keep_delivery(delivery.ep(), delivery.held_len()));
        ActiveMessage::new(inner.clone(), delivery)
    }
}

/// Like [`Worker::progress`]. It shows most short active messages to `handle` first, and their handlers get only those
/// for which that gives false. It then calls `ended` with the cookie of each [tracked](super::RawRequest::track)
/// request that is over. Both may use the worker, and `handle` must not unwind.
#[inline(always)]
pub fn progress(
    worker: &Worker,
    handle: impl FnMut(Arrival<'_>) -> bool,
    ended: impl FnMut(Cookie),
) -> usize {
    let mut engine = worker.inner.enter();
    let events = engine.progress_in_line();
    if engine.has_deliveries() || engine.requests().has_ended() || engine.has_aftermath() {
        return end_round(worker, engine, events, handle, ended);
    }
    events
}

/// Leaves the engine, and runs the user code that the round has called for.
#[inline(never)]
fn end_round<'a>(
    worker: &'a Worker,
    mut engine: OwnerGuard<'a, Engine>,
    mut events: usize,
    mut handle: impl FnMut(Arrival<'_>) -> bool,
    mut ended: impl FnMut(Cookie),
) -> usize {
    let inner = &*worker.inner;
    if engine.has_aftermath() {
        drop(engine);
        inner.clean_up(Cause::Poll);
        engine = inner.enter();
    }
    let mut has_ended = engine.requests().has_ended();
    // A client may set its first handler only once its send has ended, as UCX's example does. If the
    // answer has come in the same round, it waits for the next.
    if engine.has_deliveries() && (events == 0 || !inner.handlers.borrow().has_never_had_one()) {
        let turn = inner.take_turn(&mut engine);
        drop(engine);
        inner.run_handlers_after(
            turn,
            #[inline(always)]
            |slot| handle(Arrival { worker, slot }),
        );
    } else {
        drop(engine);
    }
    while has_ended && let Some((cookie, has_more)) = inner.quietly(next_ended) {
        ended(cookie);
        events += 1;
        has_ended = has_more;
    }
    events
}

/// Takes the first request off the list. Gives its cookie, and whether there are more.
#[inline(always)]
fn next_ended(engine: &mut Engine) -> Option<(Cookie, bool)> {
    Some((engine.requests().next_ended()?, engine.requests().has_ended()))
}
