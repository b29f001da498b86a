//! Windows and allocated buffers between real processes.

use std::sync::atomic::Ordering;
use std::thread;

use ucx_facade::{
    Atomic, Context, Endpoint, ErrorKind, Fill, RemoteWindow, Rights, Window, Worker,
};

use crate::cast::{await_death, connect, meet, with_peer};
use crate::common::{self, Parent, TIMEOUT, builder, on_transports, pattern};
use crate::traffic::{A_WHILE, HUGE, RENDEZVOUS, assert_fails, outcome};

on_transports!([shm, tcp]: the_targets_death_ends_every_access_and_read);

const KEY: u64 = 1;

/// In a peer: what [`as_peer`](crate::cast::as_peer) gives, and the context.
fn as_target(transport: &str) -> Option<(Parent, Context, Worker, Endpoint)> {
    let (mut parent, context) = (Parent::of_this_process()?, builder(transport).build().unwrap());
    let worker = context.worker().unwrap();
    let endpoint = meet(&mut parent, &worker);
    Some((parent, context, worker, endpoint))
}

fn offer(endpoint: &Endpoint, window: &Window) {
    endpoint.send_blocking(KEY, window.key(), TIMEOUT).unwrap();
}

fn open(worker: &Worker, endpoint: &Endpoint) -> RemoteWindow {
    endpoint.remote_window(&outcome(worker.recv(KEY, Vec::with_capacity(1024))).unwrap().1).unwrap()
}

#[test]
fn allocated_memory_is_opened_and_used_while_its_owner_is_stopped() {
    if let Some((mut parent, context, _worker, endpoint)) = as_target("shm") {
        let window = context.allocate_window(RENDEZVOUS + 8, Rights::ReadWrite).unwrap();
        offer(&endpoint, &window);
        parent.lines.say("offered");
        parent.lines.expect("look");
        assert_eq!(window.atomic_u64(0).unwrap().load(Ordering::SeqCst), 7);
        return assert!(window.into_vec()[8..] == pattern(1, RENDEZVOUS));
    }
    let (mut target, worker, endpoint) = with_peer(builder("shm"), "target");
    target.lines.expect("offered");
    target.stop();
    let remote = open(&worker, &endpoint);
    remote.put_blocking(8, &pattern(1, RENDEZVOUS), TIMEOUT).unwrap();
    assert_eq!(outcome(remote.fetch(0, Atomic::Add(7_u64))), Ok(0));
    outcome(endpoint.flush()).unwrap();
    assert!(
        outcome(remote.get(8, RENDEZVOUS, vec![0; RENDEZVOUS])).unwrap() == pattern(1, RENDEZVOUS)
    );
    target.resume();
    target.lines.say("look");
    target.finish();
    assert!(outcome(remote.put(0, "gone")).is_err());
}

#[test]
fn the_owners_own_memory_is_put_and_got_while_it_is_stopped() {
    if let Some((mut parent, context, _worker, endpoint)) = as_target("shm") {
        let window = context.map_window(vec![0; HUGE], Rights::ReadWrite).unwrap();
        offer(&endpoint, &window);
        parent.lines.say("offered");
        parent.lines.expect("look");
        return assert!(window.into_vec() == pattern(1, HUGE));
    }
    let (mut target, worker, endpoint) = with_peer(builder("shm"), "target");
    target.lines.expect("offered");
    target.stop();
    let (remote, bytes) = (open(&worker, &endpoint), pattern(1, HUGE));
    for offset in (0..8000).step_by(8) {
        remote.put_blocking(offset as u64, &bytes[offset..][..8], TIMEOUT).unwrap();
    }
    remote.put_blocking(8000, &bytes[8000..], TIMEOUT).unwrap();
    outcome(endpoint.flush()).unwrap();
    assert!(outcome(remote.get(0, HUGE, vec![0; HUGE])).unwrap() == bytes);
    target.resume();
    target.lines.say("look");
    target.finish();
    assert!(outcome(remote.put(0, "gone")).is_err());
}

/// The writer is stopped at a random point, mostly within a put.
#[test]
fn a_drop_neither_waits_for_a_stopped_writer_nor_lets_it_write_later() {
    const ROUNDS: usize = 40;
    const LEN: usize = 256 << 10;
    if let Some((mut parent, _context, worker, endpoint)) = as_target("shm") {
        for _ in 0..ROUNDS {
            let (remote, ones) = (open(&worker, &endpoint), vec![1; LEN]);
            assert!(remote.is_direct());
            while remote.put_blocking(0, &ones, TIMEOUT).is_ok() {}
            parent.lines.say("denied");
        }
        return;
    }
    let context = builder("shm").build().unwrap();
    let worker = context.worker().unwrap();
    let (mut writer, endpoint) = crate::cast::add_peer(&worker, "writer");
    for round in 0..ROUNDS {
        let window = context.map_window(vec![0; LEN], Rights::ReadWrite).unwrap();
        offer(&endpoint, &window);
        while window.atomic_u64(0).unwrap().load(Ordering::Relaxed) == 0 {
            thread::yield_now();
        }
        if round % 2 == 0 {
            writer.stop();
        }
        let mut bytes = window.into_vec();
        bytes.fill(0);
        writer.resume();
        writer.lines.expect("denied");
        assert!(
            std::hint::black_box(bytes).iter().all(|&byte| byte == 0),
            "a put has landed after the drop"
        );
    }
    writer.finish();
}

#[test]
fn other_threads_use_the_worker_during_a_long_get() {
    const LEN: usize = 256 << 20;
    let context = builder("shm").build().unwrap();
    let (target, origin) = (context.worker().unwrap(), context.shared_worker().unwrap());
    let (window, endpoint) = (
        context.allocate_window(LEN, Rights::Read).unwrap(),
        origin.connect(target.address()).unwrap(),
    );
    endpoint.connected().wait_timeout(TIMEOUT).unwrap();
    let get = endpoint.remote_window(window.key()).unwrap().get(0, LEN, Vec::with_capacity(LEN));
    assert!(!get.is_complete(), "the get was done under one hold of the lock");
    thread::scope(|threads| {
        threads.spawn(|| get.completes_by(TIMEOUT));
        endpoint.send_blocking(1, b"meanwhile", TIMEOUT).unwrap();
    });
    assert_eq!(get.wait().unwrap().len(), LEN);
}

/// With the sender stopped and `process_vm_readv` denied, only a mapping can bring the bytes.
#[test]
fn a_send_from_an_allocated_buffer_is_one_copy_by_the_receiver() {
    if let Some((mut parent, context, worker, endpoint)) = as_target("shm") {
        if parent.role == "sender" {
            let mut buffer = context.allocate_buffer(HUGE).unwrap();
            buffer.copy_from_slice(&pattern(1, HUGE));
            let send = endpoint.send(1, buffer);
            parent.lines.say("offered");
            return drop(outcome(send).unwrap());
        }
        crate::seccomp::deny_cma();
        parent.lines.expect("receive");
        assert!(outcome(worker.recv(1, Vec::with_capacity(HUGE))).unwrap().1 == pattern(1, HUGE));
        return parent.lines.say("received");
    }
    let [mut sender, mut receiver] = crate::cast::two_peers(["sender", "receiver"]);
    sender.lines.expect("offered");
    sender.stop();
    receiver.lines.say("receive");
    receiver.lines.expect("received");
    sender.resume();
    [sender, receiver].into_iter().for_each(common::Peer::finish);
}

#[test]
fn one_word_stays_atomic_between_shared_memory_tcp_and_its_owner() {
    const ROUNDS: u64 = 20_000;
    let context = builder("all").build().unwrap();
    let (target, window) =
        (context.worker().unwrap(), context.allocate_window(8, Rights::ReadWrite).unwrap());
    let (address, word) = (target.address(), window.atomic_u64(0).unwrap());
    let mut local = 0;
    let totals = thread::scope(|threads| {
        let origins = ["shm", "tcp"].map(|transport| {
            let key = window.key();
            threads.spawn(move || {
                let worker = common::worker(transport);
                let endpoint = connect(&worker, address);
                let remote = endpoint.remote_window(key).unwrap();
                assert_eq!(remote.is_direct(), transport == "shm");
                let rounds = if remote.is_direct() { 200 * ROUNDS } else { 10 * ROUNDS };
                (0..rounds).for_each(|_| outcome(remote.post(0, Atomic::Add(1_u64))).unwrap());
                outcome(endpoint.flush()).map(|()| rounds).unwrap()
            })
        });
        while !origins.iter().all(|origin| origin.is_finished()) {
            local += u64::from(word.fetch_add(1, Ordering::Relaxed) < u64::MAX);
        }
        origins.map(|origin| origin.join().unwrap())
    });
    assert_eq!(word.load(Ordering::SeqCst), local + totals[0] + totals[1]);
}

fn the_targets_death_ends_every_access_and_read(transport: &str) {
    if let Some((mut parent, context, _worker, endpoint)) = as_target(transport) {
        let window = context.map_window(vec![0; HUGE], Rights::ReadWrite).unwrap();
        offer(&endpoint, &window);
        outcome(endpoint.flush()).unwrap();
        parent.lines.say("offered");
        return await_death(parent);
    }
    let (mut target, worker, endpoint) = with_peer(builder(transport), "target");
    target.lines.expect("offered");
    let remote = open(&worker, &endpoint);
    target.stop();
    let fetch = remote.fetch(0, Atomic::Xor(1_u32));
    if remote.is_direct() {
        // The kernel would copy the bytes of a stopped process.
        endpoint.fence();
    }
    let get = remote.get(0, HUGE, vec![0; HUGE]);
    let (put, flush) = (remote.put(0, vec![0; HUGE]), endpoint.flush());
    let (write, read) =
        (endpoint.stream_send(vec![0; HUGE]), endpoint.stream_recv(vec![0], Fill::Some));
    let active = endpoint.send_active(1, b"", vec![0; HUGE]);
    assert!(!flush.completes_by(A_WHILE));
    target.kill();
    assert_fails(outcome(get), ErrorKind::Reset);
    assert_fails(outcome(fetch), ErrorKind::Reset);
    assert_fails(outcome(flush), ErrorKind::Reset);
    assert_fails(outcome(read), ErrorKind::Reset);
    [put, write, active].into_iter().for_each(|send| assert_fails(outcome(send), ErrorKind::Reset));
}
