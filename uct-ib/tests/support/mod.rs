//! A rig on an audited fabric, in virtual time. The fault tests of all RDMA transports share it.

#![allow(dead_code, reason = "each test program uses a part")]

mod sleeper;

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ucs_async::Clock;
use uct_api::conformance::{End, Node, Rig, Subject, TestWindow, numbered};
use uct_api::{Component, Error, Params, Reach, RemoteAddress, Rights};
use uct_ib::ops::TransportOps;
use uct_ib::rcache::{Builder, Invalidation};
use uct_ib::verbs::Port;
use uct_ib::{Device, Mishap, Rdma};
use uct_ib_sim::{Audit, Call, Fabric, Host};

use self::sleeper::{Pace, Sleepy};

pub(crate) const KEEPALIVE: Duration = Duration::from_secs(2);
pub(crate) const MILLISECOND: Duration = Duration::from_millis(1);
/// The fewest receive buffers that a worker can have, so that they soon run out.
pub(crate) const RECEIVES: usize = 64;

/// Makes the component under test.
pub(crate) type Kind = fn(Device<Host>) -> Arc<dyn Component>;

pub(crate) fn component<C: TransportOps<Host>>(rdma: Rdma<Host, C>) -> Arc<dyn Component> {
    Arc::new(rdma.receive_buffers(RECEIVES as u32).connection_manager(true))
}

/// The same with the smallest budget, so that a few links have to share their credit.
pub(crate) fn frugal<C: TransportOps<Host>>(rdma: Rdma<Host, C>) -> Arc<dyn Component> {
    component(rdma.receive_budget(RECEIVES as u32))
}

/// A worker, with a host of its own.
#[derive(Clone)]
pub(crate) struct Worker {
    pub(crate) node: Node,
    pub(crate) host: Host,
    device: Device<Host>,
}

impl Worker {
    pub(crate) fn count_of(&self, mishap: Mishap) -> u64 {
        self.device.count_of(mishap)
    }

    /// How many bytes it has registered.
    pub(crate) fn pinned(&self) -> usize {
        self.device.cache_stats().registered.bytes as usize
    }
}

pub(crate) struct Net {
    rig: Rig,
    kind: Kind,
    pace: Arc<Pace>,
    seed: u64,
    hosts: Vec<Host>,
    /// That of workers which are added from now on.
    pub(crate) keepalive: Duration,
    /// Whether they cache registrations. If not, a registration ends with its operation.
    pub(crate) caches: bool,
    /// Last, so that it checks what the rest leaves behind.
    pub(crate) fabric: Audit,
}

impl Net {
    pub(crate) fn new(kind: Kind, seed: u64) -> Self {
        println!("seed {seed}");
        let clock = Clock::manual();
        let fabric = Fabric::new(seed, clock.clone());
        let pace = Pace::new(clock, fabric.clone());
        let component = kind(device(&fabric.add_host(), false));
        let mut rig =
            Rig::new(&Subject::new(Sleepy { component, pace: pace.clone(), keeps_time: true }));
        rig.add();
        let (seed, hosts) = (seed << 32, Vec::new());
        Self {
            rig,
            kind,
            pace,
            seed,
            hosts,
            keepalive: KEEPALIVE,
            caches: false,
            fabric: fabric.audited(),
        }
    }

    pub(crate) fn add(&mut self) -> Worker {
        self.add_with(|_| {})
    }

    pub(crate) fn add_with(&mut self, change: impl FnOnce(&mut Port)) -> Worker {
        let host = self.fabric.add_host_with(change);
        let device = device(&host, self.caches);
        self.hosts.push(host.clone());
        self.seed += 4;
        let (seed, keepalive) = (self.seed, Some(self.keepalive));
        let adjust = |params: &mut Params| (params.seed, params.keepalive) = (seed, keepalive);
        let component = self.sleepy(&device);
        let node = self.rig.add_with(&component, adjust);
        Worker { node, host, device }
    }

    fn sleepy(&self, device: &Device<Host>) -> Sleepy {
        Sleepy {
            component: (self.kind)(device.clone()),
            pace: self.pace.clone(),
            keeps_time: false,
        }
    }

    /// Opens another transport on a worker's host, and drops it.
    pub(crate) fn try_open(&self, on: &Worker) -> Result<(), Error> {
        let params = Params::new(self.identity(on.node), self.time());
        self.sleepy(&on.device).open(&params).map(drop)
    }

    /// Adds `count` workers, each with a link from `hub`. Returns them with the near and the far end.
    pub(crate) fn star(&mut self, hub: &Worker, count: usize) -> Vec<(Worker, End, End)> {
        let spoke = |_| {
            let worker = self.add();
            let (near, far) = self.link(hub.node, worker.node);
            (worker, near, far)
        };
        (0..count).map(spoke).collect()
    }

    /// A window of `owner`, and where `from` finds it, if the transport has any.
    pub(crate) fn window(
        &mut self,
        owner: &Worker,
        from: End,
        len: usize,
    ) -> Option<(TestWindow, RemoteAddress)> {
        let subject = Subject::new(self.sleepy(&owner.device));
        let window = TestWindow::new(&subject, len, Rights::ReadWrite)?;
        let Reach::Device { start, .. } = self.transport(from.node).reach(from.link, &window.key())
        else {
            panic!("the device does not reach the window");
        };
        Some((window, start))
    }

    pub(crate) fn time(&self) -> Instant {
        self.pace.clock.now()
    }

    /// Runs the workers for at least this long.
    pub(crate) fn pass(&mut self, time: Duration) {
        let end = self.time() + time;
        while self.time() < end {
            self.step();
        }
    }

    /// Pings these links as a worker would, for this long.
    pub(crate) fn keepalive_for(&mut self, ends: &[End], time: Duration) {
        for _ in 0..time.div_duration_f64(self.keepalive / 4) as usize {
            let now = self.time();
            ends.iter().for_each(|end| self.transport(end.node).keepalive(end.link, now));
            self.pass(self.keepalive / 4);
        }
    }

    /// Sends [`numbered`] messages from `next` on while the link takes them. Returns the next number.
    pub(crate) fn fill(&mut self, end: End, next: usize, len: usize) -> usize {
        (next..).find(|&number| self.try_send(end, &numbered(number, len)).is_err()).unwrap()
    }

    /// Sends to peers that do not read, until no link takes more. Returns how many each has taken.
    pub(crate) fn clog(&mut self, ends: &[End], len: usize) -> Vec<usize> {
        let mut sent = vec![0; ends.len()];
        loop {
            let now: Vec<_> =
                ends.iter().zip(&sent).map(|(&end, &n)| self.fill(end, n, len)).collect();
            if std::mem::replace(&mut sent, now) == sent {
                return sent;
            }
            self.pass(20 * MILLISECOND);
        }
    }

    #[track_caller]
    pub(crate) fn send_all(&mut self, end: End, numbers: Range<usize>, len: usize) {
        numbers.for_each(|number| self.send(end, &numbered(number, len)));
    }

    /// Checks that exactly these [`numbered`] messages arrive.
    #[track_caller]
    pub(crate) fn expect(&mut self, end: End, numbers: Range<usize>, len: usize) {
        let messages = self.receive(end, numbers.len());
        assert_eq!(messages.len(), numbers.len());
        for (number, message) in numbers.zip(messages) {
            assert!(message == numbered(number, len), "{:?} is not {number}", message.header);
        }
    }

    /// Checks that `count` messages get from one end to the other.
    #[track_caller]
    pub(crate) fn carry(&mut self, from: End, to: End, count: usize, len: usize) {
        self.send_all(from, 0..count, len);
        self.expect(to, 0..count, len);
    }

    /// Checks that a worker's timers run out.
    #[track_caller]
    pub(crate) fn expect_rest(&mut self, worker: &Worker) {
        self.pass(2 * KEEPALIVE);
        assert_eq!(self.peek(worker.node).deadline(), None, "the worker does not come to rest");
    }
}

fn device(host: &Host, caches: bool) -> Device<Host> {
    let invalidation = if caches { Invalidation::Explicit } else { Invalidation::None };
    // SAFETY: the software device pins no pages, so a region of it is never stale.
    unsafe { Device::with_cache_unchecked(host.clone(), Builder::new(invalidation)) }.unwrap()
}

impl Drop for Net {
    /// No time passes during a drop, so each worker would wait in vain for its last resets to leave.
    fn drop(&mut self) {
        self.hosts.iter().for_each(|host| host.fail_next_calls(Call::PostSend, u32::MAX));
    }
}

impl Deref for Net {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl DerefMut for Net {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.rig
    }
}
