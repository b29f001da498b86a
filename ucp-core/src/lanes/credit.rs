//! Flow control: what lanes hold for their peers, and what they grant them.

use uct_api::{Error, ErrorKind, LinkId, Payload, WorkerId};

use super::Lanes;
use crate::flow::Verdict;
use crate::tally::cost;
use crate::{Bulk, Class, Control, Kind, MAX_EAGER, Urgency};

/// The sender's side.
impl Lanes {
    /// Handles [`Kind::Credit`], and returns the class that may go on.
    pub fn on_credit(
        &mut self,
        link: LinkId,
        bytes: u64,
        mut payload: Payload<'_>,
    ) -> Result<Class, Error> {
        let class = class_of(payload.take_word())?;
        if let Some(lane) = self.live(link) {
            lane.accounts.of(class).credit.grant(bytes);
            self.schedule(link);
        }
        Ok(class)
    }

    /// Handles [`Kind::Throttle`].
    pub fn on_throttle(&mut self, link: LinkId, class: u64) -> Result<(), Error> {
        let class = class_of(Some(class))?;
        if let Some(lane) = self.live(link) {
            lane.accounts.of(class).credit.throttle();
            self.schedule(link);
        }
        Ok(())
    }
}

fn class_of(word: Option<u64>) -> Result<Class, Error> {
    word.and_then(Class::from_wire).ok_or(Error::protocol("credit is for no known class"))
}

/// The receiver's side.
impl Lanes {
    /// The bytes that count against the budget now.
    pub fn held_bytes(&self) -> usize {
        self.budget.held as usize
    }

    /// The size of the budget now.
    pub fn budget(&self) -> usize {
        self.budget.size()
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

    /// Tops up or throttles a sender whose credit is low.
    #[cold]
    pub fn review(&mut self, link: LinkId, class: Class) {
        if self.live(link).is_none() {
            return;
        }
        let verdict = self.lanes[link.index()].accounts.of(class).window.review(&mut self.budget);
        match verdict {
            Ok(Verdict::Grant(bytes)) => {
                self.reply(link, Control::new(Kind::Credit, bytes).and(class as u64));
            }
            Ok(verdict) => {
                if verdict == Verdict::Throttle {
                    self.reply(link, Control::new(Kind::Throttle, class as u64));
                }
                self.budget.await_recovery();
                self.hold_back(link);
            }
            Err(error) => self.fail(link, error),
        }
    }

    /// Counts `len` bytes that the program has not taken yet. The lane must not have ended.
    #[inline(always)]
    pub fn hold(&mut self, link: LinkId, class: Class, len: usize) {
        if self.live(link).is_some() {
            self.lanes[link.index()].accounts.of(class).window.hold(&mut self.budget, len);
        }
    }

    /// Counts a message as arrived and [held](Self::hold), and gives its sender. It does nothing if the
    /// lane has ended, or a review would be due.
    #[inline(always)]
    pub fn hold_within_credit(
        &mut self,
        link: LinkId,
        class: Class,
        len: usize,
    ) -> Option<WorkerId> {
        let lane = self.lanes.get_mut(link.index())?;
        if lane.id != link || lane.error.is_some() {
            return None;
        }
        let window = &mut lane.accounts.of(class).window;
        window.arrived_within_credit(len).then(|| {
            window.hold(&mut self.budget, len);
            lane.peer
        })
    }

    /// Whether holding `len` more bytes would get no sender throttled.
    pub fn has_room_for(&self, len: usize) -> bool {
        self.budget.has_room_for(len)
    }

    /// Whether a message of `len` bytes that is still with its sender may be fetched and held. If not, the
    /// lane gets a [`Bulk::Resume`] once it may.
    pub fn may_fetch(&mut self, link: LinkId, class: Class, len: usize, urgency: Urgency) -> bool {
        let Some(lane) = self.live(link) else { return false };
        // What credit would have allowed.
        let is_modest = len <= MAX_EAGER && lane.accounts.of(class).window.holds_little();
        let allowed = is_modest || self.budget.admits(len, urgency);
        if !allowed {
            self.hold_back(link);
        }
        allowed
    }

    /// Undoes [`hold`](Self::hold), and lets senders go on if that made room.
    #[inline(always)]
    pub fn release(&mut self, link: LinkId, class: Class, len: usize) {
        let Some(lane) = self.lanes.get_mut(link.index()).filter(|lane| lane.id == link) else {
            return;
        };
        lane.accounts.of(class).window.release(&mut self.budget, len);
        if lane.error.is_some() | lane.held_back | self.budget.is_alarm_due() {
            self.use_room(link, class, len);
        }
    }

    #[cold]
    fn use_room(&mut self, link: LinkId, class: Class, released: usize) {
        let lane = &mut self.lanes[link.index()];
        let window = &lane.accounts.of(class).window;
        if window.has_just_come_to_hold_little(released) && lane.held_back {
            self.errand(link, Bulk::Resume);
        }
        if self.live(link).is_none() {
            self.budget.left_behind -= cost(released);
            self.free_if_unused(link);
        }
        if self.budget.is_alarm_due() {
            self.budget.reset_alarm();
            self.wake_held_back();
        }
    }

    pub(super) fn hold_back(&mut self, link: LinkId) {
        if self.live(link).is_some_and(|lane| !std::mem::replace(&mut lane.held_back, true)) {
            self.held_back.push(link);
        }
    }

    /// Each lane that still has to wait says so again.
    pub(super) fn wake_held_back(&mut self) {
        for link in self.held_back.drain(..) {
            if let Some(lane) = self.lanes.get_mut(link.index()).filter(|lane| lane.id == link) {
                lane.held_back = false;
                self.errands.push((link, Bulk::Resume));
            }
        }
    }

    /// The last step of [`Bulk::Resume`]: gives the lane's sender what it waits for, if there is room.
    pub fn resume(&mut self, link: LinkId) {
        for class in Class::ALL {
            if self.live(link).is_some_and(|lane| lane.is_throttling(class)) {
                self.review(link, class);
            }
        }
        self.raise_cap(link);
    }

    /// Whether a sender may be waiting for room. [`recheck`](Self::recheck) makes sure.
    #[inline]
    pub fn holds_senders_back(&self) -> bool {
        !self.held_back.is_empty()
    }

    /// Has each sender that is held back served with the room that there is, however little.
    pub fn recheck(&mut self) {
        self.wake_held_back();
    }

    /// Doubles the budget, up to `ceiling` bytes, and says whether it has grown.
    pub fn grow_budget(&mut self, ceiling: usize) -> bool {
        let grown = self.budget.grow(ceiling);
        self.wake_held_back();
        grown
    }
}
