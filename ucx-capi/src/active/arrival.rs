//! Handing active messages to the program's handlers, and holding what those keep.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ptr;

use ucx_facade::{ActiveMessage, WorkerId, raw};

use crate::abi::*;
use crate::datatype::reserve;
use crate::endpoint::Endpoint;
use crate::failure::{Failure, Result};
use crate::pointers::Memory;
use crate::worker::Worker;

/// The longest message that we fetch for a handler that expects its data with it. The sender chooses
/// the length.
const MAX_WHOLE: usize = 1 << 32;

#[derive(Clone, Copy)]
pub(super) enum Function {
    New(ActiveHandler),
    Old(OldActiveHandler),
}

#[derive(Clone, Copy)]
pub(super) struct Handler {
    pub(super) function: Function,
    pub(super) argument: Opaque,
}

/// What a descriptor stands for.
pub(super) enum Kept {
    /// The descriptor is their address. They have no owner while their handler runs.
    Bytes { len: usize, _owner: Option<Box<dyn Any>> },
    /// The descriptor is the address of the box.
    Offer(Box<ActiveMessage>),
}

pub(crate) struct Actives {
    alignment: usize,
    /// The data of the message whose handler runs, until that takes or releases it.
    shown: Cell<Option<(*const u8, usize)>>,
    kept: RefCell<HashMap<*const u8, Kept>>,
    /// For each peer whose message we are fetching, those that have come since.
    held_up: RefCell<BTreeMap<WorkerId, VecDeque<ActiveMessage>>>,
    /// For the messages that have waited, during which their handlers may have changed.
    pub(super) handlers: RefCell<HashMap<u16, Option<Handler>>>,
}

impl Actives {
    pub(crate) fn new(alignment: usize) -> Self {
        let (shown, kept, held_up, handlers) = Default::default();
        Self { alignment, shown, kept, held_up, handlers }
    }

    fn handler(&self, id: u16) -> Option<Handler> {
        let handler = self.handlers.borrow().get(&id).copied().flatten();
        if handler.is_none() {
            tracing::warn!("an active message for id {id} was dropped, since its handler is gone");
        }
        handler
    }

    /// Takes a descriptor back from the program.
    pub(super) fn take(&self, descriptor: Memory) -> Result<Kept> {
        let descriptor = descriptor.as_ptr().cast_const();
        if let Some((_, len)) = self.shown.get().filter(|shown| shown.0 == descriptor) {
            self.shown.set(None);
            return Ok(Kept::Bytes { len, _owner: None });
        }
        let kept = self.kept.borrow_mut().remove(&descriptor);
        kept.ok_or_else(|| {
            Failure::invalid("the descriptor is not that of a message that was kept")
        })
    }

    /// A vector with room for `len` more bytes, at an aligned address that no other has.
    fn aligned_room(&self, len: usize) -> Result<Vec<u8>> {
        let mut bytes = reserve(len.saturating_add(self.alignment))?;
        bytes.resize(bytes.as_ptr().align_offset(self.alignment), 0);
        Ok(bytes)
    }
}

/// A handler, with all that it is told besides the data.
#[derive(Clone, Copy)]
struct Visit<'a> {
    handler: Handler,
    header: &'a [u8],
    reply_endpoint: Opaque,
}

impl Visit<'_> {
    /// Calls the handler, and says whether it keeps the descriptor.
    #[inline(always)]
    fn keeps(self, data: *const u8, len: usize, flag: u64) -> bool {
        let Self { handler: Handler { function, argument }, header, reply_endpoint: reply_ep } =
            self;
        let reply = if reply_ep.is_null() { 0 } else { UCP_AM_RECV_ATTR_FIELD_REPLY_EP };
        let params = ucp_am_recv_param_t { recv_attr: flag | reply, reply_ep };
        let start = if header.is_empty() { ptr::null() } else { header.as_ptr() };
        let status = match function {
            Function::New(call) => call(argument, start, header.len(), data, len, &params),
            Function::Old(call) => call(argument, data, len, reply_ep, UCP_CB_PARAM_FLAG_DATA),
        };
        status == UCS_INPROGRESS
    }
}

impl Worker {
    #[inline(always)]
    pub(super) fn arrive(&self, handler: Handler, message: ActiveMessage) {
        if let Some(queue) = self.actives.held_up.borrow_mut().get_mut(&message.source()) {
            return queue.push_back(message);
        }
        let wants_reply = raw::manner(&message).wants_reply;
        let reply_endpoint =
            if wants_reply { self.reply_endpoint(&message) } else { ptr::null_mut() };
        match message.data() {
            Some(data)
                if !data.is_empty() && data.as_ptr().addr() & (self.actives.alignment - 1) == 0 =>
            {
                let visit = Visit { handler, header: message.header(), reply_endpoint };
                if let Some(shown) = self.show(visit, data) {
                    self.keep(shown, Box::new(message));
                }
            }
            _ => {
                if let Err(failure) = self.arrive_slowly(handler, reply_endpoint, message) {
                    failure.report("an active message was dropped");
                }
            }
        }
    }

    #[inline(never)]
    fn arrive_slowly(
        &self,
        handler: Handler,
        reply_endpoint: Opaque,
        message: ActiveMessage,
    ) -> Result<()> {
        // A handler may receive the data, which ends the message, and still read the header.
        let header = message.header().to_vec();
        let visit = Visit { handler, header: &header, reply_endpoint };
        if let Some(data) = message.data() {
            let mut copy = self.actives.aligned_room(data.len())?;
            copy.extend_from_slice(data);
            self.show_copy(visit, copy, data.len());
        } else if raw::manner(&message).whole || matches!(handler.function, Function::Old(_)) {
            self.fetch(header, message)?;
        } else {
            let (len, message) = (message.data_len(), Box::new(message));
            let descriptor = ptr::from_ref(&*message).cast();
            self.actives.kept.borrow_mut().insert(descriptor, Kept::Offer(message));
            if !visit.keeps(descriptor, len, UCP_AM_RECV_ATTR_FLAG_RNDV) {
                self.actives.kept.borrow_mut().remove(&descriptor);
            }
        }
        Ok(())
    }

    /// Calls a handler with data that is here. Returns its descriptor and length if it is kept.
    #[inline(always)]
    fn show(&self, visit: Visit<'_>, data: &[u8]) -> Option<(*const u8, usize)> {
        self.usage.receive(data.len());
        let outer = self.actives.shown.replace(Some((data.as_ptr(), data.len())));
        let keeps = visit.keeps(data.as_ptr(), data.len(), UCP_AM_RECV_ATTR_FLAG_DATA);
        self.actives.shown.replace(outer).filter(|_| keeps)
    }

    /// The same for the last `len` bytes of `copy`.
    fn show_copy(&self, visit: Visit<'_>, copy: Vec<u8>, len: usize) {
        if let Some(shown) = self.show(visit, &copy[copy.len() - len..]) {
            self.keep(shown, Box::new(copy));
        }
    }

    fn keep(&self, (descriptor, len): (*const u8, usize), owner: Box<dyn Any>) {
        self.actives.kept.borrow_mut().insert(descriptor, Kept::Bytes { len, _owner: Some(owner) });
    }

    /// Receives a message's data for its handler. The peer's later messages wait behind it.
    fn fetch(&self, header: Vec<u8>, message: ActiveMessage) -> Result<()> {
        let (id, len, source) = (message.id(), message.data_len(), message.source());
        if len > MAX_WHOLE {
            return Err(Failure::new(UCS_ERR_EXCEEDS_LIMIT, "it is eager, and longer than 4 GiB"));
        }
        let mut copy = self.actives.aligned_room(len)?;
        // SAFETY: the chore keeps the vector until the receive is over.
        let room = unsafe { Memory::new(copy.spare_capacity_mut().as_mut_ptr()) }.buffer(len)?;
        let back = raw::manner(&message).wants_reply.then(|| message.reply_endpoint());
        self.actives.held_up.borrow_mut().insert(source, VecDeque::new());
        self.after(message.recv(room), move |worker, end| {
            if let Some(handler) = worker.actives.handler(id).filter(|_| end.status == UCS_OK) {
                // SAFETY: the receive has filled the room.
                unsafe { copy.set_len(copy.len() + len) };
                let reply_endpoint =
                    back.map_or(ptr::null_mut(), |back| worker.endpoint_to(source, || back));
                worker.show_copy(Visit { handler, header: &header, reply_endpoint }, copy, len);
            }
            let waiting = worker.actives.held_up.borrow_mut().remove(&source);
            for message in waiting.into_iter().flatten() {
                worker
                    .actives
                    .handler(message.id())
                    .inspect(|&handler| worker.arrive(handler, message));
            }
        });
        Ok(())
    }

    fn reply_endpoint(&self, message: &ActiveMessage) -> Opaque {
        self.endpoint_to(message.source(), || message.reply_endpoint())
    }

    /// The program's own endpoint to `peer` if it has one that works, since programs compare them.
    fn endpoint_to(
        &self,
        peer: WorkerId,
        way_back: impl FnOnce() -> ucx_facade::Endpoint,
    ) -> Opaque {
        let suits = |known: &Endpoint| known.sockets.is_some() || known.engine.error().is_none();
        if let Some(known) = self.endpoints.find(peer, suits) {
            return known.handle();
        }
        // All the messages that a departed peer has left share one dead endpoint.
        let back = way_back();
        let dead = back.error().and_then(|_| self.endpoints.find(peer, |_| true));
        dead.unwrap_or_else(|| Endpoint::adopt(self, back, None, None)).handle()
    }
}
