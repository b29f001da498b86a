//! A completed send arrives, whatever its sender does next.

use ucx_facade::{Address, Selector};

use crate::cast::{as_peer, connect, stop_here, two_peers, with_peer};
use crate::common::{self, Parent, Peer, TIMEOUT, builder, on_transports, pattern};
use crate::traffic::{A_WHILE, EAGER, FRAGMENTED, PROTOCOLS, assert_intact};
use crate::traffic::{outcome, receive, send};

on_transports!([shm, tcp, cards]:
    messages_wait_for_a_receiver_that_never_connected_back,
    recv_from_gets_the_messages_of_a_peer_that_has_left_and_then_fails,
    a_full_window_of_completed_sends_waits_for_a_stopped_receiver,
    completed_sends_reach_a_receiver_that_was_stopped_before_the_connect,
    a_burst_arrives_while_its_sender_only_blocks_in_a_read,
    a_sync_send_succeeds_although_the_receiver_leaves_at_once,
);
on_transports!([shm, tcp]: completed_sends_outlive_their_sender_though_the_receiver_writes_first);
// Over UD a stopped receiver acknowledges nothing, so the sender would have to linger.
on_transports!([shm, tcp, card_rc]: messages_wait_for_a_receiver_that_was_stopped_while_they_were_sent);

/// What a new endpoint can send with no word from its peer.
fn parting_words() -> impl Iterator<Item = (u64, usize)> {
    (0..).zip([0, EAGER, 5000, EAGER, FRAGMENTED])
}

fn messages_wait_for_a_receiver_that_never_connected_back(transport: &str) {
    let worker = common::worker(transport);
    if let Some(mut parent) = Parent::of_this_process() {
        let endpoint = worker.connect(&parent.lines.hear()).unwrap();
        return parting_words().for_each(|(tag, len)| send(&endpoint, tag, len));
    }
    let mut sender = Peer::spawn("sender");
    sender.lines.say(worker.address());
    sender.finish();

    for (tag, len) in parting_words() {
        assert_intact(&outcome(worker.recv(Selector::ANY, vec![0; len])).unwrap(), tag, len);
    }
}

fn recv_from_gets_the_messages_of_a_peer_that_has_left_and_then_fails(transport: &str) {
    if let Some((_parent, _worker, endpoint)) = as_peer(builder(transport)) {
        return parting_words().for_each(|(tag, len)| send(&endpoint, tag, len));
    }
    let (sender, worker, endpoint) = with_peer(builder(transport), "sender");
    sender.finish();

    outcome(endpoint.closed()).expect("the peer has left in good order");
    parting_words().for_each(|(tag, len)| receive(&worker, &endpoint, tag, len));
    assert!(outcome(worker.recv_from(&endpoint, Selector::ANY, Vec::new())).is_err());
}

fn messages_wait_for_a_receiver_that_was_stopped_while_they_were_sent(transport: &str) {
    if let Some((mut parent, worker, endpoint)) = as_peer(builder(transport)) {
        parent.lines.expect("the other side is ready");
        return parting_words().for_each(|(tag, len)| match parent.role.as_str() {
            "sender" => send(&endpoint, tag, len),
            _ => receive(&worker, &endpoint, tag, len),
        });
    }
    let [mut sender, mut receiver] = two_peers(["sender", "receiver"]);
    receiver.stop();
    sender.lines.say("the other side is ready");
    sender.finish();

    receiver.resume();
    receiver.lines.say("the other side is ready");
    receiver.finish();
}

/// Earlier traffic has earned the sender more credit than the receiver's side can hold. Shared memory
/// and TCP keep the messages after the sender has gone. Over RDMA the sender has to linger with them.
fn a_full_window_of_completed_sends_waits_for_a_stopped_receiver(transport: &str) {
    const LEN: usize = 10_000;
    let must_linger = !["shm", "tcp"].contains(&transport);
    let linger = if must_linger { TIMEOUT } else { A_WHILE };
    if let Some((mut parent, worker, endpoint)) = as_peer(builder(transport).linger(linger)) {
        if parent.role == "sender" {
            (0..2000).for_each(|tag| send(&endpoint, tag, LEN));
            parent.lines.expect("the receiver is stopped");
            let sends = (0..).map(|tag| endpoint.send(tag, pattern(tag, LEN)));
            let completed = sends.take_while(|send| send.completes_by(A_WHILE));
            return parent.lines.say(completed.map_while(|send| send.wait().ok()).count());
        }
        (0..2000).for_each(|tag| receive(&worker, &endpoint, tag, LEN));
        stop_here();
        return (0..parent.lines.hear()).for_each(|tag| receive(&worker, &endpoint, tag, LEN));
    }
    let [mut sender, mut receiver] = two_peers(["sender", "receiver"]);
    receiver.wait_until_stopped();
    sender.lines.say("the receiver is stopped");
    let completed: u64 = sender.lines.hear();
    println!("{transport}: {completed} sends completed");
    receiver.lines.say(completed);
    if must_linger {
        receiver.resume();
    }
    sender.finish();
    receiver.resume();
    receiver.finish();
}

/// The receiver's first act is to send, which resets a TCP connection whose far end is closed.
fn completed_sends_outlive_their_sender_though_the_receiver_writes_first(transport: &str) {
    // Together they have credit for more than the kernel's buffers hold.
    const ENDPOINTS: usize = 100;
    if let Some((mut parent, worker, endpoint)) = as_peer(builder(transport).linger(A_WHILE)) {
        if let Ok(len) = parent.role.parse() {
            let address = parent.lines.hear();
            let endpoints = [(); ENDPOINTS].map(|()| connect(&worker, &address));
            parent.lines.say("ready");
            parent.lines.expect("the receiver is stopped");
            let turns = (0..).zip(endpoints.iter().cycle());
            let sends = turns.map(|(tag, endpoint)| endpoint.send(tag, pattern(tag, len)));
            return parent.lines.say(sends.take_while(|send| send.completes_by(A_WHILE)).count());
        }
        parent.lines.say(worker.address());
        let (len, completed) = (parent.lines.hear(), parent.lines.hear());
        let _ = endpoint.try_send(1, b"too late");
        for tag in 0..completed {
            assert_intact(&outcome(worker.recv(tag, vec![0; len])).unwrap(), tag, len);
        }
        return;
    }
    for len in [8, 5000, FRAGMENTED] {
        let [mut sender, mut receiver] = two_peers([&len.to_string(), "receiver"]);
        sender.lines.say(receiver.lines.hear::<Address>());
        sender.lines.expect("ready");
        receiver.stop();
        sender.lines.say("the receiver is stopped");
        let completed: u64 = sender.lines.hear();
        sender.finish();
        assert!(completed > 0);

        receiver.lines.say(len);
        receiver.lines.say(completed);
        receiver.resume();
        receiver.finish();
    }
}

/// A network cannot pass its handshake, so there the sends must not claim to be complete.
fn completed_sends_reach_a_receiver_that_was_stopped_before_the_connect(transport: &str) {
    if let Some(mut parent) = Parent::of_this_process() {
        let worker = common::worker(transport);
        if parent.role == "sender" {
            let endpoint = worker.connect(&parent.lines.hear()).unwrap();
            let sends = parting_words().map(|(tag, len)| endpoint.send(tag, pattern(tag, len)));
            return parent.lines.say(sends.take_while(|send| send.completes_by(A_WHILE)).count());
        }
        parent.lines.say(worker.address());
        for (tag, len) in parting_words().take(parent.lines.hear()) {
            assert_intact(&outcome(worker.recv(Selector::ANY, vec![0; len])).unwrap(), tag, len);
        }
        return;
    }
    let [mut sender, mut receiver] = ["sender", "receiver"].map(Peer::spawn);
    let address: Address = receiver.lines.hear();
    receiver.stop();
    sender.lines.say(address);
    let completed: usize = sender.lines.hear();
    sender.finish();
    assert!(completed > 0 || transport != "shm");

    receiver.resume();
    receiver.lines.say(completed);
    receiver.finish();
}

fn a_burst_arrives_while_its_sender_only_blocks_in_a_read(transport: &str) {
    let bursts = [(1, EAGER), (2, 8), (5000, 8), (20, FRAGMENTED), (3, EAGER)];
    if let Some((mut parent, _worker, endpoint)) = as_peer(builder(transport)) {
        for (count, len) in bursts {
            (0..count).for_each(|tag| send(&endpoint, tag, len));
            parent.lines.expect("all have arrived");
        }
        return;
    }
    let (mut sender, worker, endpoint) = with_peer(builder(transport), "sender");
    for (count, len) in bursts {
        (0..count).for_each(|tag| receive(&worker, &endpoint, tag, len));
        sender.lines.say("all have arrived");
    }
    sender.finish();
}

fn a_sync_send_succeeds_although_the_receiver_leaves_at_once(transport: &str) {
    if let Some((parent, worker, endpoint)) = as_peer(builder(transport)) {
        return receive(&worker, &endpoint, 1, parent.role.parse().unwrap());
    }
    for len in PROTOCOLS.repeat(5) {
        let (receiver, _worker, endpoint) = with_peer(builder(transport), &len.to_string());
        endpoint.send_sync_blocking(1, &pattern(1, len), TIMEOUT).unwrap();
        receiver.finish();
    }
}
