//! The `dc` transport: one DC target and a few DC initiators for each worker, however many peers it has.
//!
//! The target takes what any peer sends. An initiator can send to any peer, and is lent to one link at a
//! time by a pool. Messages, flow control, RDMA and draining are [`uct_ib::reliable`]'s.
//!
//! # Invariants
//!
//! - An initiator serves one link for as long as it has requests. After an error, requests that were
//!   flushed may have run, so they could not be repeated for another link: this way there are none.
//! - An initiator that has been in the error state is reset, or else replaced, before it is lent again.
//! - Links get initiators in the order in which they asked, and keep one for a bounded number of requests
//!   while others wait.
//!
//! # Example
//!
//! ```
//! use uct_api::Component;
//! use uct_ib::Device;
//!
//! let port = uct_ib_sim::Fabric::new(1, Default::default()).add_host(); // or `Card::first()?`
//! let device = Device::new(port)?;
//! assert_eq!(uct_ib_dc::IbDc::new(device).name(), "dc");
//! # Ok::<(), uct_api::Error>(())
//! ```

#![deny(unsafe_code)]

mod pool;

use std::fmt;
use std::time::Duration;

use uct_api::{Error, ErrorKind, LinkId};
use uct_ib::Rdma;
use uct_ib::carrier::{Hub, Peer, Time};
use uct_ib::reliable::{Path, Purpose, QueueTerms, Queues, Reliable};
use uct_ib::verbs::{DcKey, QpNumber, QpSpec, Target, Transition, Verbs};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use crate::pool::{Claim, Pool};

/// The component. Make one with [`Rdma::new`].
pub type IbDc<V> = Rdma<V, Reliable<V, Dynamic<V>>>;

/// Why a port cannot have this transport.
pub const NO_DC: Error = Error::new(
    ErrorKind::Unsupported,
    "the device has no DC, which takes an mlx5 card; use rc or ud in UCX_TLS",
);

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Offer {
    key: U64,
    target: U32,
    unused: [u8; 4],
}

/// One worker's target and initiators.
pub struct Dynamic<V: Verbs> {
    /// There is none once the device has been given up.
    target: Option<V::Qp>,
    offer: Offer,
    pool: Pool<V>,
}

/// One link's peer, and its claim on an initiator.
#[derive(Debug, Default)]
pub struct Seat {
    key: DcKey,
    target: QpNumber,
    claim: Claim,
}

#[allow(unsafe_code)]
// SAFETY: the pool lends an initiator to one claim, until that gives it up.
unsafe impl<V: Verbs> Queues<V> for Dynamic<V> {
    type Seat = Seat;

    const NAME: &'static str = "dc";
    const CODE: u8 = 3;
    const LATENCY: Duration = Duration::from_nanos(1100);
    const SHARED: bool = true;

    fn new(hub: &mut Hub<V>, srq: &V::Srq) -> Result<Self, Error> {
        if !hub.verbs().port().has_dc {
            return Err(NO_DC);
        }
        let (key, verbs) = (DcKey(hub.random()), hub.verbs());
        let mut target = verbs.create_qp(hub.cq(), QpSpec::DcTarget { srq, key })?;
        verbs.modify(&mut target, Transition::Init)?;
        verbs.modify(&mut target, Transition::ReadyToReceive(None))?;
        let number = verbs.qp_number(&target);
        let offer = Offer { key: key.0.into(), target: number.0.into(), unused: [0; 4] };
        Ok(Self { target: Some(target), offer, pool: Pool::new(hub)? })
    }

    fn open(&mut self, _: &mut Hub<V>, _: &V::Srq) -> Result<(Seat, QueueTerms), Error> {
        Ok((Seat::default(), transmute!(self.offer)))
    }

    fn establish(
        &mut self,
        hub: &mut Hub<V>,
        seat: &mut Seat,
        _: &Peer<V>,
        terms: QueueTerms,
        path: Path,
    ) -> Result<(), Error> {
        // An initiator has one MTU for all its peers.
        if path.peer_mtu != hub.verbs().port().mtu {
            return Err(uct_ib::carrier::OTHER_MTU);
        }
        let offer: Offer = transmute!(terms);
        (seat.key, seat.target) =
            (DcKey(offer.key.get()), QpNumber(offer.target.get() & 0xff_ffff));
        Ok(())
    }

    #[inline]
    fn acquire(
        &mut self,
        hub: &mut Hub<V>,
        link: LinkId,
        seat: &mut Seat,
        why: Purpose,
        count: usize,
    ) -> bool {
        self.pool.acquire(hub, link, &mut seat.claim, why, count as u8)
    }

    #[inline]
    fn queue<'a>(
        &'a mut self,
        seat: &'a mut Seat,
        peer: &'a Peer<V>,
    ) -> Option<(&'a mut V::Qp, Target<'a, V::Ah>)> {
        Some((self.pool.initiator(seat.claim)?, Target::Dc(peer.ah(), seat.target, seat.key)))
    }

    #[inline]
    fn release(&mut self, seat: &mut Seat) {
        self.pool.release(&mut seat.claim);
    }

    fn retire(&mut self, hub: &mut Hub<V>, seat: &mut Seat) {
        self.pool.recover(hub, &mut seat.claim);
    }

    fn destroy(&mut self, _: &mut Hub<V>, seat: &mut Seat) {
        self.pool.discard(&mut seat.claim);
    }

    fn close(&mut self) {
        drop(self.target.take());
        self.pool.dismiss();
    }

    #[inline]
    fn turns(&self) -> usize {
        self.pool.turns()
    }

    fn next_turn(&mut self) -> Option<LinkId> {
        self.pool.next_turn()
    }

    fn give_turn(&mut self, seat: &mut Seat) {
        self.pool.give_turn(&mut seat.claim);
    }

    fn tick(&mut self, hub: &mut Hub<V>) {
        self.pool.tick(hub);
    }

    fn deadline(&self) -> Time {
        self.pool.deadline()
    }
}

impl<V: Verbs> fmt::Debug for Dynamic<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dynamic").field("target", &self.offer.target).finish_non_exhaustive()
    }
}
