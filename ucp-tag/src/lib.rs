//! Tagged messages: who receives what, and how short messages travel.
//!
//! [`matching`] has the two queues, which are generic and usable alone. [`Tags`] is the protocol. A message
//! that is too long to be eager is only *matched* here, as an RTS: the rendezvous protocol moves its bytes.
//!
//! # Invariants
//!
//! These are MPI's ordering rules.
//!
//! - A message goes to the oldest posted receive that selects it.
//! - A receive takes the oldest unexpected message that it selects.
//! - Messages on one endpoint are matched in the order sent, whatever their protocols.
//! - A message that is [given back](Tags::give_back) takes its old place in that order.
//!
//! # Example
//!
//! ```
//! use ucp_tag::matching::{Selector, Unexpected};
//! use ucp_tag::uct_api::WorkerId;
//!
//! let peer = WorkerId::new(1).unwrap();
//! let mut queue = Unexpected::new(7);
//! queue.push(0x11, peer, "first");
//! queue.push(0x22, peer, "second");
//!
//! let found = queue.find(Selector::masked(0x20, 0xf0)).unwrap();
//! assert_eq!(queue.remove(found).message, "second");
//! ```

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![forbid(unsafe_code)]

mod arrival;
mod deferred;

mod fragments;
pub mod matching;
mod receive;
mod send;
mod tags;
mod transit;

pub use arrival::Claim;
pub use send::TagSend;
pub use tags::Tags;
pub use {ucp_core, uct_api};

/// The kinds of message. Words in a payload are little-endian.
mod kind {
    use crate::Tags;

    /// Word: tag. Payload: the whole message.
    pub(crate) const EAGER: u8 = Tags::ID.kind(0);
    /// Word: tag. Payload: the message's first bytes, and its length.
    pub(crate) const FIRST: u8 = Tags::ID.kind(1);
    /// Payload: the next bytes of the message that `FIRST` began.
    pub(crate) const MORE: u8 = Tags::ID.kind(2);
    /// Word: tag. Payload: the whole message and the send's id, in the [order](ucp_core::Mode::id_leads) for its length.
    /// A match is answered by an ATS.
    pub(crate) const SYNC: u8 = Tags::ID.kind(3);
    /// Word: tag. Payload: an RTS.
    pub(crate) const RTS: u8 = Tags::ID.kind(4);
    /// The same for a send that should not wait for its receive, and so may be fetched.
    pub(crate) const DEFERRED: u8 = Tags::ID.kind(5);
    /// The same for a synchronous send. After a fetch, its match is answered by an ATS.
    pub(crate) const DEFERRED_SYNC: u8 = Tags::ID.kind(6);
    /// Word: tag. Payload: the last bytes of the synchronous message that `FIRST` began and the send's id, as in `SYNC`.
    pub(crate) const LAST_SYNC: u8 = Tags::ID.kind(7);
    pub(crate) const RETRACT: u8 = Tags::ID.kind(ucp_core::RETRACT);
}
