//! Pairing: our nth endpoint to a worker belongs with its nth to us, as in UCX.
//!
//! Each endpoint that is made from an address is a connection of its own, and its ticket is the number of
//! the pair. One connection for both would be cheaper, but then a forced close could not stop our transfers
//! without breaking the peer's.

use std::collections::{BTreeMap, VecDeque};

use uct_api::{EndpointId, Error, PairId, WorkerId};

use crate::{Command, Role};

/// The numbers from here on are those of endpoints that pair with themselves.
const LOOPBACK: u32 = 1 << 31;
/// For how many workers that no endpoint leads to any more we remember the next number.
const MAX_DEPARTED: usize = 1 << 20;
/// For how many of the endpoints that we have yet to make we remember that the peer's has ended.
const MAX_AHEAD: u32 = 64;
const NOBODY: u32 = u32::MAX;

/// How an endpoint to our own worker pairs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pairing {
    /// With itself: it reads what it writes.
    #[default]
    Loopback,
    /// The first of these with the second, the third with the fourth, and so on.
    NoLoopback,
}

#[derive(Debug)]
struct Pair {
    number: u32,
    /// Whether our endpoint has a lane or a handle.
    has_ours: bool,
    /// The index of our end of the peer's endpoint, until that has ended.
    theirs: u32,
}

#[derive(Debug, Default)]
struct Peer {
    /// The number of our next endpoint to it.
    next: u32,
    /// How many endpoints, its or ours, have not ended.
    open: u32,
    /// Why the last of them has.
    silence: Option<Box<Error>>,
    /// By rising number.
    pairs: Vec<Pair>,
}

impl Peer {
    fn position(&self, number: u32) -> Result<usize, usize> {
        self.pairs.binary_search_by_key(&number, |pair| pair.number)
    }
}

/// The pairs that have an endpoint, by worker.
#[derive(Debug, Default)]
pub struct Pairs {
    peers: BTreeMap<WorkerId, Peer>,
    departed: BTreeMap<WorkerId, u32>,
    loopbacks: u32,
    /// Why the peer's endpoint has ended, for the pairs whose own endpoint may ask.
    silences: BTreeMap<PairId, Error>,
}

impl Pairs {
    /// Whether a message from `peer` can still come, as far as we can know.
    pub fn is_connected(&self, peer: WorkerId) -> bool {
        self.peers.get(&peer).is_some_and(|known| known.open > 0)
    }

    /// Whether the pair has an endpoint.
    pub fn exists(&self, pair: PairId) -> bool {
        self.peers.get(&pair.peer).is_some_and(|known| known.position(pair.number).is_ok())
    }

    /// Why nothing more can come from the peer's endpoint of this pair, if nothing can.
    #[inline]
    pub fn silence(&self, pair: PairId) -> Option<Error> {
        let of_peer = || self.peers.get(&pair.peer)?.silence.as_deref();
        self.silences.get(&pair).or_else(of_peer).copied()
    }

    /// The index of our end of the peer's endpoint.
    pub(crate) fn theirs(&self, pair: PairId) -> Option<usize> {
        let known = self.peers.get(&pair.peer)?;
        let theirs = known.pairs[known.position(pair.number).ok()?].theirs;
        (theirs != NOBODY).then_some(theirs as usize)
    }

    /// The pair of our next endpoint to `peer`.
    pub(crate) fn next(&self, peer: WorkerId, is_loopback: bool) -> PairId {
        let next = self.peers.get(&peer).map(|known| &known.next).or(self.departed.get(&peer));
        let number =
            if is_loopback { LOOPBACK | self.loopbacks } else { next.copied().unwrap_or(0) };
        PairId { peer, number }
    }

    /// The number of the pair, as the other end knows it.
    pub(crate) fn number_at_peer(pair: PairId, us: WorkerId) -> u32 {
        pair.number ^ u32::from(pair.peer == us && pair.number < LOOPBACK)
    }

    /// Counts an endpoint that has got its first lane.
    pub(crate) fn join(&mut self, pair: PairId, role: Role, ep: EndpointId) {
        let PairId { peer, number } = pair;
        let next = self.departed.remove(&peer).unwrap_or(0);
        let known = self.peers.entry(peer).or_insert_with(|| Peer { next, ..Peer::default() });
        known.open += 1;
        known.silence = None;
        let position = known.position(number).unwrap_or_else(|position| {
            // There is seldom a second.
            known.pairs.reserve_exact(usize::from(known.pairs.is_empty()));
            known.pairs.insert(position, Pair { number, has_ours: false, theirs: NOBODY });
            position
        });
        match role {
            Role::Passive => {
                known.pairs[position].theirs = ep.index() as u32;
                self.silences.remove(&pair);
                return;
            }
            Role::Active if number >= LOOPBACK => self.loopbacks = self.loopbacks.wrapping_add(1),
            Role::Active => known.next = (number + 1) % LOOPBACK,
            Role::Duplex => {}
        }
        known.pairs[position].has_ours = true;
    }

    /// Counts an endpoint that has ended.
    pub(crate) fn end(
        &mut self,
        pair: PairId,
        ep: EndpointId,
        cause: Error,
        commands: &mut VecDeque<Command>,
    ) {
        let Some(known) = self.peers.get_mut(&pair.peer) else { return };
        known.open -= 1;
        if let Ok(position) = known.position(pair.number)
            && known.pairs[position].theirs == ep.index() as u32
        {
            known.pairs[position].theirs = NOBODY;
            if known.pairs[position].has_ours || pair.number.wrapping_sub(known.next) < MAX_AHEAD {
                self.silences.insert(pair, cause);
            }
            commands.push_back(Command::PairEnded(pair, cause));
        }
        if known.open == 0 {
            known.silence = Some(Box::new(cause));
            commands.push_back(Command::PeerGone(pair.peer, cause));
        }
    }

    /// Counts an endpoint that has ended, and has no handle any more.
    pub(crate) fn leave(&mut self, pair: PairId, role: Role, commands: &mut VecDeque<Command>) {
        let Some(known) = self.peers.get_mut(&pair.peer) else { return };
        if let Ok(position) = known.position(pair.number) {
            let members = &mut known.pairs[position];
            members.has_ours &= role == Role::Passive;
            if !members.has_ours && members.theirs == NOBODY {
                known.pairs.remove(position);
                if role != Role::Passive || !(known.next..LOOPBACK).contains(&pair.number) {
                    self.silences.remove(&pair);
                    commands.push_back(Command::Forget(pair));
                }
            }
        }
        if known.pairs.is_empty() && known.open == 0 {
            let next = known.next;
            self.forget_peer(pair.peer, next);
        }
    }

    fn forget_peer(&mut self, peer: WorkerId, next: u32) {
        self.peers.remove(&peer);
        while let Some((&pair, _)) =
            self.silences.range(PairId::first(peer)..).next().filter(|it| it.0.peer == peer)
        {
            self.silences.remove(&pair);
        }
        if next > 0 {
            // Ids are random, and so is which one goes.
            if self.departed.len() == MAX_DEPARTED {
                self.departed.pop_first();
            }
            self.departed.insert(peer, next);
        }
    }
}
