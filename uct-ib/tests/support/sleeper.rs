//! Workers on the fabric's manual clock, in place of the rig's real one.
//!
//! Each sleeps whenever it can, and time jumps to whatever is due next. So a test repeats exactly, a lost
//! wakeup is a hang, and a worker that can never sleep is caught.

use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ucs_async::Clock;
use uct_api::BufferDesc;
use uct_api::{
    Attributes, Busy, Component, ConnectionManager, DeviceAtomic, Error, Header, LinkId,
};
use uct_api::{
    MemoryDomain, Params, Reach, Refusal, Remote, RemoteAddress, Rkey, Sink, Slot, Ticket,
};
use uct_api::{Token, Transport};
use uct_ib_sim::Fabric;

const SHORTEST_STEP: Duration = Duration::from_micros(5);
const LONGEST_STEP: Duration = Duration::from_millis(20);
/// More steps than it takes to give up a device that cannot be armed.
const SPINNING: u32 = 3000;

/// What moves the time.
#[derive(Debug)]
pub(crate) struct Pace {
    pub(crate) clock: Clock,
    fabric: Fabric,
    /// When a worker next wants to run.
    wanted: Mutex<Option<Instant>>,
}

impl Pace {
    pub(crate) fn new(clock: Clock, fabric: Fabric) -> Arc<Self> {
        Arc::new(Self { clock, fabric, wanted: Mutex::new(None) })
    }

    fn want(&self, time: Option<Instant>) {
        let mut wanted = self.wanted.lock().unwrap();
        *wanted = wanted.iter().copied().chain(time).min();
    }

    fn step(&self) {
        let now = self.clock.now();
        let due = self.wanted.lock().unwrap().take().into_iter().chain(self.fabric.next_due());
        self.clock.advance_to(due.fold(now + LONGEST_STEP, Instant::min).max(now + SHORTEST_STEP));
        self.fabric.run_due();
    }
}

/// Opens another component's transports as sleepers.
#[derive(Clone, Debug)]
pub(crate) struct Sleepy {
    pub(crate) component: Arc<dyn Component>,
    pub(crate) pace: Arc<Pace>,
    /// The ticks of one worker of each rig move the time.
    pub(crate) keeps_time: bool,
}

impl Component for Sleepy {
    fn name(&self) -> &'static str {
        self.component.name()
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        let mut params = *params;
        params.now = self.pace.clock.now();
        let inner = self.component.open(&params)?;
        Ok(Box::new(Sleeper { inner, sleepy: self.clone(), asleep: false, restless: 0 }))
    }

    fn domain(&self) -> Option<Arc<dyn MemoryDomain>> {
        self.component.domain()
    }
}

struct Sleeper {
    inner: Box<dyn Transport>,
    sleepy: Sleepy,
    asleep: bool,
    /// How many steps in a row have had no event, and no sleep after them.
    restless: u32,
}

impl Sleeper {
    fn awake(&mut self) -> &mut dyn Transport {
        self.asleep = false;
        self.sleepy.pace.want(Some(self.sleepy.pace.clock.now()));
        &mut *self.inner
    }

    fn is_due(&self) -> bool {
        self.inner.deadline().is_some_and(|due| due <= self.sleepy.pace.clock.now())
    }

    fn is_readable(&self) -> bool {
        let fd = self.inner.event_fd().expect("an RDMA transport has a descriptor").as_raw_fd();
        let mut entry = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        // SAFETY: `entry` is the one entry that the call is told of.
        unsafe { libc::poll(&mut entry, 1, 0) > 0 }
    }
}

// SAFETY: all memory goes to the inner transport, with the promises that came with it.
unsafe impl Transport for Sleeper {
    /// All the work is done by `tick`, which the rig calls in each step.
    fn poll(&mut self, _: &mut dyn Sink) -> usize {
        0
    }

    fn tick(&mut self, _: Instant, sink: &mut dyn Sink) -> usize {
        let (pace, mut events) = (self.sleepy.pace.clone(), 0);
        if self.sleepy.keeps_time {
            pace.step();
        }
        if !self.asleep || self.is_due() || self.is_readable() {
            events = self.awake().poll(sink) + self.inner.tick(pace.clock.now(), sink);
            self.asleep = self.inner.arm().is_ok() && !self.is_due();
            self.restless = if self.asleep || events > 0 { 0 } else { self.restless + 1 };
            assert!(self.restless < SPINNING, "a worker spins");
        }
        pace.want(self.inner.deadline());
        events
    }

    fn deadline(&self) -> Option<Instant> {
        self.inner.deadline()
    }

    fn arm(&mut self) -> Result<(), Busy> {
        Err(Busy)
    }

    fn attributes(&self) -> Attributes {
        self.inner.attributes()
    }

    fn address(&self) -> Vec<u8> {
        self.inner.address()
    }

    fn connect(&mut self, link: LinkId, remote: Remote<'_>, ticket: Ticket) -> Result<(), Error> {
        self.awake().connect(link, remote, ticket)
    }

    fn send_with(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.awake().send_with(link, header, capacity, fill)
    }

    fn reserve(&mut self, link: LinkId, len: usize) -> Result<(), Busy> {
        self.awake().reserve(link, len)
    }

    fn before_exit(&mut self) {
        self.awake().before_exit();
    }

    fn flush(&mut self, link: LinkId, token: Token) {
        self.awake().flush(link, token);
    }

    fn abort(&mut self, link: LinkId) {
        self.awake().abort(link);
    }

    fn keepalive(&mut self, link: LinkId, _: Instant) {
        let now = self.sleepy.pace.clock.now();
        self.awake().keepalive(link, now);
    }

    fn reach(&mut self, link: LinkId, key: &[u8]) -> Reach {
        self.awake().reach(link, key)
    }

    fn manager(&mut self) -> Option<&mut dyn ConnectionManager> {
        self.awake().manager()
    }

    unsafe fn send_zcopy(
        &mut self,
        link: LinkId,
        header: Header,
        from: BufferDesc,
        token: Token,
    ) -> Started {
        // SAFETY: the caller's promise.
        unsafe { self.awake().send_zcopy(link, header, from, token) }
    }

    unsafe fn expose(&mut self, link: LinkId, source: BufferDesc) -> Option<Rkey> {
        // SAFETY: the caller's promise.
        unsafe { self.awake().expose(link, source) }
    }

    fn revoke(&mut self, link: LinkId, rkey: Rkey) {
        self.awake().revoke(link, rkey);
    }

    fn try_revoke(&mut self, link: LinkId, rkey: Rkey) -> bool {
        self.awake().try_revoke(link, rkey)
    }

    fn release(&mut self, link: LinkId, rkey: Rkey) {
        self.awake().release(link, rkey);
    }

    unsafe fn rndv_get(
        &mut self,
        link: LinkId,
        rkey: Rkey,
        at: usize,
        to: BufferDesc,
        token: Token,
    ) -> Started {
        // SAFETY: the caller's promise.
        unsafe { self.awake().rndv_get(link, rkey, at, to, token) }
    }

    unsafe fn put(
        &mut self,
        link: LinkId,
        source: BufferDesc,
        to: RemoteAddress,
        token: Token,
    ) -> Started {
        // SAFETY: the caller's promise.
        unsafe { self.awake().put(link, source, to, token) }
    }

    unsafe fn get(
        &mut self,
        link: LinkId,
        from: RemoteAddress,
        target: BufferDesc,
        token: Token,
    ) -> Started {
        // SAFETY: the caller's promise.
        unsafe { self.awake().get(link, from, target, token) }
    }

    unsafe fn atomic(
        &mut self,
        link: LinkId,
        at: RemoteAddress,
        operation: DeviceAtomic,
        old: NonNull<u64>,
        token: Token,
    ) -> Started {
        // SAFETY: the caller's promise.
        unsafe { self.awake().atomic(link, at, operation, old, token) }
    }
}

type Started = Result<(), Refusal>;
