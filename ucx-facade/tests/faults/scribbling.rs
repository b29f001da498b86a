//! A client writes junk over the shared memory of its link to an echo server.
//!
//! The test itself is a second client, which must notice nothing.

use std::net::SocketAddr;
use std::ops::Range;
use std::ptr::null_mut;
use std::time::{Duration, Instant};
use std::{fs, thread};

use fastrand::Rng;
use ucx_facade::{Endpoint, Error, ErrorKind, Selector, Worker};

use crate::common::{self, Parent, Peer, TIMEOUT, pattern, seeded};
use crate::traffic::{A_WHILE, EAGER, outcome, receive, send};

/// A link's memory has a half for each direction. These are in the first page of each.
const CONTROL_WORDS: Range<usize> = 0..384;
const RECORDS: Range<usize> = 384..4096;

#[derive(Clone, Copy, Debug)]
enum Junk {
    Random,
    Zeros,
    Ones,
}

#[test]
fn random_bytes_over_the_control_words_end_the_link() {
    scribble_once(CONTROL_WORDS, Junk::Random);
}

#[test]
fn zeros_over_the_control_words_end_the_link() {
    scribble_once(CONTROL_WORDS, Junk::Zeros);
}

#[test]
fn ones_over_the_control_words_end_the_link() {
    scribble_once(CONTROL_WORDS, Junk::Ones);
}

#[test]
fn random_bytes_over_unread_records_end_the_link() {
    scribble_once(RECORDS, Junk::Random);
}

#[test]
fn zeros_over_unread_records_end_the_link() {
    scribble_once(RECORDS, Junk::Zeros);
}

#[test]
fn ones_over_unread_records_end_the_link() {
    scribble_once(RECORDS, Junk::Ones);
}

/// The server is stopped meanwhile, so that it cannot read or repair anything in time.
fn scribble_once(target: Range<usize>, junk: Junk) {
    let vandal = |parent: &mut Parent, worker: &Worker, server| {
        let endpoint = dial(worker, server);
        echo(worker, &endpoint, 0..10);
        parent.lines.say("ready");
        parent.lines.expect("the server is stopped");
        if target == RECORDS {
            (0..5).for_each(|tag| send(&endpoint, tag, EAGER));
        }
        let (memory, mut random) = (LinkMemory::find(), seeded());
        (0..2).for_each(|half| memory.scribble(half, target.clone(), junk, &mut random));
        // The send may be what finds out.
        let _ = endpoint.try_send(5, b"after the damage");
        parent.lines.say("scribbled");
        outcome(endpoint.closed()).unwrap_err();
    };
    let Some(mut scene) = Scene::start(vandal) else { return };
    scene.vandal.lines.expect("ready");
    thread::sleep(A_WHILE);
    scene.server.stop();
    scene.vandal.lines.say("the server is stopped");
    scene.vandal.lines.expect("scribbled");
    scene.server.resume();

    echo(&scene.worker, &scene.endpoint, 0..1000);
    scene.finish();
}

#[test]
fn junk_amid_flowing_traffic_crashes_nobody_and_harms_no_other_link() {
    const LINKS: usize = 60;
    let vandal = |parent: &mut Parent, worker: &Worker, server| {
        let mut random = seeded();
        for junk in [Junk::Random, Junk::Zeros, Junk::Ones].repeat(LINKS / 3) {
            let endpoint = dial(worker, server);
            let (memory, start) = (LinkMemory::find(), Instant::now());
            while endpoint.error().is_none() && start.elapsed() < A_WHILE / 4 {
                for _ in 0..random.usize(..8) {
                    let _ = endpoint.try_send(0, &pattern(0, random.usize(..300)));
                }
                let at = random.usize(..RECORDS.end);
                memory.scribble(
                    random.usize(..2),
                    at..RECORDS.end.min(at + random.usize(1..64)),
                    junk,
                    &mut random,
                );
                while worker.try_claim(Selector::ANY).is_some() {}
            }
            // How it ends depends on what was hit.
            let _ = outcome(endpoint.close(A_WHILE / 4));
            parent.lines.say("the link has ended");
        }
    };
    let Some(mut scene) = Scene::start(vandal) else { return };
    for _ in 0..LINKS {
        echo(&scene.worker, &scene.endpoint, 0..100);
        scene.vandal.lines.expect("the link has ended");
    }
    scene.finish();
}

struct Scene {
    worker: Worker,
    endpoint: Endpoint,
    server: Peer,
    vandal: Peer,
}

impl Scene {
    /// In the two peers this plays their parts, and returns nothing.
    fn start(vandal: impl FnOnce(&mut Parent, &Worker, SocketAddr)) -> Option<Self> {
        let worker = common::worker("shm");
        if let Some(mut parent) = Parent::of_this_process() {
            match parent.role.parse() {
                Ok(server) => vandal(&mut parent, &worker, server),
                Err(_) => serve(&mut parent, &worker),
            }
            return None;
        }
        let mut server = Peer::spawn("server");
        let address = server.lines.hear();
        let endpoint = dial(&worker, address);
        Some(Self { worker, endpoint, server, vandal: Peer::spawn(&address.to_string()) })
    }

    fn finish(self) {
        self.vandal.finish();
        echo(&self.worker, &self.endpoint, 0..1000);
        outcome(self.endpoint.close(TIMEOUT)).unwrap();
        self.server.finish();
    }
}

/// Echoes until the endpoints of all clients have ended.
fn serve(parent: &mut Parent, worker: &Worker) {
    let listener = worker.listen(([127, 0, 0, 1], 0).into()).unwrap();
    parent.lines.say(listener.address());
    let mut clients = vec![listener.next_blocking(TIMEOUT).unwrap().accept().unwrap()];
    let mut buffer = [0; 4096];
    while clients.iter().any(|client| client.error().is_none()) {
        worker.wait(TIMEOUT);
        clients.extend(listener.try_next().map(|request| request.accept().unwrap()));
        while let Some(message) = worker.try_claim(Selector::ANY) {
            // Whether that has worked is for each client to judge.
            let _ = message.recv_blocking(&mut buffer, Duration::ZERO).and_then(|got| {
                let client = clients.iter().find(|client| client.peer() == got.source);
                let client = client.ok_or(Error::new(ErrorKind::Closed, "no such client"))?;
                // Not `try_send`: a client's first message can come before its endpoint is ready.
                drop(client.send(got.tag, buffer[..got.len].to_vec()));
                Ok(())
            });
        }
    }
}

fn dial(worker: &Worker, server: SocketAddr) -> Endpoint {
    let endpoint = worker.dial(server, &[], TIMEOUT).unwrap();
    outcome(endpoint.connected()).unwrap();
    assert_eq!(endpoint.transport(), Some("shm"));
    endpoint
}

#[track_caller]
fn echo(worker: &Worker, endpoint: &Endpoint, tags: Range<u64>) {
    for tag in tags {
        send(endpoint, tag, EAGER);
        receive(worker, endpoint, tag, EAGER);
    }
}

/// A second mapping of the first page of each half of this process's only link. It stays when the library unmaps its own.
struct LinkMemory([*mut u8; 2]);

impl LinkMemory {
    fn find() -> Self {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let halves = maps.lines().filter(|line| line.contains("memfd:ucx-link")).map(|line| {
            let start = usize::from_str_radix(line.split('-').next().unwrap(), 16).unwrap();
            let original = null_mut::<libc::c_void>().with_addr(start);
            // SAFETY: with an old size of zero this changes no mapping, and adds one at a free address.
            let start = unsafe { libc::mremap(original, 0, RECORDS.end, libc::MREMAP_MAYMOVE) };
            assert_ne!(start, libc::MAP_FAILED);
            start.cast()
        });
        Self(halves.collect::<Vec<_>>().try_into().unwrap())
    }

    fn scribble(&self, half: usize, range: Range<usize>, junk: Junk, random: &mut Rng) {
        assert!(range.end <= RECORDS.end);
        for offset in range {
            let byte = match junk {
                Junk::Random => random.u8(..),
                Junk::Zeros => 0,
                Junk::Ones => 0xff,
            };
            // SAFETY: the byte is in our mapping. The library expects it to change at any time.
            unsafe { self.0[half].add(offset).write_volatile(byte) };
        }
    }
}

impl Drop for LinkMemory {
    fn drop(&mut self) {
        for half in self.0 {
            // SAFETY: the mapping is ours, and nothing points into it.
            unsafe { libc::munmap(half.cast(), RECORDS.end) };
        }
    }
}
