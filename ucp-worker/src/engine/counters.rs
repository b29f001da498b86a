//! What a worker has exchanged with each peer.

use std::collections::BTreeMap;
use std::fmt;

use ucp_am::Streams;
use ucp_core::Endpoint;
use uct_api::{PeerName, WorkerId};

use super::Engine;

/// The tagged and active messages between a worker and one peer. A long message counts in full once
/// it is announced, and an arrival counts whether or not a receive has matched it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// The peer, as [`Endpoint::peer`](crate::Endpoint::peer) names it.
    pub peer: WorkerId,
    /// How many messages have gone to it.
    pub messages_sent: u64,
    /// The sum of their lengths.
    pub bytes_sent: u64,
    /// How many have come from it.
    pub messages_arrived: u64,
    /// The sum of their lengths.
    pub bytes_arrived: u64,
    name: PeerName,
}

impl Counters {
    pub(super) fn of(endpoint: &Endpoint) -> Self {
        let (sent, arrived) = endpoint.tallies(|protocol| protocol != Streams::ID);
        Self {
            peer: endpoint.peer(),
            messages_sent: sent.messages,
            bytes_sent: sent.bytes,
            messages_arrived: arrived.messages,
            bytes_arrived: arrived.bytes,
            name: endpoint.name(),
        }
    }

    fn add(&mut self, other: Self) {
        self.messages_sent += other.messages_sent;
        self.bytes_sent = self.bytes_sent.wrapping_add(other.bytes_sent);
        self.messages_arrived += other.messages_arrived;
        self.bytes_arrived = self.bytes_arrived.wrapping_add(other.bytes_arrived);
    }
}

impl Engine {
    /// In the order of the peers' ids.
    pub(crate) fn counters(&mut self) -> Vec<Counters> {
        let mut peers: BTreeMap<WorkerId, Counters> = BTreeMap::new();
        for counters in self.router.core.endpoints.iter().map(Counters::of) {
            peers.entry(counters.peer).and_modify(|sum| sum.add(counters)).or_insert(counters);
        }
        peers.into_values().collect()
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: sent {} ({} bytes), ", self.name, self.messages_sent, self.bytes_sent)?;
        write!(f, "arrived {} ({} bytes)", self.messages_arrived, self.bytes_arrived)
    }
}
