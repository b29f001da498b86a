//! One end of a link, and the table of them.

use std::sync::Arc;

use uct_api::{LinkId, LinkMap};

use crate::ah_cache::AhEntry;
use crate::transport::{Held, Retry};
use crate::verbs::{Location, QpNumber, Verbs};
use crate::wire::UdAddress;

/// How many low bits of a key are its link's index.
const INDEX_BITS: u32 = 24;

/// What a packet names its link by: the index, and 40 random bits that only the two ends know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LinkKey(u64);

impl LinkKey {
    /// No link has this key.
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const MAX_INDEX: usize = (1 << INDEX_BITS) - 1;

    pub(crate) fn new(index: usize, random: u64) -> Self {
        Self((random >> INDEX_BITS).max(1) << INDEX_BITS | index as u64)
    }

    /// The key as it goes on the wire.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The inverse of [`to_bits`](Self::to_bits).
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

/// The far end of a link.
#[derive(Debug)]
pub struct Peer<V: Verbs> {
    pub(crate) path: Arc<AhEntry<V>>,
    pub(crate) qp: QpNumber,
    pub(crate) key: LinkKey,
}

impl<V: Verbs> Peer<V> {
    /// What our packets must name.
    #[inline]
    pub fn key(&self) -> LinkKey {
        self.key
    }

    /// Whether it has told us its key, and so its QP parameters.
    pub fn has_answered(&self) -> bool {
        self.key != LinkKey::NONE
    }

    /// Its port.
    pub fn location(&self) -> Location {
        self.path.location
    }

    pub(crate) fn ud_address(&self) -> UdAddress {
        UdAddress::new(self.path.location, self.qp)
    }

    /// The AH of its port.
    #[inline]
    pub fn ah(&self) -> &V::Ah {
        &self.path.ah
    }
}

impl<V: Verbs> Clone for Peer<V> {
    fn clone(&self) -> Self {
        Self { path: self.path.clone(), qp: self.qp, key: self.key }
    }
}

/// Where a link is in its life. It only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    /// We dial a listener.
    Dialling,
    /// We connect to a worker.
    Connecting,
    /// Packets are taken, but the peer may not take ours yet.
    Accepting,
    Open,
    /// It has failed, and has not been stopped yet.
    Failing,
    /// The device is flushing its WRs.
    Stopping,
    Stopped,
}

/// One end of a link, with the `state` of its [`TransportOps`](crate::ops::TransportOps).
#[derive(Debug)]
pub struct Link<V: Verbs, S> {
    pub(crate) id: LinkId,
    pub(crate) key: LinkKey,
    pub(crate) phase: Phase,
    pub(crate) aborted: bool,
    pub(crate) is_patient: bool,
    /// Whether the peer has ended the link, and so needs no disconnect request.
    pub(crate) peer_disconnected: bool,
    pub(crate) retry: Option<Box<Retry>>,
    pub(crate) held: Option<Box<Held>>,
    /// The far end. It is known before the transport is asked to send anything.
    pub peer: Option<Peer<V>>,
    /// What the transport keeps.
    pub state: S,
}

impl<V: Verbs, S> Link<V, S> {
    pub(crate) fn new(
        id: LinkId,
        key: LinkKey,
        phase: Phase,
        peer: Option<Peer<V>>,
        state: S,
    ) -> Self {
        let (aborted, peer_disconnected, retry, held) = (false, false, None, None);
        Self {
            id,
            key,
            phase,
            aborted,
            is_patient: false,
            peer_disconnected,
            retry,
            held,
            peer,
            state,
        }
    }

    /// The worker's name for the link.
    #[inline]
    pub fn id(&self) -> LinkId {
        self.id
    }

    /// Whether it has neither failed nor been aborted.
    #[inline]
    pub fn is_alive(&self) -> bool {
        self.phase <= Phase::Open
    }

    /// Whether it has accepted messages that wait in a bundle.
    pub fn holds_bundle(&self) -> bool {
        self.held.is_some()
    }

    /// Whether it can send.
    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }
}

/// A transport's links.
#[derive(Debug)]
pub struct Links<V: Verbs, S>(pub(crate) LinkMap<Link<V, S>>);

impl<V: Verbs, S> Links<V, S> {
    /// The link, in whatever phase.
    #[inline]
    pub fn get(&mut self, link: LinkId) -> Option<&mut Link<V, S>> {
        self.0.get_mut(link)
    }

    /// The link, unless it has failed or was aborted.
    #[inline]
    pub fn alive(&mut self, link: LinkId) -> Option<&mut Link<V, S>> {
        self.get(link).filter(|link| link.is_alive())
    }

    /// The link, if it can send.
    #[inline]
    pub fn open(&mut self, link: LinkId) -> Option<&mut Link<V, S>> {
        self.get(link).filter(|link| link.phase == Phase::Open)
    }

    /// All links, in whatever phase.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Link<V, S>> {
        self.0.iter_mut().map(|(_, link)| link)
    }

    /// A bound on their number.
    pub fn span(&self) -> usize {
        self.0.span()
    }

    /// The link that a packet names, if that takes packets.
    #[inline]
    pub fn receiver(&mut self, key: LinkKey) -> Option<&mut Link<V, S>> {
        self.named(key).filter(|link| matches!(link.phase, Phase::Accepting | Phase::Open))
    }

    #[inline]
    pub(crate) fn named(&mut self, key: LinkKey) -> Option<&mut Link<V, S>> {
        self.0.value_at(key.0 as usize & LinkKey::MAX_INDEX).filter(|link| link.key == key)
    }
}
