//! Active messages.
//!
//! The header and any eager data go as one run of bytes: `FIRST`, and then as many `MORE` as it takes. If
//! the data goes by rendezvous instead, its RTS follows.

mod batch;
mod delivery;
mod fetch;
mod receive;
mod send;

use std::collections::VecDeque;

use ucp_core::{Buffers, Cancellation, Core, Drained, Handle, Kept, Lane, MAX_EAGER, Op, OpState};
use ucp_core::{Protocol, ProtocolId, Started};
use uct_api::{EndpointId, EndpointMap, Error, Flow, Header, Payload};

pub use self::batch::Batch;
pub use self::delivery::Delivery;
use self::delivery::Spares;
use self::fetch::Fetches;
pub use self::fetch::Taken;

/// The longest header, in bytes.
pub const MAX_HEADER: usize = 32 << 10;

/// The kinds of message.
mod kind {
    use super::ActiveMessages;

    /// Word: an [`AmHeader`](super::AmHeader). Payload: the first bytes of the user's header and of eager data.
    pub(super) const FIRST: u8 = ActiveMessages::ID.kind(0);
    /// Payload: the next bytes of what `FIRST` began.
    pub(super) const MORE: u8 = ActiveMessages::ID.kind(1);
    /// Payload: the RTS of the data whose header came last.
    pub(super) const RTS: u8 = ActiveMessages::ID.kind(2);
    pub(super) const RETRACT: u8 = ActiveMessages::ID.kind(ucp_core::RETRACT);
}

/// What the sender of an active message says of it, besides its id. The default suits Rust handlers.
#[doc(alias = "ucp_send_am_flags")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AmFlags {
    /// Tells the receiver that an answer is expected.
    pub reply: bool,
    /// Tells the receiver that its handler expects the data with the message, however long it is.
    pub eager: bool,
    /// Keeps the data with the sender until it is received, however short it is.
    pub rndv: bool,
}

/// From the lowest bit up: 16 bits of id, 16 of the length of the user's header, 28 of that of eager data,
/// whether rendezvous data is to be fetched, and the three [`AmFlags`].
#[derive(Clone, Copy, Debug)]
struct AmHeader(u64);

impl AmHeader {
    #[inline]
    fn new(id: u16, flags: AmFlags, header_len: usize, data_len: usize) -> Self {
        let flags = [flags.reply, flags.eager, flags.rndv].map(u64::from);
        let lengths = (header_len as u64) << 16 | (data_len as u64) << 32;
        Self(u64::from(id) | lengths | flags[0] << 61 | flags[1] << 62 | flags[2] << 63)
    }

    #[inline]
    fn id(self) -> u16 {
        self.0 as u16
    }

    #[inline]
    fn header_len(self) -> usize {
        usize::from((self.0 >> 16) as u16)
    }

    #[inline]
    fn data_len(self) -> usize {
        (self.0 << 4 >> 36) as usize
    }

    #[inline]
    fn flags(self) -> AmFlags {
        let bit = |n: u32| self.0 >> n & 1 == 1;
        AmFlags { reply: bit(61), eager: bit(62), rndv: bit(63) }
    }

    /// Has the receiver fetch the data before the handler runs.
    fn fetched(self, is_fetched: bool) -> Self {
        Self(self.0 | u64::from(is_fetched) << 60)
    }

    fn is_fetched(self) -> bool {
        self.0 >> 60 & 1 == 1
    }

    /// Whether an RTS follows.
    #[inline]
    fn is_rndv(self) -> bool {
        self.flags().rndv
    }

    fn is_valid(self) -> bool {
        self.header_len() <= MAX_HEADER
            && self.len() <= MAX_EAGER
            && (self.data_len() == 0 || !self.is_rndv())
    }

    /// How many bytes follow.
    #[inline]
    fn len(self) -> usize {
        self.header_len() + self.data_len()
    }
}

/// The state of an operation that waits for the next delivery.
#[derive(Clone, Copy)]
struct Awaiting;

impl OpState for Awaiting {
    const PROTOCOL: ProtocolId = ActiveMessages::ID;
    const IS_PASSIVE: bool = true;
}

/// One worker's active messages.
#[derive(Debug, Default)]
pub struct ActiveMessages {
    /// The messages of which a part has come.
    assembling: EndpointMap<Delivery>,
    batch: Batch,
    /// The messages behind the batch.
    inbox: VecDeque<Delivery>,
    fetches: Fetches,
    /// Operations that complete with the next delivery.
    waiters: Vec<Op>,
    spares: Spares,
    buffers: Buffers,
    /// Whether a short message has gone out since the last came in.
    has_sent: bool,
}

impl ActiveMessages {
    /// Its number.
    pub const ID: ProtocolId = ProtocolId::new(1);
    /// The kind of a short message.
    pub const FIRST: u8 = kind::FIRST;

    /// Has `op` completed as soon as a message waits for its handler.
    pub fn await_delivery(&mut self, core: &mut Core, mut op: Op) {
        op.set_state(Awaiting);
        if self.waiting() == 0 { self.waiters.push(op) } else { core.requests.succeed(op) }
    }

    #[cold]
    fn tell_waiters(&mut self, core: &mut Core) {
        while let Some(op) = self.waiters.pop() {
            core.requests.succeed(op);
        }
    }
}

impl Protocol for ActiveMessages {
    #[inline(always)]
    fn on_message(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        header: Header,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        match header.kind {
            kind::FIRST => return self.on_first(core, ep, header.word, payload),
            kind::MORE => return self.on_more(core, ep, payload),
            kind::RTS => self.on_rts(core, ep, payload)?,
            kind::RETRACT => self.on_retract(core, ep, payload),
            _ => return Err(ProtocolId::UNKNOWN_KIND),
        }
        Ok(Flow::Continue)
    }

    fn start(&mut self, core: &mut Core, lane: &mut Lane<'_>, op: Op) -> Started {
        self.start_send(core, lane, op)
    }

    fn on_kept(&mut self, core: &mut Core, kept: Kept) {
        self.end_fetch(core, kept.keeper.key, kept.result.map(|()| kept.bytes));
    }

    fn cancel(&mut self, _: &mut Core, handle: &Handle) -> Cancellation {
        let position = self.waiters.iter().position(|op| op.is(handle));
        position.map(|position| self.waiters.swap_remove(position)).into()
    }

    /// Whole messages are still delivered.
    fn on_endpoint_end(&mut self, core: &mut Core, drained: &Drained) -> bool {
        if let Some(unfinished) = self.assembling.remove(drained.ep()) {
            self.release(core, unfinished);
        }
        false
    }

    fn on_worker_close(&mut self, core: &mut Core, error: Error) {
        for op in self.waiters.drain(..) {
            core.requests.fail(op, error);
        }
    }

    fn is_awaited(&self) -> bool {
        !self.waiters.is_empty()
    }
}
