//! A card with one CQ and one registered buffer.

use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv6Addr};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use uct_ib::verbs::*;
use uct_ib_verbs::{Addressing, Ah, Card, Cq, Mr, Qp, Srq};

pub(super) const TIMEOUT: Duration = Duration::from_secs(20);
pub(super) const RETRIES: Retries = Retries { timeout: 16, count: 7, not_ready: 7, reads: 1 };
pub(super) const SIZE: usize = 1 << 16;

/// Some tests take the port down, so they all take turns.
pub(super) fn turn() -> MutexGuard<'static, ()> {
    static PORT: Mutex<()> = Mutex::new(());
    PORT.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn open() -> Card {
    let port = uct_ib_verbs::ports().unwrap().into_iter().find(|port| port.usable.is_ok());
    Card::open(&port.expect("no port is usable").name, &Addressing::default()).unwrap()
}

/// The IP address of a RoCE port.
pub(super) fn ip_of(card: &Card) -> IpAddr {
    Ipv6Addr::from(card.port().location.gid.0).to_canonical()
}

/// The network interface under a Soft-RoCE device. One with real traffic is left alone.
pub(super) fn interface_of(card: &Card) -> String {
    let for_tests = matches!(ip_of(card), IpAddr::V4(ip) if ip.is_documentation());
    assert!(for_tests, "this test takes the port down, so it needs an address such as 192.0.2.1");
    let (device, _) = card.port().name.split_once(':').unwrap();
    let parent = fs::read_to_string(format!("/sys/class/infiniband/{device}/parent"));
    parent.expect("this test needs Soft-RoCE").trim().to_owned()
}

pub(super) fn ip(arguments: &str) {
    assert!(Command::new("ip").args(arguments.split(' ')).status().unwrap().success());
}

pub(super) fn readable(fd: BorrowedFd<'_>, within: Duration) -> bool {
    let mut entry = libc::pollfd { fd: fd.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one entry.
    unsafe { libc::poll(&mut entry, 1, within.as_millis() as i32) == 1 }
}

pub(super) fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// A signalled request.
pub(super) fn request(id: u64, operation: Operation, segments: &[Segment]) -> SendRequest<'_, Ah> {
    let target = Target::Connected;
    SendRequest { id, operation, target, segments, signalled: true, inline: false, fenced: false }
}

#[repr(align(8))]
struct Memory([AtomicU8; SIZE]);

pub(super) struct Rig {
    pub(super) card: Card,
    pub(super) cq: Cq,
    pub(super) srq: Srq,
    pub(super) region: Mr,
    keys: Keys,
    /// Leaked, so that it outlives every request of a test that fails.
    memory: &'static Memory,
}

impl Rig {
    pub(super) fn new() -> Self {
        let card = open();
        let cq = card.create_cq(512).unwrap();
        let srq = card.create_srq(&cq, 128).unwrap();
        let memory = Box::leak(Box::new(Memory([const { AtomicU8::new(0) }; SIZE])));
        // SAFETY: the memory is atomic, and is never freed.
        let registered = unsafe { card.register(Span::of(&memory.0).unwrap(), Access::all()) };
        let (region, keys) = registered.unwrap();
        Self { card, cq, srq, region, keys, memory }
    }

    pub(super) fn segment(&self, at: usize, len: usize) -> Segment {
        Segment { address: self.place(at).address, len: len as u32, key: self.keys.local }
    }

    pub(super) fn place(&self, at: usize) -> RemotePlace {
        let address = self.memory.0[at..].as_ptr().expose_provenance() as u64;
        RemotePlace { address, key: self.keys.remote }
    }

    pub(super) fn put(&self, at: usize, bytes: &[u8]) -> Segment {
        let cells = self.memory.0[at..].iter();
        cells.zip(bytes).for_each(|(cell, &byte)| cell.store(byte, Ordering::Relaxed));
        self.segment(at, bytes.len())
    }

    pub(super) fn get(&self, at: usize, len: usize) -> Vec<u8> {
        self.memory.0[at..at + len].iter().map(|cell| cell.load(Ordering::Relaxed)).collect()
    }

    pub(super) fn datagram_qp(&self) -> Qp {
        let spec = QpSpec::Datagram { sends: 128, receives: 128 };
        let mut qp = self.card.create_qp(&self.cq, spec).unwrap();
        self.start_datagrams(&mut qp);
        qp
    }

    pub(super) fn start_datagrams(&self, qp: &mut Qp) {
        use Transition::{Init, ReadyToReceive, ReadyToSend};
        for to in [Init, ReadyToReceive(None), ReadyToSend(Psn(0), None)] {
            self.card.modify(qp, to).unwrap();
        }
    }

    pub(super) fn connected_pair(&self) -> [Qp; 2] {
        let (card, port) = (&self.card, self.card.port());
        let spec = || QpSpec::Connected { sends: 128, srq: &self.srq };
        let mut pair = [(); 2].map(|()| card.create_qp(&self.cq, spec()).unwrap());
        let peers = [card.qp_number(&pair[1]), card.qp_number(&pair[0])];
        // The sequence numbers soon wrap, and their high bits must not count.
        let psn = Psn(u32::MAX - 1);
        for (qp, peer) in pair.iter_mut().zip(peers) {
            let connection = Connection { location: port.location, qp: peer, psn, mtu: port.mtu };
            card.modify(qp, Transition::Init).unwrap();
            card.modify(qp, Transition::ReadyToReceive(Some(connection))).unwrap();
            card.modify(qp, Transition::ReadyToSend(psn, Some(RETRIES))).unwrap();
        }
        pair
    }

    pub(super) fn post(&self, qp: &mut Qp, requests: &[SendRequest<'_, Ah>]) {
        // SAFETY: the segments are in the rig's memory, or are inline.
        unsafe { self.card.post_send(qp, requests) }.unwrap();
    }

    /// Waits for so many completions, and sorts them by id.
    pub(super) fn completions(&mut self, count: usize) -> Vec<Completion> {
        let mut all = Vec::new();
        eventually("completions", || {
            let mut room = [MaybeUninit::uninit(); 100];
            all.extend(self.card.poll(&mut self.cq, &mut room).unwrap());
            (all.len() >= count).then_some(())
        });
        assert_eq!(all.len(), count, "{all:?}");
        all.sort_by_key(|completion: &Completion| completion.id);
        all
    }

    /// Posts one request, and waits for it.
    pub(super) fn run(
        &mut self,
        qp: &mut Qp,
        operation: Operation,
        segments: &[Segment],
    ) -> Status {
        self.post(qp, &[request(77, operation, segments)]);
        let done = self.completions(1)[0];
        assert_eq!((done.id, done.qp), (77, self.card.qp_number(qp)));
        done.status
    }
}
