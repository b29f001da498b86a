//! A sender is killed partway through a message.
//!
//! The receiver is stopped meanwhile. Where a ring or socket would fill up depends on timing, and may be
//! between two eager messages. So their sender's transport is [`Rationed`].

use ucx_facade::{Builder, Cancel, Endpoint, ErrorKind, Selector, Worker};

use self::rationed::Rationed;
use crate::cast::{await_death, meet, stop_here, two_peers};
use crate::common::{Parent, Peer, TIMEOUT, builder, on_transports, pattern};
use crate::procfs::{assert_descriptors_return_to, descriptors};
use crate::seccomp::deny_cma;
use crate::traffic::{A_WHILE, FRAGMENTED, HUGE, assert_fails, assert_intact};
use crate::traffic::{outcome, receive, send};

mod rationed;

on_transports!([shm, tcp]:
    the_receive_of_a_half_sent_eager_message_fails,
    a_half_sent_unexpected_message_is_freed,
    the_receive_of_a_half_sent_rendezvous_fails,
);

/// So many messages of this length go before the one that is cut. A new link has credit for them all.
const WHOLE: u64 = 2;
const WHOLE_LEN: usize = 20_000;

fn the_receive_of_a_half_sent_eager_message_fails(transport: &str) {
    play(transport, rationed(transport), send_until_cut, |_, worker, endpoint| {
        // Since these accept anyone, only one that has matched can fail.
        let receives: Vec<_> =
            (0..WHOLE + 2).map(|_| worker.recv(Selector::ANY, vec![0; FRAGMENTED])).collect();
        stop_until_the_sender_is_dead(worker, endpoint);

        let mut results = Vec::new();
        for request in receives {
            if request.cancel() != Cancel::Cancelled {
                results.push(request.wait());
            }
        }
        assert_eq!(results.len() as u64, WHOLE + 1);
        assert_fails(results.pop().unwrap(), ErrorKind::Reset);
        (0..).zip(results).for_each(|(tag, got)| assert_intact(&got.unwrap(), tag, WHOLE_LEN));
    });
}

fn a_half_sent_unexpected_message_is_freed(transport: &str) {
    play(transport, rationed(transport), send_until_cut, |_, worker, endpoint| {
        stop_until_the_sender_is_dead(worker, endpoint);

        (0..WHOLE).for_each(|tag| receive(worker, endpoint, tag, WHOLE_LEN));
        let cut = worker.recv_from(endpoint, Selector::ANY, vec![0; FRAGMENTED]);
        assert_fails(outcome(cut), ErrorKind::Reset);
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
    play(transport, builder(transport), sender, |parent, worker, endpoint| {
        deny_cma();
        worker.probe(1).wait_timeout(TIMEOUT).unwrap();
        parent.lines.expect("the sender is stopped");
        let request = worker.recv(1, vec![0; HUGE]);
        assert!(!request.completes_by(A_WHILE));
        stop_until_the_sender_is_dead(worker, endpoint);

        assert_fails(outcome(request), ErrorKind::Reset);
    });
}

fn rationed(transport: &str) -> Builder {
    let bytes = WHOLE as usize * WHOLE_LEN + FRAGMENTED / 2;
    builder(transport).component(Rationed::component(transport, bytes))
}

fn send_until_cut(parent: &mut Parent, endpoint: &Endpoint) {
    stop_here();
    parent.lines.expect("the receiver is stopped");
    (0..WHOLE).for_each(|tag| send(endpoint, tag, WHOLE_LEN));
    assert!(!endpoint.send(WHOLE, pattern(WHOLE, FRAGMENTED)).completes_by(A_WHILE));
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
    senders_settings: Builder,
    sender: impl FnOnce(&mut Parent, &Endpoint),
    receiver: impl FnOnce(&mut Parent, &Worker, &Endpoint),
) {
    let Some(mut parent) = Parent::of_this_process() else {
        return direct(two_peers(["sender", "receiver"]));
    };
    let settings = if parent.role == "sender" { senders_settings } else { builder(transport) };
    let worker = settings.build().unwrap().worker().unwrap();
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
