//! Flow control: a credit is one receive that is posted to the peer's SRQ and reserved for one link.
//!
//! A packet is accepted only with a credit, so it reaches the peer's memory even if that process is
//! stopped, and never waits in RNR retry, where it would be lost when its sender exits. A fixed window for
//! each link would need an SRQ as large as all windows together. Instead the [`Granter`] moves a bounded
//! number of receives to the links that use them.
//!
//! ```text
//! sender                         receiver
//!            ◄── first window    in the QP parameters
//! packets ──►
//!            ◄── grant           when half of the window is used
//! request ──►                    when out of credit, repeated until it is granted
//!            ◄── recall          when other links wait
//! return ──►
//! ```
//!
//! The last four are one [`Update`], sent on the UD QP: on the link they would need receives of their
//! own. Its counters only grow, so it may be lost, doubled or reordered.

mod granter;
mod requester;

pub(crate) use granter::{Granter, RxCredit};
pub(crate) use requester::{Requester, TxCredit};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Link;
use crate::connection::State;
use uct_ib::ops::Iface;
use uct_ib::verbs::Verbs;

/// The most credits that a link waits for at once: those of the longest `reserve`.
pub(crate) const MAX_NEED: u16 = 33;
/// The most credits that a link can have.
pub(crate) const MAX_CREDIT: u16 = 1 << 14;

/// The state of both directions of a link, as counts of credits since it opened, modulo 2³².
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Update {
    /// What we have granted to the peer.
    granted: U32,
    /// What we have given back of the peer's grants.
    returned: U32,
    /// What the peer's `granted` must reach for us to go on, if `requests` is not zero.
    wanted: U32,
    requests: u8,
    /// Not zero if the peer is to give back what it does not use.
    recalls: u8,
}

fn send_update<V: Verbs, X>(iface: &mut Iface<V>, link: &Link<V, X>, recalls: bool) {
    let State { tx, rx, .. } = &link.state;
    let update = Update {
        granted: rx.granted.into(),
        returned: tx.returned.into(),
        wanted: tx.granted.wrapping_add(tx.shortfall().into()).into(),
        requests: u8::from(tx.shortfall() > 0),
        recalls: recalls.into(),
    };
    iface.send_credit(link, update.as_bytes());
}

/// How far a peer's counter is ahead of ours. One that is behind, or ahead by over `most`, is old or
/// forged, and counts as no news.
fn advance(theirs: U32, ours: u32, most: u16) -> u16 {
    let ahead = theirs.get().wrapping_sub(ours);
    if ahead <= most.into() { ahead as u16 } else { 0 }
}
