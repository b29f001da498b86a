//! A peer is killed. On one host, all settings are the defaults.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use ucx_facade::{Endpoint, ErrorKind, Selector, Worker};

use crate::cast::{as_peer, await_death, with_peer};
use crate::common::rdma::death_on;
use crate::common::{self, Parent, Peer, TIMEOUT, builder, on_transports, pattern, progress_until};
use crate::traffic::{A_WHILE, HUGE, RENDEZVOUS, assert_fails, exchange, outcome};

on_transports!([shm, tcp, cards]:
    a_polling_worker_notices_an_idle_peers_death,
    a_sleeping_worker_is_woken_by_an_idle_peers_death,
    every_send_ends_and_returns_its_buffer_when_the_receiver_dies,
);

fn a_polling_worker_notices_an_idle_peers_death(transport: &str) {
    if let Some((parent, _worker, _endpoint)) = as_peer(builder(transport)) {
        return await_death(parent);
    }
    let (mut peer, worker, endpoint) = with_peer(builder(transport), "victim");
    let (closed, received) = (endpoint.closed(), worker.recv_from(&endpoint, 1, vec![0; 8]));

    let killed = Instant::now();
    peer.kill();
    progress_until(&[&worker], || closed.is_complete() && received.is_complete());
    println!("{transport}: a polling worker noticed the death after {:?}", killed.elapsed());

    assert_fails(closed.wait(), death_on(transport));
    assert_fails(received.wait(), death_on(transport));
    assert_stays_dead(&worker, &endpoint, death_on(transport));
}

fn a_sleeping_worker_is_woken_by_an_idle_peers_death(transport: &str) {
    if let Some((mut parent, worker, endpoint)) = as_peer(builder(transport)) {
        exchange(&worker, &endpoint);
        parent.lines.say("idle");
        return await_death(parent);
    }
    let (mut peer, worker, endpoint) = with_peer(builder(transport), "victim");
    exchange(&worker, &endpoint);
    peer.lines.expect("idle");

    let killer = thread::spawn(move || {
        thread::sleep(A_WHILE);
        let killed = Instant::now();
        peer.kill();
        killed
    });
    let received = worker.recv_blocking(Selector::ANY.sent_by(&endpoint), &mut [], TIMEOUT);
    let time = Instant::now().saturating_duration_since(killer.join().unwrap());
    println!("{transport}: a sleeping worker noticed the death within {time:?}");

    assert_fails(received, death_on(transport));
    assert_stays_dead(&worker, &endpoint, death_on(transport));
}

on_transports!([shm, tcp]: death_is_noticed_although_a_forked_child_lives_on);

fn death_is_noticed_although_a_forked_child_lives_on(transport: &str) {
    if let Some((mut parent, _worker, _endpoint)) = as_peer(builder(transport)) {
        fork_a_child_that_outlives_us();
        parent.lines.say("forked");
        return await_death(parent);
    }
    let (mut peer, worker, endpoint) = with_peer(builder(transport), "victim");
    let received = worker.recv_from(&endpoint, 1, vec![0; 8]);
    peer.lines.expect("forked");

    peer.kill();

    assert_fails(outcome(received), ErrorKind::Reset);
    assert_stays_dead(&worker, &endpoint, ErrorKind::Reset);
}

#[test]
fn death_with_a_forked_child_is_noticed_on_a_link_that_is_accepted_only_afterwards() {
    if let Some(mut parent) = Parent::of_this_process() {
        let worker = common::worker("shm");
        if parent.role == "victim" {
            let endpoint = worker.connect(&parent.lines.hear()).unwrap();
            let _offered = endpoint.send(1, pattern(1, RENDEZVOUS));
            fork_a_child_that_outlives_us();
            parent.lines.say("forked");
            return await_death(parent);
        }
        parent.lines.say(worker.address());
        return assert_fails(outcome(worker.recv(1, vec![0; RENDEZVOUS])), ErrorKind::Reset);
    }
    let [mut victim, mut receiver] = ["victim", "receiver"].map(Peer::spawn);
    let address: String = receiver.lines.hear();
    receiver.stop();
    victim.lines.say(address);
    victim.lines.expect("forked");

    victim.kill();

    receiver.resume();
    receiver.finish();
}

/// The child ends when the test drops its `Peer`, which closes the child's standard input.
fn fork_a_child_that_outlives_us() {
    // SAFETY: the child makes only async-signal-safe calls, and reads into a byte of its own.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::read(0, [0u8].as_mut_ptr().cast(), 1);
            libc::_exit(0);
        }
        assert!(child > 0);
    }
}

fn every_send_ends_and_returns_its_buffer_when_the_receiver_dies(transport: &str) {
    const WANTED: u64 = 1;
    const UNWANTED: u64 = 2;
    if let Some((_parent, worker, _endpoint)) = as_peer(builder(transport)) {
        let mut buffer = vec![0; HUGE];
        loop {
            worker.recv_blocking(WANTED, &mut buffer, None::<Instant>).unwrap();
        }
    }
    let (mut peer, _worker, endpoint) = with_peer(builder(transport), "receiver");
    let data = Arc::new(pattern(0, HUGE));
    let unmatched = endpoint.send(UNWANTED, data.clone());
    let sends: Vec<_> = (0..100).map(|_| endpoint.send(WANTED, data.clone())).collect();
    assert!(sends[0].completes_by(TIMEOUT));

    peer.kill();

    assert_fails(outcome(unmatched), death_on(transport));
    for failed in sends.into_iter().filter_map(|send| outcome(send).err()) {
        assert_eq!(failed.error.kind(), death_on(transport), "{failed}");
        assert!(Arc::ptr_eq(&failed.buffer, &data));
    }
    assert_eq!(Arc::strong_count(&data), 1, "the worker has kept a buffer");
}

/// Whatever is tried later fails with the cause, which names the peer.
#[track_caller]
fn assert_stays_dead(worker: &Worker, endpoint: &Endpoint, cause: ErrorKind) {
    assert_fails(outcome(endpoint.closed()), cause);
    assert!(endpoint.error().unwrap().peer().is_some());
    assert_fails(endpoint.try_send(1, b"late"), cause);
    assert_fails(outcome(endpoint.flush()), cause);
    assert_fails(outcome(worker.recv_from(endpoint, 1, vec![0; 8])), cause);
}
