//! A sender is killed partway through a message.
//!
//! The receiver is stopped meanwhile, so the sender gets only as far as the ring or socket lets it.

use ucx_facade::{Cancel, Endpoint, ErrorKind, Selector, Worker};

use crate::cast::{await_death, meet, stop_here, two_peers};
use crate::common::{self, PATIENCE, Parent, Peer, on_transports, pattern};
use crate::procfs::{assert_descriptors_return_to, descriptors};
use crate::seccomp::deny_pulling;
use crate::traffic::{A_WHILE, FRAGMENTED, HUGE, assert_fails, assert_intact};
use crate::traffic::{outcome, receive, send};

on_transports!([shm, tcp]:
    the_receive_of_a_half_sent_eager_message_fails,
    a_half_sent_unexpected_message_is_freed,
    the_receive_of_a_half_sent_rendezvous_fails,
);

/// So many messages earn a sender more credit than a ring holds, and are more than that credit.
const BURST: u64 = 100;

fn the_receive_of_a_half_sent_eager_message_fails(transport: &str) {
    play(transport, send_bursts, |_, worker, endpoint| {
        (0..BURST).for_each(|tag| receive(worker, endpoint, tag, FRAGMENTED));
        // Since these accept anyone, only one that has matched can fail.
        let receives: Vec<_> =
            (0..BURST).map(|_| worker.recv(Selector::ANY, vec![0; FRAGMENTED])).collect();
        stop_until_the_sender_is_dead(worker, endpoint);

        let mut results = Vec::new();
        for request in receives {
            if request.cancel() != Cancel::Cancelled {
                results.push(request.wait());
            }
        }
        let cut = results.pop_if(|result| result.is_err());
        // Where the kernel's buffers end is not up to us.
        assert!(cut.is_some() || transport == "tcp", "no message was cut short");
        cut.into_iter().for_each(|cut| assert_fails(cut, ErrorKind::Reset));
        (0..).zip(results).for_each(|(tag, got)| assert_intact(&got.unwrap(), tag, FRAGMENTED));
    });
}

fn a_half_sent_unexpected_message_is_freed(transport: &str) {
    play(transport, send_bursts, |_, worker, endpoint| {
        (0..BURST).for_each(|tag| receive(worker, endpoint, tag, FRAGMENTED));
        stop_until_the_sender_is_dead(worker, endpoint);

        for tag in 0..=BURST {
            match outcome(worker.recv_from(endpoint, Selector::ANY, vec![0; FRAGMENTED])) {
                Ok(message) => assert_intact(&message, tag, FRAGMENTED),
                failed => return assert_fails(failed, ErrorKind::Reset),
            }
        }
    });
}

fn the_receive_of_a_half_sent_rendezvous_fails(transport: &str) {
    let sender = |parent: &mut Parent, endpoint: &Endpoint| {
        let request = endpoint.send(1, pattern(1, HUGE));
        outcome(endpoint.flush()).unwrap();
        stop_here();
        parent.lines.expect("the receiver is stopped");
        assert!(!request.completes_by(A_WHILE));
    };
    play(transport, sender, |parent, worker, endpoint| {
        deny_pulling();
        worker.probe(1).wait_timeout(PATIENCE).unwrap();
        parent.lines.expect("the sender is stopped");
        let request = worker.recv(1, vec![0; HUGE]);
        assert!(!request.completes_by(A_WHILE));
        stop_until_the_sender_is_dead(worker, endpoint);

        assert_fails(outcome(request), ErrorKind::Reset);
    });
}

fn send_bursts(parent: &mut Parent, endpoint: &Endpoint) {
    (0..BURST).for_each(|tag| send(endpoint, tag, FRAGMENTED));
    outcome(endpoint.flush()).unwrap();
    stop_here();
    parent.lines.expect("the receiver is stopped");
    let sends: Vec<_> = (0..BURST).map(|n| endpoint.send(n, pattern(n, FRAGMENTED))).collect();
    assert!(!sends.last().unwrap().completes_by(A_WHILE));
}

fn stop_until_the_sender_is_dead(worker: &Worker, endpoint: &Endpoint) {
    stop_here();
    // This fails once all that the sender has left was read.
    assert_fails(outcome(worker.recv_from(endpoint, u64::MAX, Vec::new())), ErrorKind::Reset);
}

/// Runs the two scripts in two peers. The sender stops itself first, and then the receiver does.
/// Afterwards the receiver must hold nothing of the sender's.
fn play(
    transport: &str,
    sender: impl FnOnce(&mut Parent, &Endpoint),
    receiver: impl FnOnce(&mut Parent, &Worker, &Endpoint),
) {
    let Some(mut parent) = Parent::of_this_process() else {
        return direct(two_peers(["sender", "receiver"]));
    };
    let worker = common::worker(transport);
    let before = descriptors().len();
    let endpoint = meet(&mut parent, &worker);
    if parent.role == "sender" {
        sender(&mut parent, &endpoint);
        parent.lines.say("stuck");
        return await_death(parent);
    }
    receiver(&mut parent, &worker, &endpoint);
    assert_eq!(worker.unexpected_bytes(), 0);
    assert_descriptors_return_to(before);
}

fn direct([mut sender, mut receiver]: [Peer; 2]) {
    sender.wait_until_stopped();
    receiver.lines.say("the sender is stopped");
    receiver.wait_until_stopped();
    sender.resume();
    sender.lines.say("the receiver is stopped");
    sender.lines.expect("stuck");
    sender.kill();
    receiver.resume();
    receiver.finish();
}
