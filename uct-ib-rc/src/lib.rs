//! The `rc` transport: a reliably connected queue pair for each link.
//!
//! One for each *peer* would halve their number. But the only way to take a request back from a device is
//! to put its queue pair in the error state, and a denied access does that too. With a queue pair of its
//! own, a link can end, by force or by error, and no other link notices.
//!
//! Messages, flow control, RDMA and draining are [`uct_ib::reliable`]'s.
//!
//! # Invariants
//!
//! - A link has its queue pair to itself.
//! - A drained queue pair is destroyed only after its completions have been polled.
//!
//! # Example
//!
//! ```
//! use uct_api::Component;
//! use uct_ib::Device;
//!
//! let port = uct_ib_sim::Fabric::new(1, Default::default()).add_host(); // or `Card::first()?`
//! let device = Device::new(port)?;
//! assert_eq!(uct_ib_rc::IbRc::new(device).name(), "rc");
//! # Ok::<(), uct_api::Error>(())
//! ```

#![deny(unsafe_code)]

mod graveyard;

use std::fmt;
use std::time::Duration;

use uct_api::Error;
use uct_ib::Rdma;
use uct_ib::carrier::{Hub, LINK_ENDED, Peer, Time};
use uct_ib::reliable::{DEPTH, Path, QueueTerms, Queues, Reliable};
use uct_ib::verbs::{Connection, Psn, QpNumber, QpSpec, Target, Transition, Verbs};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use crate::graveyard::Graveyard;

/// The component. Make one with [`Rdma::new`].
pub type IbRc<V> = Rdma<V, Reliable<V, Connected<V>>>;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Offer {
    qp: U32,
    psn: U32,
    unused: [u8; 8],
}

/// One worker's connected queue pairs.
pub struct Connected<V: Verbs> {
    graveyard: Graveyard<V>,
}

/// One link's queue pair.
pub struct Seat<V: Verbs> {
    qp: Option<V::Qp>,
    /// Random, so that a packet for an earlier queue pair with our number is not taken for ours.
    psn: Psn,
}

#[allow(unsafe_code)]
// SAFETY: a link keeps the queue pair that was made for it, and `destroy` drops that.
unsafe impl<V: Verbs> Queues<V> for Connected<V> {
    type Seat = Seat<V>;

    const NAME: &'static str = "rc";
    const CODE: u8 = 1;
    const LATENCY: Duration = Duration::from_nanos(1000);
    const SHARED: bool = false;

    fn new(_: &mut Hub<V>, _: &V::Srq) -> Result<Self, Error> {
        Ok(Self { graveyard: Graveyard::new() })
    }

    fn open(&mut self, hub: &mut Hub<V>, srq: &V::Srq) -> Result<(Seat<V>, QueueTerms), Error> {
        let psn = Psn(hub.random() as u32 & 0xff_ffff);
        let mut qp = hub.verbs().create_qp(hub.cq(), QpSpec::Connected { sends: DEPTH, srq })?;
        hub.verbs().modify(&mut qp, Transition::Init)?;
        let number = hub.verbs().qp_number(&qp);
        let offer = Offer { qp: number.0.into(), psn: psn.0.into(), unused: [0; 8] };
        Ok((Seat { qp: Some(qp), psn }, transmute!(offer)))
    }

    fn establish(
        &mut self,
        hub: &mut Hub<V>,
        seat: &mut Seat<V>,
        peer: &Peer<V>,
        terms: QueueTerms,
        path: Path,
    ) -> Result<(), Error> {
        let (verbs, qp) = (hub.verbs(), seat.qp.as_mut().ok_or(LINK_ENDED)?);
        let offer: Offer = transmute!(terms);
        let connection = Connection {
            location: peer.location(),
            qp: QpNumber(offer.qp.get() & 0xff_ffff),
            psn: Psn(offer.psn.get() & 0xff_ffff),
            mtu: path.peer_mtu.min(verbs.port().mtu),
        };
        verbs.modify(qp, Transition::ReadyToReceive(Some(connection)))?;
        verbs.modify(qp, Transition::ReadyToSend(seat.psn, Some(path.retries)))
    }

    #[inline]
    fn queue<'a>(
        &'a mut self,
        seat: &'a mut Seat<V>,
        _: &'a Peer<V>,
    ) -> Option<(&'a mut V::Qp, Target<'a, V::Ah>)> {
        Some((seat.qp.as_mut()?, Target::Connected))
    }

    fn retire(&mut self, _: &mut Hub<V>, seat: &mut Seat<V>) {
        seat.qp.take().into_iter().for_each(|qp| self.graveyard.bury(qp));
    }

    fn destroy(&mut self, _: &mut Hub<V>, seat: &mut Seat<V>) {
        seat.qp = None;
    }

    fn tick(&mut self, hub: &mut Hub<V>) {
        self.graveyard.tick(hub);
    }

    fn deadline(&self) -> Time {
        self.graveyard.deadline()
    }
}

impl<V: Verbs> fmt::Debug for Connected<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connected").finish_non_exhaustive()
    }
}

impl<V: Verbs> fmt::Debug for Seat<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Seat").field("psn", &self.psn).finish_non_exhaustive()
    }
}
