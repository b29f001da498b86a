//! The receiver's side of flow control: sharing the SRQ among the links.
//!
//! The sum of all links' unused credits never exceeds the receives that are posted. The SRQ grows with the
//! grants, up to a budget. From then on a request waits in line, and credit is recalled from the links that
//! have had theirs longest. Stopped and dead senders return none, so if the line stands still the SRQ
//! grows further, up to twice the budget.

use std::collections::VecDeque;

use uct_api::LinkId;

use super::{MAX_CREDIT, MAX_NEED, Update, advance, send_update};
use crate::srq::Srq;
use crate::{Link, Links};
use uct_ib::ops::{Backoff, Iface, ReceiveBuffers, Time};
use uct_ib::verbs::Verbs;

/// The first window of a link for which the SRQ has to grow.
const BASE_WINDOW: usize = 8;
/// The window of a link that starts again after a recall, and of all links beyond the budget.
const MIN_WINDOW: usize = 4;

/// What a link's peer may send.
#[derive(Debug, Default)]
pub(crate) struct RxCredit {
    /// Credits that were granted, and have come back neither with a packet nor unused.
    outstanding: u16,
    /// Packets received, modulo 2¹⁶.
    pub(crate) received: u16,
    pub(super) granted: u32,
    returned: u32,
    /// What `outstanding` was after the last grant. Zero after a recall, which ends the refills.
    window: u16,
    /// How many more credits the peer waits for.
    need: u16,
    /// Whether the link is in [`Granter::waiting`], and in [`Granter::holders`].
    is_waiting: bool,
    is_holder: bool,
}

impl RxCredit {
    /// The credits of a link that has ended. They stay reserved until they are
    /// [released](Granter::release).
    pub(crate) fn take_outstanding(&mut self) -> usize {
        std::mem::take(&mut self.outstanding).into()
    }
}

#[derive(Debug)]
pub(crate) struct Granter<V: Verbs> {
    pub(crate) srq: Srq<V>,
    budget: usize,
    max_window: usize,
    /// The sum of all links' `outstanding`, and of what ended links have not released yet.
    reserved: usize,
    /// Links whose requests could not be granted, oldest first.
    waiting: VecDeque<LinkId>,
    /// Runs while there are any, and starts anew whenever one is served.
    stall: Option<Backoff>,
    /// Links that were granted credit since their last recall, in the order of their next.
    holders: VecDeque<LinkId>,
    /// How many credits are still to be recalled.
    demand: usize,
}

impl<V: Verbs> Granter<V> {
    pub(crate) fn new(iface: &Iface<V>, buffers: ReceiveBuffers) -> Result<Self, uct_api::Error> {
        Ok(Self {
            srq: Srq::new(iface, buffers.initial, 2 * buffers.budget)?,
            budget: buffers.budget as usize,
            max_window: buffers.initial as usize / 2,
            reserved: 0,
            waiting: VecDeque::new(),
            stall: None,
            holders: VecDeque::new(),
            demand: 0,
        })
    }

    fn free(&self) -> usize {
        self.srq.posted().saturating_sub(self.reserved)
    }

    /// Grants a new link its first window, which is empty once the budget is nearly spent.
    pub(crate) fn first_window<X>(&mut self, iface: &Iface<V>, link: &mut Link<V, X>) -> u16 {
        let spare = if self.free() >= self.max_window { self.max_window } else { self.free() / 2 };
        let window = spare.max(BASE_WINDOW).min(self.budget.saturating_sub(self.reserved) / 4);
        if self.waiting.is_empty() {
            self.grant(iface, link, window, self.budget);
        }
        link.state.rx.outstanding
    }

    /// Raises the link's credit towards `window`, with an SRQ of at most `limit` buffers. It grants
    /// nothing, and returns false, unless that covers what the peer waits for.
    fn grant<X>(
        &mut self,
        iface: &Iface<V>,
        link: &mut Link<V, X>,
        window: usize,
        limit: usize,
    ) -> bool {
        let (id, rx) = (link.id(), &mut link.state.rx);
        let wanted = window.saturating_sub(rx.outstanding.into()).max(rx.need.into());
        self.srq.provide(iface, self.reserved + wanted, limit);
        let credits = wanted.min(self.free()) as u16;
        if credits < rx.need.max(1) {
            return false;
        }
        self.reserved += usize::from(credits);
        rx.granted = rx.granted.wrapping_add(credits.into());
        rx.outstanding += credits;
        rx.window = rx.outstanding;
        rx.need = 0;
        if !std::mem::replace(&mut rx.is_holder, true) {
            self.holders.push_back(id);
        }
        true
    }

    /// The next window of a link that uses up its present one.
    fn doubled(&self, rx: &RxCredit) -> usize {
        let most = if self.reserved > self.budget { MIN_WINDOW } else { self.max_window };
        (2 * usize::from(rx.window)).clamp(MIN_WINDOW, most)
    }

    /// Counts a packet. Returns false if the peer had no credit for it.
    #[inline]
    pub(crate) fn on_packet(&mut self, rx: &mut RxCredit) -> bool {
        let Some(left) = rx.outstanding.checked_sub(1) else { return false };
        rx.outstanding = left;
        rx.received = rx.received.wrapping_add(1);
        self.reserved -= 1;
        true
    }

    /// Fills a window that is half used, unless other links wait. It may repost any receive.
    #[inline]
    pub(crate) fn refill<X>(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) {
        let rx = &link.state.rx;
        if 2 * rx.outstanding < rx.window && self.waiting.is_empty() {
            self.send_refill(iface, link);
        }
    }

    #[inline(never)]
    fn send_refill<X>(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) {
        // The second half of the budget is for new links, and for those that have run out.
        let grows = self.reserved < self.budget / 2;
        let window = if grows { self.doubled(&link.state.rx) } else { link.state.rx.window.into() };
        if link.is_alive() && self.grant(iface, link, window, self.budget) {
            send_update(iface, link, false);
        }
    }

    /// Takes the return and the request of an update.
    pub(crate) fn on_update<X>(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        update: &Update,
    ) {
        let (id, rx) = (link.id(), &mut link.state.rx);
        let returned = advance(update.returned, rx.returned, rx.outstanding);
        rx.returned = rx.returned.wrapping_add(returned.into());
        rx.outstanding -= returned;
        self.reserved -= usize::from(returned);
        // No link can hoard: beyond this, the peer has to use or return what it has first.
        let most = (self.max_window as u16 + MAX_NEED).min(MAX_CREDIT - MAX_NEED);
        if update.requests == 0 || rx.outstanding > most {
            return;
        }
        match advance(update.wanted, rx.granted, MAX_NEED) {
            // The grant has crossed the request, or was lost.
            0 => send_update(iface, link, false),
            need => {
                rx.need = need;
                if !std::mem::replace(&mut rx.is_waiting, true) {
                    self.waiting.push_back(id);
                    self.demand += self.doubled(rx).max(need.into());
                }
            }
        }
    }

    /// Serves the requests that wait, and recalls what they lack.
    #[inline]
    pub(crate) fn catch_up<X>(&mut self, iface: &mut Iface<V>, links: &mut Links<V, X>) {
        self.srq.repost(iface);
        if !self.waiting.is_empty() {
            self.serve(iface, links, self.budget);
        }
    }

    #[inline(never)]
    fn serve<X>(&mut self, iface: &mut Iface<V>, links: &mut Links<V, X>, limit: usize) {
        let supply = self.srq.provide(iface, self.reserved + self.demand, self.budget);
        let mut missing = (self.reserved + std::mem::take(&mut self.demand)).saturating_sub(supply);
        while missing > 0
            && let Some(id) = self.holders.pop_front()
        {
            if let Some(link) = links.alive(id) {
                link.state.rx.is_holder = false;
                missing = missing.saturating_sub(recall(iface, link));
            }
        }
        while let Some(&id) = self.waiting.front() {
            if let Some(link) = links.alive(id) {
                let window = self.doubled(&link.state.rx);
                if link.state.rx.need > 0 && !self.grant(iface, link, window, limit) {
                    break;
                }
                link.state.rx.is_waiting = false;
                // While others still wait, the grant comes with its own recall.
                if self.waiting.len() > 1 && self.free() == 0 || missing > 0 {
                    recall(iface, link);
                } else {
                    send_update(iface, link, false);
                }
            }
            self.waiting.pop_front();
            self.stall = None;
        }
        if !self.waiting.is_empty() {
            self.stall.get_or_insert_with(|| Backoff::start(iface));
        }
    }

    /// No packet can come any more for so many credits of ended links.
    pub(crate) fn release(&mut self, credits: usize) {
        self.reserved -= credits;
    }

    pub(crate) fn tick<X>(&mut self, iface: &mut Iface<V>, links: &mut Links<V, X>) {
        self.srq.tick(iface);
        if self.stall.is_some_and(|stall| stall.due() <= iface.now()) {
            self.serve(iface, links, 2 * self.budget);
        }
        if let Some(stall) = self.stall.as_mut().filter(|stall| stall.due() <= iface.now()) {
            // The SRQ cannot grow, and recalls or their answers may have been lost.
            stall.again(iface);
            for link in links.iter_mut().filter(|link| link.is_alive()) {
                recall(iface, link);
            }
        }
        // With enough credit for all, nothing else takes ended links out of the list.
        if self.holders.len() > 2 * links.span() {
            self.holders.retain(|&id| links.alive(id).is_some());
        }
    }

    pub(crate) fn deadline(&self) -> Time {
        self.stall.map_or(Time::NEVER, Backoff::due).min(self.srq.deadline())
    }
}

/// Asks the peer for the credit that it does not use. Returns how much that may be.
fn recall<V: Verbs, X>(iface: &mut Iface<V>, link: &mut Link<V, X>) -> usize {
    link.state.rx.window = 0;
    if link.state.rx.outstanding > 0 {
        send_update(iface, link, true);
    }
    link.state.rx.outstanding.into()
}
