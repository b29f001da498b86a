//! Which link gets the next DCI, and how many there are.
//!
//! The pool grows on demand to [`USUAL`] DCIs. A dead peer holds one for its whole retry time. So when
//! links wait and none comes back, the pool doubles, up to [`MOST`]. Keepalives, which are mostly for dead
//! peers, get at most half of it.

use std::collections::VecDeque;
use std::time::Duration;

use uct_api::{Busy, Error, LinkId};
use uct_ib::ops::{Iface, Time};
use uct_ib::verbs::Verbs;

use crate::pool::Pool;
use crate::{Link, Links};

const USUAL: usize = 8;
const MOST: usize = 128;
/// How many more operations a link may start on its DCI once others wait.
const QUOTA: u8 = 16;
/// How long links wait with no DCI coming back before the pool grows.
const STALL: Duration = Duration::from_millis(10);
/// After so many stalls in a row with no DCI at all, the device is given up.
const MAX_FAILURES: u32 = 100;

/// Why a link wants a DCI. Each purpose has a line of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Traffic,
    Keepalive,
}

/// A link's DCI, or its place in line for one.
#[derive(Debug, Default)]
pub struct Assignment {
    pub(crate) dci: Option<u8>,
    quota: u8,
    /// By [`Purpose`].
    in_line: [bool; 2],
}

impl Assignment {
    /// Lets the link start `count` more operations, however many links wait.
    pub(crate) fn allow(&mut self, count: usize) {
        self.quota = self.quota.max(count.try_into().unwrap_or(0));
    }
}

#[derive(Debug)]
pub(crate) struct Arbiter<V: Verbs> {
    pub(crate) pool: Pool<V>,
    limit: usize,
    /// By [`Purpose`].
    lines: [VecDeque<LinkId>; 2],
    /// When the pool grows, unless a DCI comes back first.
    stalled_at: Time,
    failures: u32,
}

impl<V: Verbs> Arbiter<V> {
    pub(crate) fn new(iface: &Iface<V>) -> Result<Self, Error> {
        let (pool, lines) = (Pool::new(iface)?, Default::default());
        Ok(Self { pool, limit: USUAL, lines, stalled_at: Time::NEVER, failures: 0 })
    }

    /// Lets the link start one operation now, or else puts it in line for a [turn](Self::next_turn).
    #[inline(always)]
    pub(crate) fn acquire(
        &mut self,
        iface: &Iface<V>,
        link: &mut Link<V>,
        purpose: Purpose,
    ) -> Result<(), Busy> {
        let (is_first, assignment) = (self.waiting() == 0, &mut link.state.extra);
        if assignment.dci.is_none() {
            if is_first && self.assign(iface, link, purpose) {
                return Ok(());
            }
        } else if is_first || assignment.quota > 0 {
            // With its quota spent, its WRs run out and the DCI goes to the next.
            assignment.quota -= u8::from(!is_first);
            return Ok(());
        }
        if !std::mem::replace(&mut link.state.extra.in_line[purpose as usize], true) {
            self.lines[purpose as usize].push_back(link.id());
        }
        Err(Busy)
    }

    #[inline]
    fn assign(&mut self, iface: &Iface<V>, link: &mut Link<V>, purpose: Purpose) -> bool {
        let for_keepalive = purpose == Purpose::Keepalive;
        if for_keepalive && self.keepalive_room() == 0 {
            return false;
        }
        if self.pool.free() == 0 && self.pool.count < self.limit {
            // If the device has no more, the links share what there is.
            let _ = self.pool.grow(iface);
        }
        link.state.extra.quota = QUOTA;
        self.pool.assign(link, for_keepalive)
    }

    fn keepalive_room(&self) -> usize {
        (self.limit / 2).saturating_sub(self.pool.keepalives)
    }

    /// How many keepalives wait and are within their share.
    #[inline]
    fn waiting_keepalives(&self) -> usize {
        let waiting = self.lines[Purpose::Keepalive as usize].len();
        if waiting == 0 { 0 } else { waiting.min(self.keepalive_room()) }
    }

    /// How many links would take a free DCI.
    #[inline]
    fn waiting(&self) -> usize {
        self.lines[Purpose::Traffic as usize].len() + self.waiting_keepalives()
    }

    #[inline]
    pub(crate) fn has_turn(&self) -> bool {
        self.waiting() > 0 && self.pool.free() > 0
    }

    /// Gives a free DCI to the link that has waited longest, unless that has ended. If the link only had
    /// to wait, others that ask meanwhile could always be ahead of it. Keepalives go first, since they have
    /// a share of their own, and traffic may never let up.
    pub(crate) fn next_turn<'l>(
        &mut self,
        links: &'l mut Links<V>,
    ) -> Option<(&'l mut Link<V>, Purpose)> {
        let purpose =
            if self.waiting_keepalives() > 0 { Purpose::Keepalive } else { Purpose::Traffic };
        let link = links.alive(self.lines[purpose as usize].pop_front()?)?;
        link.state.extra.in_line[purpose as usize] = false;
        link.state.extra.quota = QUOTA;
        if link.state.extra.dci.is_none() {
            self.pool.assign(link, purpose == Purpose::Keepalive);
            self.pool.start_timer();
        }
        Some((link, purpose))
    }

    /// Empties the lines, whose links have all ended.
    pub(crate) fn clear(&mut self) {
        self.lines = Default::default();
    }

    pub(crate) fn tick(&mut self, iface: &mut Iface<V>, links: &mut Links<V>) {
        self.pool.tick(iface.now(), links);
        if std::mem::take(&mut self.pool.has_moved) {
            self.stalled_at = Time::NEVER;
        }
        if self.stalled_at <= iface.now() {
            self.stalled_at = Time::NEVER;
            if self.pool.count >= self.limit || self.keepalive_room() == 0 {
                self.limit = (self.limit * 2).min(MOST);
            }
            let grown = self.grow_for_lines(iface);
            self.failures = if self.pool.count == 0 { self.failures + 1 } else { 0 };
            if let (Err(error), MAX_FAILURES) = (grown, self.failures) {
                iface.give_up(error);
            }
        }
        if self.stalled_at == Time::NEVER && self.may_stall() {
            self.stalled_at = iface.now() + STALL;
        }
    }

    fn grow_for_lines(&mut self, iface: &Iface<V>) -> Result<(), Error> {
        while self.pool.free() < self.waiting() && self.pool.count < self.limit {
            self.pool.grow(iface)?;
        }
        Ok(())
    }

    fn may_stall(&self) -> bool {
        self.lines.iter().any(|line| !line.is_empty())
            && (self.limit < MOST || self.pool.count < MOST && self.waiting() > 0)
    }

    pub(crate) fn deadline(&self) -> Time {
        let unnoticed = self.stalled_at == Time::NEVER && self.may_stall();
        if unnoticed { Time::START } else { self.stalled_at.min(self.pool.timer) }
    }
}
