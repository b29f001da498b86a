//! Rendezvous: a long message stays with its sender until its receive is known.
//!
//! ```text
//! sender                      receiver
//!   Offer ───────────────────►  matched, by whichever protocol the offer belongs to
//!         ◄─────────────────── Clear
//!   Data, Data, ... ─────────►  fills the buffer from the front
//!         ◄╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌ pulls from the back, while no data comes
//!         ◄─────────────────── Done, if it pulled anything
//! ```
//!
//! Pushing keeps two cores busy, and is the faster way through shared memory. But it needs the
//! sender to make progress, so a receiver that waits in vain pulls, and the two meet wherever they
//! meet. On a transport that pulls faster, the receiver sends `Clear` only if a pull fails.
//!
//! A send that should not wait for its receive is [due](Due) at once. Its receiver may answer `Fetch` in place
//! of `Clear`, and hold the bytes itself.
//!
//! # Invariants
//!
//! - Transfers are kept by link, so a peer cannot name another's.
//! - An operation that the transport is working on does not complete before its token does.
//! - A loan is revoked before its send completes, and a pull counts only if its loan still stood.
//!   So a receive never succeeds with bytes that the sender changed afterwards.
//!
//! # Example
//!
//! A receive with no room needs no bytes, so it ends at once and tells the sender.
//!
//! ```
//! use ucp_core::{Core, Envelope, Id, Kind, Lanes, Limits, Offer, Requests, TransportId, Work};
//! use ucp_rndv::Transfers;
//! use uct_api::{Pull, WorkerId};
//!
//! let mut core = Core { requests: Requests::default(), lanes: Lanes::new(Limits::default()) };
//! let peer = WorkerId::new(1).unwrap();
//! let link = core.lanes.open(TransportId(0), peer).id();
//! // SAFETY: the buffer is empty, and the request is used with this pool alone.
//! let (handle, op) = unsafe { core.requests.start(Work::Receive, (&[][..]).into(), None) };
//!
//! let offer = Offer { id: Id::from_wire(5), len: 1 << 30, loan: None };
//! let envelope = Envelope::new(42, offer.len, peer);
//! Transfers::default().accept(&mut core, link, RndvGet::Never, offer, envelope, op);
//!
//! assert_eq!(handle.result().unwrap().unwrap_err().message_len(), Some(1 << 30));
//! assert_eq!(core.lanes.get(link).unwrap().replies()[0].header, Kind::Done.header(5));
//! ```

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod inbound;
#[allow(unsafe_code)]
mod outbound;
#[allow(unsafe_code)]
mod pull;
#[allow(unsafe_code)]
mod push;

use ucp_core::{Core, Id, Op, Table};
use uct_api::{Error, LinkId, LinkMap};

use crate::inbound::Inbound;
pub use crate::outbound::{Aside, Due};
use crate::outbound::{Outbound, Phase};

/// The transfers of one link.
#[derive(Debug, Default)]
struct Link {
    sends: Table<Outbound>,
    receives: Table<Inbound>,
    /// Receives that are being pushed, and could be pulled.
    pullable: Vec<Id>,
    /// Bytes moved either way, to tell a slow peer from a stopped one.
    moved: u64,
    /// Whether the link is among those that are checked for stalls.
    watched: bool,
    /// How many more checks for stalls may pass without data.
    patience: u8,
    /// Whether the receives are being pulled because no data came.
    stalled: bool,
}

/// How many transfers a link has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Census {
    /// Sends that no receive is known to have matched. A receiver that pulls tells only at the end.
    pub unmatched: usize,
    /// Other sends.
    pub sending: usize,
    /// Receives.
    pub receiving: usize,
}

/// One worker's rendezvous transfers.
///
/// The `on_*` methods each handle one kind of message. An error from them is the peer's breach of
/// the protocol, for which the caller fails the lane.
#[derive(Debug, Default)]
pub struct Transfers {
    links: LinkMap<Link>,
    /// The links that may have pullable receives.
    watched: Vec<LinkId>,
}

impl Transfers {
    /// Whether the link has an unfinished transfer, in either direction.
    pub fn is_busy(&self, link: LinkId) -> bool {
        self.links.get(link).is_some_and(|l| !l.sends.is_empty() || !l.receives.is_empty())
    }

    /// Whether the link has a send that waits for its receiver.
    pub fn has_sends(&self, link: LinkId) -> bool {
        self.links.get(link).is_some_and(|state| !state.sends.is_empty())
    }

    /// Counts the link's transfers.
    pub fn census(&self, link: LinkId) -> Census {
        let Some(Link { sends, receives, .. }) = self.links.get(link) else {
            return Census::default();
        };
        let phases = sends.values().map(|send| send.phase);
        let unmatched =
            phases.filter(|phase| matches!(phase, Phase::Announced | Phase::Retracting)).count();
        Census { unmatched, sending: sends.len() - unmatched, receiving: receives.len() }
    }

    /// The link's sends that no receive is known to have matched.
    pub fn unmatched(&self, link: LinkId) -> impl Iterator<Item = &Op> {
        let sends = self.links.get(link).into_iter().flat_map(|state| state.sends.values());
        sends.filter(|send| send.phase == Phase::Announced).map(|send| &send.op)
    }

    /// How many bytes the link's transfers have moved.
    pub fn moved(&self, link: LinkId) -> u64 {
        self.links.get(link).map_or(0, |state| state.moved)
    }

    /// Frees the room that the link's transfers no longer need.
    pub fn trim(&mut self, link: LinkId) {
        if let Some(state) = self.links.get_mut(link) {
            state.sends.trim();
            state.receives.trim();
            state.pullable.shrink_to_fit();
        }
    }

    /// Ends every transfer of a link that has drained, and says whether a send was lost.
    ///
    /// # Safety
    /// The transport must be done with the link, since the buffers may be freed.
    #[allow(unsafe_code)]
    pub unsafe fn end_link(&mut self, core: &mut Core, link: LinkId, error: Error) -> bool {
        let Some(mut state) = self.links.remove(link) else { return false };
        let mut lost_sends = false;
        for send in state.sends.drain() {
            // The receiver's answer may have come together with the news of its end.
            let result = match (send.phase, error.peer()) {
                (Phase::Ending(ending), Some(peer)) => ending.result(peer),
                _ => None,
            };
            lost_sends |= result.is_none();
            core.requests.finish(send.op, result.unwrap_or(Err(error)));
        }
        state.receives.drain().for_each(|receive| core.requests.fail(receive.op, error));
        lost_sends
    }

    #[inline]
    fn link(&mut self, link: LinkId) -> &mut Link {
        self.links.get_or_default(link)
    }
}

/// A closing lane waits for its last transfer, so it needs a turn when one ends.
fn note_end(core: &mut Core, link: LinkId) {
    if core.lanes.live(link).is_some_and(|lane| lane.is_sealed()) {
        core.lanes.schedule(link);
    }
}
