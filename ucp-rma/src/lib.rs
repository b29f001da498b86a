//! Remote memory access: put, get and atomics on a peer's [`Window`].
//!
//! | The link's transport | An access is | Checked by |
//! |---|---|---|
//! | has mapped the window | loads and stores, over at once | the origin |
//! | has a device that reaches it | handed to the device | the origin and the target's device |
//! | has neither | a message that the target's worker carries out | the origin and the target |
//!
//! # Invariants
//!
//! - The target trusts nothing of a key but the secret that it finds in its own table.
//! - Every atomic is a processor's atomic on the word itself, or a device's that is atomic against
//!   those. So origins may use different transports.
//! - A window is locked in its table while a message's access runs, so none outlasts its drop.
//! - A window's bytes are never borrowed, since peers change them at any time. Accesses that overlap,
//!   from peers or from threads, may leave or see a mixture, unless all are atomics of one size.
//!
//! # Example
//!
//! ```
//! use std::sync::Arc;
//! use ucp_rma::{Key, Memory, Windows};
//! use uct_api::Rights;
//!
//! let windows = Arc::new(Windows::new(Vec::new()));
//! let window = windows.export(Memory::from(vec![0; 64]), Rights::Read, 0x5ec2e7)?;
//! let key = Key::unpack(window.key())?;
//! assert_eq!((key.len, key.rights), (64, Rights::Read));
//! # Ok::<(), uct_api::Error>(())
//! ```

#![deny(unsafe_code)]

mod atomic;
mod denial;
mod key;
#[allow(unsafe_code)]
mod memory;
mod ordering;
mod origin;
#[allow(unsafe_code)]
mod region;
mod remote;
mod target;
#[allow(unsafe_code)]
mod window;

use std::collections::VecDeque;
use std::sync::Arc;

pub use atomic::{Atomic, AtomicWord, Update};
pub use key::Key;
pub use memory::Memory;
pub use remote::{Access, Action, Remote};
use ucp_core::{Core, Table};
use uct_api::{Error, LinkId, LinkMap};
pub use window::{Window, Windows};

use crate::denial::Denial;
use crate::key::Name;
use crate::ordering::Order;
use crate::origin::Open;
use crate::target::Duty;

/// The id on the wire of an access or a sync that nothing waits for. No table makes it.
const NO_ID: u64 = u64::MAX;

/// Where the next bytes of a long put belong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Cursor {
    name: Name,
    offset: u64,
}

/// The accesses of one link, both ways.
#[derive(Debug, Default)]
struct Link {
    /// What the operations in the lane's queue are to do. Their tags are ids here.
    queued: Table<Access>,
    open: Table<Open>,
    /// How many of the open ones a device has.
    on_device: usize,
    order: Order,
    /// Why an access that had completed did not happen after all. The next flush tells.
    late_error: Option<Box<Error>>,
    /// Bytes that have come or gone, to tell a slow peer from a stopped one.
    moved: u64,
    /// The peer's cursor, if we have set it and not used it yet; and ours.
    aimed: Option<Cursor>,
    arriving: Option<Cursor>,
    /// What the peer has asked for and not got yet.
    duties: VecDeque<Duty>,
    /// Why we denied an access with no id. The next sync tells.
    denied: Option<Denial>,
}

/// One worker's part in remote memory access, as origin and as target.
///
/// The `on_*` methods each handle one kind of message. An error from them is the peer's breach of
/// the protocol, for which the caller fails the lane.
#[derive(Debug)]
pub struct Rma {
    windows: Arc<Windows>,
    links: LinkMap<Link>,
}

impl Rma {
    /// Serves these windows.
    pub fn new(windows: Arc<Windows>) -> Self {
        Self { windows, links: LinkMap::default() }
    }

    /// How many bytes the link's accesses have moved.
    pub fn moved(&self, link: LinkId) -> u64 {
        self.links.get(link).map_or(0, |state| state.moved)
    }

    /// Frees the room that the link's accesses no longer need.
    pub fn trim(&mut self, link: LinkId) {
        let Some(state) = self.links.get_mut(link) else { return };
        state.queued.trim();
        state.open.trim();
        state.duties.shrink_to_fit();
        // Once an access has gone as a message, a late answer may come, so counts and ids must stay.
        let forgettable = state.order.sent == 0 && state.queued.is_empty() && state.open.is_empty();
        if forgettable
            && state.duties.is_empty()
            && state.denied.is_none()
            && state.arriving.is_none()
        {
            self.links.remove(link);
        }
    }

    /// How many of the link's accesses wait for the peer or for a device.
    pub fn open_accesses(&self, link: LinkId) -> usize {
        self.links.get(link).map_or(0, |state| state.open.len())
    }

    /// Ends every access of a link that has drained, and says whether one may be lost.
    ///
    /// # Safety
    /// The transport must be done with the link, since the buffers may be freed.
    #[allow(unsafe_code)]
    pub unsafe fn end_link(&mut self, core: &mut Core, link: LinkId, error: Error) -> bool {
        let Some(mut state) = self.links.remove(link) else { return false };
        let lost = !state.open.is_empty() || state.order.is_in_doubt();
        state.open.drain().for_each(|open| core.requests.fail(open.op, error));
        lost
    }
}
