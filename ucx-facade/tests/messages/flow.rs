//! Flow control: a receiver holds a bounded amount, and nobody is stuck for it.

use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread;

use ucx_facade::{Address, ErrorKind, Selector};

use crate::common::{TIMEOUT, on_transports, pattern, worker};
use crate::pair::{FRAGMENTED, LONG, Pair, SHORT, assert_intact, failure, room, stepped};

const KIB: usize = 1024;

// An emulated machine is too slow for this one.
on_transports!([shm, tcp, loopback, rc, ud, dc]: a_million_unwanted_sends_stay_within_the_budget);
on_transports!([shm, tcp, loopback, rdma]:
    a_throttled_sender_recovers_when_its_messages_are_received,
    throttled_sends_complete_once_there_is_room,
    a_fetched_synchronous_send_still_waits_for_its_match,
    an_unlimited_budget_holds_everything,
    matched_messages_do_not_count_as_rtss,
);
on_transports!([shm, tcp, rdma]:
    two_workers_that_send_before_they_receive_do_not_deadlock,
    a_flooder_does_not_throttle_another_sender,
    a_sender_waits_at_the_cap_on_rtss,
    the_rtss_of_a_dead_endpoint_fail_their_match,
);

fn a_million_unwanted_sends_stay_within_the_budget(transport: &str) {
    const COUNT: u64 = 1_000_000;
    const BATCH: u64 = 1000;
    let pair = Pair::new(transport);
    let data: Arc<[u8]> = pattern(0, KIB).into();
    let mut sends = Vec::new();
    for _ in 0..COUNT / BATCH {
        (0..BATCH).for_each(|_| sends.push(pair.endpoint.send(sends.len() as u64, data.clone())));
        pair.step(2);
        assert!(pair.receiver.unexpected_bytes() <= 64 << 20);
    }
    pair.barrier();
    assert!((1 << 20..=64 << 20).contains(&pair.receiver.unexpected_bytes()));
    assert_eq!(failure(pair.endpoint.try_send(0, &data)), ErrorKind::Busy);
    assert!(!sends[sends.len() - 1].is_complete());

    assert!(*pair.succeed(pair.receiver.recv(COUNT - 1, room(KIB))).1 == *data);
    for first in (0..COUNT).step_by(BATCH as usize) {
        let post = |tag| (tag, pair.receiver.recv(Selector::ANY, room(KIB)));
        let receives: Vec<_> = (first..(first + BATCH).min(COUNT - 1)).map(post).collect();
        for (tag, receive) in receives {
            let (envelope, bytes) = pair.succeed(receive);
            assert!(envelope.tag == tag && *bytes == *data, "{envelope:?} is not message {tag}");
        }
    }
    sends.into_iter().for_each(|send| drop(pair.succeed(send)));
    pair.assert_drained();
}

/// Sends 2 MiB that nobody wants to a receiver with a budget of 1 MiB.
fn flooded(transport: &str) -> Pair {
    let pair = Pair::with(transport, stepped(transport).unexpected_budget(1 << 20));
    (0..2048).for_each(|_| drop(pair.send(1, KIB)));
    pair.barrier();
    assert!(pair.receiver.unexpected_bytes() <= 1 << 20);
    assert_eq!(failure(pair.endpoint.try_send(1, b"more")), ErrorKind::Busy);
    pair
}

fn a_throttled_sender_recovers_when_its_messages_are_received(transport: &str) {
    let pair = flooded(transport);
    (0..2048).for_each(|_| _ = pair.expect(1, 1, KIB));
    pair.assert_drained();
    pair.succeed(pair.send(2, FRAGMENTED));
    pair.expect(2, 2, FRAGMENTED);
}

fn throttled_sends_complete_once_there_is_room(transport: &str) {
    let pair = flooded(transport);
    let last = pair.send(2, KIB);
    (0..2048).for_each(|_| _ = pair.expect(1, 1, KIB));
    pair.succeed(last);
    pair.expect(2, 2, KIB);
    pair.assert_drained();
}

fn a_fetched_synchronous_send_still_waits_for_its_match(transport: &str) {
    let pair = flooded(transport);
    let [empty, short, withdrawn] = [(2, 0), (3, SHORT), (4, SHORT)]
        .map(|(tag, len)| pair.endpoint.send_sync(tag, pattern(tag, len)));
    let flush = pair.endpoint.flush();
    (0..2048).for_each(|_| _ = pair.expect(1, 1, KIB));
    pair.succeed(flush);
    pair.barrier();
    assert!(!empty.is_complete() && !short.is_complete());
    withdrawn.cancel();
    assert_eq!(failure(pair.finish(withdrawn)), ErrorKind::Cancelled);
    pair.expect(2, 2, 0);
    pair.expect(3, 3, SHORT);
    pair.succeed(empty);
    pair.succeed(short);
    pair.assert_drained();
}

fn a_flooder_does_not_throttle_another_sender(transport: &str) {
    let flooder = flooded(transport);
    let innocent = flooder.another_sender();
    for _ in 0..1000 {
        let receive = innocent.receiver.recv(2, room(KIB));
        innocent.until(|| innocent.endpoint.try_send(2, &pattern(2, KIB)).is_ok());
        assert_intact(&innocent.succeed(receive).1, 2, KIB);
    }
    flooder.barrier();
    assert_eq!(failure(flooder.endpoint.try_send(1, b"more")), ErrorKind::Busy);
}

fn an_unlimited_budget_holds_everything(transport: &str) {
    let pair = Pair::with(transport, stepped(transport).unexpected_budget(usize::MAX));
    (0..20).for_each(|_| drop(pair.succeed(pair.send(1, FRAGMENTED))));
    pair.barrier();
    assert!(pair.receiver.unexpected_bytes() >= 20 * FRAGMENTED);
}

fn two_workers_that_send_before_they_receive_do_not_deadlock(transport: &str) {
    let ((to_left, left), (to_right, right)) = (channel::<Address>(), channel::<Address>());
    thread::scope(|threads| {
        for (tell, hear) in [(to_right, left), (to_left, right)] {
            threads.spawn(move || {
                let worker = worker(transport);
                tell.send(worker.address().clone()).unwrap();
                let endpoint = worker.connect(&hear.recv().unwrap()).unwrap();
                for tag in 0..1000 {
                    endpoint.send_blocking(tag, &pattern(tag, KIB), TIMEOUT).unwrap();
                }
                for tag in 0..1000 {
                    let mut buffer = [0; KIB];
                    worker.recv_blocking(Selector::ANY, &mut buffer, TIMEOUT).unwrap();
                    assert_intact(&buffer, tag, KIB);
                }
            });
        }
    });
}

fn a_sender_waits_at_the_cap_on_rtss(transport: &str) {
    let greedy = Pair::with(transport, stepped(transport).max_offers(8).eager_limit(SHORT));
    let modest = greedy.another_sender();
    let waiting = modest.send(2, KIB);
    let sends: Vec<_> = (0..20).map(|_| greedy.send(1, KIB)).collect();
    let arrived = || {
        let mut counters = greedy.receiver.counters().into_iter();
        counters.find(|of| of.peer == greedy.sender.id()).unwrap().bytes_arrived
    };
    greedy.until(|| arrived() >= 8 * KIB as u64);
    greedy.step(1000);
    assert_eq!((arrived(), greedy.endpoint.error()), (8 * KIB as u64, None));

    modest.expect(2, 2, KIB);
    modest.succeed(waiting);
    for send in sends {
        greedy.expect(1, 1, KIB);
        greedy.succeed(send);
    }
}

fn matched_messages_do_not_count_as_rtss(transport: &str) {
    let pair = Pair::with(transport, stepped(transport).max_offers(4));
    let receives: Vec<_> = (0..50).map(|_| pair.receiver.recv(1, room(1))).collect();
    let sends: Vec<_> = (0..50).map(|index| pair.endpoint.send_sync(1, vec![index])).collect();
    for (send, receive) in sends.into_iter().zip(receives) {
        assert_eq!(pair.succeed(send), pair.succeed(receive).1);
    }
}

fn the_rtss_of_a_dead_endpoint_fail_their_match(transport: &str) {
    let pair = Pair::stepped(transport);
    let doomed = pair.another_sender();
    let _sends = [doomed.send(1, LONG), doomed.send(1, SHORT)];
    doomed.barrier();
    doomed.succeed(doomed.endpoint.force_close());
    drop(doomed);
    pair.succeed(pair.send(1, FRAGMENTED));
    pair.barrier();

    assert_eq!(pair.receiver.try_probe(1).map(|envelope| envelope.len), Some(LONG));
    assert_eq!(failure(pair.finish(pair.receiver.recv(1, room(LONG)))), ErrorKind::Reset);
    pair.expect(1, 1, SHORT);
    pair.expect(1, 1, FRAGMENTED);
    pair.assert_drained();
}
