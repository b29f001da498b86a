//! The TCP transport and its connection manager, for IPv4 and IPv6 on Linux.
//!
//! Links are channels of one connection per pair of workers and path, whichever side dialled it.
//! So a worker behind NAT can be reached by its address once it has connected to us. A connection
//! closes with its last link.
//!
//! # Invariants
//!
//! - A secret never travels. Each side proves that it knows one with a keyed hash of the session.
//! - A connection carries a link to a worker only if its far side has proved that worker's secret.
//! - Until it has proved our secret or been accepted, a connection delivers nothing, and holds
//!   bounded memory for a bounded time. Every bound is in [`limits`].
//! - A send is accepted only if the peer's kernel has room for it, so it arrives although the peer's
//!   process is stopped and ours ends.
//! - A flush ends when the peer's *kernel* has the data, and liveness comes from that kernel too,
//!   so neither needs the peer's process to run.
//! - No call blocks, reads a clock or raises `SIGPIPE`.
//!
//! Traffic is neither encrypted nor signed: whoever can relay or alter a connection can take it
//! over. [`Hello::from`](uct_api::Hello::from) is whatever a peer with our secret says.
//!
//! # Example
//!
//! The conformance harness stands in for a worker here. `examples/echo.rs` does without it.
//!
//! ```
//! use uct_api::Header;
//! use uct_api::conformance::{Message, Rig, Subject};
//! use uct_tcp::Tcp;
//!
//! let (mut rig, a, b) = Rig::pair(&Subject::new(Tcp::new().devices(["lo"])));
//! let (near, far) = rig.link(a, b);
//! rig.send(near, &Message { header: Header::new(1, 42), payload: b"hi".to_vec() });
//! assert_eq!(rig.receive(far, 1)[0].payload, b"hi");
//! ```

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![deny(unsafe_code)]

mod backoff;
mod component;
mod engine;
pub mod limits;
mod mux;
mod net;
mod session;
mod setup;
mod timeouts;
#[allow(unsafe_code)]
mod transport;
mod wire;

pub use component::{IpVersion, Tcp, devices};
pub use uct_api;
