//! The contract between protocols and transports.
//!
//! A [`Component`] opens one [`Transport`] (UCX's `uct_iface`) for each worker. A transport carries
//! *links* (`uct_ep`): reliable, ordered, two-way connections between two workers. It reports every
//! event to a [`Sink`], and only from inside [`Transport::poll`] and [`Transport::tick`].
//!
//! # The life of a link
//!
//! ```text
//! connect, or Sink::incoming ──► send, put, get, flush ──► abort ──► Sink::drained
//!                                      └──► Sink::failed ───┘
//! ```
//!
//! # Invariants
//!
//! - The caller names links. It reuses a [`LinkId`]'s index only after [`Sink::drained`].
//! - [`Busy`] has no side effect, and promises a later [`Sink::writable`] or [`Sink::failed`].
//! - Every accepted [`Token`] completes exactly once, and its memory is not touched afterwards.
//! - [`Transport::abort`] cannot fail and needs nothing from the peer.
//! - Nothing that a peer sends can make a transport panic, or size an allocation unchecked.
//!
//! The `conformance` feature has the suite that every transport passes.
//!
//! # Example
//!
//! A sink that keeps what arrives. The payload may lie in memory that the peer can still write, so
//! it is copied out rather than borrowed.
//!
//! ```
//! use uct_api::{Error, Flow, Header, Hello, LinkId, Payload, Sink, Token};
//!
//! #[derive(Default)]
//! struct Inbox(Vec<(u64, Vec<u8>)>);
//!
//! impl Sink for Inbox {
//!     fn message(&mut self, _: LinkId, header: Header, payload: Payload<'_>) -> Flow {
//!         self.0.push((header.word, payload.to_vec()));
//!         Flow::Continue
//!     }
//!     fn incoming(&mut self, _: Hello) -> Option<LinkId> { Some(LinkId::new(0, 0)) }
//!     fn writable(&mut self, _: LinkId) {}
//!     fn completed(&mut self, _: LinkId, _: Token, _: Result<(), Error>) {}
//!     fn failed(&mut self, _: LinkId, _: Error) {}
//!     fn drained(&mut self, _: LinkId) {}
//! }
//!
//! let mut inbox = Inbox::default();
//! inbox.message(LinkId::new(0, 0), Header::new(1, 42), Payload::from(&b"hi"[..]));
//! assert_eq!(inbox.0, [(42, b"hi".to_vec())]);
//! ```

#![cfg_attr(all(doctest, feature = "conformance"), doc = include_str!("../README.md"))]
#![deny(unsafe_code)]

mod attributes;
#[allow(unsafe_code)]
mod buffer;
#[allow(unsafe_code)]
mod bytes;
mod component;
#[cfg(feature = "conformance")]
#[allow(unsafe_code)]
pub mod conformance;
#[allow(unsafe_code)]
mod copy;
mod endpoint;
mod error;
mod ids;
mod inlining;
#[allow(unsafe_code)]
mod lease;
mod link_map;
mod manager;
#[allow(unsafe_code)]
mod memory;
#[allow(unsafe_code)]
mod prefetch;
mod refusal;
mod sink;
#[allow(unsafe_code)]
mod transport;
#[allow(unsafe_code)]
mod writer;

pub use attributes::{Attributes, RndvGet};
pub use buffer::{BufferDesc, Gather, MemoryType, Registrations, Scatter, Sgl};
pub use bytes::{Payload, SharedBytes, Slot};
pub use component::{Component, Identity, Params, Path, Remote};
pub use endpoint::{EndpointId, LaneId, LaneUse, PairId, TransportId};
pub use error::{Error, ErrorKind, PeerName};
pub use ids::{CallId, Header, Hello, LinkId, ListenerId, Rkey, Secret, Ticket, Token, WorkerId};
pub use inlining::{out_of_line, rare, specialise};
pub use lease::{Leasable, Lease, Lessor};
pub use link_map::{DenseId, EndpointMap, IdMap, LinkMap};
pub use manager::{ConnectionManager, DetachedRequest, MAX_PRIVATE_DATA};
pub use memory::{
    Allocation, AtomicUnit, CopyFailure, CrossMemory, DeviceAtomic, MAX_KEY, Mapped, MemoryDomain,
    Reach, Registration, RemoteAddress, Rights,
};
pub use prefetch::{CacheLine, LikelyReply};
pub use refusal::{Busy, Refusal};
pub use sink::{Flow, Sink};
pub use transport::{MAX_RESERVE, PATIENCE, Transport};
pub use writer::{LinkWriter, Writer};
