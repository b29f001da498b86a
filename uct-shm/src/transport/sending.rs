//! Writing to a link's ring, and sizing the ring.

use std::time::{Duration, Instant};

use uct_api::{Busy, Header, LinkId, Sink, Slot};

use super::{Link, MAX_MESSAGE, Node, Setup};
use crate::handshake;
use crate::ring::{Memory, ONE_LINE, Producer, Shortage, record_size};
use crate::segment::Half;
use crate::stores;

/// How far a worker's rings may grow, together, because they were full of short records. Growing
/// then only saves waiting, and an all-to-all would otherwise grow every ring.
const SHORT_BUDGET: usize = 1 << 20;
/// The same for records of [`LONG`] bytes and more, which need room to keep two cores copying.
const LONG_BUDGET: usize = 16 << 20;
const LONG: usize = 4 << 10;
/// How many of its records a busy ring should hold.
const ROOMY: usize = 32;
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

    /// Takes back the share of a ring that has shrunk or ended.
    pub(super) fn refund(&mut self, tier: usize) {
        self.bytes -= cost(tier);
    }
}

fn cost(tier: usize) -> usize {
    Half::TIERS[tier].end - Half::TIERS[0].end
}

impl Node {
    /// A message of one line has a copy of the code to itself, which calls no function.
    #[inline(always)]
    pub(super) fn send_copy(
        &mut self,
        link: LinkId,
        header: Header,
        payload: &[u8],
    ) -> Result<(), Busy> {
        if payload.len() <= ONE_LINE {
            self.copy_in(link, header, payload)
        } else {
            self.send_long(link, header, payload)
        }
    }

    #[inline(never)]
    fn send_long(&mut self, link: LinkId, header: Header, payload: &[u8]) -> Result<(), Busy> {
        if payload.len() < stores::LONG {
            self.copy_in(link, header, payload)
        } else {
            self.send_copy_slowly(link, header, payload)
        }
    }

    #[inline(always)]
    fn copy_in(&mut self, link: LinkId, header: Header, payload: &[u8]) -> Result<(), Busy> {
        let ring = &mut self.links.get_mut(link).ok_or(Busy)?.outbound;
        if ring
            .write(
                header,
                payload.len(),
                #[inline(always)]
                |slot| slot.put(payload),
            )
            .is_err()
        {
            return self.send_copy_slowly(link, header, payload);
        }
        self.likely_reply = Some(ring.next_line());
        if !ring.is_streaming() {
            self.notify(link);
        }
        Ok(())
    }

    /// Out of line, so that the fast path keeps its arguments in registers.
    #[inline(never)]
    fn send_copy_slowly(
        &mut self,
        link: LinkId,
        header: Header,
        payload: &[u8],
    ) -> Result<(), Busy> {
        self.send_filled(link, header, payload.len(), &mut |slot| slot.put(payload))
    }

    pub(super) fn send_filled(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        assert!(capacity <= MAX_MESSAGE, "the message is longer than `max_message`");
        let size = record_size(capacity);
        if self.links.get(link).ok_or(Busy)?.outbound.reserve(size).is_none() {
            self.make_room(link, size)?;
        }
        let Link { outbound: ring, stores, .. } = self.links.get_mut(link).ok_or(Busy)?;
        ring.write(header, capacity, |slot| {
            if capacity < stores::LONG {
                return fill(slot);
            }
            stores.write(capacity, |bypass| {
                if bypass {
                    slot.bypass_cache();
                }
                fill(slot);
            });
        })?;
        if !ring.is_streaming() {
            self.notify(link);
        }
        Ok(())
    }

    /// Rings the peer's doorbell and wakes it, as far as that is needed.
    #[inline(never)]
    pub(super) fn notify(&mut self, link: LinkId) {
        let Some(state) = self.links.get_mut(link) else { return };
        match state.outbound.needs_bell(matches!(state.setup, Setup::Open(_))) {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => return self.break_link(link, error),
        }
        // The peer sends its doorbell before it lets the ring go cold.
        if !matches!(state.setup, Setup::Open(_)) {
            self.continue_setup(link);
        }
        let Some(state) = self.links.get_mut(link) else { return };
        if let Setup::Open(peer) = &mut state.setup
            && let Some(nap) = peer.doorbell.ring(peer.bell)
            && std::mem::replace(&mut peer.woken_from, nap) != nap
        {
            handshake::wake(&state.socket);
        }
    }

    #[cold]
    fn make_room(&mut self, link: LinkId, size: usize) -> Result<(), Busy> {
        let state = self.links.get_mut(link).filter(|state| state.error.is_none()).ok_or(Busy)?;
        let ring = &mut state.outbound;
        let (old, budget) = (ring.tier(), if size < LONG { SHORT_BUDGET } else { LONG_BUDGET });
        let mut larger = old + 1..Half::TIERS.len();
        // A busy ring grows even if it is never full, until it holds many records: each wrap costs two
        // misses, and each eighth a fence.
        let cramped = (old == 0 || Half::TIERS[old].len() < ROOMY * size) && ring.is_streaming();
        let next = larger.clone().next();
        let next = next.filter(|&tier| self.grown.bytes + cost(tier) - cost(old) <= budget);
        let tier = match ring.make_room(size) {
            Ok(()) if cramped && next.is_some() => next,
            Ok(()) => return Ok(()),
            Err(Shortage::TooLarge) => larger.find(|&tier| Producer::<Half>::holds(tier, size)),
            Err(Shortage::Full) => next,
            Err(Shortage::Corrupt(error)) => {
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
            // The last look at the consumer may have found the room.
            Ok(None) if ring.make_room(size).is_ok() => return Ok(()),
            Ok(None) if std::mem::replace(&mut state.blocked, true) => {}
            Ok(None) => self.blocked.push(link),
            Err(error) => self.break_link(link, error),
        }
        Err(Busy)
    }

    /// Reports the blocked links whose consumers have moved.
    pub(super) fn unblock(&mut self, sink: &mut dyn Sink) -> usize {
        let before = self.blocked.len();
        self.blocked.retain(|&link| {
            let state = self.links.get_mut(link).filter(|state| state.error.is_none());
            let Some(state) = state else { return false };
            state.blocked = !state.outbound.has_news();
            if !state.blocked {
                sink.writable(link);
            }
            state.blocked
        });
        before - self.blocked.len()
    }

    /// Frees the memory of rings that have gone idle, so that the budget goes to busy ones.
    pub(super) fn shrink_idle(&mut self) {
        if self.grown.deadline().is_none_or(|due| self.now < due) {
            return;
        }
        self.grown.next_check = self.now + IDLE;
        for (link, last_position) in std::mem::take(&mut self.grown.rings) {
            let state = self.links.get_mut(link).filter(|state| state.error.is_none());
            let Some(ring) = state.map(|state| &mut state.outbound) else { continue };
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
