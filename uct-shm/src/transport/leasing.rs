//! Keeping the rings' pins in step with the sink's leases.

use uct_api::LinkId;

use super::receiving::Polling;
use super::{Iface, Link};
use crate::leases::Term;
use crate::ring::Consumer;
use crate::segment::Half;

impl Iface {
    /// Ends the pins if no lease is out, and says whether none is.
    #[inline]
    pub(super) fn settle_leases(&mut self) -> bool {
        let is_settled = !self.leases.is_owed();
        if is_settled && self.leases.term != Term::Settled {
            self.enter_term(Term::Settled, Consumer::unpin);
        }
        is_settled
    }

    /// Tells the producers not to wait for the leases that are out.
    pub(super) fn let_leases_last(&mut self) {
        if !self.settle_leases() && self.leases.term != Term::Lasting {
            self.enter_term(Term::Lasting, Consumer::make_pin_lasting);
        }
    }

    /// A lease lasts once it has seen two ticks. One may come in a handler that only sends its answer.
    pub(super) fn age_leases(&mut self) {
        if self.settle_leases() {
            self.choose_leased_rings();
        } else if self.leases.term == Term::Fresh {
            self.leases.term = Term::Aged;
        } else {
            self.let_leases_last();
        }
    }

    #[inline(always)]
    fn enter_term(&mut self, term: Term, change: impl Fn(&mut Consumer<Half>)) {
        self.leases.term = term;
        for &link in self.leases.links() {
            let Some(state) = self.links.get_mut(link) else { continue };
            change(&mut state.inbound);
            if state.inbound.should_release() {
                state.release();
            }
        }
    }

    /// Adds the hot rings that have grown, and drops those that have shrunk or are gone.
    pub(super) fn choose_leased_rings(&mut self) {
        let (links, old) = (&self.links, self.leases.links());
        let stays = |link: &LinkId| links.get(*link).is_some_and(|it| it.inbound.has_grown());
        let is_hot = |state: &Link| matches!(state.polling, Polling::Hot(_));
        let joins = |link: &LinkId| {
            !old.contains(link) && stays(link) && links.get(*link).is_some_and(is_hot)
        };
        let new = if self.leases.has_room() { &self.polled[..] } else { &[] };
        let changes = self.leases.is_stale() || !old.iter().all(stays) || new.iter().any(joins);
        if !changes || self.leases.is_owed() {
            return;
        }
        let (old, new) = (old.iter().copied().filter(stays), new.iter().copied().filter(joins));
        let chosen: Vec<_> = old.chain(new).collect();
        self.settle_leases();
        // Without the address space, a ring's messages are copied.
        self.leases.set_rings(chosen.into_iter().filter_map(|link| {
            Some((link, self.links.get_mut(link)?.inbound.memory.share().ok()?))
        }));
    }
}
