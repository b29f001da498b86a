//! Flow control: what lanes hold for their peers, and what they grant them.

use uct_api::{Error, ErrorKind, LinkId, WorkerId};

use super::Lanes;

impl Lanes {
    /// The bytes of unexpected messages that count against the budget now.
    pub fn held_bytes(&self) -> usize {
        self.budget.held()
    }

    /// Whether a new peer may connect. Each brings a window of its own, so without this check, peers
    /// that come, send and go could fill any amount of memory.
    pub fn admit_peer(&self) -> Result<(), Error> {
        let cause = "too many messages of departed peers have not been received";
        if self.budget.has_room_for_peers() {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Limit, cause))
        }
    }

    /// Takes up to `bytes` of what the budget has for windows to grow by, and says how many.
    pub fn borrow_window(&mut self, bytes: u64) -> u64 {
        self.budget.lend(bytes)
    }

    /// Undoes [`borrow_window`](Self::borrow_window).
    pub fn return_window(&mut self, bytes: u64) {
        self.budget.take_back(bytes);
    }

    /// The peer granted credit.
    pub fn granted(&mut self, link: LinkId, bytes: u64) {
        if let Some(lane) = self.live(link) {
            lane.credit.grant(bytes);
            self.schedule(link);
        }
    }

    /// The peer grants no credit for now.
    pub fn throttled(&mut self, link: LinkId) {
        if let Some(lane) = self.live(link) {
            lane.credit.throttle();
            self.schedule(link);
        }
    }

    /// Tops up or throttles a sender whose credit is low.
    #[cold]
    pub fn review(&mut self, link: LinkId) {
        if self.live(link).is_none() {
            return;
        }
        let window = &mut self.lanes[link.index()].window;
        match window.review(&mut self.budget) {
            Ok(Some(answer)) => {
                if window.is_throttled() && !self.throttled.contains(&link) {
                    self.throttled.push(link);
                }
                self.reply(link, answer);
            }
            Ok(None) => {}
            Err(error) => self.fail(link, error),
        }
    }

    /// Counts an eager message that no receive wanted yet.
    #[inline]
    pub fn hold(&mut self, link: LinkId, len: usize) {
        if self.get(link).is_some() {
            self.lanes[link.index()].window.hold(&mut self.budget, len);
        }
    }

    /// Counts an eager message as arrived and [held](Self::hold), and gives its sender. It does nothing if the
    /// lane has ended, or a review would be due.
    #[inline(always)]
    pub fn hold_within_credit(&mut self, link: LinkId, len: usize) -> Option<WorkerId> {
        let lane = self.lanes.get_mut(link.index())?;
        let usual = lane.id == link && lane.error.is_none() && lane.arrived_within_credit(len);
        usual.then(|| {
            lane.window.hold(&mut self.budget, len);
            lane.peer
        })
    }

    /// Undoes [`hold`](Self::hold), and lets throttled senders go on if that made room.
    #[inline]
    pub fn release(&mut self, link: LinkId, len: usize) {
        let Some(lane) = self.lanes.get_mut(link.index()).filter(|lane| lane.id == link) else {
            return;
        };
        lane.window.release(&mut self.budget, len);
        if lane.pins == 0 || lane.window.is_throttled() || !self.throttled.is_empty() {
            self.use_room(link);
        }
    }

    #[cold]
    fn use_room(&mut self, link: LinkId) {
        if self.lanes[link.index()].window.holds_nothing() {
            self.resume(link);
            self.free_if_unused(link);
        }
        if !self.throttled.is_empty() && self.budget.has_recovered() {
            std::mem::take(&mut self.throttled).into_iter().for_each(|link| self.resume(link));
        }
    }

    fn resume(&mut self, link: LinkId) {
        if self.get(link).is_some_and(|lane| lane.window.is_throttled()) {
            self.review(link);
        }
    }

    /// Counts an offer that no receive wanted yet, if the peer is within its limit. One with `extra`
    /// bytes counts once more for each 128 of them.
    pub fn hold_offer(&mut self, link: LinkId, extra: usize) -> Result<(), Error> {
        let limit = self.max_offers;
        let lane = self.get(link).filter(|lane| lane.offers < limit);
        let cause = "the peer has too many sends that no receive has matched";
        lane.ok_or(Error::new(ErrorKind::Limit, cause))?.offers += 1 + extra / 128;
        Ok(())
    }

    /// Undoes [`hold_offer`](Self::hold_offer).
    pub fn release_offer(&mut self, link: LinkId, extra: usize) {
        if let Some(lane) = self.get(link) {
            lane.offers -= 1 + extra / 128;
            self.free_if_unused(link);
        }
    }
}
