//! A software RDMA device behind [`Verbs`](uct_ib::verbs::Verbs), for tests and simulation.
//!
//! A [`Fabric`] is a network within one process, and each [`Host`] is a port on it, with UD, RC, SRQs,
//! DC and rdmacm. The device is as awkward as the specification allows, fails on
//! demand ([`Faults`], and the methods of [`Host`]), and reports what a card would silently suffer
//! ([`Fabric::violations`]). The README lists its habits.
//!
//! # Invariants
//!
//! - All work is done by events, in the order of their times. Posting touches no memory but inline bytes.
//! - With a manual clock, the same seed and the same calls give the same run. No thread is started, and
//!   the only system calls are for remote reads and for descriptors that were asked for.
//! - With the system clock, a thread runs the events too, so the device works while its users sleep.
//! - No request costs time in proportion to the number of hosts or QPs.
//!
//! # Example
//!
//! A datagram stays in flight until the clock moves.
//!
//! ```
//! use std::mem::MaybeUninit;
//! use uct_ib_sim::{Clock, Fabric, verbs::*};
//!
//! let clock = Clock::manual();
//! let fabric = Fabric::new(7, clock.clone());
//! let host = fabric.add_host();
//! let mut cq = host.create_cq(4)?;
//! let mut qp = host.create_qp(&cq, QpSpec::Datagram { sends: 2, receives: 2 })?;
//! host.modify(&mut qp, Transition::Init)?;
//! host.modify(&mut qp, Transition::ReadyToReceive(None))?;
//! host.modify(&mut qp, Transition::ReadyToSend(Psn(0), None))?;
//!
//! let ah = host.create_ah(host.port().location)?;
//! let request = SendRequest {
//!     id: 1,
//!     operation: Operation::Send,
//!     target: Target::Datagram(&ah, host.qp_number(&qp)),
//!     segments: &[],
//!     signalled: true,
//!     inline: false,
//!     fenced: false,
//! };
//! // SAFETY: it has no segments.
//! unsafe { host.post_send(&mut qp, &[request])? };
//! let mut room = [MaybeUninit::uninit(); 4];
//! assert!(host.poll(&mut cq, &mut room)?.is_empty());
//!
//! while let Some(due) = fabric.next_due() {
//!     clock.advance_to(due);
//!     fabric.run_due();
//! }
//! assert_eq!(host.poll(&mut cq, &mut room)?[0].status, Status::SUCCESS);
//! assert_eq!(host.stats().datagrams_dropped, 1); // No receive was posted.
//! # Ok::<(), uct_api::Error>(())
//! ```

#![deny(unsafe_code)]

mod audit;
#[allow(unsafe_code)]
mod device;
mod fabric;
mod faults;
mod host;
#[allow(unsafe_code)]
mod memory;
mod numbered;
mod objects;
mod shared;
mod stats;
mod world;

pub use audit::Audit;
pub use fabric::Fabric;
pub use faults::{Call, Faults, QueueKind};
pub use host::{Host, HostId};
pub use objects::{Ah, Cq, Mr, Mw, Qp, SimCm, Srq};
pub use stats::{Gauge, Stats};
pub use ucs_async::Clock;
pub use uct_ib::verbs;
