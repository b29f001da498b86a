//! The cap on an endpoint's RTSs of tagged messages, each of which the receiver has to remember.
//!
//! The sender counts those that have no answer yet, and waits at its cap. The cap starts low and the
//! receiver raises it on request, so an endpoint that announces little needs no message for this.

use uct_api::{EndpointId, Error};

use super::{AT_CAP, CAP, Tally};
use crate::{Control, Endpoints};

/// The highest cap that a sender may start with.
const FIRST: u32 = 1 << 10;
/// The most by which one request raises it.
const STEP: u32 = 1 << 16;

fn narrow(count: impl TryInto<u32>) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// An endpoint's RTSs, both ways.
#[derive(Debug)]
pub(crate) struct RtsAccount {
    /// Ours that have no answer, our cap, and whether we have asked for a higher one.
    open: u32,
    cap: u32,
    has_asked: bool,
    /// The peer's that we hold, its cap, and the cap to give it once there is room, or 0.
    pub(super) held: u32,
    granted: u32,
    wanted: u32,
    pub(super) sent: Tally,
    pub(super) arrived: Tally,
}

impl RtsAccount {
    pub(super) fn is_at_cap(&self) -> bool {
        self.open >= self.cap
    }
}

impl Endpoints {
    fn rts(&mut self, ep: EndpointId) -> Option<&mut RtsAccount> {
        // Peers mostly share their settings, so our cap starts no higher than we would allow them.
        let cap = narrow(self.max_rts).clamp(1, FIRST);
        let (sent, arrived) = Default::default();
        Some(self.get(ep)?.rts.get_or_insert_with(|| {
            let has_asked = false;
            Box::new(RtsAccount {
                open: 0,
                cap,
                has_asked,
                held: 0,
                granted: FIRST,
                wanted: 0,
                sent,
                arrived,
            })
        }))
    }

    /// Whether the endpoint may announce one more tagged message. If not, it is scheduled once it may.
    pub fn may_announce(&mut self, ep: EndpointId) -> bool {
        let Some(account) = self.rts(ep).filter(|account| account.is_at_cap()) else { return true };
        if !std::mem::replace(&mut account.has_asked, true) {
            let request = Control::new(AT_CAP, account.cap.into());
            self.reply(ep, request);
        }
        false
    }

    /// Counts an RTS for `len` bytes that the transport has accepted. That of a tagged message counts
    /// against the cap until [`rts_answered`](Self::rts_answered).
    pub fn rts_sent(&mut self, ep: EndpointId, len: usize, is_tagged: bool) {
        if let Some(account) = self.rts(ep) {
            account.sent = account.sent.plus(Tally { messages: 1, bytes: len as u64 });
            account.open += u32::from(is_tagged);
        }
    }

    /// The peer no longer holds the RTS of a tagged message.
    pub fn rts_answered(&mut self, ep: EndpointId) {
        if let Some(account) = self.rts(ep) {
            account.open -= 1;
            self.nudge(ep);
        }
    }

    pub(super) fn on_cap(&mut self, ep: EndpointId, cap: u64) {
        if let Some(account) = self.rts(ep) {
            account.cap = account.cap.max(narrow(cap));
            account.has_asked = false;
            self.schedule(ep);
        }
    }

    /// Counts an RTS for `len` bytes from the peer.
    pub fn rts_arrived(&mut self, ep: EndpointId, len: usize) {
        if let Some(account) = self.rts(ep) {
            account.arrived = account.arrived.plus(Tally { messages: 1, bytes: len as u64 });
        }
    }

    /// Counts the RTS of a tagged message that no receive wanted yet. It keeps the endpoint's error around.
    ///
    /// # Errors
    /// If the peer has more of them than it may.
    pub fn hold_rts(&mut self, ep: EndpointId) -> Result<(), Error> {
        let account = self.rts(ep).filter(|account| account.held < account.granted);
        account.ok_or(Error::protocol("the peer announced more than its cap"))?.held += 1;
        self.budget.rts += 1;
        Ok(())
    }

    /// Undoes [`hold_rts`](Self::hold_rts).
    pub fn release_rts(&mut self, ep: EndpointId) {
        let Some(account) = self.rts(ep) else { return };
        account.held -= 1;
        let was_full = !self.budget.has_room_for_rts();
        self.budget.rts -= 1;
        if was_full && self.budget.has_room_for_rts() {
            self.recheck();
        }
        self.free_if_unused(ep);
    }

    /// At our limit the sender gets no answer, and waits for a match.
    pub(super) fn on_at_cap(&mut self, ep: EndpointId, cap: u64) {
        let most = narrow(self.max_rts);
        if let Some(account) = self.rts(ep) {
            let cap = narrow(cap).min(account.granted);
            let raised = cap.saturating_add(cap.min(STEP)).min(most);
            account.wanted = if raised > cap { raised } else { 0 };
            self.raise_cap(ep);
        }
    }

    pub(super) fn raise_cap(&mut self, ep: EndpointId) {
        let has_room = self.budget.has_room_for_rts();
        let account = self.live(ep).and_then(|endpoint| endpoint.rts.as_mut());
        match account.filter(|account| account.wanted > 0) {
            Some(account) if has_room => {
                account.granted = account.granted.max(account.wanted);
                let grant = Control::new(CAP, std::mem::take(&mut account.wanted).into());
                self.reply(ep, grant);
            }
            Some(_) => self.hold_back(ep),
            None => {}
        }
    }
}
