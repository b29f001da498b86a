//! The handlers of active messages, and running them.

use std::collections::BTreeSet;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ucp_am::{Batch, Delivery};
use uct_api::{EndpointId, Error, ErrorKind, WorkerId};

use crate::engine::Engine;
use crate::inner::Inner;
use crate::worker::event;
use crate::{ActiveMessage, Deadline, Local, Shared, Threading, Worker};

/// How many batches or messages one call handles at most, so that it returns although more keep coming.
const MAX_TURNS: usize = 4096;

/// For how many ids a dropped message is logged.
const MAX_LOGGED: usize = 64;

pub(crate) type Handler<M> = Box<dyn FnMut(ActiveMessage<M>)>;

/// The last id comes first. The answers to calls have it, and need no table of all ids.
#[inline(always)]
fn slot(id: u16) -> usize {
    id.wrapping_add(1).into()
}

/// What has become of the message whose handler runs.
enum Current {
    /// It counts against the budget, as any does that outlives its handler.
    Counted,
    /// It is from a batch, and has this [address](Delivery::address).
    Lent(usize),
    /// It was that, and was dropped.
    Returned(Delivery),
}

/// The oldest messages, on their way from the engine to their handlers.
pub(crate) struct Turn {
    batch: Batch,
    has_more: bool,
}

pub(crate) struct Handlers<M: Threading> {
    /// By [`slot`].
    by_id: Vec<Option<Handler<M>>>,
    /// The id whose handler was last taken out of its slot, unless it was replaced since.
    running: Option<u16>,
    is_closed: bool,
    /// The id whose handler is the library's own.
    own: Option<u16>,
    /// Whether the log has something to deliver once the batch is over.
    has_logged: bool,
    /// The batch that the engine gets for its full one. It is out while its messages are handled.
    batch: Option<Batch>,
    current: Current,
    /// The first error that nobody has asked for.
    error: Option<Error>,
    /// The ids for which a dropped message has been logged.
    logged: BTreeSet<u16>,
}

impl<M: Threading> Default for Handlers<M> {
    fn default() -> Self {
        Self {
            by_id: Vec::new(),
            running: None,
            is_closed: false,
            own: None,
            has_logged: false,
            batch: Some(Batch::default()),
            current: Current::Counted,
            error: None,
            logged: BTreeSet::new(),
        }
    }
}

/// What a method returns is for its caller to drop, outside the engine.
impl<M: Threading> Handlers<M> {
    /// Whether it has none of the program's.
    pub(crate) fn is_empty(&self) -> bool {
        self.batch.is_some()
            && self.by_id.iter().flatten().count() == usize::from(self.own.is_some())
    }

    #[inline(always)]
    pub(crate) fn has_never_had_one(&self) -> bool {
        self.by_id.is_empty()
    }

    pub(crate) fn close(&mut self) -> Vec<Option<Handler<M>>> {
        self.is_closed = true;
        self.running = None;
        self.batch = None;
        mem::take(&mut self.by_id)
    }

    /// Takes out all of the program's.
    pub(crate) fn dismiss(&mut self) -> Vec<Option<Handler<M>>> {
        let ids = (0..=u16::MAX).take(self.by_id.len()).map(|slot| slot.wrapping_sub(1));
        let own = self.own;
        ids.filter(|&id| Some(id) != own).map(|id| self.replace(id, None)).collect()
    }

    fn replace(&mut self, id: u16, handler: Option<Handler<M>>) -> Option<Handler<M>> {
        self.running.take_if(|running| *running == id);
        self.own.take_if(|own| *own == id);
        self.by_id.resize_with(self.by_id.len().max(slot(id) + 1), || None);
        mem::replace(&mut self.by_id[slot(id)], handler)
    }

    /// Takes a message that the program is done with, unless the engine must release it.
    #[inline(always)]
    pub(crate) fn take_back(&mut self, delivery: Delivery) -> Option<Delivery> {
        match self.current {
            Current::Lent(address) if address == delivery.address() => {
                mem::forget(mem::replace(&mut self.current, Current::Returned(delivery)));
                None
            }
            _ => Some(delivery),
        }
    }

    /// Readies a message for the engine, which expects it to be counted.
    pub(crate) fn count(&mut self, engine: &mut Engine, delivery: &Delivery) {
        if matches!(self.current, Current::Lent(address) if address == delivery.address()) {
            self.current = Current::Counted;
            engine.keep_delivery(delivery.ep(), delivery.held_len());
        }
    }

    /// `None` once the worker has closed.
    #[inline(always)]
    fn take_out(&mut self, id: u16, current: Current) -> Option<Option<Handler<M>>> {
        if self.is_closed {
            return None;
        }
        self.running = Some(id);
        // Between handlers it is `Counted`, which owns nothing.
        mem::forget(mem::replace(&mut self.current, current));
        Some(self.by_id.get_mut(slot(id)).and_then(Option::take))
    }

    #[inline(always)]
    fn put_back(&mut self, handler: Handler<M>) -> Option<Handler<M>> {
        match self.running {
            Some(id) => self.by_id[slot(id)].replace(handler),
            None => Some(handler),
        }
    }

    #[inline(always)]
    fn take_returned(&mut self) -> Option<Delivery> {
        match mem::replace(&mut self.current, Current::Counted) {
            Current::Returned(delivery) => Some(delivery),
            other => {
                self.current = other;
                None
            }
        }
    }

    /// Takes the empty batch back, and says whether anything was logged meanwhile.
    #[inline(always)]
    fn rest(&mut self, batch: Batch) -> bool {
        if !self.is_closed {
            mem::forget(self.batch.replace(batch));
        }
        mem::take(&mut self.has_logged)
    }
}

impl<M: Threading> Inner<M> {
    /// Sets the library's own handler, unless it is set.
    pub(crate) fn set_own_handler(&self, id: u16, handler: fn(ActiveMessage<M>)) {
        drop(self.handlers_alone(|handlers| {
            let before =
                (handlers.own != Some(id)).then(|| handlers.replace(id, Some(Box::new(handler))));
            handlers.own = Some(id);
            before
        }));
    }

    /// Whether [`run_handlers`](Self::run_handlers) would take a message. The caller is in the engine.
    pub(crate) fn handlers_are_idle(&self) -> bool {
        self.handlers.borrow().batch.is_some()
    }

    /// Hands the messages that wait to their handlers, unless one is running: then its caller will.
    #[inline(never)]
    pub(crate) fn run_handlers(&self) {
        self.run_handlers_after(
            None,
            #[inline(always)]
            |slot| {
                self.handle_batched(slot);
                true
            },
        );
    }

    /// The same, from a turn that the caller may have `taken`. A message from a batch goes to its handler only if
    /// `first` gives false.
    #[inline(always)]
    pub(crate) fn run_handlers_after(
        &self,
        mut taken: Option<Turn>,
        mut first: impl FnMut(&mut Option<Delivery>) -> bool,
    ) {
        let mut turns = 0;
        while let Some(turn) =
            taken.take().or_else(|| self.quietly(|engine| self.take_turn(engine)))
            && self.run_turn(turn, &mut first)
        {
            turns += 1;
            if turns == MAX_TURNS {
                self.quietly(Engine::report_deliveries);
                break;
            }
        }
        if M::SHARED {
            // Another thread may wait for what a handler has done.
            self.quietly(Engine::announce);
        }
    }

    /// Takes the engine's batch, unless handlers are running or the worker has closed. No user code may run before
    /// the turn does.
    #[inline(always)]
    pub(crate) fn take_turn(&self, engine: &mut Engine) -> Option<Turn> {
        let mut batch = self.handlers.borrow_mut().batch.take()?;
        engine.am().swap_batch(&mut batch);
        engine.interfaces.likely_reply.on_arrival();
        Some(Turn { batch, has_more: engine.am().has_more() })
    }

    /// Handles the batch, or else the engine's next message. Says whether there are more.
    #[inline(always)]
    fn run_turn(
        &self,
        Turn { mut batch, mut has_more }: Turn,
        first: &mut impl FnMut(&mut Option<Delivery>) -> bool,
    ) -> bool {
        if batch.is_empty() {
            has_more = self.handle_single();
        }
        for slot in batch.drain() {
            if !first(slot) {
                self.handle_other(slot);
            }
        }
        batch.end_leases();
        if self.handlers_alone(
            #[inline(always)]
            |handlers| handlers.rest(batch),
        ) {
            ucs_log::deliver();
        }
        has_more
    }

    #[inline(always)]
    fn handle_batched(&self, slot: &mut Option<Delivery>) {
        if let Some(mut delivery) = slot.take() {
            // A slice must not change, and a peer can write to the transport's memory.
            delivery.copy_lease();
            let current = Current::Lent(delivery.address());
            mem::forget(mem::replace(slot, self.handle(delivery, current)));
        }
    }

    #[inline(never)]
    fn handle_other(&self, slot: &mut Option<Delivery>) {
        self.handle_batched(slot);
    }

    /// Handles the next message behind the batch, and says whether there are more.
    #[inline(never)]
    fn handle_single(&self) -> bool {
        let (delivery, has_more) =
            self.quietly(|engine| (engine.take_delivery(), engine.has_deliveries()));
        if let Some(delivery) = delivery {
            self.handle(delivery, Current::Counted);
        }
        has_more
    }

    /// Runs a message's handler. Gives one from a batch back, unless the program has kept it. No user code
    /// unwinds from here, which would lose the rest of the batch.
    #[inline(always)]
    fn handle(&self, delivery: Delivery, current: Current) -> Option<Delivery> {
        let (id, ep, len, source) =
            (delivery.id(), delivery.ep(), delivery.held_len(), delivery.pair().peer);
        let handler = self.handlers_alone(
            #[inline(always)]
            |handlers| handlers.take_out(id, current),
        )?;
        let message = ActiveMessage::new(self.share(), delivery);
        let Some(mut handler) = handler else {
            let _ = catch_unwind(AssertUnwindSafe(|| message.refuse(None)));
            self.note_unhandled(id, source, "no handler is set for its id");
            return None;
        };
        if catch_unwind(AssertUnwindSafe(|| handler(message))).is_err() {
            self.note_unhandled(id, source, "its handler panicked");
        }
        let (replaced, returned) = self.handlers_alone(
            #[inline(always)]
            |handlers| (handlers.put_back(handler), handlers.take_returned()),
        );
        let returned = returned.or_else(|| self.count_kept(ep, len));
        if replaced.is_some() {
            let _ = catch_unwind(AssertUnwindSafe(|| drop(replaced)));
        }
        returned
    }

    /// Counts the current message if it is from a batch, unless another thread has just given it back.
    #[cold]
    fn count_kept(&self, ep: EndpointId, len: usize) -> Option<Delivery> {
        self.handlers(|handlers, engine| {
            if matches!(handlers.current, Current::Lent(_)) {
                handlers.current = Current::Counted;
                engine.keep_delivery(ep, len);
            }
            handlers.take_returned()
        })
    }

    #[cold]
    fn note_unhandled(&self, id: u16, source: WorkerId, cause: &'static str) {
        let error = Error::new(ErrorKind::Unhandled, cause).of_active_message(id, source);
        // Only the first for each id is logged, because a peer can send any number.
        let is_first = self.handlers_alone(|handlers| {
            handlers.error.get_or_insert(error);
            handlers.logged.len() < MAX_LOGGED && handlers.logged.insert(id)
        });
        if is_first {
            ucs_log::warn!("an active message was dropped: {error}");
            self.handlers_alone(|handlers| handlers.has_logged = true);
        }
    }
}

impl Worker<Local> {
    /// Has `handler` called with each active message for `id`, in place of any earlier one.
    ///
    /// Handlers run one at a time, within [`progress`](Self::progress), the calls that block and the
    /// requests that are awaited, and never on a thread of the library.
    ///
    /// They may use the worker. One that holds a clone of it keeps it open
    /// until [`clear_handler`](Self::clear_handler); one that holds endpoints does not.
    pub fn set_handler(&self, id: u16, handler: impl FnMut(ActiveMessage) + 'static) {
        self.replace_handler(id, Some(Box::new(handler)));
    }
}

impl Worker<Shared> {
    /// As on a [local worker](Worker::set_handler). It runs on whichever thread makes progress. With the
    /// feature `tokio`, one that is set within a runtime needs no other call: a task of that runtime makes progress.
    pub fn set_handler(
        &self,
        id: u16,
        handler: impl FnMut(ActiveMessage<Shared>) + Send + 'static,
    ) {
        self.replace_handler(id, Some(Box::new(handler)));
        #[cfg(feature = "tokio")]
        crate::tokio::spawn_driver(&*self.inner);
    }
}

/// Handling active messages.
impl<M: Threading> Worker<M> {
    /// Removes the handler for `id`.
    pub fn clear_handler(&self, id: u16) {
        self.replace_handler(id, None);
    }

    /// Gives the first [`Unhandled`](ErrorKind::Unhandled) error since the last call: a message had no
    /// handler, or its handler panicked. The message was dropped, and the handler stays.
    ///
    /// # Errors
    /// That error.
    pub fn check_handlers(&self) -> Result<(), Error> {
        self.inner.handlers_alone(|handlers| handlers.error.take()).map_or(Ok(()), Err)
    }

    /// Waits until an active message has come, runs the handlers, and
    /// [checks](Self::check_handlers) them.
    ///
    /// # Errors
    /// That of the check, or `Closed` if the worker has closed.
    pub async fn handle_next(&self) -> Result<(), Error> {
        crate::raw::run_next_handlers(self).await?;
        self.check_handlers()
    }

    /// Like [`handle_next`](Self::handle_next), until a deadline.
    ///
    /// # Errors
    /// That of the check, `TimedOut` at the deadline, or `Closed` if the worker has closed.
    pub fn handle_next_blocking(&self, deadline: impl Into<Deadline>) -> Result<(), Error> {
        event::<M>(&self.inner, Engine::await_delivery).wait_timeout(deadline)?;
        self.inner.run_handlers();
        self.check_handlers()
    }

    pub(crate) fn replace_handler(&self, id: u16, handler: Option<Handler<M>>) {
        drop(self.inner.handlers_alone(|handlers| handlers.replace(id, handler)));
    }
}
