//! The sender's side of flow control: spending, requesting and returning credit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use uct_api::{Busy, LinkId};

use super::{MAX_CREDIT, Update, advance, send_update};
use crate::{Link, Links};
use uct_ib::ops::{Backoff, Iface, Time};
use uct_ib::verbs::Verbs;

/// How long a recall spares a new grant, so that the worker has a turn to use it.
const GRACE: Duration = Duration::from_micros(50);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Wait {
    #[default]
    None,
    /// Until so many credits are available.
    For(u16),
    /// The wait ended when `sent` had this value.
    Granted(u16),
    /// The link returns its credit when its timer fires.
    Recalled,
}

/// What a link may send.
#[derive(Debug, Default)]
pub(crate) struct TxCredit {
    available: u16,
    /// Packets sent, modulo 2¹⁶.
    pub(crate) sent: u16,
    pub(super) granted: u32,
    pub(super) returned: u32,
    wait: Wait,
    /// Tells the link's newest timer from those that it has replaced.
    timer: u16,
}

impl TxCredit {
    /// Takes the first window, or a later grant.
    pub(crate) fn add(&mut self, credits: u16) {
        self.granted = self.granted.wrapping_add(credits.into());
        self.available += credits;
    }

    /// Uses a credit that was [checked](Requester::check) for.
    #[inline]
    pub(crate) fn spend(&mut self) {
        self.available -= 1;
        self.sent = self.sent.wrapping_add(1);
    }

    pub(super) fn shortfall(&self) -> u16 {
        if let Wait::For(need) = self.wait { need.saturating_sub(self.available) } else { 0 }
    }
}

/// The timers of a worker's requests and deferred returns.
#[derive(Debug, Default)]
pub(crate) struct Requester(BinaryHeap<Reverse<(Backoff, LinkId, u16)>>);

impl Requester {
    /// Checks that the link has `need` credits. If not, it asks for them, and is writable when they come.
    #[inline(always)]
    pub(crate) fn check<V: Verbs, X>(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        need: u16,
    ) -> Result<(), Busy> {
        if link.state.tx.available >= need { Ok(()) } else { Err(self.request(iface, link, need)) }
    }

    #[cold]
    fn request<V: Verbs, X>(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        need: u16,
    ) -> Busy {
        if !matches!(link.state.tx.wait, Wait::For(requested) if requested >= need) {
            link.state.tx.wait = Wait::For(need);
            self.set_timer(link, Backoff::start(iface));
            send_update(iface, link, false);
        }
        Busy
    }

    fn set_timer<V: Verbs, X>(&mut self, link: &mut Link<V, X>, backoff: Backoff) {
        link.state.tx.timer = link.state.tx.timer.wrapping_add(1);
        self.0.push(Reverse((backoff, link.id(), link.state.tx.timer)));
    }

    /// Takes the grant and the recall of an update.
    pub(crate) fn on_update<V: Verbs, X>(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        update: &Update,
    ) {
        let (id, tx) = (link.id(), &mut link.state.tx);
        let credits = advance(update.granted, tx.granted, MAX_CREDIT - tx.available);
        tx.add(credits);
        if let (Wait::For(need), 1..) = (tx.wait, credits) {
            iface.writable(id);
            if tx.available >= need {
                tx.wait = Wait::Granted(tx.sent);
            }
        }
        if update.recalls == 0 || tx.wait == Wait::Recalled {
            return;
        }
        if tx.wait == Wait::Granted(tx.sent) {
            tx.wait = Wait::Recalled;
            self.set_timer(link, Backoff::after(iface, GRACE));
        } else {
            // Also with nothing to return: the answer to an earlier recall may have been lost.
            give_back(link);
            send_update(iface, link, false);
        }
    }

    pub(crate) fn tick<V: Verbs, X>(&mut self, iface: &mut Iface<V>, links: &mut Links<V, X>) {
        while self.deadline() <= iface.now()
            && let Some(Reverse((mut backoff, id, timer))) = self.0.pop()
        {
            let Some(link) = links.alive(id).filter(|link| link.state.tx.timer == timer) else {
                continue;
            };
            match link.state.tx.wait {
                Wait::For(_) => {
                    backoff.again(iface);
                    self.set_timer(link, backoff);
                    send_update(iface, link, false);
                }
                Wait::Recalled => {
                    link.state.tx.wait = Wait::None;
                    if give_back(link) > 0 {
                        send_update(iface, link, false);
                    }
                }
                Wait::None | Wait::Granted(_) => {}
            }
        }
    }

    pub(crate) fn deadline(&self) -> Time {
        self.0.peek().map_or(Time::NEVER, |Reverse((backoff, ..))| backoff.due())
    }
}

/// Gives up the link's credits, but for that of a bundle which it has accepted. Returns how many.
fn give_back<V: Verbs, X>(link: &mut Link<V, X>) -> u16 {
    let credits = link.state.tx.available.saturating_sub(link.holds_bundle().into());
    link.state.tx.available -= credits;
    link.state.tx.returned = link.state.tx.returned.wrapping_add(credits.into());
    credits
}
