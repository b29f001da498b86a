//! The handlers of active messages, and running them.

use std::collections::BTreeSet;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use uct_api::{Error, ErrorKind, WorkerId};

use crate::engine::Engine;
use crate::inner::Inner;
use crate::worker::event;
use crate::{ActiveMessage, Deadline, Local, Shared, Threading, Worker};

/// How many messages one call handles at most, so that it returns although more keep coming.
const BATCH: usize = 4096;

/// For how many ids a dropped message is logged.
const MAX_LOGGED: usize = 64;

type Handler<M> = Box<dyn FnMut(ActiveMessage<M>)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Activity {
    Idle,
    /// A handler is out of its slot, and goes back unless it was replaced meanwhile.
    Running {
        id: u16,
        replaced: bool,
    },
    Closed,
}

pub(crate) struct Handlers<M: Threading> {
    by_id: Vec<Option<Handler<M>>>,
    activity: Activity,
    /// Whether messages were waiting when a call last looked for one.
    more: bool,
    /// The first error that nobody has asked for.
    error: Option<Error>,
    /// The ids for which a dropped message has been logged.
    logged: BTreeSet<u16>,
}

impl<M: Threading> Default for Handlers<M> {
    fn default() -> Self {
        Self {
            by_id: Vec::new(),
            activity: Activity::Idle,
            more: false,
            error: None,
            logged: BTreeSet::new(),
        }
    }
}

/// What a method returns is for its caller to drop, outside the engine.
impl<M: Threading> Handlers<M> {
    pub(crate) fn is_empty(&self) -> bool {
        self.activity == Activity::Idle && self.by_id.iter().all(Option::is_none)
    }

    pub(crate) fn close(&mut self) -> Vec<Option<Handler<M>>> {
        self.activity = Activity::Closed;
        mem::take(&mut self.by_id)
    }

    fn replace(&mut self, id: u16, handler: Option<Handler<M>>) -> Option<Handler<M>> {
        if let Activity::Running { id: running, replaced } = &mut self.activity {
            *replaced |= *running == id;
        }
        self.by_id.resize_with(self.by_id.len().max(usize::from(id) + 1), || None);
        mem::replace(&mut self.by_id[usize::from(id)], handler)
    }

    #[inline]
    fn take_out(&mut self, id: u16) -> Option<Handler<M>> {
        self.activity = Activity::Running { id, replaced: false };
        self.by_id.get_mut(usize::from(id))?.take()
    }

    #[inline]
    fn put_back(&mut self, mut handler: Option<Handler<M>>) -> Option<Handler<M>> {
        if let Activity::Running { id, replaced } = self.activity {
            self.activity = Activity::Idle;
            if !replaced && handler.is_some() {
                mem::swap(&mut self.by_id[usize::from(id)], &mut handler);
            }
        }
        handler
    }
}

impl<M: Threading> Inner<M> {
    /// Whether [`run_handlers`](Self::run_handlers) would take a message. The caller is in the engine.
    pub(crate) fn handlers_are_idle(&self) -> bool {
        self.handlers.borrow().activity == Activity::Idle
    }

    /// Hands the messages that wait to their handlers, unless one is running: then its caller will.
    #[inline(never)]
    pub(crate) fn run_handlers(&self) {
        self.run_batch();
        if M::SHARED {
            // Another thread may wait for what a handler has done.
            self.quietly(Engine::announce);
        }
    }

    #[inline(always)]
    fn run_batch(&self) {
        for _ in 0..BATCH {
            let next = self.handlers(
                #[inline(always)]
                |handlers, engine| {
                    let idle = handlers.activity == Activity::Idle;
                    let delivery = idle.then(|| engine.take_delivery()).flatten();
                    handlers.more = engine.has_deliveries();
                    delivery.map(|delivery| (handlers.take_out(delivery.id()), delivery))
                },
            );
            let Some((mut handler, delivery)) = next else { return };
            let (id, source) = (delivery.id(), delivery.pair().peer);
            let message = ActiveMessage::new(self.share(), delivery);
            let has_handler = handler.is_some();
            let called = catch_unwind(AssertUnwindSafe(|| match &mut handler {
                Some(run) => run(message),
                None => message.refuse(None),
            }));
            let (replaced, more) = self.handlers_alone(|h| (h.put_back(handler), h.more));
            drop(replaced);
            match called {
                Ok(()) if has_handler => {}
                Ok(()) => self.note_unhandled(id, source, "no handler is set for its id"),
                Err(_) => self.note_unhandled(id, source, "its handler panicked"),
            }
            if !more {
                return;
            }
        }
        self.quietly(Engine::report_deliveries);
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
            ucs_log::deliver();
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
    /// As on a [local worker](Worker::set_handler). It runs on whichever thread makes progress.
    pub fn set_handler(
        &self,
        id: u16,
        handler: impl FnMut(ActiveMessage<Shared>) + Send + 'static,
    ) {
        self.replace_handler(id, Some(Box::new(handler)));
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
    pub fn check_handlers(&self) -> Result<(), Error> {
        self.inner.handlers_alone(|handlers| handlers.error.take()).map_or(Ok(()), Err)
    }

    /// Waits until an active message has come, runs the handlers, and
    /// [checks](Self::check_handlers) them.
    pub async fn handle_next(&self) -> Result<(), Error> {
        event::<M>(&self.inner, Engine::await_delivery).await?;
        self.inner.run_handlers();
        self.check_handlers()
    }

    /// Like [`handle_next`](Self::handle_next), until a deadline.
    pub fn handle_next_blocking(&self, deadline: impl Into<Deadline>) -> Result<(), Error> {
        event::<M>(&self.inner, Engine::await_delivery).wait_timeout(deadline)?;
        self.inner.run_handlers();
        self.check_handlers()
    }

    fn replace_handler(&self, id: u16, handler: Option<Handler<M>>) {
        drop(self.inner.handlers_alone(|handlers| handlers.replace(id, handler)));
    }
}
