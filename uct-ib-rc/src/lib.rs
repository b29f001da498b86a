//! The `rc` transport: a reliably connected QP for each link, with an SRQ, credits and RDMA.
//!
//! One QP for each *peer* would halve their number. But the only way to take a WR back from a device is to
//! move its QP to the error state, and a denied access does that too. With a QP of its own, a link can end,
//! by force or by error, and no other link notices.
//!
//! # Invariants
//!
//! - A QP serves one link for as long as it has WRs. So a failure has one owner, and the WRs that it
//!   flushes, which may or may not have run, are all that link's.
//! - Every WR sits in a ledger, with its buffer and registration, until the device is done with it.
//! - A packet is accepted only if the peer has a receive posted for it.
//! - A send's buffer can be read to the byte, and only until its rkey ends.
//! - A drained QP is destroyed only after `LAST_WQE_REACHED`, and once its completions have been polled.
//!
//! # Example
//!
//! ```
//! use uct_ib_rc::{Device, IbRc, uct_api::Component};
//!
//! let port = uct_ib_sim::Fabric::new(1, Default::default()).add_host(); // or `Card::first()?`
//! assert_eq!(IbRc::new(Device::new(port)?).name(), "rc");
//! # Ok::<(), uct_api::Error>(())
//! ```

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod access;
#[allow(unsafe_code)]
mod completing;
mod connection;
mod credit;
mod drain;
#[allow(unsafe_code)]
mod ledger;
#[allow(unsafe_code)]
mod ops;
#[allow(unsafe_code)]
mod packets;
#[allow(unsafe_code)]
mod posting;
#[allow(unsafe_code)]
mod rndv;
#[allow(unsafe_code)]
mod srq;

pub use uct_api;
pub use uct_ib::Device;

/// The component. Make one with [`new`](uct_ib::Rdma::new).
pub type IbRc<V> = uct_ib::Rdma<V, protocol::RcOps<V>>;

/// RC's protocol, for a transport that runs it on other QPs, as `uct-ib-dc` does.
pub mod protocol {
    pub use crate::connection::{Path, PeerParams, State, retries};
    pub use crate::ops::{Options, RcOps};
    pub use crate::posting::DEPTH;
}

type Link<V, X> = uct_ib::ops::Link<V, protocol::State<V, X>>;
type Links<V, X> = uct_ib::ops::Links<V, protocol::State<V, X>>;
