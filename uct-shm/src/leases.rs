//! Which rings' records the sink may lease, and how long its leases have been out.

use std::sync::Arc;

use uct_api::{Lessor, LinkId};

use crate::mapping::Mapping;
use crate::ring::{LINE, Record};

/// From how many rings records are leased. Each takes the address space of all its tiers, and may come to fill them.
const MAX_RINGS: usize = 8;

/// The age of a worker's leases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Term {
    /// No record is pinned.
    #[default]
    Settled,
    /// Some are, since the last tick.
    Fresh,
    /// They have been since before it.
    Aged,
    /// The producers have been told not to wait for them. No more are offered.
    Lasting,
}

#[derive(Debug, Default)]
pub(crate) struct Leases {
    /// The kind of message that the sink wants to lease.
    pub(crate) kind: Option<u8>,
    pub(crate) term: Term,
    links: Vec<LinkId>,
    /// It owns the mappings of those links' rings.
    lessor: Lessor,
    /// Whether it also owns that of a link which is gone.
    is_stale: bool,
}

impl Leases {
    /// The lessor, if this record is to be offered. Copying one line costs less than a lease.
    #[inline]
    pub(crate) fn lessor(&mut self, link: LinkId, record: Record) -> Option<&mut Lessor> {
        let is_wanted = self.kind == Some(record.kind) && record.len > LINE;
        (is_wanted && self.term != Term::Lasting && self.links.contains(&link))
            .then_some(&mut self.lessor)
    }

    /// Follows each offer, and says whether its record must be pinned.
    #[inline]
    pub(crate) fn note_offer(&mut self) -> bool {
        let is_owed = self.is_owed();
        if is_owed && self.term == Term::Settled {
            self.term = Term::Fresh;
        }
        is_owed
    }

    #[inline]
    pub(crate) fn is_owed(&self) -> bool {
        self.lessor.is_owed()
    }

    #[inline]
    pub(crate) fn links(&self) -> &[LinkId] {
        &self.links
    }

    /// Whether another ring can be added, and would be of use.
    pub(crate) fn has_room(&self) -> bool {
        self.kind.is_some() && self.links.len() < MAX_RINGS
    }

    /// Forgets a link that is gone, since another may get its id.
    pub(crate) fn forget(&mut self, link: LinkId) {
        self.is_stale |= self.links.contains(&link);
        self.links.retain(|&other| other != link);
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// Sets the rings, each with its [shared](crate::segment::Half::share) mapping. No lease may be out.
    pub(crate) fn set_rings(&mut self, rings: impl Iterator<Item = (LinkId, Arc<Mapping>)>) {
        let (links, mappings): (Vec<_>, Vec<_>) = rings.take(MAX_RINGS).unzip();
        self.lessor.set_owner(mappings);
        self.links = links;
        self.is_stale = false;
    }
}
