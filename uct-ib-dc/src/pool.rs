//! The initiators, and whose turn it is.
//!
//! The pool grows on demand to [`USUAL`] initiators. A dead peer holds one for its whole retry time.
//! So when links wait and none comes back, the pool doubles,
//! up to [`MOST`]. Probes, which are mostly for dead peers, get at most half of it.

use std::collections::VecDeque;
use std::time::Duration;

use uct_api::{Error, LinkId};
use uct_ib::Mishap;
use uct_ib::carrier::{Hub, Time};
use uct_ib::reliable::{DEPTH, Purpose, retries};
use uct_ib::verbs::{Psn, QpSpec, Transition, Verbs};

const USUAL: usize = 8;
const MOST: usize = 128;
/// How many more operations a link may start on its initiator once others wait.
const QUOTA: u8 = 16;
/// How long links wait with no initiator coming back before the pool grows.
const STALL: Duration = Duration::from_millis(10);
/// After so many stalls in a row with no initiator at all, the device is given up.
const MAX_FAILURES: u32 = 100;
/// How long an initiator is kept for a link that has had its turn, and may no longer want it.
const PROMISE: Duration = Duration::from_micros(100);

/// Where a link stands.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Claim {
    lease: Option<Lease>,
    /// Whether it is in the line for traffic, and in that for probes.
    in_line: [bool; 2],
    /// Whether it has come to the front of one.
    has_turn: bool,
}

#[derive(Clone, Copy, Debug)]
struct Lease {
    index: u8,
    quota: u8,
    purpose: Purpose,
}

pub(crate) struct Pool<V: Verbs> {
    /// A place is empty after its initiator could not be recovered.
    initiators: Vec<Option<V::Qp>>,
    count: usize,
    limit: usize,
    free: Vec<u8>,
    /// How many are lent for probes.
    probing: usize,
    senders: VecDeque<LinkId>,
    probers: VecDeque<LinkId>,
    /// How many turns have not been taken yet, and when they lapse. If their initiators were offered to
    /// further links, those that the worker happens to serve first would always win.
    promised: usize,
    lapses_at: Time,
    /// When the pool grows, unless an initiator comes back first.
    stalled_at: Time,
    failures: u32,
}

impl<V: Verbs> Pool<V> {
    pub(crate) fn new(hub: &Hub<V>) -> Result<Self, Error> {
        let mut pool = Self {
            initiators: Vec::new(),
            count: 0,
            limit: USUAL,
            free: Vec::new(),
            probing: 0,
            senders: VecDeque::new(),
            probers: VecDeque::new(),
            promised: 0,
            lapses_at: Time::NEVER,
            stalled_at: Time::NEVER,
            failures: 0,
        };
        pool.grow(hub).map(|()| pool)
    }

    #[cold]
    fn grow(&mut self, hub: &Hub<V>) -> Result<(), Error> {
        let mut qp = hub.verbs().create_qp(hub.cq(), QpSpec::DcInitiator { sends: DEPTH })?;
        start(hub, &mut qp)?;
        let index = self.initiators.iter().position(Option::is_none).unwrap_or_else(|| {
            self.initiators.push(None);
            self.initiators.len() - 1
        });
        self.initiators[index] = Some(qp);
        (self.count, self.failures) = (self.count + 1, 0);
        self.free.push(index as u8);
        Ok(())
    }

    #[inline]
    pub(crate) fn initiator(&mut self, claim: Claim) -> Option<&mut V::Qp> {
        self.initiators.get_mut(usize::from(claim.lease?.index))?.as_mut()
    }

    #[inline]
    pub(crate) fn acquire(
        &mut self,
        hub: &Hub<V>,
        link: LinkId,
        claim: &mut Claim,
        purpose: Purpose,
        count: u8,
    ) -> bool {
        let granted = match &mut claim.lease {
            Some(_) if self.senders.is_empty() && self.probers.is_empty() => true,
            // Once the quota is spent its requests run out, and then it lines up like the others.
            Some(lease) => lease.quota.checked_sub(1).map(|left| lease.quota = left).is_some(),
            None => self.lend(hub, link, claim, purpose),
        };
        // The packets of a reservation must all go, whatever is left of the quota.
        if let Some(lease) = claim.lease.as_mut().filter(|_| granted && count > 1) {
            lease.quota = lease.quota.max(count);
        }
        granted
    }

    fn lend(&mut self, hub: &Hub<V>, link: LinkId, claim: &mut Claim, purpose: Purpose) -> bool {
        let is_probe = purpose == Purpose::Probe;
        let is_next = claim.has_turn || self.senders.is_empty() && self.probe_turns() == 0;
        let may = is_next && (!is_probe || self.probe_room() > 0);
        if may && self.free.is_empty() && self.count < self.limit {
            // If the device has no more, the links share what there is.
            let _ = self.grow(hub);
        }
        // A probe that may not go leaves the turn to the link's traffic, for which it may have come.
        if may && std::mem::take(&mut claim.has_turn) {
            (self.promised, self.lapses_at) = (self.promised.saturating_sub(1), Time::NEVER);
        }
        if let Some(index) = may.then(|| self.free.pop()).flatten() {
            claim.lease = Some(Lease { index, quota: QUOTA, purpose });
            self.probing += usize::from(is_probe);
            return true;
        }
        if !std::mem::replace(&mut claim.in_line[usize::from(is_probe)], true) {
            if is_probe { &mut self.probers } else { &mut self.senders }.push_back(link);
        }
        false
    }

    /// Ends a lease, and returns the initiator's place.
    #[inline]
    fn take_back(&mut self, claim: &mut Claim) -> Option<u8> {
        let lease = claim.lease.take()?;
        self.probing -= usize::from(lease.purpose == Purpose::Probe);
        Some(lease.index)
    }

    #[inline]
    pub(crate) fn release(&mut self, claim: &mut Claim) {
        if let Some(index) = self.take_back(claim) {
            self.free.push(index);
            self.stalled_at = Time::NEVER;
        }
    }

    /// Takes back an initiator that has drained in the error state.
    pub(crate) fn recover(&mut self, hub: &Hub<V>, claim: &mut Claim) {
        let Some(qp) = self.initiator(*claim) else { return };
        match hub.verbs().modify(qp, Transition::Reset).and_then(|()| start(hub, qp)) {
            Ok(()) => {
                hub.note(Mishap::Recovered);
                self.release(claim);
            }
            Err(error) => {
                ucs_log::warn!("a DC initiator could not be reset, so it is replaced: {error}");
                self.discard(claim);
            }
        }
    }

    /// Destroys an initiator. Another is made when one is needed.
    pub(crate) fn discard(&mut self, claim: &mut Claim) {
        if let Some(index) = self.take_back(claim) {
            self.initiators[usize::from(index)] = None;
            self.count -= 1;
        }
    }

    /// Empties the lines, whose links have all ended.
    pub(crate) fn dismiss(&mut self) {
        self.senders.clear();
        self.probers.clear();
    }

    fn probe_room(&self) -> usize {
        (self.limit / 2).saturating_sub(self.probing)
    }

    #[inline]
    fn probe_turns(&self) -> usize {
        self.probers.len().min(self.probe_room())
    }

    #[inline]
    pub(crate) fn turns(&self) -> usize {
        self.free.len().saturating_sub(self.promised).min(self.senders.len() + self.probe_turns())
    }

    /// Probes go first, since they have a share of their own, and traffic may never let up.
    pub(crate) fn next_turn(&mut self) -> Option<LinkId> {
        if self.probe_turns() > 0 { self.probers.pop_front() } else { self.senders.pop_front() }
    }

    /// The link may be in the other line too. Being there twice only gives it a turn that it does not use.
    pub(crate) fn give_turn(&mut self, claim: &mut Claim) {
        (claim.in_line, claim.has_turn) = ([false; 2], true);
        self.promised += 1;
    }

    pub(crate) fn tick(&mut self, hub: &mut Hub<V>) {
        if self.lapses_at <= hub.now() {
            (self.promised, self.lapses_at) = (0, Time::NEVER);
        } else if self.lapses_at == Time::NEVER && self.promised > 0 {
            self.lapses_at = hub.now() + PROMISE;
        }
        if self.stalled_at <= hub.now() {
            if self.count >= self.limit || self.probe_room() == 0 {
                self.limit = (self.limit * 2).min(MOST);
            }
            if let Err(error) = self.grow_for_lines(hub) {
                self.failures += u32::from(self.count == 0);
                if self.failures == MAX_FAILURES {
                    hub.give_up(error);
                }
            }
            self.stalled_at = Time::NEVER;
        }
        if self.stalled_at == Time::NEVER && self.may_stall() {
            self.stalled_at = hub.now() + STALL;
        }
    }

    fn grow_for_lines(&mut self, hub: &Hub<V>) -> Result<(), Error> {
        let wanted = self.senders.len() + self.probe_turns();
        while self.free.len() < wanted && self.count < self.limit {
            self.grow(hub)?;
        }
        Ok(())
    }

    fn may_stall(&self) -> bool {
        !(self.senders.is_empty() && self.probers.is_empty())
            && (self.limit < MOST
                || self.count < MOST && self.senders.len() + self.probe_turns() > 0)
    }

    pub(crate) fn deadline(&self) -> Time {
        let unnoticed = self.stalled_at == Time::NEVER && self.may_stall()
            || self.lapses_at == Time::NEVER && self.promised > 0;
        if unnoticed { Time::START } else { self.stalled_at.min(self.lapses_at) }
    }
}

/// Takes an initiator from the reset state to work.
fn start<V: Verbs>(hub: &Hub<V>, qp: &mut V::Qp) -> Result<(), Error> {
    let verbs = hub.verbs();
    verbs.modify(qp, Transition::Init)?;
    verbs.modify(qp, Transition::ReadyToReceive(None))?;
    verbs.modify(qp, Transition::ReadyToSend(Psn(0), Some(retries(hub, u8::MAX))))
}
