//! Active messages and byte streams: two protocols that need no matching.
//!
//! An active message has an id, a header and data, and needs no receive to be posted. [`ActiveMessages`]
//! turns what arrives into [`Delivery`]s, for the worker to hand to its handlers outside the engine.
//! Long data goes by rendezvous.
//!
//! A stream is the ordered bytes from one endpoint to the other of its pair. [`Streams`] sends them on a credit
//! account of their own, so a stream that nobody reads holds up nothing else.
//!
//! # Invariants
//!
//! - One endpoint's messages are delivered in order, and its bytes read in order.
//! - What is kept for the program counts against its endpoint until it is released or read.
//!
//! # Example
//!
//! ```
//! use ucp_am::Streams;
//! use ucp_am::ucp_core::testing::Rig;
//!
//! let Rig { mut a, mut b } = Rig::new(Streams::default);
//! let endpoint = a.core.endpoints.get(a.ep).unwrap();
//! let mut lane = endpoint.lane(&mut a.interfaces).unwrap();
//! assert_eq!(a.protocols.try_write(endpoint, &mut lane, b"hello"), 5);
//!
//! b.step();
//! let (pair, mut bytes) = (b.protocols.readable().next().unwrap(), [0; 8]);
//! assert_eq!(b.protocols.try_read(&mut b.core, pair, &mut bytes), Some(Ok(5)));
//! assert_eq!(&bytes[..5], b"hello");
//! ```

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![forbid(unsafe_code)]

mod active;
mod stream;

pub use active::{ActiveMessages, AmFlags, Batch, Delivery, MAX_HEADER, Taken};
pub use stream::{Fill, Streams, end_by};
pub use {ucp_core, uct_api};
