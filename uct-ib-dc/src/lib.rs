//! The `dc` transport: one DCT and a few DCIs for each worker, however many peers it has.
//!
//! The DCT takes what any peer sends. A DCI can send to any peer, and is assigned to one link at a time.
//! On those QPs runs the [protocol of RC](uct_ib_rc::protocol): packets, credits, the SRQ and RDMA.
//!
//! # Invariants
//!
//! - A DCI serves one link for as long as it has WRs. After an error, WRs that were flushed may have run,
//!   so they could not be repeated for another link: this way there are none.
//! - A send error fails that link once, with the device's own cause.
//! - A DCI that has been in the error state is drained and reset, or else replaced, before its next link.
//! - Links get DCIs in the order in which they asked, and keep one for a bounded number of operations
//!   while others wait.
//!
//! # Example
//!
//! ```
//! use uct_ib_dc::{Device, IbDc, uct_api::Component};
//!
//! let port = uct_ib_sim::Fabric::new(1, Default::default()).add_host(); // or `Card::first()?`
//! assert_eq!(IbDc::new(Device::new(port)?).name(), "dc");
//! # Ok::<(), uct_api::Error>(())
//! ```

#![deny(unsafe_code)]

mod arbiter;
mod dci;
#[allow(unsafe_code)]
mod ops;
mod pool;

pub use arbiter::Assignment;
pub use ops::DcOps;
pub use uct_api;
use uct_api::{Error, ErrorKind};
pub use uct_ib::Device;

/// The component. Make one with [`new`](uct_ib::Rdma::new).
pub type IbDc<V> = uct_ib::Rdma<V, DcOps<V>>;

/// Why a port cannot have this transport.
pub const NO_DC: Error = Error::new(
    ErrorKind::Unsupported,
    "the device has no DC, which takes an mlx5 card; use rc or ud in UCX_TLS",
);

type State<V> = uct_ib_rc::protocol::State<V, Assignment>;
type Link<V> = uct_ib::ops::Link<V, State<V>>;
type Links<V> = uct_ib::ops::Links<V, State<V>>;
