//! Deadlines hold against a peer that is stopped, and borrowed buffers are free afterwards.

use std::time::{Duration, Instant};

use ucx_facade::{ErrorKind, Selector};

use crate::cast::{as_peer, await_death, stop_here, two_peers, with_peer};
use crate::common::{TIMEOUT, builder, on_transports, pattern};
use crate::seccomp::deny_cma;
use crate::traffic::{A_WHILE, EAGER, FRAGMENTED, HUGE, PROTOCOLS, RENDEZVOUS};
use crate::traffic::{assert_fails, assert_intact, outcome, receive, send};

on_transports!([shm, tcp, cards]:
    a_late_send_returns_and_the_peer_gets_its_old_bytes_or_nothing,
    a_send_that_is_late_halfway_returns_and_lets_no_changed_byte_through,
    a_close_ends_at_its_deadline_and_fails_what_is_left,
    dropping_a_worker_takes_no_longer_than_its_linger,
);

// Over RC the receiver reads the bytes itself.
on_transports!([shm, tcp, card_ud]: a_receive_returns_when_its_sender_stops_and_is_not_written_later);

const DEADLINE: Duration = Duration::from_millis(50);

/// Runs a call that must come back although its peer does nothing.
#[track_caller]
fn bounded<T>(what: &str, call: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = call();
    println!("{what} took {:?}", start.elapsed());
    assert!(start.elapsed() < TIMEOUT / 2, "{what} took {:?}", start.elapsed());
    result
}

fn a_late_send_returns_and_the_peer_gets_its_old_bytes_or_nothing(transport: &str) {
    const LAST: u64 = 100;
    let plan = [(RENDEZVOUS, false), (EAGER, true), (FRAGMENTED, true), (FRAGMENTED, false)];
    let plan = plan.repeat(2);
    if let Some((mut parent, worker, endpoint)) = as_peer(builder(transport)) {
        let receives: Vec<_> =
            (0..).zip(&plan).map(|(tag, &(len, _))| worker.recv(tag, vec![0; len])).collect();
        stop_here();
        receive(&worker, &endpoint, LAST, RENDEZVOUS);
        for ((tag, (len, _)), request) in (0..).zip(plan).zip(receives) {
            let promised: bool = parent.lines.hear();
            match request.wait_timeout(if promised { TIMEOUT } else { DEADLINE }) {
                Ok(message) => assert_intact(&message, tag, len),
                Err(error) => assert!(!promised, "send {tag} has succeeded, but: {error}"),
            }
        }
        return;
    }
    let (mut peer, _worker, endpoint) = with_peer(builder(transport), "stopped");
    peer.wait_until_stopped();

    let mut buffers = Vec::new();
    for (tag, (len, sync)) in (0..).zip(plan) {
        let mut buffer = pattern(tag, len);
        let result = bounded("a late send", || match sync {
            true => endpoint.send_sync_blocking(tag, &buffer, DEADLINE),
            false => endpoint.send_blocking(tag, &buffer, DEADLINE),
        });
        peer.lines.say(result.is_ok());
        if sync || result.is_err() {
            assert_fails(result, ErrorKind::TimedOut);
        }
        buffer.fill(0xee);
        buffers.push(buffer);
    }

    peer.resume();
    send(&endpoint, LAST, RENDEZVOUS);
    peer.finish();
    std::hint::black_box(buffers);
}

/// On shared memory it goes on from a copy. TCP and UD read the buffer directly, and give up the endpoint.
fn a_send_that_is_late_halfway_returns_and_lets_no_changed_byte_through(transport: &str) {
    if let Some((_parent, worker, _endpoint)) = as_peer(builder(transport)) {
        let request = worker.claim_blocking(1, TIMEOUT).unwrap().recv_vec();
        stop_here();
        return match outcome(request) {
            failed @ Err(_) if matches!(transport, "tcp" | "card_ud") => {
                assert_fails(failed, ErrorKind::Reset)
            }
            received => assert_intact(&received.unwrap(), 1, HUGE),
        };
    }
    let (peer, _worker, endpoint) = with_peer(builder(transport), "stopped");
    let request = endpoint.send(1, pattern(1, HUGE));
    peer.wait_until_stopped();

    // The peer's word that it has matched may still be with the peer.
    let result = bounded("a send that is late halfway", || request.wait_timeout(A_WHILE));
    let mut buffer = result.unwrap_or_else(|failed| {
        assert_eq!(failed.error.kind(), ErrorKind::TimedOut);
        failed.buffer
    });
    buffer.fill(0xee);

    peer.resume();
    peer.finish();
    std::hint::black_box(buffer);
}

fn a_receive_returns_when_its_sender_stops_and_is_not_written_later(transport: &str) {
    if let Some((mut parent, worker, endpoint)) = as_peer(builder(transport)) {
        if parent.role == "sender" {
            let request = endpoint.send(1, pattern(1, RENDEZVOUS));
            outcome(endpoint.flush()).unwrap();
            stop_here();
            // Either result is true: the bytes may go out before the news comes in.
            return drop(outcome(request));
        }
        deny_cma();
        parent.lines.expect("the sender is stopped");
        worker.probe(1).wait_timeout(TIMEOUT).unwrap();
        let mut buffer = vec![0; RENDEZVOUS];
        let result = bounded("a late receive", || worker.recv_blocking(1, &mut buffer, DEADLINE));
        assert_fails(result, ErrorKind::TimedOut);
        buffer.fill(0xee);
        parent.lines.say("returned");
        assert!(outcome(worker.recv_from(&endpoint, Selector::ANY, Vec::new())).is_err());
        return assert!(buffer.iter().all(|&byte| byte == 0xee), "the buffer was written later");
    }
    let [sender, mut receiver] = two_peers(["sender", "receiver"]);
    sender.wait_until_stopped();
    receiver.lines.say("the sender is stopped");
    receiver.lines.expect("returned");
    sender.resume();
    sender.finish();
    receiver.finish();
}

fn a_close_ends_at_its_deadline_and_fails_what_is_left(transport: &str) {
    if let Some((parent, _worker, _endpoint)) = as_peer(builder(transport)) {
        return await_death(parent);
    }
    let (peer, _worker, endpoint) = with_peer(builder(transport), "stopped");
    peer.stop();
    let sends = PROTOCOLS.map(|len| endpoint.send_sync(1, pattern(1, len)));

    let start = Instant::now();
    assert_fails(bounded("a close", || outcome(endpoint.close(DEADLINE))), ErrorKind::TimedOut);

    assert!(start.elapsed() >= DEADLINE, "it gave up early");
    for request in sends {
        assert!(request.is_complete());
        assert_fails(request.wait(), ErrorKind::TimedOut);
    }
}

fn dropping_a_worker_takes_no_longer_than_its_linger(transport: &str) {
    if let Some((parent, _worker, _endpoint)) = as_peer(builder(transport)) {
        return await_death(parent);
    }
    let (peer, worker, endpoint) = with_peer(builder(transport).linger(A_WHILE), "stopped");
    peer.stop();
    let request = endpoint.send(1, pattern(1, RENDEZVOUS));

    let start = Instant::now();
    bounded("dropping a worker", || drop((worker, endpoint)));

    assert!(start.elapsed() >= A_WHILE, "it did not linger");
    assert!(request.is_complete());
    assert_fails(request.wait(), ErrorKind::TimedOut);
}
