//! A port with its queues and memory, on any device.

#![allow(dead_code, reason = "each of the test programs uses a part")]

mod post;

use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub(crate) use post::Post;
use ucs_async::Clock;
use uct_api::{Error, ErrorKind};
use uct_ib::verbs::*;
use uct_ib_sim::Fabric;

pub(crate) const MEMORY: usize = 64 << 10;
pub(crate) const DEPTH: u32 = 16;
pub(crate) const RETRIES: Retries = Retries { timeout: 14, count: 7, not_ready: 7, reads: 4 };
pub(crate) const DC_KEY: DcKey = DcKey(0x1234_5678_9abc_def0);
const TIMEOUT: Duration = Duration::from_secs(10);

/// How time passes.
#[derive(Clone)]
pub(crate) enum Pace {
    Manual(Fabric, Clock),
    Real,
}

impl Pace {
    pub(crate) fn now(&self) -> Instant {
        match self {
            Self::Manual(_, clock) => clock.now(),
            Self::Real => Instant::now(),
        }
    }

    pub(crate) fn pass(&self, time: Duration) {
        match self {
            Self::Manual(fabric, clock) => {
                clock.advance(time);
                fabric.run_due();
            }
            Self::Real => std::thread::sleep(time),
        }
    }

    /// Long enough for whatever needs no retry to have happened.
    pub(crate) fn pause(&self) {
        self.pass(Duration::from_millis(if let Self::Real = self { 100 } else { 1 }));
    }

    /// Tries until there is a result, or the timeout is over. A manual clock stops at each event.
    pub(crate) fn until<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
        let deadline = self.now() + TIMEOUT;
        loop {
            let result = attempt();
            if result.is_some() || self.now() >= deadline {
                return result;
            }
            match self {
                Self::Manual(fabric, clock) => {
                    clock.advance_to(fabric.next_due().unwrap_or(deadline).min(deadline));
                    fabric.run_due();
                }
                Self::Real => std::thread::sleep(Duration::from_micros(200)),
            }
        }
    }
}

/// QPs must be dropped before their node, whose fields are in the order of their drop.
pub(crate) struct Node<V: Verbs> {
    pub(crate) srq: V::Srq,
    pub(crate) cq: V::Cq,
    _region: V::Mr,
    /// Those of all its memory, with all rights.
    pub(crate) keys: Keys,
    memory: Box<[AtomicU64]>,
    pub(crate) verbs: V,
    pub(crate) ip: IpAddr,
    pub(crate) pace: Pace,
}

impl<V: Verbs> Node<V> {
    pub(crate) fn new(verbs: V, ip: IpAddr, pace: Pace) -> Self {
        let memory: Box<[AtomicU64]> = (0..MEMORY / 8).map(|_| AtomicU64::new(0)).collect();
        // SAFETY: the memory is atomic, and outlives the region.
        let registered = unsafe { verbs.register(Span::of(&memory).unwrap(), Access::all()) };
        let (_region, keys) = registered.unwrap();
        let cq = verbs.create_cq(256).unwrap();
        let srq = verbs.create_srq(&cq, 2 * DEPTH).unwrap();
        Self { srq, cq, _region, keys, memory, verbs, ip, pace }
    }

    pub(crate) fn span(&self, at: usize, len: usize) -> Span {
        assert!(at + len <= MEMORY);
        Span::new(self.memory.as_ptr().expose_provenance() + at, len).unwrap()
    }

    pub(crate) fn segment(&self, at: usize, len: usize) -> Segment {
        Segment {
            address: self.span(at, len).start() as u64,
            len: len as u32,
            key: self.keys.local,
        }
    }

    pub(crate) fn place(&self, at: usize) -> RemotePlace {
        RemotePlace { address: self.span(at, 1).start() as u64, key: self.keys.remote }
    }

    /// Registers a part of its memory again. The region must be dropped before the node.
    pub(crate) fn register(
        &self,
        at: usize,
        len: usize,
        access: Access,
    ) -> Result<(V::Mr, Keys), Error> {
        // SAFETY: the memory is atomic.
        unsafe { self.verbs.register(self.span(at, len), access) }
    }

    pub(crate) fn word(&self, at: usize) -> &AtomicU64 {
        &self.memory[at / 8]
    }

    /// Stores bytes, and returns their segment.
    pub(crate) fn put(&self, at: usize, bytes: impl AsRef<[u8]>) -> Segment {
        for (at, &byte) in (at..).zip(bytes.as_ref()) {
            let mut word = self.word(at).load(Ordering::SeqCst).to_ne_bytes();
            word[at % 8] = byte;
            self.word(at).store(u64::from_ne_bytes(word), Ordering::SeqCst);
        }
        self.segment(at, bytes.as_ref().len())
    }

    pub(crate) fn bytes(&self, at: usize, len: usize) -> Vec<u8> {
        (at..at + len)
            .map(|at| self.word(at).load(Ordering::SeqCst).to_ne_bytes()[at % 8])
            .collect()
    }

    /// The bytes as text, with a dot for each zero.
    pub(crate) fn text(&self, at: usize, len: usize) -> String {
        String::from_utf8_lossy(&self.bytes(at, len)).replace('\0', ".")
    }

    pub(crate) fn ah_to(&self, peer: &Self) -> V::Ah {
        self.verbs.create_ah(peer.verbs.port().location).unwrap()
    }

    pub(crate) fn number(&self, qp: &V::Qp) -> QpNumber {
        self.verbs.qp_number(qp)
    }

    /// Takes a QP that has no connection from the reset state to its last.
    pub(crate) fn start(&self, qp: &mut V::Qp, retries: Option<Retries>) {
        self.verbs.modify(qp, Transition::Init).unwrap();
        self.verbs.modify(qp, Transition::ReadyToReceive(None)).unwrap();
        self.verbs.modify(qp, Transition::ReadyToSend(Psn(0), retries)).unwrap();
    }

    pub(crate) fn datagram_qp(&self) -> V::Qp {
        let spec = QpSpec::Datagram { sends: DEPTH, receives: DEPTH };
        let mut qp = self.verbs.create_qp(&self.cq, spec).unwrap();
        self.start(&mut qp, None);
        qp
    }

    pub(crate) fn dci(&self) -> V::Qp {
        let mut qp = self.verbs.create_qp(&self.cq, QpSpec::Dci { sends: DEPTH }).unwrap();
        self.start(&mut qp, Some(RETRIES));
        qp
    }

    pub(crate) fn dct(&self) -> V::Qp {
        let spec = QpSpec::Dct { srq: &self.srq, key: DC_KEY };
        let mut qp = self.verbs.create_qp(&self.cq, spec).unwrap();
        self.verbs.modify(&mut qp, Transition::Init).unwrap();
        self.verbs.modify(&mut qp, Transition::ReadyToReceive(None)).unwrap();
        qp
    }

    /// An RC QP in the reset state.
    pub(crate) fn unconnected(&self) -> V::Qp {
        self.verbs.create_qp(&self.cq, QpSpec::Connected { sends: DEPTH, srq: &self.srq }).unwrap()
    }

    /// What the far end needs to connect to `qp`. The packet numbers soon wrap.
    pub(crate) fn connection(&self, qp: &V::Qp) -> Connection {
        let (location, mtu) = (self.verbs.port().location, self.verbs.port().mtu);
        Connection { location, qp: self.number(qp), psn: Psn(0xff_fffd), mtu }
    }

    pub(crate) fn connect(&self, qp: &mut V::Qp, to: Connection, retries: Retries) {
        let psn = self.connection(qp).psn;
        self.verbs.modify(qp, Transition::Init).unwrap();
        self.verbs.modify(qp, Transition::ReadyToReceive(Some(to))).unwrap();
        self.verbs.modify(qp, Transition::ReadyToSend(psn, Some(retries))).unwrap();
    }

    /// Our end and the peer's of a new connection.
    pub(crate) fn pair(&self, peer: &Self, retries: Retries) -> (V::Qp, V::Qp) {
        let (mut ours, mut theirs) = (self.unconnected(), peer.unconnected());
        self.connect(&mut ours, peer.connection(&theirs), retries);
        peer.connect(&mut theirs, self.connection(&ours), retries);
        (ours, theirs)
    }

    pub(crate) fn try_post(&self, qp: &mut V::Qp, posts: &[Post<'_, V::Ah>]) -> Result<(), Error> {
        let requests: Vec<_> = posts.iter().map(Post::request).collect();
        // SAFETY: segments come from nodes, whose memory is atomic and outlives their QPs.
        unsafe { self.verbs.post_send(qp, &requests) }
    }

    pub(crate) fn post(&self, qp: &mut V::Qp, post: Post<'_, V::Ah>) {
        self.try_post(qp, &[post]).unwrap();
    }

    pub(crate) fn receive(&self, qp: &mut V::Qp, id: u64, segment: Segment) -> Result<(), Error> {
        // SAFETY: as in `try_post`.
        unsafe { self.verbs.post_recv(qp, &[RecvRequest { id, segment }]) }
    }

    pub(crate) fn share(&mut self, id: u64, at: usize, len: usize) -> Result<(), Error> {
        let request = RecvRequest { id, segment: self.segment(at, len) };
        // SAFETY: as in `try_post`.
        let taken = unsafe { self.verbs.post_shared_recv(&mut self.srq, &[request]) };
        (taken == 1).then_some(()).ok_or(Error::new(ErrorKind::Busy, "the receive is not taken"))
    }

    /// The completions that there are now.
    pub(crate) fn drain(&mut self) -> Vec<Completion> {
        let (mut all, mut room) = (Vec::new(), [MaybeUninit::uninit(); 8]);
        while let some @ [_, ..] = self.verbs.poll(&mut self.cq, &mut room).unwrap() {
            all.extend(some);
        }
        all
    }

    /// Waits for at least so many completions. It returns fewer if they do not come.
    pub(crate) fn take(&mut self, count: usize) -> Vec<Completion> {
        let mut all = Vec::new();
        self.pace.clone().until(|| {
            all.extend(self.drain());
            (all.len() >= count).then_some(())
        });
        all
    }

    /// As [`take`](Self::take), with any more that follow soon.
    pub(crate) fn settle(&mut self, count: usize) -> Vec<Completion> {
        let mut all = self.take(count);
        self.pace.pause();
        all.extend(self.drain());
        all
    }

    /// The ids and statuses that [`settle`](Self::settle) finds.
    pub(crate) fn outcomes(&mut self, count: usize) -> Vec<(u64, Status)> {
        self.settle(count).iter().map(|completion| (completion.id, completion.status)).collect()
    }

    pub(crate) fn is_readable(&self) -> bool {
        self.becomes_readable(Duration::ZERO)
    }

    /// Sleeps on the descriptor, and calls nothing of the device meanwhile.
    pub(crate) fn becomes_readable(&self, within: Duration) -> bool {
        let fd = self.verbs.event_fd(&self.cq).as_raw_fd();
        let mut entry = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        // SAFETY: it is one live entry.
        unsafe { libc::poll(&mut entry, 1, within.as_millis() as i32) == 1 }
    }
}
