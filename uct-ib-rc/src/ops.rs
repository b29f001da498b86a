//! The parts of a worker's RC transport, and the calls that reach them.

use std::marker::PhantomData;

use uct_api::BufferDesc;
use uct_api::{Attributes, Busy, Error, Refusal, Rkey, RndvGet, Sink, Slot, Token};
use uct_ib::Mishap;
use uct_ib::ops::{
    Frame, Iface, Needs, Peer, QpParams, Queue, ReceiveBuffers, RkeyEnd, Time, Transfer,
    TransportOps,
};
use uct_ib::verbs::{Completion, Operation, Port, Transition, Verbs};
use zerocopy::FromBytes;

use crate::access::{self, remote};
use crate::connection::{Flush, Path, State};
use crate::credit::{Granter, MAX_NEED, Requester, Update};
use crate::drain::DeferredDestroy;
use crate::ledger::ENTRIES;
use crate::packets::{self, MAX_PACKET};
use crate::posting::SendQueues;
use crate::rndv::{self, Gets, Rkeys};
use crate::{Link, Links};

/// Where a transport that runs this protocol on other QPs may differ.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// At least one in so many of a link's WRs is signalled.
    pub signal_every: u8,
    /// Whether a long message's rkey is checked again after it was read.
    pub rechecks_rkeys: bool,
}

/// One worker's RC protocol. Its links each have an `X` [to spare](State::extra).
#[derive(Debug)]
pub struct RcOps<V: Verbs, X = ()> {
    // First, so that QPs go before the memory that they use.
    pub(crate) deferred: DeferredDestroy<V>,
    pub(crate) granter: Granter<V>,
    requester: Requester,
    pub(crate) sends: SendQueues<V>,
    pub(crate) rkeys: Rkeys<V>,
    pub(crate) gets: Gets<V>,
    extra: PhantomData<X>,
}

impl<V: Verbs, X> RcOps<V, X> {
    /// Makes the SRQ, the buffers and the rkey tables.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    pub fn with(
        iface: &Iface<V>,
        receives: ReceiveBuffers,
        options: Options,
    ) -> Result<Self, Error> {
        Ok(Self {
            deferred: DeferredDestroy::new(),
            granter: Granter::new(iface, receives)?,
            requester: Requester::default(),
            sends: SendQueues::new(iface, options.signal_every)?,
            rkeys: Rkeys::new(iface.device())?,
            gets: Gets::new(options.rechecks_rkeys),
            extra: PhantomData,
        })
    }

    /// The SRQ, whose QPs must be dropped before this is.
    pub fn srq(&self) -> &V::Srq {
        &self.granter.srq.queue
    }

    /// Posts a WR that only completes, after all earlier ones and once the peer's device has answered.
    pub fn post_marker(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) {
        self.sends.post_marker(iface, link);
    }
}

// SAFETY: an access's memory is in WRs only while the last of them is in the ledger, and its token
// completes when that is taken out: after its completion, or after its QP was destroyed. Exposed memory
// is only readable, and only until its rkey ends: see `rndv`.
unsafe impl<V: Verbs, X: Default + Send + 'static> TransportOps<V> for RcOps<V, X> {
    type State = State<V, X>;

    const NAME: &'static str = "rc";
    const CODE: u8 = 1;
    const RELIABLE: bool = true;

    fn needs(_: &Port, receives: ReceiveBuffers) -> Needs {
        Needs {
            datagram: 0,
            datagram_receives: 256,
            completions: ENTRIES as u32 + 2 * receives.budget,
        }
    }

    fn new(iface: &mut Iface<V>, receives: ReceiveBuffers) -> Result<Self, Error> {
        // A late read finds the QP of an ended link dead, so an rkey needs no second check.
        Self::with(iface, receives, Options { signal_every: 16, rechecks_rkeys: false })
    }

    fn attributes(&self, iface: &Iface<V>) -> Attributes {
        let port = iface.verbs().port();
        let mut attributes = Attributes::new(MAX_PACKET, port.latency(), port.bandwidth);
        attributes.takes_qp = true;
        attributes.get_from = rndv::pays_from(iface.device());
        attributes.zcopy_from = attributes.get_from;
        attributes.rndv_get = RndvGet::Always;
        attributes
    }

    fn open(&mut self, iface: &mut Iface<V>) -> Result<Self::State, Error> {
        State::open(iface, self.srq(), X::default())
    }

    fn qp_params(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) -> QpParams {
        let qp = link.state.qp.as_ref().map(|qp| iface.verbs().qp_number(qp));
        let psn = if let Path::Connected(psn) = link.state.path { psn.0 } else { 0 };
        self.params(iface, link, qp.unwrap_or_default(), psn.into())
    }

    fn establish(
        &mut self,
        iface: &mut Iface<V>,
        state: &mut Self::State,
        peer: &Peer<V>,
        qp_params: &QpParams,
    ) -> Result<(), Error> {
        state.connect(iface, peer, qp_params)
    }

    #[inline(always)]
    fn send(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        frame: Frame,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.requester.check(iface, link, 1)?;
        self.sends.admit(iface, link, 1)?;
        link.state.tx.spend();
        packets::post(&mut self.sends, iface, link, frame, capacity, fill);
        Ok(())
    }

    #[inline]
    fn check_credit(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) -> Result<(), Busy> {
        self.requester.check(iface, link, 1)
    }

    fn on_credit(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>, body: &[u8]) {
        let Ok(update) = Update::read_from_bytes(body) else {
            return iface.note(Mishap::Malformed);
        };
        self.requester.on_update(iface, link, &update);
        self.granter.on_update(iface, link, &update);
    }

    fn reserve(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        packets: usize,
    ) -> Result<(), Busy> {
        if packets > MAX_NEED.into() {
            return Ok(());
        }
        self.requester.check(iface, link, packets as u16)?;
        self.sends.reserve(iface, link, packets)
    }

    fn flush(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>, token: Token) {
        if link.state.is_idle() {
            return iface.complete(link.id(), token, Ok(()));
        }
        self.sends.signal_tail(iface, link);
        let State { sends, tx, flushes, .. } = &mut link.state;
        let flush = Flush { token, requests: sends.list.added, packets: tx.sent };
        flushes.get_or_insert_default().push_back(flush);
    }

    fn keepalive(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) {
        // Any signalled WR will do. With no room for one, the next keepalive tries again.
        if !link.state.is_idle() {
            self.sends.signal_tail(iface, link);
        } else if self.sends.admit(iface, link, 1).is_ok() {
            self.sends.post_marker(iface, link);
        }
    }

    fn final_ack(&self, state: &Self::State) -> u32 {
        state.rx.received.into()
    }

    fn on_final_ack(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>, received: u32) {
        // The disconnect may have overtaken the device's last acknowledgement.
        let (id, sent) = (link.id(), link.state.tx.sent);
        let lost = sent.wrapping_sub(received as u16);
        link.state
            .finish_flushes(iface, id, Ok(()), |flush| sent.wrapping_sub(flush.packets) >= lost);
    }

    fn stop(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) {
        if let Some(qp) = &mut link.state.qp {
            // If this fails, the WRs complete in their own time, or the link is halted.
            let _ = iface.verbs().modify(qp, Transition::Error);
        }
        self.start_drain(iface, link);
        // WRs that have succeeded unsignalled are not flushed, nor are those that were never posted.
        if !link.state.is_idle()
            && (link.state.sends.unsignalled > 0 || link.state.sends.post_failed)
        {
            self.sends.post_marker(iface, link);
        }
    }

    fn on_drained(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) {
        // A QP that was never connected can have taken no receive.
        link.state.qp.take_if(|_| !link.peer.as_ref().is_some_and(Peer::has_answered));
        self.deferred.add(iface, link.state.qp.take(), link.state.rx.take_outstanding());
    }

    fn halt(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) {
        self.drain_by_force(iface, link);
    }

    #[inline]
    fn on_completion(
        &mut self,
        iface: &mut Iface<V>,
        links: &mut Links<V, X>,
        completion: &Completion,
        sink: &mut dyn Sink,
    ) {
        if let (Queue::ReliableReceive, index) = Queue::of(completion.id) {
            packets::receive(&mut self.granter, iface, links, index, completion, sink);
        } else if let Some(link) = self.sender(completion).and_then(|id| links.get(id)) {
            if let Err(error) = self.outcome(completion) {
                iface.fail(link, error);
            }
            self.retire(iface, link, completion);
        }
    }

    #[inline]
    fn catch_up(&mut self, iface: &mut Iface<V>, links: &mut Links<V, X>) {
        self.granter.catch_up(iface, links);
        if self.sends.can_wake(iface) {
            self.sends.wake_starved(iface, links);
        }
    }

    #[inline]
    fn is_behind(&mut self, iface: &mut Iface<V>) -> bool {
        self.sends.can_wake(iface)
    }

    fn tick(&mut self, iface: &mut Iface<V>, links: &mut Links<V, X>) {
        self.granter.release(self.deferred.tick(iface));
        self.granter.tick(iface, links);
        self.requester.tick(iface, links);
        self.sends.tick(iface, links);
    }

    fn deadline(&self) -> Time {
        self.deferred.deadline().min(self.granter.deadline()).min(self.requester.deadline())
    }

    unsafe fn transfer(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        transfer: Transfer,
        buffer: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        let operation = match transfer {
            Transfer::Packet(header, len) => {
                // SAFETY: the caller's promise.
                return Ok(unsafe {
                    packets::post_in_place(
                        &mut self.sends,
                        iface,
                        link,
                        (header, len),
                        (buffer, token),
                    )
                }?);
            }
            Transfer::Put(to) => Operation::Write(remote(to)),
            Transfer::Get(from) => Operation::Read(remote(from)),
            Transfer::Atomic(at, atomic) => Operation::Atomic(remote(at), atomic),
            Transfer::RndvGet(rkey, at) => {
                // SAFETY: the caller's promise.
                return unsafe {
                    self.gets.start(&mut self.sends, iface, link, (rkey, at), buffer, token)
                };
            }
        };
        // SAFETY: the caller's promise.
        unsafe { access::start(&mut self.sends, iface, link, operation, buffer, token) }
    }

    unsafe fn expose(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        source: BufferDesc,
    ) -> Option<Rkey> {
        // SAFETY: the caller's promise. A link that ends releases its rkeys.
        let rkey = unsafe { self.rkeys.expose(iface.device(), link.id(), source) }?;
        link.state.rkeys += 1;
        Some(rkey)
    }

    fn end_rkey(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        rkey: Rkey,
        how: RkeyEnd,
    ) -> bool {
        match how {
            RkeyEnd::Revoke => self.rkeys.revoke(iface.device(), rkey),
            RkeyEnd::TryRevoke if !self.rkeys.try_revoke(iface.device(), rkey) => {
                rndv::give_notice(&mut self.sends, iface, link, rkey);
                return false;
            }
            RkeyEnd::Release
                if link.state.rkeys > 0 && self.rkeys.release(iface.device(), rkey) =>
            {
                link.state.rkeys -= 1;
            }
            RkeyEnd::TryRevoke | RkeyEnd::Release => {}
        }
        true
    }
}
