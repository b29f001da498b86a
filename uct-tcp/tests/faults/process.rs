//! What the transport costs its process, and does to it. Each test has a process of its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs::{self, File};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{env, iter, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use uct_api::conformance::{End, Rig, numbered};
use uct_api::{
    Error, ErrorKind, Flow, Header, Hello, LinkId, Payload, Remote, Sink, Ticket, Token,
};

use crate::raw::{Raw, hello, request};
use crate::{listening, pair};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static HEAP: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        HEAP.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// Runs the calling test's `body` alone in a child process, with all the descriptors it may have.
pub(crate) fn isolated(body: impl FnOnce()) {
    const NAME: &str = "UCT_TCP_ISOLATED";
    if env::var_os(NAME).is_some() {
        limit_descriptors(getrlimit(Resource::Nofile).maximum);
        return body();
    }
    let test = thread::current().name().unwrap().to_owned();
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child.args(["--exact", &test]).env(NAME, "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{}: {text}", output.status);
}

fn limit_descriptors(current: Option<u64>) {
    setrlimit(Resource::Nofile, Rlimit { current, ..getrlimit(Resource::Nofile) }).unwrap();
}

fn descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

#[test]
fn a_pair_has_one_connection_which_closes_with_its_last_link() {
    isolated(|| {
        for head_start in (0..4).cycle().take(40) {
            let (mut rig, a, b) = pair();
            let before = descriptors();
            let mut started = vec![(rig.connect(a, b), b), (rig.connect(a, b), b)];
            (0..head_start).for_each(|_| _ = rig.step());
            started.push((rig.connect(b, a), a));
            for &((near, ticket), to) in &started {
                let far = rig.far_end(to, ticket);
                rig.exchange(near, far);
            }
            rig.until("one connection", |_| descriptors() == before + 2);
            for ((near, _), _) in started {
                rig.abort(near);
            }
            rig.until("no connection", |_| descriptors() == before);
        }
    });
}

/// Checks the heap that idle links hold, with the harness's own records, once they have been used.
fn assert_small(rig: &mut Rig, links: &[(End, End)], before: usize) {
    for &(near, far) in links {
        rig.send(near, &numbered(0, 5000));
        rig.receive(far, 1);
    }
    let each = (HEAP.load(Relaxed) - before) / (2 * links.len());
    assert!(each < 4096, "an end of a link holds {each} bytes");
}

#[test]
fn ten_thousand_links_are_small() {
    isolated(|| {
        let (mut rig, a, b) = pair();
        let before = HEAP.load(Relaxed);
        let started: Vec<_> = (0..10_000).map(|_| rig.connect(a, b)).collect();
        let links: Vec<_> =
            started.iter().map(|&(near, ticket)| (near, rig.far_end(b, ticket))).collect();
        assert_small(&mut rig, &links, before);
    });
}

#[test]
fn thousands_of_dialled_connections_are_small() {
    isolated(|| {
        let (mut rig, client, server, address) = listening();
        // Both ends are in this process, and each takes a descriptor.
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let (count, before) = (10_000.min(limit / 2 - 50), HEAP.load(Relaxed));
        let mut links = Vec::new();
        for batch in Vec::from_iter(0..count).chunks(1000) {
            let dial = |n: &u64| rig.dial(client, address, &n.to_le_bytes()).unwrap();
            let ends: Vec<_> = batch.iter().map(dial).collect();
            for (n, near) in batch.iter().zip(ends) {
                let call = rig.request(server, &n.to_le_bytes());
                links.push((near, rig.accept(server, call.id, b"").unwrap()));
            }
        }
        assert_small(&mut rig, &links, before);
    });
}

/// Counts messages, and does not allocate.
struct Tally(usize);

impl Sink for Tally {
    fn message(&mut self, _: LinkId, _: Header, _: Payload<'_>) -> Flow {
        self.0 += 1;
        Flow::Continue
    }
    fn incoming(&mut self, _: Hello) -> Option<LinkId> {
        None
    }
    fn writable(&mut self, _: LinkId) {}
    fn completed(&mut self, _: LinkId, _: Token, _: Result<(), Error>) {}
    fn failed(&mut self, _: LinkId, error: Error) {
        panic!("{error}");
    }
    fn drained(&mut self, _: LinkId) {}
}

#[test]
fn steady_traffic_does_not_allocate() {
    isolated(|| {
        let (mut rig, a, b) = pair();
        let (near, far) = rig.link(a, b);
        let mut allocations_in = |rounds| {
            let before = ALLOCATIONS.load(Relaxed);
            for (from, to) in [(near, far), (far, near)].into_iter().cycle().take(rounds) {
                for len in [8, 5000].into_iter().cycle().take(6) {
                    let transport = rig.transport(from.node);
                    transport.send(from.link, Header::new(1, 1), &[0; 5000][..len]).unwrap();
                }
                let mut tally = Tally(0);
                while tally.0 < 6 {
                    rig.transport(from.node).poll(&mut tally);
                    rig.transport(to.node).poll(&mut tally);
                }
            }
            ALLOCATIONS.load(Relaxed) - before
        };
        allocations_in(1000);
        assert_eq!(allocations_in(1000), 0);
    });
}

#[test]
fn out_of_descriptors_fails_one_connect_and_recovers() {
    isolated(|| {
        let (mut rig, client, server, address) = listening();
        let third = rig.add();
        let (near, far) = rig.link_by_request(client, server, address);
        let _waiting = Raw::connect(address, &[hello(), request(b"patient")].concat());
        limit_descriptors(Some(64));
        let hoard: Vec<_> = iter::from_fn(|| File::open("/dev/null").ok()).collect();

        let elsewhere = rig.address(third);
        let connect =
            rig.try_connect(client, Remote::new(rig.identity(third), &elsewhere), Ticket(1));
        for error in [connect.unwrap_err(), rig.dial(client, address, b"").unwrap_err()] {
            assert!(
                error.kind() == ErrorKind::Limit && error.to_string().contains("ulimit -n"),
                "{error}"
            );
        }
        rig.exchange(near, far);
        rig.until("the server to sleep", |rig| {
            rig.transport(server).arm().is_ok() && !rig.woken(server)
        });
        assert_eq!(rig.recorder(server).requests.len(), 1);

        drop(hoard);
        rig.sleep_when_idle();
        rig.request(server, b"patient");
        let (near, far) = rig.link(client, third);
        rig.exchange(near, far);
    });
}

#[test]
fn writing_to_a_peer_that_has_gone_raises_no_signal() {
    isolated(|| {
        // SAFETY: the default action is no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        for len in [8, 50_000] {
            let (mut rig, a, b) = pair();
            let (near, _) = rig.link(a, b);
            rig.remove(b);
            while rig.try_send(near, &numbered(0, len)).is_ok() {}
            assert_eq!(rig.failure(near).kind(), ErrorKind::Reset);
        }
    });
}

#[test]
fn a_forked_child_that_drops_the_transport_does_no_harm() {
    isolated(|| {
        let (mut rig, client, server, address) = listening();
        let (near, far) = rig.link_by_request(client, server, address);
        rig.send(near, &numbered(0, 8));
        // SAFETY: the only other thread is the harness's, which waits for this one. The child
        // frees memory, closes descriptors and exits.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                drop(rig);
                libc::_exit(0);
            }
            let mut status = -1;
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
        assert_eq!(rig.receive(far, 1), [numbered(0, 8)]);
        rig.exchange(near, far);
        rig.link_by_request(client, server, address);
    });
}
