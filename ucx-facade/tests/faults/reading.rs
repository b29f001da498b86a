//! On shared memory, a long message needs its sender or `process_vm_readv`, but not both.

use crate::cast::{as_peer, meet, stop_here, with_peer};
use crate::common::{self, Parent, builder, pattern};
use crate::seccomp::deny_cma;
use crate::traffic::{A_WHILE, HUGE, RENDEZVOUS, outcome, receive};

/// The receiver is the parent, which may read its child's memory under Yama's usual rule too.
#[test]
fn a_receive_completes_from_a_stopped_sender() {
    if let Some((_parent, _worker, endpoint)) = as_peer(builder("shm")) {
        let sends = [1, 2].map(|tag| endpoint.send(tag, pattern(tag, HUGE / 2 + 1)));
        outcome(endpoint.flush()).unwrap();
        stop_here();
        return sends.into_iter().for_each(|send| drop(outcome(send).unwrap()));
    }
    let (sender, worker, endpoint) = with_peer(builder("shm"), "sender");
    sender.wait_until_stopped();

    [1, 2].into_iter().for_each(|tag| receive(&worker, &endpoint, tag, HUGE / 2 + 1));

    sender.resume();
    sender.finish();
}

#[test]
fn a_send_that_was_read_succeeds_although_the_receiver_has_left_since() {
    if let Some((mut parent, _worker, endpoint)) = as_peer(builder("shm")) {
        let request = endpoint.send(1, pattern(1, RENDEZVOUS));
        outcome(endpoint.flush()).unwrap();
        parent.lines.say("offered");
        return drop(outcome(request).unwrap());
    }
    let (mut sender, worker, endpoint) = with_peer(builder("shm"), "sender");
    sender.lines.expect("offered");
    // Asleep, the sender hears of the delivery and of the close in one go.
    std::thread::sleep(A_WHILE);
    sender.stop();

    receive(&worker, &endpoint, 1, RENDEZVOUS);
    drop((worker, endpoint));

    sender.resume();
    sender.finish();
}

#[test]
fn a_sender_that_only_sleeps_delivers_with_cma_denied_from_the_start() {
    deliver_while_asleep(0);
}

#[test]
fn a_sender_that_only_sleeps_delivers_with_cma_denied_later() {
    deliver_while_asleep(2);
}

/// `process_vm_readv` is denied before the message with this tag. The first tag is 1.
fn deliver_while_asleep(denied_at: u64) {
    let messages = [(1, RENDEZVOUS), (2, HUGE), (3, RENDEZVOUS)];
    if let Some(mut parent) = Parent::of_this_process() {
        if denied_at == 0 {
            deny_cma();
        }
        let worker = common::worker("shm");
        let endpoint = meet(&mut parent, &worker);
        for (tag, len) in messages {
            if denied_at == tag {
                deny_cma();
            }
            receive(&worker, &endpoint, tag, len);
        }
        return parent.lines.say("all have arrived");
    }
    let (mut receiver, _worker, endpoint) = with_peer(builder("shm"), "receiver");
    let sends = messages.map(|(tag, len)| endpoint.send(tag, pattern(tag, len)));

    receiver.lines.expect("all have arrived");

    sends.into_iter().for_each(|send| drop(outcome(send).unwrap()));
    receiver.finish();
}
