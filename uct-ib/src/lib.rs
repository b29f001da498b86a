//! What the RDMA transports share: everything but how packets move.
//!
//! | Part | Its job |
//! |---|---|
//! | [`verbs::Verbs`] | the HCA, as a trait that `uct-ib-verbs` and `uct-ib-sim` implement |
//! | [`Device`] | a port with its registration cache, and the memory domain of windows |
//! | [`Rdma`] | a component: wireup, keepalive, disconnect, listeners, gathering and sleeping |
//! | [`ops`] | the trait that `uct-ib-rc`, `uct-ib-ud` and `uct-ib-dc` implement, and its UD QP and pools |
//!
//! # Invariants
//!
//! - Every WR sits in a ledger, with its buffer and registration, until the device is done with it.
//! - No failure of the device is fatal to the process. It ends one link if it can be blamed on one, and
//!   otherwise all of the worker's.
//! - A link stops without its peer. If the device does not give its WRs back within a second, their
//!   QP is reset or destroyed.
//! - Cached regions have no remote rights.
//! - A packet counts only if it names its link's random key. Others are dropped and
//!   [counted](Device::count_of).
//!
//! # Example
//!
//! ```
//! use uct_ib::verbs::{Access, Verbs};
//!
//! let port = uct_ib_sim::Fabric::new(1, Default::default()).add_host(); // or `Card::first()?`
//! let (device, bytes) = (uct_ib::Device::new(port)?, vec![0_u8; 1 << 20]);
//! // SAFETY: the bytes are borrowed.
//! let pinned = unsafe { device.pin(bytes[..].into(), Access::empty()) }?;
//! println!("{:?} on {}", pinned.keys().local, device.verbs().port().name);
//! # Ok::<(), uct_ib::Error>(())
//! ```

#![deny(unsafe_code)]

mod ah_cache;
#[allow(unsafe_code)]
mod atomics;
mod component;
#[allow(unsafe_code)]
mod device;
mod iface;
mod keyed;
mod link;
#[allow(unsafe_code)]
pub mod ops;
#[allow(unsafe_code)]
mod pool;
mod request_id;
mod time;
#[allow(unsafe_code)]
mod transport;
#[allow(unsafe_code)]
mod ud_qp;
#[allow(unsafe_code)]
pub mod verbs;
#[allow(unsafe_code)]
mod window;
mod wire;
#[allow(unsafe_code)]
mod wireup_queue;

pub use atomics::AtomicMode;
pub use component::Rdma;
pub use device::{Device, Mishap};
/// The registration cache, for the settings of a [`Device`].
pub use ucs_rcache as rcache;
pub use uct_api::Error;
