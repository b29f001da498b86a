//! A round of progress for a language binding.

use std::any::Any;

use ucp_am::{AmFlags, Delivery};
use ucp_core::Cookie;
use ucs_async::OwnerGuard;
use uct_api::{PairId, Payload};

use crate::engine::{Cause, Engine};
use crate::{ActiveMessage, Worker};

/// A whole active message, before its handler has seen it.
#[derive(Debug)]
pub struct Arrival<'a> {
    worker: &'a Worker,
    slot: &'a mut Option<Delivery>,
}

impl Arrival<'_> {
    #[inline(always)]
    fn delivery(&self) -> &Delivery {
        self.slot.as_ref().expect("it is there until it is kept")
    }

    /// Its id and flags, its header and its data.
    #[inline(always)]
    pub fn parts(&self) -> (u16, AmFlags, Payload<'_>, Payload<'_>) {
        let (header, data) = self.delivery().payloads();
        (self.delivery().id(), self.delivery().flags(), header, data)
    }

    /// The pair of the endpoint that it came on.
    #[inline]
    pub fn pair(&self) -> PairId {
        self.delivery().pair()
    }

    /// Keeps its bytes where they are, until the result is dropped. If that is in a transport, later messages are copied.
    #[cold]
    pub fn keep(self) -> Box<dyn Any> {
        let (inner, delivery) = (&self.worker.inner, self.slot.take().expect("it is kept once"));
        inner.quietly(|engine| {
            engine.keep_delivery(delivery.ep(), delivery.held_len());
            if delivery.is_leased() {
                engine.want_leases(false);
            }
        });
        Box::new(Kept { _message: ActiveMessage::new(inner.clone(), delivery) })
    }
}

/// Hides a message that may have no bytes of its own.
struct Kept {
    _message: ActiveMessage,
}

/// Lets [`progress()`] show messages in the transports' memory, which saves a copy.
pub fn read_in_place(worker: &Worker) {
    worker.inner.quietly(|engine| engine.want_leases(true));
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
    let events = engine.progress_with_leases();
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
