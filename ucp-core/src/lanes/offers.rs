//! Holding announcements, and the [cap](crate::quota) on them.

use uct_api::{Error, LinkId};

use super::Lanes;
use crate::{Control, Kind};

/// The sender's side.
impl Lanes {
    /// Whether the lane may announce one more tagged message. If not, it is scheduled once it may.
    pub fn may_offer(&mut self, link: LinkId) -> bool {
        let Some(lane) = self.live(link) else { return false };
        let reached = lane.cap.is_reached();
        if reached && let Some(limit) = lane.cap.ask() {
            self.reply(link, Control::new(Kind::AtCap, limit.into()));
        }
        !reached
    }

    /// The peer no longer holds an announcement that [`Lane::count_offer`](crate::Lane::count_offer) counted.
    pub fn offer_answered(&mut self, link: LinkId) {
        if let Some(lane) = self.get(link) {
            lane.cap.open -= 1;
            self.nudge(link);
        }
    }

    /// Handles [`Kind::Cap`].
    pub fn on_cap(&mut self, link: LinkId, limit: u64) {
        if let Some(lane) = self.live(link) {
            lane.cap.raise(limit);
            self.schedule(link);
        }
    }
}

/// The receiver's side.
impl Lanes {
    /// Handles [`Kind::AtCap`].
    pub fn on_at_cap(&mut self, link: LinkId, limit: u64) {
        let most = self.max_offers;
        if let Some(lane) = self.live(link) {
            lane.quota.request(limit, most);
            self.raise_cap(link);
        }
    }

    pub(super) fn raise_cap(&mut self, link: LinkId) {
        let has_room = self.budget.has_room_for_offers();
        let Some(lane) = self.live(link).filter(|lane| lane.quota.is_wanted()) else { return };
        if has_room {
            let limit = lane.quota.grant();
            self.reply(link, Control::new(Kind::Cap, limit.into()));
        } else {
            self.hold_back(link);
        }
    }

    /// Counts the announcement of a tagged message that no receive wanted yet.
    pub fn hold_offer(&mut self, link: LinkId) -> Result<(), Error> {
        let lane = self.get(link).filter(|lane| !lane.quota.is_spent());
        lane.ok_or(Error::protocol("the peer announced more than its cap"))?.quota.held += 1;
        self.budget.offers += 1;
        Ok(())
    }

    /// Undoes [`hold_offer`](Self::hold_offer).
    pub fn release_offer(&mut self, link: LinkId) {
        let Some(lane) = self.get(link) else { return };
        lane.quota.held -= 1;
        let was_full = !self.budget.has_room_for_offers();
        self.budget.offers -= 1;
        if was_full && self.budget.has_room_for_offers() {
            self.wake_held_back();
        }
        self.free_if_unused(link);
    }
}
