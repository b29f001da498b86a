//! Counting an endpoint's messages against its credit.

use uct_api::Header;

use super::account::Account;
use crate::{Admission, Endpoint, ProtocolId, Tally, Transports};

/// What we send. The protocol must be one that [has an account](ProtocolId::new).
impl Endpoint {
    /// What our credit allows now.
    #[inline(always)]
    pub fn admission(&mut self, protocol: ProtocolId) -> Admission {
        self.accounts.of(protocol).credit.admission()
    }

    /// Like [`send_now`](Self::send_now), if our credit allows. `extra` bytes are not the message's.
    #[inline(always)]
    pub fn spend_now(
        &mut self,
        interfaces: &mut Transports,
        header: Header,
        (front, back): (&[u8], &[u8]),
        extra: usize,
    ) -> bool {
        let (protocol, len) = (ProtocolId::of(header.kind), front.len() + back.len() - extra);
        let account =
            self.accounts.existing(protocol).filter(|it| it.credit.admission() == Admission::Eager);
        // First, so that nothing is left to do once the message has gone.
        if account.map(|it| it.credit.meter.count_eager(len)).is_none() {
            return false;
        }
        self.send_now(interfaces, header, front, back) || {
            uct_api::rare();
            self.accounts.of(protocol).credit.meter.uncount_eager(len);
            false
        }
    }

    /// Counts a message of `len` bytes that the transport has accepted.
    #[inline(always)]
    pub fn spend(&mut self, protocol: ProtocolId, len: usize) {
        self.accounts.of(protocol).credit.meter.count_eager(len);
    }

    /// Pays for `len` bytes that the peer has to hold along with an RTS.
    pub fn spend_on_header(&mut self, protocol: ProtocolId, len: usize) {
        self.accounts.of(protocol).credit.meter.charge(len);
    }

    /// Whether it has sent or queued anything for its own operations.
    pub fn is_used(&self) -> bool {
        self.operations > 0 || self.queued() > 0 || self.tallies(|_| true).0.messages > 0
    }

    /// Whether the peer has said that it has no room for some protocol, or we may announce no more.
    pub fn is_throttled(&self) -> bool {
        self.rts.as_ref().is_some_and(|account| account.is_at_cap())
            || self.accounts.iter().any(|(_, it)| it.credit.admission() == Admission::Throttled)
    }
}

/// What arrives.
impl Endpoint {
    /// Counts a message from the peer. After `true`, call [`review`](crate::Endpoints::review) once the
    /// message is received or held.
    #[inline(always)]
    #[must_use]
    pub fn arrived(&mut self, protocol: ProtocolId, len: usize) -> bool {
        self.accounts.of(protocol).allowance.arrived(len)
    }

    /// Like [`arrived`](Self::arrived), for what the peer has [spent on a header](Self::spend_on_header).
    #[must_use]
    pub fn header_arrived(&mut self, protocol: ProtocolId, len: usize) -> bool {
        let allowance = &mut self.accounts.of(protocol).allowance;
        allowance.meter.charge(len);
        allowance.is_low()
    }

    /// Whether the peer was told that there is no room for some protocol.
    pub fn is_throttling(&self) -> bool {
        self.accounts.iter().any(|(_, account)| account.allowance.is_throttled())
    }

    pub(crate) fn holds_nothing(&self) -> bool {
        self.accounts.held() == 0 && self.rts.as_ref().is_none_or(|account| account.held == 0)
    }

    /// What it has sent and what has arrived: all RTSs, each with its full length, and the eager messages of
    /// the protocols that are `wanted`.
    pub fn tallies(&self, wanted: impl Fn(ProtocolId) -> bool) -> (Tally, Tally) {
        let (sent, arrived) = self.rts.as_ref().map(|it| (it.sent, it.arrived)).unwrap_or_default();
        let sum = |first, of: fn(&Account) -> Tally| {
            let accounts = self.accounts.iter().filter(|&(protocol, _)| wanted(protocol));
            accounts.map(|(_, account)| of(account)).fold(first, Tally::plus)
        };
        (sum(sent, |it| it.credit.meter.tally()), sum(arrived, |it| it.allowance.meter.tally()))
    }
}
