//! A receive that is dropped before it gives its result loses nothing.

use std::collections::VecDeque;
use std::time::Duration;

use ucx_facade::{ErrorKind, Fill, RecvRequest, Selector};

use crate::common::{TIMEOUT, builder, on_transports, pattern, seeded};
use crate::pair::{FRAGMENTED, LENGTHS, LONG, Pair, SHORT, assert_intact, failure, room};

on_transports!([shm, tcp, loopback, rdma]:
    the_next_receive_gets_the_message_at_every_step,
    messages_go_back_to_their_places_in_the_order,
    a_receive_that_waits_already_gets_the_message,
    a_truncated_message_stays_truncated,
    reads_give_their_bytes_back_in_order,
);
on_transports!([shm, tcp, rdma]: the_next_receive_fails_if_the_sender_has_gone_meanwhile);
on_transports!([shm, tcp]: a_receive_in_select_beside_a_tick_loses_nothing);

fn the_next_receive_gets_the_message_at_every_step(transport: &str) {
    let pair = Pair::stepped(transport);
    type Start = fn(&Pair, usize) -> Option<RecvRequest<Vec<u8>>>;
    let ways: [Start; 2] = [
        |pair, len| Some(pair.receiver.recv(1, room(len))),
        |pair, _| pair.receiver.try_claim(1).map(|message| message.recv_vec()),
    ];
    for (len, start) in
        [8, SHORT, FRAGMENTED, LONG].into_iter().flat_map(|len| ways.map(|way| (len, way)))
    {
        for steps in 0..10 {
            let send = pair.endpoint.send_sync(1, pattern(1, len));
            let next = pair.endpoint.send(1, "next");
            for _ in 0..3 {
                let receive = start(&pair, len);
                pair.step(steps);
                drop(receive);
            }
            pair.expect(1, 1, len);
            assert_eq!(pair.succeed(pair.receiver.recv(1, room(4))).1, b"next");
            pair.succeed(send);
            pair.succeed(next);
        }
    }
    pair.assert_drained();
    assert_eq!(pair.receiver.open_requests(), 0);
}

fn messages_go_back_to_their_places_in_the_order(transport: &str) {
    let (pair, mut random) = (Pair::stepped(transport), seeded());
    for _ in 0..5 {
        let messages: Vec<_> = (0..40).map(|tag| (tag, LENGTHS[random.usize(..3)] / 4)).collect();
        let post = |&(tag, len): &(u64, usize)| pair.receiver.recv(tag, room(len));
        let mut receives: Vec<_> = messages.iter().filter(|_| random.bool()).map(post).collect();
        messages.iter().for_each(|&(tag, len)| drop(pair.send(tag, len)));
        pair.barrier();
        // This miss builds an index, which has to take the messages back too.
        let in_group = |tag: u64| Selector::masked(tag % 4, 3);
        assert_eq!(pair.receiver.try_probe(Selector::masked(1 << 20, 1 << 20)), None);
        receives.extend(messages.iter().rev().take(5).filter_map(|message| {
            pair.receiver.try_claim(in_group(message.0)).map(|message| message.recv_vec())
        }));
        random.shuffle(&mut receives);
        drop(receives);
        let mut left = VecDeque::from(messages);
        while !left.is_empty() {
            let group = left[random.usize(..left.len())].0;
            let (selector, position) = match random.bool() {
                true => (Selector::ANY, Some(0)),
                false => (in_group(group), left.iter().position(|other| other.0 % 4 == group % 4)),
            };
            let (tag, len) = left.remove(position.unwrap()).unwrap();
            pair.expect(selector, tag, len);
        }
        pair.assert_drained();
    }
}

fn a_receive_that_waits_already_gets_the_message(transport: &str) {
    let pair = Pair::stepped(transport);
    for len in LENGTHS {
        let (dropped, waiting) =
            (pair.receiver.recv(1, room(len)), pair.receiver.recv(1, room(len)));
        pair.succeed(pair.send(1, len));
        pair.until(|| dropped.is_complete());
        drop(dropped);
        assert_intact(&pair.succeed(waiting).1, 1, len);
    }
    pair.assert_drained();
}

fn a_truncated_message_stays_truncated(transport: &str) {
    let pair = Pair::stepped(transport);
    for len in LENGTHS {
        let short = pair.receiver.recv(1, room(10));
        pair.succeed(pair.send(1, len));
        pair.until(|| short.is_complete());
        drop(short);
        let failed = pair.finish(pair.receiver.recv(1, room(len))).unwrap_err();
        assert_eq!(failed.error.message_len(), Some(len));
        assert_eq!(failed.buffer, pattern(1, len)[..10]);
    }
    pair.assert_drained();
}

fn the_next_receive_fails_if_the_sender_has_gone_meanwhile(transport: &str) {
    let pair = Pair::stepped(transport);
    let _send = pair.send(1, LONG);
    pair.barrier();
    pair.succeed(pair.endpoint.force_close());
    let doomed = pair.receiver.recv(1, room(LONG));
    pair.until(|| doomed.is_complete());
    drop(doomed);
    assert_eq!(failure(pair.finish(pair.receiver.recv(1, room(LONG)))), ErrorKind::Reset);
    assert_eq!(pair.receiver.try_probe(1), None);
}

fn reads_give_their_bytes_back_in_order(transport: &str) {
    const LEN: usize = 200_000;
    let (pair, mut random) = (Pair::stepped(transport), seeded());
    let reader = pair.reader();
    let (all, mut written, mut seen) = (pattern(1, LEN), 0, Vec::new());
    while seen.len() < LEN {
        let fill = [Fill::Some, Fill::All][random.usize(..2)];
        let mut reads: Vec<_> =
            (0..4).map(|_| reader.stream_recv(room(random.usize(1..3000)), fill)).collect();
        let piece = &all[written..LEN.min(written + random.usize(1..6000))];
        written += piece.len();
        pair.succeed(pair.endpoint.stream_send(piece.to_vec()));
        pair.step(random.usize(..4));
        // Those that still wait go first, or they would rightly get what the others give back.
        reads.retain(|read| read.is_complete());
        random.shuffle(&mut reads);
        drop(reads);
        let len = random.usize(..=written - seen.len());
        seen.extend(pair.succeed(reader.stream_recv(room(len), Fill::All)).1);
    }
    assert!(seen == all);

    let first = reader.stream_recv(room(2), Fill::All);
    let second = reader.stream_recv(room(4), Fill::All);
    pair.succeed(pair.endpoint.stream_send("abcde"));
    pair.barrier();
    drop(first);
    assert_eq!(pair.succeed(second).1, b"abcd");
    assert_eq!(pair.succeed(reader.stream_recv(room(9), Fill::Some)).1, b"e");
    pair.assert_drained();
}

fn a_receive_in_select_beside_a_tick_loses_nothing(transport: &str) {
    const COUNT: u64 = 100;
    let context = builder(transport).build().unwrap();
    let receiver = context.worker().unwrap();
    let address = receiver.address().clone();
    let sender = std::thread::spawn(move || {
        let worker = context.worker().unwrap();
        let endpoint = worker.connect(&address).unwrap();
        for tag in 0..COUNT {
            endpoint.send_sync_blocking(tag, &pattern(tag, 1 << 20), TIMEOUT).unwrap();
        }
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let receive_all = async {
        let (mut tick, mut next) = (tokio::time::interval(Duration::from_millis(1)), 0);
        while next < COUNT {
            tokio::select! {
                received = receiver.recv(Selector::ANY, room(1 << 20)) => {
                    assert_intact(&received.unwrap().1, next, 1 << 20);
                    next += 1;
                }
                _ = tick.tick() => {}
            }
        }
    };
    runtime.block_on(async { tokio::time::timeout(TIMEOUT, receive_all).await }).unwrap();
    sender.join().unwrap();
}
