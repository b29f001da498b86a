//! Transports within one host: [`Shm`] between workers, and [`Loopback`] within one.
//!
//! # How `Shm` works
//!
//! A link is a sealed `memfd` with one single-producer ring for each direction. A shared queue for
//! each receiver would take less memory, but a sender that is killed halfway through reserving a
//! slot wedges it for everyone. Rings start at one page instead, and only busy ones grow.
//!
//! A receiver polls a few rings that were recently active. All other senders ring its *doorbell*,
//! so polling costs the same with two peers as with thousands.
//!
//! Each link measures whether its peer's cache is nearer than memory. If not, long records go through memory.
//!
//! A Unix socket carries the `memfd` and wakes a sleeping peer. It and a `pidfd` report the peer's
//! death. Nothing appears in a file system, so nothing is left behind and `/dev/shm` may be tiny.
//!
//! # Invariants
//!
//! - A send of under 4 KiB is one copy and one release store: no lock, fence or system call on a busy
//!   ring, once [`barrier::prepare`] has been called.
//! - What a peer wrote before it died is delivered before its death is reported.
//! - Shared memory is read once and then checked. A peer that corrupts a link fails that link alone.
//!   The doorbell is the exception: a peer that overwrites it can delay others' messages.
//! - Both workers run as the same user. They share the network namespace, or else those of IPC and PIDs.
//!
//! # Example
//!
//! ```
//! # #[cfg(not(ucx_loom))] {
//! use std::time::Instant;
//! use uct_shm::uct_api::*;
//!
//! // A real worker draws both at random.
//! let id = WorkerId::new(std::process::id().into()).unwrap();
//! let identity = Identity { id, secret: Secret::new([7; 16]) };
//! let mut shm = uct_shm::Shm::new().open(&Params::new(identity, Instant::now())).unwrap();
//!
//! let (link, address) = (LinkId::new(0, 0), shm.address());
//! shm.connect(link, Remote::new(identity, &address), Ticket::NONE).unwrap();
//! assert!(shm.send(link, Header::new(1, 42), b"hello").is_ok());
//! # }
//! ```

#![cfg_attr(all(doctest, not(ucx_loom)), doc = include_str!("../README.md"))]
#![deny(unsafe_code)]
// Loom's atomics cannot lie in a mapping, so a model check builds only the ring and the doorbell.
#![cfg_attr(ucx_loom, allow(dead_code))]

#[cfg(not(ucx_loom))]
mod address;
#[cfg(not(ucx_loom))]
mod budget;
#[cfg(not(ucx_loom))]
mod distance;
mod doorbell;
#[cfg(not(ucx_loom))]
mod handshake;
#[cfg(not(ucx_loom))]
mod leases;
#[allow(unsafe_code)]
mod loopback;
#[cfg(not(ucx_loom))]
mod mailbox;
#[cfg(not(ucx_loom))]
#[allow(unsafe_code)]
mod mapping;
#[cfg(not(ucx_loom))]
#[allow(unsafe_code)]
mod process;
mod ring;
#[cfg(not(ucx_loom))]
#[allow(unsafe_code)]
mod segment;
#[cfg(not(ucx_loom))]
mod transport;
#[cfg(not(ucx_loom))]
#[allow(unsafe_code)]
mod window;

pub use loopback::Loopback;
#[cfg(not(ucx_loom))]
pub use transport::Shm;
pub use ucs_async::barrier;
pub use uct_api;

#[cfg(ucx_loom)]
use loom::sync::atomic;
#[cfg(not(ucx_loom))]
use std::sync::atomic;
