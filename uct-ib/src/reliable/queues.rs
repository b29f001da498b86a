//! Which queue pair a link's requests go to.

use std::time::Duration;

use uct_api::{Error, LinkId};

use crate::carrier::{Hub, Peer, Time};
use crate::verbs::{Retries, Target, Verbs};

/// The depth of a send queue.
pub const DEPTH: u32 = 64;

/// What one end of a link tells the other's queues.
pub type QueueTerms = [u8; 16];

/// What the two ports of a link can both do.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Path {
    /// The peer's MTU, which is a valid one.
    pub peer_mtu: u16,
    /// How to send.
    pub retries: Retries,
}

/// Why a link wants a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// For messages or accesses.
    Traffic,
    /// To find out whether a silent peer is dead, which it probably is.
    Probe,
}

/// The queue pairs of a [`Reliable`](super::Reliable) carrier.
///
/// # Safety
/// From [`acquire`](Self::acquire) until one of the three calls that give it up, [`queue`](Self::queue)
/// returns the same queue pair, and no other link has it. [`destroy`](Self::destroy) drops it.
/// The [`Hub`] is used only to make and change queue pairs and to report on the device: no token is
/// completed through it, and its channel is left alone.
pub unsafe trait Queues<V: Verbs>: Send + Sized + 'static {
    /// What is kept for each link.
    type Seat: Send + 'static;

    /// As [`Carrier::NAME`](crate::carrier::Carrier::NAME).
    const NAME: &'static str;
    /// As [`Carrier::CODE`](crate::carrier::Carrier::CODE).
    const CODE: u8;
    /// About how long a short message takes.
    const LATENCY: Duration;
    /// Whether links share queue pairs. Each request is then signalled, so that none is held for long.
    const SHARED: bool;

    /// Makes what all links share.
    fn new(hub: &mut Hub<V>, srq: &V::Srq) -> Result<Self, Error>;

    /// Makes a link's part, and says what the peer must know.
    fn open(&mut self, hub: &mut Hub<V>, srq: &V::Srq) -> Result<(Self::Seat, QueueTerms), Error>;

    /// Takes the peer's terms.
    fn establish(
        &mut self,
        hub: &mut Hub<V>,
        seat: &mut Self::Seat,
        peer: &Peer<V>,
        terms: QueueTerms,
        path: Path,
    ) -> Result<(), Error>;

    /// Says whether the link may start so many operations now. If not, it gets a [turn](Self::next_turn) later, or has
    /// requests whose completion will let it.
    fn acquire(
        &mut self,
        _: &mut Hub<V>,
        _: LinkId,
        _: &mut Self::Seat,
        _: Purpose,
        _: usize,
    ) -> bool {
        true
    }

    /// The queue pair that the link has, and how its requests name the peer.
    fn queue<'a>(
        &'a mut self,
        seat: &'a mut Self::Seat,
        peer: &'a Peer<V>,
    ) -> Option<(&'a mut V::Qp, Target<'a, V::Ah>)>;

    /// A healthy link has no request left.
    fn release(&mut self, _: &mut Self::Seat) {}

    /// A link that has ended has no request left. Its queue pair may be in the error state.
    fn retire(&mut self, hub: &mut Hub<V>, seat: &mut Self::Seat);

    /// A link that has ended has requests that the device does not give back.
    fn destroy(&mut self, hub: &mut Hub<V>, seat: &mut Self::Seat);

    /// As [`Carrier::close`](crate::carrier::Carrier::close). Links keep their queue pairs until they end.
    fn close(&mut self) {}

    /// How many waiting links could have a queue pair now.
    fn turns(&self) -> usize {
        0
    }

    /// The link that has waited longest.
    fn next_turn(&mut self) -> Option<LinkId> {
        None
    }

    /// Lets that link go before those that still wait.
    fn give_turn(&mut self, _: &mut Self::Seat) {}

    /// Runs its timers.
    fn tick(&mut self, hub: &mut Hub<V>);

    /// When that is due.
    fn deadline(&self) -> Time;
}

/// How a queue pair sends to a port that takes `reads` reads at once.
pub fn retries<V: Verbs>(hub: &Hub<V>, reads: u8) -> Retries {
    // A peer that posts no receives is busy or stopped, and so is waited for without end. A silent one is
    // not, and Soft-RoCE takes a count of 7 to mean that too.
    let (timeout, count, not_ready) = (hub.patience().device_timeout(), 6, 7);
    Retries { timeout, count, not_ready, reads: reads.min(hub.verbs().port().max_reads).max(1) }
}
