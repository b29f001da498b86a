//! What all protocols share: requests, datatypes, lanes, pending queues and flow control.
//!
//! A protocol crate turns [`Op`]s into messages on a [`Port`], and messages into completions. It
//! does so through a [`Core`], and never calls another protocol.
//!
//! # Invariants
//!
//! - An accepted operation is one [`Op`]. It cannot be copied and completing it consumes it, so it
//!   sits in one place and completes once.
//! - The ledger counts the bytes that a receive has written, so no safe call can pass others off as received.
//! - Completing an operation runs no user code. That is left behind as a [`Notice`].
//! - Whatever cannot be sent yet waits in its [`Lane`]: first in, first out within the lane, and
//!   round-robin between lanes.
//! - Ids that cross the wire are an index and a generation, so a stale one finds nothing.
//!
//! # Example
//!
//! ```
//! use std::ptr::NonNull;
//! use ucp_core::{Envelope, Requests, Work};
//! use uct_api::WorkerId;
//!
//! let mut requests = Requests::default();
//! let mut buffer = [0_u8; 8];
//! // SAFETY: the buffer and the pool outlive the request, which is used with this pool alone.
//! let (handle, mut op) =
//!     unsafe { requests.start(Work::Receive, NonNull::from(&mut buffer[..]), None) };
//!
//! op.fill([7][..].into());
//! requests.received(op, Envelope::new(42, 1, WorkerId::new(1).unwrap()));
//!
//! assert!(handle.is_complete());
//! assert_eq!(handle.envelope().tag, 42);
//! requests.release(handle);
//! assert_eq!(buffer[0], 7);
//! ```

#![deny(unsafe_code)]

mod budget;
mod buffers;
mod datatype;
mod epoch;
mod flow;
mod lane;
mod lanes;
mod offer;
mod port;
mod quota;
#[allow(unsafe_code)]
mod request;
mod table;
mod tally;
mod wire;

pub use budget::Urgency;
pub use buffers::Buffers;
pub use datatype::{Iov, Pack, Unpack, pack, unpack};
pub use flow::{Admission, Class, MAX_EAGER};
pub use lane::{Bulk, Lane, Started, Step};
pub use lanes::{Lanes, Limits};
pub use offer::{Fetch, Offer, Rendezvous};
pub use port::{Port, TransportId};
pub use request::{
    Cookie, Envelope, Handle, Keeper, Kept, Layout, Lent, Notice, Op, Place, Request, Requests,
    UserArea, Watcher, Work,
};
pub use table::{Id, Table};
pub use tally::Tally;
pub use wire::{Control, Kind, Purpose, WIRE_VERSION};

/// The state of one worker that every protocol works on.
#[derive(Debug)]
pub struct Core {
    /// The ledger of operations.
    pub requests: Requests,
    /// The lanes to and from other workers.
    pub lanes: Lanes,
}
