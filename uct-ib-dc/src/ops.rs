//! RC's protocol, with a DCI acquired around each operation, and the DCT.

use std::time::Duration;

use uct_api::BufferDesc;
use uct_api::{Attributes, Busy, Error, Refusal, Rkey, Sink, Slot, Token};
use uct_ib::ops::{
    Frame, Iface, Needs, OTHER_MTU, Peer, QpParams, Queue, ReceiveBuffers, RkeyEnd, Time, Transfer,
    TransportOps,
};
use uct_ib::verbs::{Completion, DcKey, Port, QpNumber, QpSpec, Transition, Verbs};
use uct_ib_rc::protocol::{Options, Path, RcOps};

use crate::arbiter::{Arbiter, Purpose};
use crate::dci::Event;
use crate::{Assignment, Link, Links, NO_DC, State};

const OPTIONS: Options = Options {
    // A link keeps its DCI until a completion shows that it has no WR left.
    signal_every: 1,
    // A DCT outlives its links. After the sender's abort, a late read could meet a new region that the
    // driver has given the same rkey.
    rechecks_rkeys: true,
};

/// One worker's DCT and DCIs.
#[derive(Debug)]
pub struct DcOps<V: Verbs> {
    // QPs first, so that they go before the memory that they use. A device that was given up has no DCT.
    dct: Option<V::Qp>,
    arbiter: Arbiter<V>,
    rc: RcOps<V, Assignment>,
    key: DcKey,
}

// SAFETY: RC's protocol gets the calls that we get. A DCI leaves its link only while that has no WR, or to
// be destroyed.
unsafe impl<V: Verbs> TransportOps<V> for DcOps<V> {
    type State = State<V>;

    const NAME: &'static str = "dc";
    const CODE: u8 = 3;
    const RELIABLE: bool = true;

    fn needs(port: &Port, receives: ReceiveBuffers) -> Needs {
        RcOps::<V, Assignment>::needs(port, receives)
    }

    fn new(iface: &mut Iface<V>, receives: ReceiveBuffers) -> Result<Self, Error> {
        if !iface.verbs().port().has_dc {
            return Err(NO_DC);
        }
        let (rc, key) = (RcOps::with(iface, receives, OPTIONS)?, DcKey(iface.random()));
        let mut dct = iface.verbs().create_qp(iface.cq(), QpSpec::Dct { srq: rc.srq(), key })?;
        iface.verbs().modify(&mut dct, Transition::Init)?;
        iface.verbs().modify(&mut dct, Transition::ReadyToReceive(None))?;
        Ok(Self { arbiter: Arbiter::new(iface)?, dct: Some(dct), rc, key })
    }

    fn attributes(&self, iface: &Iface<V>) -> Attributes {
        let mut attributes = self.rc.attributes(iface);
        attributes.latency += Duration::from_nanos(100);
        attributes.takes_qp = false;
        attributes
    }

    fn open(&mut self, _: &mut Iface<V>) -> Result<State<V>, Error> {
        Ok(State::new(None, Path::Dct(QpNumber(0), DcKey(0)), Assignment::default()))
    }

    fn qp_params(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) -> QpParams {
        let dct = self.dct.as_ref().map(|dct| iface.verbs().qp_number(dct));
        self.rc.params(iface, link, dct.unwrap_or_default(), self.key.0)
    }

    fn establish(
        &mut self,
        iface: &mut Iface<V>,
        state: &mut State<V>,
        _: &Peer<V>,
        qp_params: &QpParams,
    ) -> Result<(), Error> {
        let theirs = state.take_params(qp_params)?;
        state.path = Path::Dct(theirs.qp, DcKey(theirs.key));
        // A DCI has one MTU for all its peers.
        if theirs.mtu == iface.verbs().port().mtu { Ok(()) } else { Err(OTHER_MTU) }
    }

    #[inline(always)]
    fn send(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V>,
        frame: Frame,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        // A link with no credit must not take a DCI, or a place in line.
        self.rc.check_credit(iface, link)?;
        self.arbiter.acquire(iface, link, Purpose::Traffic)?;
        let sent = self.rc.send(iface, link, frame, capacity, fill);
        self.arbiter.pool.on_activity(link);
        sent
    }

    #[inline]
    fn check_credit(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) -> Result<(), Busy> {
        self.rc.check_credit(iface, link)
    }

    fn on_credit(&mut self, iface: &mut Iface<V>, link: &mut Link<V>, body: &[u8]) {
        self.rc.on_credit(iface, link, body);
    }

    fn reserve(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V>,
        packets: usize,
    ) -> Result<(), Busy> {
        self.rc.reserve(iface, link, packets)?;
        self.arbiter.acquire(iface, link, Purpose::Traffic)?;
        link.state.extra.allow(packets);
        self.arbiter.pool.start_timer();
        Ok(())
    }

    fn flush(&mut self, iface: &mut Iface<V>, link: &mut Link<V>, token: Token) {
        self.rc.flush(iface, link, token);
    }

    fn keepalive(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) {
        // A WR that is outstanding is as good.
        if link.state.is_idle() && self.arbiter.acquire(iface, link, Purpose::Keepalive).is_ok() {
            self.rc.keepalive(iface, link);
            self.arbiter.pool.on_activity(link);
        }
    }

    fn final_ack(&self, state: &State<V>) -> u32 {
        self.rc.final_ack(state)
    }

    fn on_final_ack(&mut self, iface: &mut Iface<V>, link: &mut Link<V>, received: u32) {
        self.rc.on_final_ack(iface, link, received);
    }

    fn stop(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) {
        self.arbiter.pool.on_ending(&mut self.rc, iface, link, Event::LinkEnded);
        self.rc.start_drain(iface, link);
    }

    fn on_drained(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) {
        self.arbiter.pool.on_ending(&mut self.rc, iface, link, Event::Drained);
        self.rc.on_drained(iface, link);
    }

    fn halt(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) {
        self.arbiter.pool.on_ending(&mut self.rc, iface, link, Event::DrainTimedOut);
        self.rc.halt(iface, link);
    }

    fn close(&mut self) {
        self.dct = None;
        self.arbiter.clear();
    }

    #[inline]
    fn on_completion(
        &mut self,
        iface: &mut Iface<V>,
        links: &mut Links<V>,
        completion: &Completion,
        sink: &mut dyn Sink,
    ) {
        if Queue::of(completion.id).0 == Queue::ReliableReceive {
            self.rc.on_completion(iface, links, completion, sink);
        } else if let Some(link) = self.rc.sender(completion).and_then(|id| links.get(id)) {
            if let Err(error) = self.rc.outcome(completion) {
                self.arbiter.pool.on_send_error(iface, link, error);
            }
            self.rc.retire(iface, link, completion);
            self.arbiter.pool.on_activity(link);
        }
    }

    #[inline]
    fn catch_up(&mut self, iface: &mut Iface<V>, links: &mut Links<V>) {
        self.rc.catch_up(iface, links);
        while self.arbiter.has_turn() {
            match self.arbiter.next_turn(links) {
                Some((link, Purpose::Traffic)) => iface.writable(link.id()),
                Some((link, Purpose::Keepalive)) => self.keepalive(iface, link),
                None => {}
            }
        }
    }

    #[inline]
    fn is_behind(&mut self, iface: &mut Iface<V>) -> bool {
        self.arbiter.has_turn() || self.rc.is_behind(iface)
    }

    fn tick(&mut self, iface: &mut Iface<V>, links: &mut Links<V>) {
        self.rc.tick(iface, links);
        self.arbiter.tick(iface, links);
    }

    fn deadline(&self) -> Time {
        self.rc.deadline().min(self.arbiter.deadline())
    }

    unsafe fn transfer(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V>,
        transfer: Transfer,
        buffer: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        self.arbiter.acquire(iface, link, Purpose::Traffic)?;
        // SAFETY: the caller's promise.
        let started = unsafe { self.rc.transfer(iface, link, transfer, buffer, token) };
        self.arbiter.pool.on_activity(link);
        started
    }

    unsafe fn expose(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V>,
        source: BufferDesc,
    ) -> Option<Rkey> {
        // SAFETY: the caller's promise.
        unsafe { self.rc.expose(iface, link, source) }
    }

    fn end_rkey(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V>,
        rkey: Rkey,
        how: RkeyEnd,
    ) -> bool {
        // A receiver that has claimed the rkey gets a notice, if there is a DCI for it.
        if how == RkeyEnd::TryRevoke && link.is_open() {
            let _ = self.arbiter.acquire(iface, link, Purpose::Traffic);
        }
        let has_ended = self.rc.end_rkey(iface, link, rkey, how);
        if how == RkeyEnd::TryRevoke {
            self.arbiter.pool.on_activity(link);
        }
        has_ended
    }
}
