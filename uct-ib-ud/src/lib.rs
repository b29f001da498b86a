//! Ordered, exactly-once messages over unreliable datagrams.
//!
//! [`reliability`] is the protocol: sequence numbers, selective acknowledgements, retransmission and a
//! congestion window. It does no I/O, and has no dependency. The feature `transport`, which is on by
//! default, adds `IbUd`: the `ud` transport, which runs it for any number of links over one UD QP. A link
//! then costs the device nothing, and remote memory is reached by messages.
//!
//! # Invariants of the transport
//!
//! - A packet is kept until it is acknowledged *and* the device is done with every copy that was posted.
//!   So a zero-copy send completes only after both, or after its link has ended and the second.
//! - A packet is acknowledged in order only once the sink has had it.
//! - An error of the shared QP fails the link whose packet it was. To the others it is loss.
//!
//! # Example
//!
//! ```
//! use uct_ib_ud::reliability::{Arrival, Receiver, Sender};
//!
//! let (mut sender, mut receiver) = (Sender::new(), Receiver::<&str>::new());
//! let (transmission, _) = sender.push("hello", true, 0);
//! assert_eq!(receiver.on_packet(transmission), Arrival::InOrder);
//! assert!(sender.on_delivered(receiver.ack().next, |packet| assert_eq!(packet, "hello")));
//! ```

#![deny(unsafe_code)]
#![cfg_attr(not(feature = "transport"), forbid(unsafe_code))]

pub mod reliability;
#[cfg(feature = "transport")]
mod transport;

#[cfg(feature = "transport")]
pub use {transport::IbUd, transport::UdOps, uct_api, uct_ib::Device};
