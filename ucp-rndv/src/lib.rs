//! Rendezvous: a long message stays with its sender until its receive is known.
//!
//! ```text
//! sender                      receiver
//!   RTS ─────────────────────►  matched, by the protocol that the RTS belongs to
//!       ◄───────────────────── RTR
//!   DATA, DATA, ... ─────────►  fills the buffer from the front
//!       ◄╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌ gets from the back, while no data comes
//!       ◄───────────────────── ATS, if it has read anything itself
//! ```
//!
//! Pushing keeps two cores busy, and is the faster way through shared memory. But it needs the
//! sender to make progress, so a receiver that waits in vain reads with the RTS's rkey, and the two meet
//! wherever they meet. Where a get is the faster way, as when no core is idle, the receiver sends an RTR only if
//! that fails.
//!
//! A [deferred](ucp_core::Mode::Deferred) send may be *fetched*: its receiver asks for the bytes before any
//! receive has matched, and holds them itself.
//!
//! A buffer in short pieces, or behind a pack function, is always pushed. A receive with an unpack function paces
//! its sender.
//!
//! # Invariants
//!
//! - Transfers are kept by endpoint, so a peer cannot name another's.
//! - An operation that the transport is working on does not complete before its token does, or before the
//!   endpoint has drained. Every rkey is released or revoked before that, on every path.
//! - A get counts only if its rkey was still valid at its end. So a receive never succeeds with bytes
//!   that the sender changed afterwards.
//!
//! # Example
//!
//! `examples/receive.rs` moves a message between two workers. A new worker has no transfer:
//!
//! ```
//! use ucp_rndv::Rendezvous;
//! use ucp_rndv::ucp_core::Protocol;
//!
//! assert!(!Rendezvous::default().is_awaited());
//! ```

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![deny(unsafe_code)]

mod duplex;
#[allow(unsafe_code)]
mod get;
#[allow(unsafe_code)]
mod inbound;
mod inline;
#[allow(unsafe_code)]
mod outbound;
#[allow(unsafe_code)]
mod push;

use std::num::NonZeroI32;

use ucp_core::{
    Announcement, Answer, Awaited, Cancellation, Completion, Core, Drained, Handle, Id,
};
use ucp_core::{Lane, Mode, Op, OpState, Order, Protocol, ProtocolId, Started, Step, Table, Task};
use uct_api::{Busy, EndpointId, EndpointMap, Error, Flow, Header, Payload};
pub use {ucp_core, uct_api};

use crate::duplex::Duplex;
use crate::inbound::Inbound;
use crate::outbound::{Ending, Outbound, Phase};

/// The kinds of message, besides the [`Answer`]s. Words in a payload are little-endian.
mod kind {
    use crate::Rendezvous;

    /// Ready to receive. Word: the send's id. Payload: the receive's id, and how many bytes it wants.
    pub(crate) const RTR: u8 = Rendezvous::ID.kind(3);
    /// The same, but no receive has matched.
    pub(crate) const FETCH: u8 = Rendezvous::ID.kind(4);
    /// Word: the receive's id. Payload: its next bytes.
    pub(crate) const DATA: u8 = Rendezvous::ID.kind(5);
    /// Word: the send's id. It has matched, and had no RTR. Sent only when the sender flushes.
    pub(crate) const MATCHED: u8 = Rendezvous::ID.kind(6);
    /// As `RTR`, from a pipelined receive: it takes only [`PIPELINE_WINDOW`](ucp_core::PIPELINE_WINDOW) bytes for now.
    pub(crate) const PACED_RTR: u8 = Rendezvous::ID.kind(7);
    /// Word: the send's id. Payload: up to where that receive takes bytes now.
    pub(crate) const MORE: u8 = Rendezvous::ID.kind(8);
    /// Word: the receive's id. No more bytes come, since the sender's pack function has failed.
    pub(crate) const ABORT: u8 = Rendezvous::ID.kind(9);
}

/// The kinds of task, each for one transfer.
mod task {
    use crate::Rendezvous;

    pub(crate) const PUSH: u8 = Rendezvous::ID.kind(0);
    /// Chooses between an RTR and a get.
    pub(crate) const CHOOSE: u8 = Rendezvous::ID.kind(1);
    pub(crate) const GET: u8 = Rendezvous::ID.kind(2);
}

/// Where an operation is kept.
#[derive(Clone, Copy)]
enum Kept {
    Send(Id),
    Receive(Id),
}

impl OpState for Kept {
    const PROTOCOL: ProtocolId = Rendezvous::ID;
}

/// The transfers of one endpoint.
#[derive(Debug, Default)]
struct Transfers {
    sends: Table<Outbound>,
    receives: Table<Inbound>,
    /// Receives that are being pushed, and have an rkey.
    gettable: Vec<Id>,
    /// Bytes moved either way, to tell a slow peer from a stopped one.
    moved: u64,
    /// Whether the endpoint is among those that are checked for stalls.
    is_watched: bool,
    /// How many more checks for stalls may pass without data.
    checks_left: u8,
    /// Whether the receives are reading for themselves because no data came.
    has_stalled: bool,
}

/// One worker's rendezvous transfers.
#[derive(Debug, Default)]
pub struct Rendezvous {
    endpoints: EndpointMap<Transfers>,
    /// The endpoints that may have gettable receives.
    watched: Vec<EndpointId>,
    duplex: Duplex,
}

impl Rendezvous {
    /// Its number.
    pub const ID: ProtocolId = ProtocolId::RENDEZVOUS;
}

impl Protocol for Rendezvous {
    #[inline(always)]
    fn on_message(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        header: Header,
        mut payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let id = Id::from_wire(header.word);
        match header.kind {
            Answer::ATS => {
                let mut id = id;
                loop {
                    let flow = self.on_ats(core, ep, id);
                    let Some(next) = payload.take_word() else { return Ok(flow) };
                    id = Id::from_wire(next);
                }
            }
            Answer::RETRACTED => self.on_retracted(core, ep, id)?,
            Answer::REJECTED => {
                let code = payload.take_word().and_then(|code| NonZeroI32::new(code as i32));
                self.on_answer(core, ep, id, Ending::Rejected(code));
            }
            kind::MORE => self.on_more(core, ep, id, payload.take_word().unwrap_or(0)),
            kind::ABORT => self.on_abort(core, ep, id),
            kind::RTR | kind::PACED_RTR | kind::FETCH => self.on_rtr(core, ep, header, payload)?,
            kind::DATA => return self.on_data(core, ep, id, payload),
            kind::MATCHED => self.on_matched(core, ep, id),
            _ => return Err(ProtocolId::UNKNOWN_KIND),
        }
        Ok(Flow::Continue)
    }

    #[inline]
    fn announce(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
        op: Op,
        how: Announcement,
    ) -> Started {
        if how.mode == Mode::OnMatch {
            self.duplex.on_send(&self.endpoints, lane.ep);
        }
        self.endpoints.get_or_default(lane.ep).announce(core, lane, op, how)
    }

    fn on_order(&mut self, core: &mut Core, order: Order) {
        self.begin_receive(core, order);
    }

    fn run(&mut self, core: &mut Core, lane: &mut Lane<'_>, Task { kind, id }: Task) -> Step {
        match kind {
            task::PUSH => self.push(core, lane, id),
            task::CHOOSE => self.choose(core, lane, id),
            _ => self.get(core, lane, id),
        }
    }

    fn on_completion(&mut self, core: &mut Core, completion: Completion) {
        match completion.task().kind {
            task::PUSH => self.on_zcopy_sent(core, &completion),
            _ => self.on_got(core, &completion),
        }
    }

    fn on_converted(&mut self, core: &mut Core, handle: &Handle) {
        match core.requests.state(handle) {
            Some((ep, Kept::Send(id))) => self.resume_push(core, ep, id),
            Some((ep, Kept::Receive(id))) => self.ask_for_more(core, ep, id),
            None => {}
        }
    }

    fn cancel(&mut self, core: &mut Core, handle: &Handle) -> Cancellation {
        match core.requests.state(handle) {
            Some((ep, Kept::Send(id))) if self.retract(core, ep, id) => Cancellation::Pending,
            _ => Cancellation::TooLate,
        }
    }

    fn set_aside(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
        handle: &Handle,
        has_stalled: bool,
    ) {
        if let Some((ep, Kept::Send(id))) = core.requests.state(handle)
            && let Some(send) = self.send(ep, id)
        {
            send.set_aside(core, lane, has_stalled);
        }
    }

    fn on_peer_flush(&mut self, core: &mut Core, ep: EndpointId) {
        for receive in self.endpoints.get(ep).iter().flat_map(|it| it.receives.values()) {
            receive.tell_match(core, ep);
        }
    }

    fn has_announced(&self, ep: EndpointId) -> bool {
        self.endpoints.get(ep).is_some_and(|transfers| !transfers.sends.is_empty())
    }

    fn is_quiet(&mut self, lane: &mut Lane<'_>) -> Result<bool, Busy> {
        Ok(self
            .endpoints
            .get(lane.ep)
            .is_none_or(|it| it.sends.is_empty() && it.receives.is_empty()))
    }

    fn on_endpoint_end(&mut self, core: &mut Core, drained: &Drained) -> bool {
        let Some(mut transfers) = self.endpoints.remove(drained.ep()) else { return false };
        let mut lost_sends = false;
        for send in transfers.sends.drain() {
            // The receiver's answer may have come together with the news of its end.
            let result = match (send.phase, drained.error.peer()) {
                (Phase::Ending(ending), Some(peer)) => ending.result(peer),
                _ => None,
            };
            lost_sends |= result.is_none();
            core.requests.finish(send.op, result.unwrap_or(Err(drained.error)));
        }
        for receive in transfers.receives.drain() {
            core.requests.fail(receive.op, drained.error);
        }
        lost_sends
    }

    fn trim(&mut self, ep: EndpointId) {
        if let Some(transfers) = self.endpoints.get_mut(ep) {
            transfers.sends.trim();
            transfers.receives.trim();
            transfers.gettable.shrink_to_fit();
        }
    }

    fn moved(&self, _: ProtocolId, ep: EndpointId) -> u64 {
        self.endpoints.get(ep).map_or(0, |transfers| transfers.moved)
    }

    fn is_awaited(&self) -> bool {
        self.endpoints.iter().any(|(_, transfers)| !transfers.sends.is_empty())
    }

    /// A receiver that reads for itself tells of the match only at the end.
    fn list_awaited(&self, ep: EndpointId, list: &mut Vec<Awaited>) {
        let Some(Transfers { sends, receives, .. }) = self.endpoints.get(ep) else { return };
        let unmatched = || sends.values().filter(|send| send.is_unmatched());
        let mut text = "that no receive has matched".to_owned();
        for send in unmatched().filter(|send| send.how.is_tagged).take(4) {
            text += &format!(" (tag {:#x}, {} bytes)", send.how.header.word, send.op.capacity());
        }
        list.push((unmatched().count(), "send", text));
        list.push((sends.len() - unmatched().count(), "send", "under way".into()));
        list.push((receives.len(), "receive", "under way".into()));
    }
}
