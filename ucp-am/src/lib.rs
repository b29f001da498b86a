//! Active messages and byte streams.
//!
//! An active message has an id, a header and data, and needs no receive to be posted. [`Actives`]
//! turns what arrives into [`Delivery`]s, for the worker to hand to its handlers outside the engine.
//! Long data stays with the sender as an offer, which the worker passes to the rendezvous protocol.
//!
//! A stream is the ordered bytes from one worker to another. [`Streams`] sends them on a credit
//! account of their own, so a stream that nobody reads holds up nothing else.
//!
//! # Invariants
//!
//! - One link's messages are delivered in order, and its bytes read in order.
//! - What is kept for the application counts against its lane until it is released or read.
//!
//! # Example
//!
//! ```
//! use ucp_am::Streams;
//! use ucp_core::{Core, Lanes, Limits, Requests, TransportId};
//! use uct_api::WorkerId;
//!
//! let mut core = Core { requests: Requests::default(), lanes: Lanes::new(Limits::default()) };
//! let peer = WorkerId::new(1).unwrap();
//! let link = core.lanes.open(TransportId(0), peer).id();
//!
//! let mut streams = Streams::default();
//! streams.on_bytes(&mut core, link, b"hel"[..].into())?;
//! streams.on_bytes(&mut core, link, b"lo"[..].into())?;
//! let mut bytes = [0; 8];
//! assert_eq!(streams.try_read(&mut core, peer, &mut bytes), Some(Ok(5)));
//! assert_eq!(&bytes[..5], b"hello");
//! # Ok::<(), uct_api::Error>(())
//! ```

#![forbid(unsafe_code)]

mod active;
mod stream;

pub use active::{Actives, Delivery, Label, MAX_HEADER, Manner, Sent, Taken};
pub use stream::{Fill, Streams, end_by};
