//! Tagged messages: who receives what, and how short messages travel.
//!
//! [`matching`] has the two queues, which are generic and usable alone. [`Tags`] joins them to a
//! worker's requests, and [`send`] is the sending side. A message that is too long to be eager is
//! only *matched* here: the result is a [`Rendezvous`](ucp_core::Rendezvous), which the worker hands on.
//!
//! # Invariants
//!
//! These are MPI's ordering rules.
//!
//! - A message goes to the oldest posted receive that selects it.
//! - A receive takes the oldest unexpected message that it selects.
//! - Messages on one link are matched in the order sent, whatever their protocols.
//! - A message that is [given back](Tags::give_back) takes its old place in that order.
//!
//! # Example
//!
//! ```
//! use ucp_tag::matching::{Selector, Unexpected};
//! use uct_api::WorkerId;
//!
//! let peer = WorkerId::new(1).unwrap();
//! let mut queue = Unexpected::new(7);
//! queue.push(0x11, peer, "first");
//! queue.push(0x22, peer, "second");
//!
//! let found = queue.find(Selector::masked(0x20, 0xf0)).unwrap();
//! assert_eq!(queue.remove(found).message, "second");
//! ```

#![forbid(unsafe_code)]

mod arrival;
mod deferred;
mod early;
mod fragments;
pub mod matching;
pub mod send;
mod survey;
mod tags;
mod transit;

pub use arrival::Claim;
pub use early::Early;
pub use tags::Tags;
