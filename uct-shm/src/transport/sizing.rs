//! Growing a ring that is full, and shrinking one that is idle.

use std::time::{Duration, Instant};

use uct_api::{Busy, LinkId, MAX_RESERVE};

use super::{Iface, MAX_MESSAGE, Setup};
use crate::ring::{LINE, Memory, NoRoom, Producer, record_size};
use crate::segment::{Half, SPARE_TIER};

/// How far a worker's rings may grow, together, because they were full of short records. Growing
/// then only saves waiting, and an all-to-all would otherwise grow every ring.
const SHORT_BUDGET: usize = 1 << 20;
/// The same for records of [`LONG`] bytes and more, which need room to keep two cores copying.
const LONG_BUDGET: usize = 20 << 20;
const LONG: usize = 2 << 10;
/// The part of that within which a ring may take the largest tier. Many busy rings evict each other
/// from a core's cache without it.
const LARGEST_TIER_BUDGET: usize = 6 << 20;
/// How many of its records a busy ring should hold: each wrap costs two misses, and each eighth a fence.
const ROOMY: usize = 96;
/// The same for long records. A line that is still in the reader's private cache after a lap takes
/// three times as long to write as one that has moved on to the shared cache.
const ROOMY_FOR_LONG: usize = 256;
/// A ring that was not used for a whole such period shrinks to its first page.
const IDLE: Duration = Duration::from_secs(1);

/// The rings that are beyond their first tier.
#[derive(Debug)]
pub(super) struct Grown {
    /// Each with its position at the last check.
    rings: Vec<(LinkId, u64)>,
    bytes: usize,
    next_check: Instant,
}

impl Grown {
    pub(super) fn new(now: Instant) -> Self {
        Self { rings: Vec::new(), bytes: 0, next_check: now }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        (!self.rings.is_empty()).then_some(self.next_check)
    }

    /// Whether a ring may grow from the tier `old` to `new`, for records of `size` bytes.
    fn affords(&self, old: usize, new: usize, size: usize) -> bool {
        let budget = match size {
            _ if new == SPARE_TIER => return false,
            ..LONG => SHORT_BUDGET,
            _ if new + 1 == SPARE_TIER => LARGEST_TIER_BUDGET,
            _ => LONG_BUDGET,
        };
        self.bytes + cost(new) - cost(old) <= budget
    }

    /// Returns the memory of a ring that has shrunk or ended to the budget.
    pub(super) fn refund(&mut self, tier: usize) {
        self.bytes -= cost(tier);
    }
}

fn cost(tier: usize) -> usize {
    Half::TIERS[tier].end - Half::TIERS[0].end
}

fn is_cramped(tier: usize, size: usize) -> bool {
    let records = if size < LONG { ROOMY } else { ROOMY_FOR_LONG };
    tier == 0 || Half::TIERS[tier].len() < records * size
}

impl Iface {
    /// Checks that the ring takes `len` bytes in messages of the longest length, and grows it for them.
    pub(super) fn reserve_fragments(&mut self, link: LinkId, len: usize) -> Result<(), Busy> {
        if len > MAX_RESERVE {
            return Ok(());
        }
        // Each record has a line before its payload, and may end in a line that it does not fill.
        let total = len + (len / MAX_MESSAGE + 2) * 2 * LINE;
        let size = record_size(len.min(MAX_MESSAGE));
        if self.links.get(link).ok_or(Busy)?.outbound.ring.reserve(total).is_some() {
            return Ok(());
        }
        let holds = |tier| Producer::<Half>::holds_all(tier, total, size);
        self.find_room(link, size, |ring| ring.check_room(total, size), holds)?;
        // No message may follow a jump, and the ring shrinks only once the peer has passed it.
        self.notify(link);
        Ok(())
    }

    #[cold]
    pub(super) fn make_room(&mut self, link: LinkId, size: usize) -> Result<(), Busy> {
        let holds = |tier| Producer::<Half>::holds(tier, size);
        self.find_room(link, size, |ring| ring.make_room(size), holds)
    }

    /// Finds room for records of `size` bytes. `check` looks for it in the ring's present tier, and
    /// `holds` says whether a tier is large enough at all.
    fn find_room(
        &mut self,
        link: LinkId,
        size: usize,
        check: impl Fn(&mut Producer<Half>) -> Result<(), NoRoom>,
        holds: impl Fn(usize) -> bool,
    ) -> Result<(), Busy> {
        let state = self.links.get_mut(link).filter(|state| state.error.is_none()).ok_or(Busy)?;
        if matches!(state.setup, Setup::Connecting(..)) {
            state.blocked = true;
            return Err(Busy);
        }
        let ring = &mut state.outbound.ring;
        let old = ring.tier();
        let mut larger = old + 1..Half::TIERS.len();
        // A busy ring grows even if it is never full.
        let cramped = is_cramped(old, size) && ring.is_unfenced();
        let next = larger.clone().next();
        let next = next.filter(|&tier| self.grown.affords(old, tier, size));
        let tier = match check(ring) {
            Ok(()) if cramped && next.is_some() => next,
            Ok(()) => return Ok(()),
            Err(NoRoom::TooLarge) => larger.find(|&tier| holds(tier)),
            Err(NoRoom::Full) if ring.is_stuck() => larger.next(),
            Err(NoRoom::Full) => next,
            Err(NoRoom::Corrupt(error)) => {
                self.break_link(link, error);
                return Err(Busy);
            }
        };
        let grown = tier.map_or(Ok(None), |tier| {
            if !ring.may_grow()? {
                return Ok(None);
            }
            ring.memory.commit(tier).map(|()| Some(tier))
        });
        match grown {
            Ok(Some(tier)) => {
                ring.grow(tier);
                self.grown.bytes += cost(tier) - cost(old);
                if old == 0 {
                    self.grown.rings.push((link, 0));
                }
                return Ok(());
            }
            // Reading the consumer's position may have freed room.
            Ok(None) if check(ring).is_ok() => return Ok(()),
            Ok(None) if std::mem::replace(&mut state.blocked, true) => {}
            Ok(None) => self.blocked.push(link),
            Err(error) => self.break_link(link, error),
        }
        Err(Busy)
    }

    /// Frees the memory of rings that have gone idle, so that the budget goes to busy ones.
    pub(super) fn shrink_idle(&mut self) {
        if self.grown.deadline().is_none_or(|due| self.now < due) {
            return;
        }
        self.grown.next_check = self.now + IDLE;
        for (link, last_position) in std::mem::take(&mut self.grown.rings) {
            let state = self.links.get_mut(link).filter(|state| state.error.is_none());
            let Some(ring) = state.map(|state| &mut state.outbound.ring) else { continue };
            let (tier, position) = (ring.tier(), ring.position());
            if position == last_position
                && let Some(jump) = ring.shrink()
            {
                ring.memory.discard_except(jump);
                self.grown.refund(tier);
                self.notify(link);
            } else {
                self.grown.rings.push((link, position));
            }
        }
    }
}

#[cfg(test)]
mod tests;
