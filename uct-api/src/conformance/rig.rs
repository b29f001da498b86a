//! Workers, and the loop that drives them.

use std::hash::{BuildHasher, RandomState};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use super::memory::Buffers;
use super::sink::RigSink;
use super::{LinkLog, Recorder, Subject};
use crate::{Component, Identity, LinkId, Params, Secret, Transport, WorkerId};

/// Names a worker of a [`Rig`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node(usize);

/// One end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    /// The worker.
    pub node: Node,
    /// Its name for the link.
    pub link: LinkId,
}

struct Worker {
    transport: Option<Box<dyn Transport>>,
    recorder: Recorder,
    identity: Identity,
    frozen: bool,
    armed: bool,
}

/// Any number of workers, driven in turn by the calling thread.
///
/// Whatever waits gives up with a panic after [`Rig::TIMEOUT`], so a hang is a failure.
pub struct Rig {
    subject: Subject,
    workers: Vec<Worker>,
    /// Memory that transports may use. It comes after `workers`, so it is dropped after them.
    pub(super) buffers: Buffers,
    serial: u64,
    skipped: Duration,
    sleepy: bool,
}

impl Rig {
    /// How long anything is waited for.
    pub const TIMEOUT: Duration = Duration::from_secs(30);

    /// A rig with no workers yet.
    pub fn new(subject: &Subject) -> Self {
        Self {
            subject: subject.clone(),
            workers: Vec::new(),
            buffers: Buffers::default(),
            serial: 0,
            skipped: Duration::ZERO,
            sleepy: false,
        }
    }

    /// A rig with two workers, which are the same if the subject is within one worker.
    pub fn pair(subject: &Subject) -> (Self, Node, Node) {
        let mut rig = Self::new(subject);
        let (a, b) = (rig.add(), rig.add());
        (rig, a, b)
    }

    /// Adds a worker, unless the subject is within one worker and that is there already.
    pub fn add(&mut self) -> Node {
        if self.subject.one_worker && !self.workers.is_empty() {
            return Node(0);
        }
        self.add_with(&*self.subject.component.clone(), |_| {})
    }

    /// Adds a worker of any component, with parameters that `adjust` may change. It is
    /// [published](Transport::publish), unless those defer listening.
    pub fn add_with(&mut self, component: &dyn Component, adjust: impl Fn(&mut Params)) -> Node {
        // Ids may name things that all processes share, so they cannot come from a fixed seed.
        let [id, low, high] = [0, 1, 2].map(|word| RandomState::new().hash_one(word));
        let id = WorkerId::new(id | 1 << 32).expect("a bit is set");
        let secret = Secret::new((u128::from(high) << 64 | u128::from(low)).to_le_bytes());
        let mut params = Params::new(Identity { id, secret }, self.now());
        adjust(&mut params);
        let node = Node(self.workers.len());
        println!("worker {} is {}, seed {:#x}", node.0, params.identity.id, params.seed);
        let mut transport = component.open(&params).expect("the transport opens");
        if !params.defer_listen {
            transport.publish();
        }
        self.workers.push(Worker {
            transport: Some(transport),
            recorder: Recorder::default(),
            identity: params.identity,
            frozen: false,
            armed: false,
        });
        node
    }

    /// Drops a worker's transport.
    pub fn remove(&mut self, node: Node) {
        self.workers[node.0].transport = None;
    }

    /// Stops driving a worker, as if its process were stopped. The only worker never freezes.
    pub fn freeze(&mut self, node: Node) {
        self.workers[node.0].frozen = !self.subject.one_worker;
    }

    /// Drives a frozen worker again.
    pub fn thaw(&mut self, node: Node) {
        self.workers[node.0].frozen = false;
    }

    /// From now on each worker sleeps whenever it can, and runs only once it is [woken](Self::woken).
    pub fn sleep_when_idle(&mut self) {
        self.sleepy = true;
    }

    /// A worker's transport. Using it ends the worker's sleep.
    pub fn transport(&mut self, node: Node) -> &mut dyn Transport {
        let worker = &mut self.workers[node.0];
        worker.armed = false;
        worker.transport.as_deref_mut().expect("the worker was removed")
    }

    /// A worker's transport, without ending the worker's sleep.
    pub fn peek(&self, node: Node) -> &dyn Transport {
        self.workers[node.0].transport.as_deref().expect("the worker was removed")
    }

    /// A worker's identity.
    pub fn identity(&self, node: Node) -> Identity {
        self.workers[node.0].identity
    }

    /// A worker's sink.
    pub fn recorder(&mut self, node: Node) -> &mut Recorder {
        &mut self.workers[node.0].recorder
    }

    /// What has happened at one end of a link.
    pub fn log(&self, end: End) -> &LinkLog {
        self.workers[end.node.0].recorder.log(end.link)
    }

    /// The time on the workers' clock.
    pub fn now(&self) -> Instant {
        Instant::now() + self.skipped
    }

    /// Puts the workers' clock forward.
    pub fn skip(&mut self, time: Duration) {
        self.skipped += time;
    }

    /// Whether a worker's descriptor is readable or its deadline has passed.
    pub fn woken(&self, node: Node) -> bool {
        let Some(transport) = &self.workers[node.0].transport else { return false };
        let readable = transport.event_fd().is_some_and(|fd| {
            let mut entry = libc::pollfd { fd: fd.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: `entry` is the one entry that the call is told of.
            unsafe { libc::poll(&mut entry, 1, 0) > 0 }
        });
        readable || transport.deadline().is_some_and(|deadline| deadline <= self.now())
    }

    /// Gives each worker a few polls and a tick, and returns the number of events.
    pub fn step(&mut self) -> usize {
        (0..self.workers.len()).map(|index| self.step_one(Node(index))).sum()
    }

    fn step_one(&mut self, node: Node) -> usize {
        let worker = &self.workers[node.0];
        if worker.frozen || (worker.armed && !self.woken(node)) {
            return 0;
        }
        let now = self.now();
        let Worker { transport: Some(transport), recorder, armed, .. } = &mut self.workers[node.0]
        else {
            return 0;
        };
        let before = recorder.events;
        let mut sink = RigSink { recorder, buffers: &mut self.buffers, receiving: None };
        for _ in 0..3 {
            transport.poll(&mut sink);
        }
        transport.tick(now, &mut sink);
        *armed = self.sleepy && transport.arm().is_ok();
        recorder.events - before
    }

    /// Steps until `done`, which is asked first. `what` names it in the panic if it never comes.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut done: impl FnMut(&mut Self) -> bool) {
        let (start, mut idle) = (Instant::now(), 0);
        while !done(self) {
            assert!(start.elapsed() < Self::TIMEOUT, "gave up waiting for {what}");
            idle = if self.step() == 0 { idle + 1 } else { 0 };
            if idle > 100 {
                thread::sleep(Duration::from_micros(100));
            }
        }
    }

    /// Steps until nothing has happened for a while, for a test that expects something not to.
    #[track_caller]
    pub fn settle(&mut self) {
        let mut quiet = 0;
        self.until("the workers to settle", |rig| {
            quiet = if rig.step() == 0 { quiet + 1 } else { 0 };
            quiet > 120
        });
    }

    /// A number that this rig has not given before, for a token or a ticket.
    pub(super) fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

impl fmt::Debug for Rig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rig").field("workers", &self.workers.len()).finish_non_exhaustive()
    }
}
