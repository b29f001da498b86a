//! Flow control: one credit mechanism that bounds what a worker holds for its program.
//!
//! A receiver never stops reading, since the message that it wants may lie behind those that it does
//! not. Instead each sender spends *credit*, and the receiver tops it up as messages arrive. Once the
//! [`Budget`] is spent, the receiver *throttles* the senders whose messages it holds. Active messages and
//! stream writes then wait. Tagged sends go by RTS and keep their bytes, so that a later one can
//! still be matched.
//!
//! Telling a sender to pause would be simpler, but a sender that never polls would never hear it. One
//! account for the whole endpoint would be simpler too, but an unread stream would then stop its
//! active messages.

mod account;
mod budget;
mod quota;
mod tally;
mod traffic;

use uct_api::{EndpointId, Error, ErrorKind, Flow, Header, Payload};

pub(crate) use self::account::Accounts;
use self::account::{ACCOUNTS, Verdict};
pub use self::account::{Admission, MAX_EAGER};
pub(crate) use self::budget::Budget;
pub use self::budget::Urgency;
pub(crate) use self::quota::RtsAccount;
use self::tally::cost;
pub use self::tally::{MESSAGE_COST, Tally};
use crate::endpoints::Event;
use crate::{Control, Endpoints, ProtocolId};

/// Word: how many more bytes may be sent. Payload: the number of the protocol.
const GRANT: u8 = ProtocolId::CREDIT.kind(0);
/// Word: the number of a protocol. No credit will come for now.
const THROTTLE: u8 = ProtocolId::CREDIT.kind(1);
/// Word: the sender's cap on RTSs. It has reached that, and asks for more.
const AT_CAP: u8 = ProtocolId::CREDIT.kind(2);
/// Word: the new cap.
const CAP: u8 = ProtocolId::CREDIT.kind(3);

impl Endpoints {
    pub(crate) fn on_credit_message(
        &mut self,
        ep: EndpointId,
        Header { kind, word }: Header,
        mut payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let endpoint = &mut self.all[ep.index()];
        let protocol = |number: Option<u64>| match number {
            Some(number) if number < ACCOUNTS.into() => Ok(ProtocolId(number as u8)),
            _ => Err(Error::protocol("credit is for no known protocol")),
        };
        match kind {
            GRANT => {
                endpoint.accounts.of(protocol(payload.take_word())?).credit.grant(word);
                self.post(Event::Room(ep));
            }
            THROTTLE => endpoint.accounts.of(protocol(Some(word))?).credit.throttle(),
            AT_CAP => self.on_at_cap(ep, word),
            CAP => self.on_cap(ep, word),
            _ => return Err(ProtocolId::UNKNOWN_KIND),
        }
        self.nudge(ep);
        Ok(Flow::Continue)
    }

    /// The bytes that count against the budget now.
    pub fn held_bytes(&self) -> usize {
        self.budget.held as usize
    }

    /// The size of the budget now.
    pub fn budget(&self) -> usize {
        self.budget.size()
    }

    /// Whether a new peer may connect. Each brings an allowance of its own, so without this check, peers
    /// that come, send and go could fill any amount of memory.
    ///
    /// # Errors
    /// If the worker holds too much already.
    pub fn admit_peer(&self) -> Result<(), Error> {
        let cause = "too many messages of departed peers have not been received";
        self.budget.has_room_for_peers().then_some(()).ok_or(Error::new(ErrorKind::Limit, cause))
    }

    /// Tops up or throttles a sender whose credit is low.
    #[cold]
    pub fn review(&mut self, ep: EndpointId, protocol: ProtocolId) {
        if self.live(ep).is_none() {
            return;
        }
        match self.all[ep.index()].accounts.of(protocol).allowance.review(&mut self.budget) {
            Ok(Verdict::Grant(bytes)) => {
                self.reply(ep, Control::new(GRANT, bytes).and(protocol.0.into()));
            }
            Ok(verdict) => {
                if verdict == Verdict::Throttle {
                    self.reply(ep, Control::new(THROTTLE, protocol.0.into()));
                }
                self.budget.await_recovery();
                self.hold_back(ep);
            }
            Err(error) => self.fail(ep, error),
        }
    }

    /// Counts `len` bytes that the program has not taken yet.
    #[inline(always)]
    pub fn hold(&mut self, ep: EndpointId, protocol: ProtocolId, len: usize) {
        let Some(endpoint) = self.all.get_mut(ep.index()).filter(|it| it.id == ep) else { return };
        endpoint.accounts.of(protocol).allowance.hold(&mut self.budget, len);
        if endpoint.has_ended {
            self.budget.left_behind += cost(len);
        }
    }

    /// Whether holding `len` more bytes would get no sender throttled.
    pub fn has_room_for(&self, len: usize) -> bool {
        self.budget.has_room_for(len)
    }

    /// Whether a message of `len` bytes that is still with its sender may be fetched and held. If not,
    /// [`on_room`](crate::Protocol::on_room) tells when it may.
    pub fn may_fetch(
        &mut self,
        ep: EndpointId,
        protocol: ProtocolId,
        len: usize,
        urgency: Urgency,
    ) -> bool {
        let Some(endpoint) = self.live(ep) else { return false };
        // What credit would have allowed.
        let is_modest = len <= MAX_EAGER && endpoint.accounts.of(protocol).allowance.holds_little();
        let allowed = is_modest || self.budget.admits(len, urgency);
        if !allowed {
            self.hold_back(ep);
        }
        allowed
    }

    /// Undoes [`hold`](Self::hold), and lets senders go on if that made room.
    #[inline(always)]
    pub fn release(&mut self, ep: EndpointId, protocol: ProtocolId, len: usize) {
        let Some(endpoint) = self.all.get_mut(ep.index()).filter(|it| it.id == ep) else { return };
        endpoint.accounts.of(protocol).allowance.release(&mut self.budget, len);
        if endpoint.has_ended | endpoint.is_held_back | self.budget.is_alarm_due() {
            self.use_room(ep, protocol, len);
        }
    }

    #[cold]
    fn use_room(&mut self, ep: EndpointId, protocol: ProtocolId, released: usize) {
        let endpoint = &mut self.all[ep.index()];
        let allowance = &endpoint.accounts.of(protocol).allowance;
        if allowance.has_just_come_to_hold_little(released) && endpoint.is_held_back {
            self.post(Event::Room(ep));
        }
        if self.live(ep).is_none() {
            self.budget.left_behind -= cost(released);
            self.free_if_unused(ep);
        }
        if self.budget.is_alarm_due() {
            self.budget.reset_alarm();
            self.recheck();
        }
    }

    fn hold_back(&mut self, ep: EndpointId) {
        if self.live(ep).is_some_and(|it| !std::mem::replace(&mut it.is_held_back, true)) {
            self.held_back.push(ep);
        }
    }

    /// Gives the endpoint's peer what it waits for, if there is room.
    pub(crate) fn resume(&mut self, ep: EndpointId) {
        for protocol in (0..ACCOUNTS).map(ProtocolId) {
            let endpoint = self.live(ep).filter(|endpoint| endpoint.is_throttling());
            if endpoint.is_some_and(|it| it.accounts.of(protocol).allowance.is_throttled()) {
                self.review(ep, protocol);
            }
        }
        self.raise_cap(ep);
    }

    /// Whether a sender may be waiting for room. [`recheck`](Self::recheck) makes sure.
    #[inline]
    pub fn holds_senders_back(&self) -> bool {
        !self.held_back.is_empty()
    }

    /// Has each sender that is held back served with the room that there is, however little. Those that
    /// still have to wait are held back again.
    pub fn recheck(&mut self) {
        for ep in self.held_back.drain(..) {
            if let Some(endpoint) = self.all.get_mut(ep.index()).filter(|it| it.id == ep) {
                endpoint.is_held_back = false;
                self.events.push_back(Event::Room(ep));
                self.has_work = true;
            }
        }
    }

    /// Doubles the budget, up to `ceiling` bytes, and says whether it has grown.
    pub fn grow_budget(&mut self, ceiling: usize) -> bool {
        let grown = self.budget.grow(ceiling);
        self.recheck();
        grown
    }
}
