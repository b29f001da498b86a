//! The paths to a peer, best first.
//!
//! They are ranked by the transport's stated cost, which has the device's speed and its distance from our
//! processors. Among equals, a path between devices of the same rank on both hosts comes first: where a cluster has
//! several planes, it is cabled that way.

use std::collections::VecDeque;

use uct_api::{Attributes, Error, Identity, Path, Remote, TransportId};

use crate::ticket::LaneTicket;
use crate::{Address, Command, Target, routes};
/// The most paths that an endpoint keeps of each kind of transport.
const MAX_PER_KIND: usize = 8;

/// Asks one of our transports for its [paths](uct_api::Transport::paths).
pub type Survey<'a> = &'a mut dyn FnMut(TransportId, Remote<'_>) -> Result<Vec<Path>, Error>;

/// One of a worker's transports.
#[derive(Debug)]
pub(crate) struct Transport {
    pub(crate) name: &'static str,
    pub(crate) attributes: Attributes,
    pub(crate) carries_data: bool,
    /// How many of its lanes have not drained.
    pub(crate) lanes: usize,
}

impl Transport {
    pub(crate) fn add_lane(&mut self, id: TransportId, commands: &mut VecDeque<Command>) {
        self.lanes += 1;
        commands.extend((self.lanes == 1).then_some(Command::Poll(id, true)));
    }

    pub(crate) fn remove_lane(&mut self, id: TransportId, commands: &mut VecDeque<Command>) {
        self.lanes -= 1;
        commands.extend((self.lanes == 0).then_some(Command::Poll(id, false)));
    }
}

/// The names of the local devices that paths have named, so that each path needs only a number.
#[derive(Debug, Default)]
pub(crate) struct Devices(Vec<String>);

impl Devices {
    fn number(&mut self, name: String) -> u16 {
        let known = self.0.iter().position(|other| *other == name);
        self.0.extend(known.is_none().then_some(name));
        known.unwrap_or(self.0.len() - 1) as u16
    }

    pub(crate) fn name(&self, number: Option<u16>) -> Option<&str> {
        self.0.get(usize::from(number?)).map(String::as_str)
    }
}

/// A path to a peer.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub(crate) transport: TransportId,
    /// The local device, if its transport has several.
    pub(crate) device: Option<u16>,
    /// Which of the peer's devices of that kind it leads to.
    pub(crate) remote: u8,
    pub(crate) bandwidth: u64,
    pub(crate) address: Box<[u8]>,
}

impl Candidate {
    pub(crate) fn target(&self, identity: Identity, ticket: LaneTicket) -> Target {
        Target { identity, address: self.address.to_vec(), ticket: ticket.pack() }
    }

    /// Whether both use one device, here or at the peer.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        (self.transport, self.device) == (other.transport, other.device)
            || self.remote == other.remote
    }
}

/// Gives the candidates, and why each transport that has none leads nowhere.
pub(crate) fn rank(
    ours: &[Transport],
    devices: &mut Devices,
    peer: &Address,
    survey: Survey<'_>,
) -> (Vec<Candidate>, Vec<(TransportId, Error)>) {
    let carriers = ours.iter().enumerate().filter(|(_, it)| it.carries_data);
    let (mut found, mut failures) = (Vec::new(), Vec::new());
    for route in routes(carriers.map(|(index, it)| (index, it.name, &it.attributes)), peer) {
        let (transport, name) = (TransportId(route.transport as u8), ours[route.transport].name);
        let our_rank = ours[..route.transport].iter().filter(|it| it.name == name).count();
        let mut theirs = peer.entries().filter(|entry| entry.0 == name);
        let their_rank =
            theirs.position(|entry| std::ptr::eq(entry.1, route.remote.address)).unwrap_or(0);
        match survey(transport, route.remote) {
            Ok(paths) => {
                for (index, Path { address, device, bandwidth, .. }) in
                    paths.into_iter().enumerate()
                {
                    let (device, remote) =
                        (device.map(|name| devices.number(name)), (their_rank + index) as u8);
                    let candidate =
                        Candidate { transport, device, remote, bandwidth, address: address.into() };
                    found.push(((route.cost, our_rank != their_rank), name, candidate));
                }
            }
            // The first counts, and that of the peer's device of the same rank says most.
            Err(error) if our_rank == their_rank => failures.insert(0, (transport, error)),
            Err(error) => failures.push((transport, error)),
        }
    }
    found.sort_by_key(|entry| entry.0);
    let mut candidates = Vec::<Candidate>::with_capacity(found.len());
    for (_, name, candidate) in found {
        if candidates.iter().filter(|it| ours[it.transport.index()].name == name).count()
            < MAX_PER_KIND
        {
            candidates.push(candidate);
        }
    }
    failures.retain(|failure| candidates.iter().all(|candidate| candidate.transport != failure.0));
    (candidates, failures)
}
