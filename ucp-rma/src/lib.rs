//! Remote memory access: put, get and atomics on a peer's [`Window`].
//!
//! | The lane's transport | An access is | Checked by |
//! |---|---|---|
//! | has mapped the window | loads and stores, over at once | the origin |
//! | has attached it | a copy by the kernel, or for an atomic a message | the origin |
//! | has a device that reaches it | handed to the device | the origin and the target's device |
//! | has neither | a message that the target's worker carries out | the origin and the target |
//!
//! # Invariants
//!
//! - The target trusts nothing of a key but the secret that it finds in its own table.
//! - Every atomic is a processor's atomic on the word itself, or a device's that is atomic against
//!   those, or else one device does all that a window gets. So origins may use different transports.
//! - A window is locked in its table while a message's access runs, so none outlasts its drop.
//! - A window's bytes are never borrowed, since peers change them at any time. Accesses that overlap,
//!   from peers or from threads, may leave or see a mixture, unless all are atomics of one size.
//!
//! # Example
//!
//! ```
//! use std::sync::Arc;
//! use ucp_rma::{Key, Memory, Windows};
//! use ucp_rma::uct_api::Rights;
//!
//! let windows = Arc::new(Windows::new(Vec::new()));
//! let window = windows.export(Memory::from(vec![0; 64]), Rights::Read, 0x5ec2e7)?;
//! let key = Key::unpack(window.key())?;
//! assert_eq!((key.len, key.rights), (64, Rights::Read));
//! # Ok::<(), ucp_rma::uct_api::Error>(())
//! ```

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![deny(unsafe_code)]

mod atomic;
mod copier;
mod key;
#[allow(unsafe_code)]
mod memory;
mod ordering;
mod origin;
mod places;
#[allow(unsafe_code)]
mod region;
mod remote;
#[allow(unsafe_code)]
mod store;
mod target;
mod transfer;
mod violation;
#[allow(unsafe_code)]
mod window;

use std::collections::VecDeque;
use std::sync::Arc;

pub use atomic::{Atomic, AtomicWord, Update};
pub use key::Key;
pub use memory::{Memory, Plain};
pub use ordering::Fence;
pub use remote::{Access, Action, UnpackedKey};
pub use transfer::Transfer;
pub use ucp_core;
use ucp_core::{
    Awaited, Cancellation, Completion, Confirmation, Core, Direction, Drained, Handle, Id, Lane,
    Op, Protocol, ProtocolId, Started, Step, Table, Task,
};
pub use uct_api;
use uct_api::{Busy, EndpointId, EndpointMap, Error, Flow, Header, Payload};
pub use window::{Window, Windows};

use crate::copier::Gathered;
use crate::key::Name;
use crate::ordering::Order;
use crate::origin::{Open, Opened};
use crate::target::PendingReply;
use crate::transfer::{Running, Transferring};
use crate::violation::Violation;

/// The kinds of message. A window's name is its id and its secret. Words in a payload are little-endian.
mod kind {
    use crate::Rma;

    /// Word: offset. Payload: the window's name, and the bytes.
    pub(crate) const PUT: u8 = Rma::ID.kind(0);
    /// Word: offset. Payload: the window's name. Says where the next `PUT_MORE` belongs.
    pub(crate) const PUT_AT: u8 = Rma::ID.kind(1);
    /// Payload: the next bytes of a long put.
    pub(crate) const PUT_MORE: u8 = Rma::ID.kind(2);
    /// Word: offset. Payload: the window's name, the access's id, and the length.
    pub(crate) const GET: u8 = Rma::ID.kind(3);
    /// Word: the access's id. Payload: its next bytes.
    pub(crate) const GOT: u8 = Rma::ID.kind(4);
    /// Word: offset. Payload: the window's name, the access's id, the opcode, and two operands.
    pub(crate) const ATOMIC: u8 = Rma::ID.kind(5);
    /// Word: the access's id. Payload: the old value.
    pub(crate) const FETCHED: u8 = Rma::ID.kind(6);
    /// Word: the access's id. Payload: the reason.
    pub(crate) const DENIED: u8 = Rma::ID.kind(7);
    /// Word: a flush's id. Payload: a count. Asks for `SYNCED` once all earlier accesses are done.
    pub(crate) const SYNC: u8 = Rma::ID.kind(8);
    /// Word: the flush's id. Payload: the count, and why an access with no id was denied, or zero.
    pub(crate) const SYNCED: u8 = Rma::ID.kind(9);
    /// Word: an offset. Payload: the window's name, and the access's id. Asks for `FETCHED` if the puts so far could
    /// go up to there.
    pub(crate) const CONFIRM: u8 = Rma::ID.kind(10);
    /// The kernel has written to a window for the sender. It is only an event.
    pub(crate) const WRITTEN: u8 = Rma::ID.kind(11);
    /// Word: a transfer's id. Asks for `PONG`, which only a program that polls gives. Nothing waits for it.
    pub(crate) const PING: u8 = Rma::ID.kind(12);
    pub(crate) const PONG: u8 = Rma::ID.kind(13);
}

/// The kinds of task.
mod task {
    use crate::Rma;

    /// Sends the target's answers.
    pub(crate) const ANSWER: u8 = Rma::ID.kind(0);
    /// The token of an access that a device has.
    pub(crate) const ACCESS: u8 = Rma::ID.kind(1);
    /// The next step of a transfer, and the token of a piece of one.
    pub(crate) const TRANSFER: u8 = Rma::ID.kind(2);
    /// Writes the puts that were gathered.
    pub(crate) const GATHERED: u8 = Rma::ID.kind(3);
}

/// The id on the wire of an access or a sync that nothing waits for. No table makes it.
const NO_ID: u64 = u64::MAX;

/// Where the next bytes of a long put belong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Cursor {
    name: Name,
    offset: u64,
}

/// The accesses of one endpoint, both ways.
#[derive(Debug, Default)]
struct Accesses {
    open: Table<Open>,
    transfers: Table<Running>,
    /// There is one while a task is queued for it.
    gathered: Option<Box<Gathered>>,
    /// How many of the open ones a device has.
    on_device: usize,
    /// How many accesses at the front of the endpoint's queue have lost their lane, and go again as messages.
    repeats: usize,
    order: Order,
    /// Bytes that have come or gone, to tell a slow peer from a stopped one.
    moved: u64,
    /// The peer's cursor, if we have set it and not used it yet; and ours.
    aimed: Option<Cursor>,
    arriving: Option<Cursor>,
    /// What the peer has asked for and not got yet.
    pending: VecDeque<PendingReply>,
    /// Why we denied an access with no id. The next sync tells.
    denied: Option<Violation>,
}

/// One worker's part in remote memory access, as origin and as target.
#[derive(Debug)]
pub struct Rma {
    windows: Arc<Windows>,
    endpoints: EndpointMap<Accesses>,
    /// Whether the helper has the worker. The program may be computing then, and takes on no work that its peers can do.
    pub is_with_helper: bool,
}

impl Rma {
    /// Its number.
    pub const ID: ProtocolId = ProtocolId::new(3);

    /// Serves these windows.
    pub fn new(windows: Arc<Windows>) -> Self {
        Self { windows, endpoints: EndpointMap::default(), is_with_helper: false }
    }
}

impl Protocol for Rma {
    fn on_message(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        Header { kind, word }: Header,
        payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        match kind {
            kind::PUT => self.on_put(ep, word, payload),
            kind::PUT_AT => self.on_put_at(ep, word, payload),
            kind::PUT_MORE => self.on_put_more(ep, payload),
            kind::GET => self.on_get(core, ep, word, payload),
            kind::GOT => match transfer::named_by(word) {
                Some(id) => return self.on_transfer_bytes(core, ep, id, payload),
                None => self.on_got(core, ep, word, payload),
            },
            kind::CONFIRM => self.on_confirm(core, ep, word, payload),
            kind::WRITTEN => Ok(()),
            kind::PING => self.on_ping(core, ep, word),
            kind::PONG => self.on_pong(core, ep, Id::from_wire(word)),
            kind::ATOMIC => self.on_atomic(core, ep, word, payload),
            kind::FETCHED => self.on_fetched(core, ep, word, payload),
            kind::DENIED => self.on_denied(core, ep, word, payload),
            kind::SYNC => self.on_sync(core, ep, word, payload),
            kind::SYNCED => self.on_synced(core, ep, word, payload),
            _ => Err(ProtocolId::UNKNOWN_KIND),
        }
        .map(|()| Flow::Continue)
    }

    fn start(&mut self, core: &mut Core, lane: &mut Lane<'_>, mut op: Op) -> Started {
        if self
            .endpoints
            .get_mut(lane.ep)
            .is_some_and(|state| state.write_gathered(core, lane).is_err())
        {
            Started::NoRoom(op)
        } else if let Some(access) = op.take_state() {
            self.endpoints.get_or_default(lane.ep).start(core, lane, op, access)
        } else if let Some(transfer) = op.take_state() {
            self.endpoints.get_or_default(lane.ep).start_transfer(core, lane, op, transfer)
        } else {
            self.start_fence(core, lane.ep, op)
        }
    }

    fn run(&mut self, core: &mut Core, lane: &mut Lane<'_>, task: Task) -> Step {
        match (task.kind, self.endpoints.get_mut(lane.ep)) {
            (task::TRANSFER, _) => self.step_transfer(core, lane, task.id),
            (task::GATHERED, Some(state)) => {
                if state.write_gathered(core, lane).is_err() {
                    return Step::Blocked;
                }
                state.gathered = None;
                Step::Finished
            }
            _ => self.serve(lane),
        }
    }

    fn on_converted(&mut self, core: &mut Core, handle: &Handle) {
        if let Some((ep, Transferring(id))) = core.requests.state(handle) {
            self.resume_transfer(core, ep, id, |_| {});
        }
    }

    fn on_completion(&mut self, core: &mut Core, completion: Completion) {
        match completion.task().kind {
            task::TRANSFER => self.on_piece_done(core, &completion),
            _ => self.on_device_done(core, &completion),
        }
    }

    /// Only a get can be, and only while no device has it.
    fn cancel(&mut self, core: &mut Core, handle: &Handle) -> Cancellation {
        if let Some((ep, Transferring(id))) = core.requests.state(handle)
            && let Some(state) = self.endpoints.get_mut(ep)
            && state
                .transfers
                .get(id)
                .is_some_and(|it| it.is_detachable() && it.op.direction() == Direction::In)
        {
            core.endpoints.nudge(ep);
            return state.transfers.remove(id).map(|transfer| transfer.op).into();
        }
        let Some((ep, Opened(id))) = core.requests.state(handle) else {
            return Cancellation::TooLate;
        };
        self.withdraw(core, ep, id, Direction::In).into()
    }

    fn set_aside(&mut self, core: &mut Core, _: &mut Lane<'_>, handle: &Handle, _: bool) {
        if let Some((ep, Transferring(id))) = core.requests.state(handle)
            && let Some(transfer) =
                self.endpoints.get_mut(ep).and_then(|it| it.transfers.get_mut(id))
            && let Some(endpoint) = core.endpoints.get(ep).filter(|_| transfer.is_detachable())
        {
            return core.requests.set_aside(&mut transfer.op, Err(endpoint.undecided()));
        }
        if let Some((ep, Opened(id))) = core.requests.state(handle)
            && let Some(atomic) = self.withdraw(core, ep, id, Direction::None)
            && let Some(endpoint) = core.endpoints.get(ep)
        {
            core.requests.fail(atomic, endpoint.undecided());
        }
    }

    fn confirm(&mut self, lane: &mut Lane<'_>, flush: Id) -> Result<Confirmation, Busy> {
        self.sync_for_flush(lane, flush)
    }

    fn is_quiet(&mut self, lane: &mut Lane<'_>) -> Result<bool, Busy> {
        let Some(state) = self.endpoints.get_mut(lane.ep) else { return Ok(true) };
        Ok(state.transfers.is_empty()
            && !state.has_gathered()
            && state.order.has_done(state.order.sent, lane)?
            && state.open.is_empty()
            && state.pending.is_empty())
    }

    fn on_endpoint_end(&mut self, core: &mut Core, drained: &Drained) -> bool {
        let Some(mut state) = self.endpoints.remove(drained.ep()) else { return false };
        let is_lost = state.has_open() || state.has_gathered() || state.order.is_in_doubt();
        for op in state.open.drain().map(|it| it.op).chain(state.transfers.drain().map(|it| it.op))
        {
            core.requests.fail(op, drained.error);
        }
        is_lost
    }

    fn trim(&mut self, ep: EndpointId) {
        let Some(state) = self.endpoints.get_mut(ep) else { return };
        state.open.trim();
        state.transfers.trim();
        state.pending.shrink_to_fit();
        // Once an access has gone as a message, a late answer may come, so counts and ids must stay.
        let is_idle = state.order.sent == 0
            && !state.has_open()
            && state.gathered.is_none()
            && state.pending.is_empty();
        if is_idle && state.aimed.is_none() && state.denied.is_none() && state.arriving.is_none() {
            self.endpoints.remove(ep);
        }
    }

    fn moved(&self, _: ProtocolId, ep: EndpointId) -> u64 {
        self.endpoints.get(ep).map_or(0, |state| state.moved)
    }

    fn list_awaited(&self, ep: EndpointId, list: &mut Vec<Awaited>) {
        let open =
            self.endpoints.get(ep).map_or(0, |state| state.open.len() + state.transfers.len());
        list.push((open, "remote operation", "with no answer yet".into()));
    }
}
