//! Handing active messages to the program's handlers, and holding what those keep.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::num::NonZeroI32;
use std::ptr;

use ucx_facade::ActiveMessage;
use ucx_facade::raw::{self, Arrival, PairId, Payload};

use crate::abi::*;
use crate::datatype::reserve;
use crate::endpoint::Endpoint;
use crate::failure::{Failure, Result};
use crate::pointers::Memory;
use crate::worker::Worker;

/// The longest message that we fetch for a handler that expects its data with it. The sender chooses
/// the length.
pub(super) const MAX_EAGER: usize = 1 << 32;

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
    Rndv(Box<ActiveMessage>),
}

pub(crate) struct AmState {
    alignment: usize,
    /// The handlers of the new style, by id. The engine has all.
    handlers: RefCell<Vec<Option<(ActiveHandler, Opaque)>>>,
    /// The data of the message whose handler runs, until that takes or releases it; otherwise null.
    shown: Cell<*const u8>,
    shown_len: Cell<usize>,
    kept: RefCell<HashMap<*const u8, Kept>>,
}

impl AmState {
    pub(crate) fn new(alignment: usize) -> Self {
        let (handlers, shown_len, kept) = Default::default();
        Self { alignment, handlers, shown: Cell::new(ptr::null()), shown_len, kept }
    }

    pub(super) fn set_handler(&self, id: u16, handler: Option<Handler>) {
        let (mut handlers, id) = (self.handlers.borrow_mut(), usize::from(id));
        let len = handlers.len().max(id + 1);
        handlers.resize(len, None);
        handlers[id] = match handler {
            Some(Handler { function: Function::New(function), argument }) => {
                Some((function, argument))
            }
            _ => None,
        };
    }

    #[inline(always)]
    fn is_aligned(&self, data: Payload<'_>) -> bool {
        !data.is_empty() && data.as_ptr().addr() & (self.alignment - 1) == 0
    }

    /// Takes a descriptor back from the program.
    pub(super) fn take(&self, descriptor: Memory) -> Result<Kept> {
        let descriptor = descriptor.as_ptr().cast_const();
        if !descriptor.is_null() && self.shown.get() == descriptor {
            self.shown.set(ptr::null());
            return Ok(Kept::Bytes { len: self.shown_len.get(), _owner: None });
        }
        let kept = self.kept.borrow_mut().remove(&descriptor);
        kept.ok_or_else(|| {
            Failure::invalid("the descriptor is not that of a message that was kept")
        })
    }

    /// The same for one whose data is still with its sender.
    pub(super) fn take_rndv(&self, descriptor: Memory) -> Result<Box<ActiveMessage>> {
        match self.take(descriptor)? {
            Kept::Rndv(message) => Ok(message),
            Kept::Bytes { .. } => {
                Err(Failure::invalid("the descriptor is not that of a rendezvous"))
            }
        }
    }

    /// The length of a descriptor's data, if that is here.
    pub(super) fn bytes_here(&self, descriptor: Memory) -> Option<usize> {
        let descriptor = descriptor.as_ptr().cast_const();
        match self.kept.borrow().get(&descriptor) {
            _ if !descriptor.is_null() && self.shown.get() == descriptor => {
                Some(self.shown_len.get())
            }
            Some(&Kept::Bytes { len, .. }) => Some(len),
            _ => None,
        }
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
struct Invocation<'a> {
    handler: Handler,
    header: Payload<'a>,
    reply_endpoint: Opaque,
}

impl Invocation<'_> {
    /// Calls the handler. With `UCS_INPROGRESS` it keeps the descriptor.
    #[inline(always)]
    fn call(self, data: *const u8, len: usize, flag: u64) -> Status {
        let Self { handler: Handler { function, argument }, header, reply_endpoint: reply_ep } =
            self;
        let reply = if reply_ep.is_null() { 0 } else { UCP_AM_RECV_ATTR_FIELD_REPLY_EP };
        let params = ucp_am_recv_param_t { recv_attr: flag | reply, reply_ep };
        let start = if header.is_empty() { ptr::null() } else { header.as_ptr().cast() };
        match function {
            Function::New(call) => call(argument, start, header.len(), data, len, &params),
            Function::Old(call) => call(argument, data, len, reply_ep, UCP_CB_PARAM_FLAG_DATA),
        }
    }
}

impl Worker {
    /// Calls the handler of a message with its data where it lies, or else gives false.
    #[inline(always)]
    pub(crate) fn show_in_place(&self, arrival: Arrival<'_>) -> bool {
        let (id, flags, header, data) = arrival.parts();
        let handler = self.am.handlers.borrow().get(usize::from(id)).copied().flatten();
        let Some((function, argument)) = handler.filter(|_| self.am.is_aligned(data)) else {
            return false;
        };
        let reply_endpoint =
            if flags.reply { self.known_endpoint(arrival.pair()) } else { Some(ptr::null_mut()) };
        let Some(reply_endpoint) = reply_endpoint else { return false };
        let handler = Handler { function: Function::New(function), argument };
        if let Some(shown) = self.show(Invocation { handler, header, reply_endpoint }, data) {
            self.keep_arrival(shown, arrival);
        }
        true
    }

    #[cold]
    fn keep_arrival(&self, shown: (*const u8, usize), arrival: Arrival<'_>) {
        self.keep(shown, arrival.keep());
    }

    #[inline(always)]
    pub(super) fn arrive(&self, handler: Handler, message: ActiveMessage) {
        let wants_reply = raw::am_flags(&message).reply;
        let reply_endpoint =
            if wants_reply { self.reply_endpoint(&message) } else { ptr::null_mut() };
        match message.data().map(Payload::from) {
            Some(data) if self.am.is_aligned(data) => {
                let invocation =
                    Invocation { handler, header: message.header().into(), reply_endpoint };
                if let Some(shown) = self.show(invocation, data) {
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
        let invocation = Invocation { handler, header: header[..].into(), reply_endpoint };
        if let Some(data) = message.data() {
            let mut copy = self.am.aligned_room(data.len())?;
            copy.extend_from_slice(data);
            self.show_copy(invocation, copy, data.len());
        } else if raw::am_flags(&message).eager || matches!(handler.function, Function::Old(_)) {
            reject(message, UCS_ERR_EXCEEDS_LIMIT);
            return Err(Failure::new(UCS_ERR_EXCEEDS_LIMIT, "it is eager, and longer than 4 GiB"));
        } else {
            let (len, message) = (message.data_len(), Box::new(message));
            let descriptor = ptr::from_ref(&*message).cast();
            self.am.kept.borrow_mut().insert(descriptor, Kept::Rndv(message));
            let status = invocation.call(descriptor, len, UCP_AM_RECV_ATTR_FLAG_RNDV);
            if status != UCS_INPROGRESS {
                let unreceived = self.am.kept.borrow_mut().remove(&descriptor);
                if let Some(Kept::Rndv(message)) = unreceived {
                    reject(*message, status);
                }
            }
        }
        Ok(())
    }

    /// Calls a handler with data that is here. Returns its descriptor and length if it is kept.
    #[inline(always)]
    fn show(&self, invocation: Invocation<'_>, data: Payload<'_>) -> Option<(*const u8, usize)> {
        self.usage.receive(data.len());
        self.am.shown.set(data.as_ptr().cast());
        self.am.shown_len.set(data.len());
        let status = invocation.call(data.as_ptr().cast(), data.len(), UCP_AM_RECV_ATTR_FLAG_DATA);
        let descriptor = self.am.shown.replace(ptr::null());
        (status == UCS_INPROGRESS && !descriptor.is_null())
            .then(|| (descriptor, self.am.shown_len.get()))
    }

    /// The same for the last `len` bytes of `copy`.
    fn show_copy(&self, invocation: Invocation<'_>, copy: Vec<u8>, len: usize) {
        if let Some(shown) = self.show(invocation, copy[copy.len() - len..].into()) {
            self.keep(shown, Box::new(copy));
        }
    }

    fn keep(&self, (descriptor, len): (*const u8, usize), owner: Box<dyn Any>) {
        self.am.kept.borrow_mut().insert(descriptor, Kept::Bytes { len, _owner: Some(owner) });
    }

    /// The program's own endpoint of the sender's pair if it has one that works, since programs compare them.
    #[inline(never)]
    fn known_endpoint(&self, pair: PairId) -> Option<Opaque> {
        let suits = |known: &Endpoint| known.sockets.is_some() || known.engine().error().is_none();
        self.endpoints.find(pair, suits).map(|known| known.handle())
    }

    fn reply_endpoint(&self, message: &ActiveMessage) -> Opaque {
        let pair = raw::pair_of(message);
        if let Some(known) = self.known_endpoint(pair) {
            return known;
        }
        // All the messages that a closed endpoint has left share one dead endpoint.
        let back = message.reply_endpoint();
        let dead = back.error().and_then(|_| self.endpoints.find(pair, |_| true));
        dead.unwrap_or_else(|| Endpoint::for_replies(self, back)).handle()
    }
}

/// Ends the send of a message whose data is still with its sender with `status`, which may be `UCS_OK`.
fn reject(message: ActiveMessage, status: Status) {
    if let Some(code) = NonZeroI32::new(status.into()) {
        raw::reject(message, code);
    }
}
