//! What all protocols share: requests, endpoints and their lanes, credit, flush, and the [`Protocol`] trait.
//!
//! A protocol turns [`Op`]s into messages on a [`Lane`], and messages into completions. It works on the
//! [`Core`], and never calls another protocol. The core queues its work, and calls it back.
//!
//! # Invariants
//!
//! - An accepted operation is one [`Op`]. It cannot be copied and completing it consumes it, so it
//!   sits in one place and completes once.
//! - The ledger counts the bytes that a receive has written, so no safe call can pass others off as received.
//! - Completing an operation runs no user code. That is left behind as a [`Notice`].
//! - What cannot be sent yet waits in its [`Endpoint`]: first in, first out within the endpoint, and
//!   round-robin between endpoints.
//! - Ids that cross the wire are an index and a generation, so a stale one finds nothing.
//!
//! # Example
//!
//! `examples/ping.rs` is a whole protocol. This is the life of one request:
//!
//! ```
//! use std::ptr::NonNull;
//! use ucp_core::uct_api::WorkerId;
//! use ucp_core::{Direction, Envelope, Requests};
//!
//! let mut requests = Requests::default();
//! let mut buffer = [0_u8; 8];
//! // SAFETY: the buffer and the pool outlive the request, which is used with this pool alone.
//! let (handle, mut op) = unsafe { requests.start(Direction::In, NonNull::from(&mut buffer[..])) };
//!
//! op.fill([7][..].into());
//! requests.received(op, Envelope::new(42, 1, WorkerId::new(1).unwrap()));
//!
//! assert_eq!(requests.retire(handle).envelope.tag, 42);
//! assert_eq!(buffer[0], 7);
//! ```

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![deny(unsafe_code)]

mod buffers;
mod control;
mod credit;
mod datatype;
#[allow(unsafe_code)]
mod direct;
#[allow(unsafe_code)]
mod dispatch;
mod endpoint;
mod endpoints;
mod flush;
mod interface;
#[allow(unsafe_code)]
mod lane;
#[allow(unsafe_code)]
mod multipath;
mod protocol;
#[allow(unsafe_code)]
mod request;
mod rts;
mod scheduler;
mod table;
#[cfg(feature = "testing")]
#[allow(unsafe_code)]
pub mod testing;
mod transports;

pub use buffers::Buffers;
pub use control::Control;
pub use credit::{Admission, MAX_EAGER, MESSAGE_COST, Tally, Urgency};
pub use datatype::{Iov, Pack, Unpack, pack, unpack};
pub use dispatch::{Completion, Drained, Remains};
pub use endpoint::Endpoint;
pub use endpoints::{Endpoints, Limits, Report};
pub use interface::Interface;
pub use lane::{Lane, SHORTEST_IN_PLACE, Verb};
pub use multipath::{LaneState, NewLane, News};
pub use protocol::{
    Awaited, Cancellation, Confirmation, Protocol, ProtocolId, Started, Step, Task,
};
pub use request::{
    Conversion, Cookie, Data, Direction, Envelope, Handle, InPlace, Keeper, Kept, Lent, Notice, Op,
    OpState, Outputs, PIPELINE_WINDOW, Pipeline, Requests,
};
pub use rts::{Announcement, Answer, Mode, Order, RETRACT, Rts};
pub use table::{Id, Table};
pub use transports::Transports;
pub use uct_api;

/// The version of all protocols' messages. Worker addresses carry it, and workers that differ in it
/// refuse to connect.
pub const WIRE_VERSION: u8 = 7;

/// The state of one worker that every protocol works on.
#[derive(Debug, Default)]
pub struct Core {
    /// The ledger of operations.
    pub requests: Requests,
    /// The endpoints, both the program's and those that peers have made to us.
    pub endpoints: Endpoints,
}
