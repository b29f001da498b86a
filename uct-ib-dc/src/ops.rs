//! RC's protocol, with a DCI acquired around each operation, and the DCT.

use std::ptr::NonNull;
use std::time::Duration;

use uct_api::{Attributes, Busy, Error, Refusal, Rkey, Sink, Slot, Token};
use uct_ib::carrier::{Carrier, Frame, Hub, Needs, OTHER_MTU, Peer, Queue, ReceiveBuffers};
use uct_ib::carrier::{RkeyEnd, Terms, Time, Transfer};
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
unsafe impl<V: Verbs> Carrier<V> for DcOps<V> {
    type State = State<V>;

    const NAME: &'static str = "dc";
    const CODE: u8 = 3;
    const RELIABLE: bool = true;

    fn needs(port: &Port, receives: ReceiveBuffers) -> Needs {
        RcOps::<V, Assignment>::needs(port, receives)
    }

    fn new(hub: &mut Hub<V>, receives: ReceiveBuffers) -> Result<Self, Error> {
        if !hub.verbs().port().has_dc {
            return Err(NO_DC);
        }
        let (rc, key) = (RcOps::with(hub, receives, OPTIONS)?, DcKey(hub.random()));
        let mut dct = hub.verbs().create_qp(hub.cq(), QpSpec::DcTarget { srq: rc.srq(), key })?;
        hub.verbs().modify(&mut dct, Transition::Init)?;
        hub.verbs().modify(&mut dct, Transition::ReadyToReceive(None))?;
        Ok(Self { arbiter: Arbiter::new(hub)?, dct: Some(dct), rc, key })
    }

    fn attributes(&self, hub: &Hub<V>) -> Attributes {
        let mut attributes = self.rc.attributes(hub);
        attributes.latency += Duration::from_nanos(100);
        attributes
    }

    fn open(&mut self, _: &mut Hub<V>) -> Result<State<V>, Error> {
        Ok(State::new(None, Path::Dct(QpNumber(0), DcKey(0)), Assignment::default()))
    }

    fn terms(&mut self, hub: &mut Hub<V>, link: &mut Link<V>) -> Terms {
        let dct = self.dct.as_ref().map(|dct| hub.verbs().qp_number(dct));
        self.rc.params(hub, link, dct.unwrap_or_default(), self.key.0)
    }

    fn establish(
        &mut self,
        hub: &mut Hub<V>,
        state: &mut State<V>,
        _: &Peer<V>,
        terms: &Terms,
    ) -> Result<(), Error> {
        let theirs = state.take_params(terms)?;
        state.path = Path::Dct(theirs.qp, DcKey(theirs.key));
        // A DCI has one MTU for all its peers.
        if theirs.mtu == hub.verbs().port().mtu { Ok(()) } else { Err(OTHER_MTU) }
    }

    #[inline(always)]
    fn send(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V>,
        frame: Frame,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.rc.check_credit(hub, link)?;
        self.arbiter.acquire(hub, link, Purpose::Traffic)?;
        let sent = self.rc.send(hub, link, frame, capacity, fill);
        self.arbiter.pool.on_activity(link);
        sent
    }

    #[inline]
    fn check_credit(&mut self, hub: &mut Hub<V>, link: &mut Link<V>) -> Result<(), Busy> {
        self.rc.check_credit(hub, link)
    }

    fn on_credit(&mut self, hub: &mut Hub<V>, link: &mut Link<V>, body: &[u8]) {
        self.rc.on_credit(hub, link, body);
    }

    fn reserve(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V>,
        packets: usize,
    ) -> Result<(), Busy> {
        self.rc.reserve(hub, link, packets)?;
        self.arbiter.acquire(hub, link, Purpose::Traffic)?;
        link.state.extra.allow(packets);
        self.arbiter.pool.start_timer();
        Ok(())
    }

    fn flush(&mut self, hub: &mut Hub<V>, link: &mut Link<V>, token: Token) {
        self.rc.flush(hub, link, token);
    }

    fn keepalive(&mut self, hub: &mut Hub<V>, link: &mut Link<V>) {
        // A WR that is outstanding is as good.
        if link.state.is_idle() && self.arbiter.acquire(hub, link, Purpose::Keepalive).is_ok() {
            self.rc.keepalive(hub, link);
            self.arbiter.pool.on_activity(link);
        }
    }

    fn last_word(&self, state: &State<V>) -> u32 {
        self.rc.last_word(state)
    }

    fn hear_last_word(&mut self, hub: &mut Hub<V>, link: &mut Link<V>, received: u32) {
        self.rc.hear_last_word(hub, link, received);
    }

    fn stop(&mut self, hub: &mut Hub<V>, link: &mut Link<V>) {
        self.arbiter.pool.on_ending(&mut self.rc, hub, link, Event::LinkEnded);
        self.rc.start_drain(hub, link);
    }

    fn on_drained(&mut self, hub: &mut Hub<V>, link: &mut Link<V>) {
        self.arbiter.pool.on_ending(&mut self.rc, hub, link, Event::Drained);
        self.rc.on_drained(hub, link);
    }

    fn halt(&mut self, hub: &mut Hub<V>, link: &mut Link<V>) {
        self.arbiter.pool.on_ending(&mut self.rc, hub, link, Event::DrainTimedOut);
        self.rc.halt(hub, link);
    }

    fn close(&mut self) {
        self.dct = None;
        self.arbiter.clear();
    }

    #[inline]
    fn on_completion(
        &mut self,
        hub: &mut Hub<V>,
        links: &mut Links<V>,
        completion: &Completion,
        sink: &mut dyn Sink,
    ) {
        if Queue::of(completion.id).0 == Queue::ReliableReceive {
            self.rc.on_completion(hub, links, completion, sink);
        } else if let Some(link) = self.rc.sender(completion).and_then(|id| links.get(id)) {
            if let Err(error) = self.rc.outcome(completion) {
                self.arbiter.pool.on_send_error(hub, link, error);
            }
            self.rc.retire(hub, link, completion);
            self.arbiter.pool.on_activity(link);
        }
    }

    #[inline]
    fn catch_up(&mut self, hub: &mut Hub<V>, links: &mut Links<V>) {
        self.rc.catch_up(hub, links);
        while self.arbiter.has_turn() {
            match self.arbiter.next_turn(links) {
                Some((link, Purpose::Traffic)) => hub.writable(link.id()),
                Some((link, Purpose::Keepalive)) => self.keepalive(hub, link),
                None => {}
            }
        }
    }

    #[inline]
    fn is_behind(&mut self, hub: &mut Hub<V>) -> bool {
        self.arbiter.has_turn() || self.rc.is_behind(hub)
    }

    fn tick(&mut self, hub: &mut Hub<V>, links: &mut Links<V>) {
        self.rc.tick(hub, links);
        self.arbiter.tick(hub, links);
    }

    fn deadline(&self) -> Time {
        self.rc.deadline().min(self.arbiter.deadline())
    }

    unsafe fn transfer(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V>,
        transfer: Transfer,
        buffer: NonNull<[u8]>,
        token: Token,
    ) -> Result<(), Refusal> {
        self.arbiter.acquire(hub, link, Purpose::Traffic)?;
        // SAFETY: the caller's promise.
        let started = unsafe { self.rc.transfer(hub, link, transfer, buffer, token) };
        self.arbiter.pool.on_activity(link);
        started
    }

    unsafe fn expose(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V>,
        source: NonNull<[u8]>,
    ) -> Option<Rkey> {
        // SAFETY: the caller's promise.
        unsafe { self.rc.expose(hub, link, source) }
    }

    fn end_rkey(&mut self, hub: &mut Hub<V>, link: &mut Link<V>, rkey: Rkey, how: RkeyEnd) -> bool {
        // A receiver that has claimed the rkey gets a notice, if there is a DCI for it.
        if how == RkeyEnd::TryRevoke && link.is_open() {
            let _ = self.arbiter.acquire(hub, link, Purpose::Traffic);
        }
        let has_ended = self.rc.end_rkey(hub, link, rkey, how);
        if how == RkeyEnd::TryRevoke {
            self.arbiter.pool.on_activity(link);
        }
        has_ended
    }
}
