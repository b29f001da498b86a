//! MPI's rules: messages match in the order sent, and receives in the order posted.

use ucx_facade::{ErrorKind, Selector};

use crate::common::{on_transports, pattern};
use crate::pair::{FRAGMENTED, LENGTHS, LONG, Pair, SHORT, assert_intact, failure, room};

const MIXED: [usize; 8] = [LONG, 0, FRAGMENTED, SHORT, LONG, LONG, 1, FRAGMENTED];

on_transports!([shm, tcp, loopback, rdma]:
    a_short_message_never_overtakes_a_long_one,
    the_oldest_receive_wins_whatever_its_mask,
    a_receive_takes_the_oldest_message_that_its_mask_selects,
    all_64_bits_of_a_tag_count,
    many_receives_are_matched_in_reverse,
);
on_transports!([shm, tcp, rdma]:
    recv_from_takes_only_that_peers_messages,
    recv_from_fails_when_its_peer_has_gone_but_a_wildcard_waits,
);

fn a_short_message_never_overtakes_a_long_one(transport: &str) {
    let pair = Pair::new(transport);
    for (expected, selector) in [true, false].into_iter().flat_map(|expected| {
        [Selector::ANY, Selector::from(1)].map(|selector| (expected, selector))
    }) {
        let post = || MIXED.map(|_| pair.receiver.recv(selector, room(LONG)));
        let early = expected.then(post);
        let sends: Vec<_> = (0..)
            .zip(MIXED)
            .map(|(index, len)| match index % 3 {
                0 => pair.endpoint.send_sync(1, pattern(index, len)),
                _ => pair.endpoint.send(1, pattern(index, len)),
            })
            .collect();
        let receives = early.unwrap_or_else(|| {
            pair.barrier();
            post()
        });
        for ((index, len), receive) in (0..).zip(MIXED).zip(receives) {
            assert_intact(&pair.succeed(receive).1, index, len);
        }
        sends.into_iter().for_each(|send| drop(pair.succeed(send)));
    }
}

fn the_oldest_receive_wins_whatever_its_mask(transport: &str) {
    let pair = Pair::new(transport);
    let back = pair.reversed();
    let from_peer = Selector::from(0x12).sent_by(&back.endpoint);
    let mut selectors = [0x12.into(), Selector::masked(0x1f, 0xf0), Selector::ANY, from_peer];
    for _ in 0..selectors.len() {
        let receives = selectors.map(|selector| pair.receiver.recv(selector, room(1)));
        for (index, receive) in (0..).zip(receives) {
            pair.succeed(pair.endpoint.send(0x12, vec![index]));
            assert_eq!(pair.succeed(receive).1, [index]);
        }
        selectors.rotate_left(1);
    }
}

fn a_receive_takes_the_oldest_message_that_its_mask_selects(transport: &str) {
    let pair = Pair::new(transport);
    for len in LENGTHS {
        let _sends = [0x11, 0x21, 0x12, 0x22, 0x13].map(|tag| pair.send(tag, len));
        pair.barrier();
        pair.expect(Selector::masked(0x20, 0xf0), 0x21, len);
        pair.expect(Selector::masked(0x02, 0x0f), 0x12, len);
        pair.expect(0x13, 0x13, len);
        pair.expect(Selector::ANY, 0x11, len);
        pair.expect(Selector::masked(0xff, 0), 0x22, len);
        pair.assert_drained();
    }
}

fn all_64_bits_of_a_tag_count(transport: &str) {
    let pair = Pair::new(transport);
    let tags: Vec<u64> = (0..64).map(|bit| !(1 << bit)).chain([0, u64::MAX]).collect();
    tags.iter().for_each(|&tag| drop(pair.send(tag, SHORT)));
    pair.barrier();
    tags.iter().rev().for_each(|&tag| _ = pair.expect(tag, tag, SHORT));
    pair.assert_drained();
}

fn many_receives_are_matched_in_reverse(transport: &str) {
    const COUNT: u64 = 50_000;
    let pair = Pair::new(transport);
    for mask in [u64::MAX, !0xff] {
        let post = |index: u64| pair.receiver.recv(Selector::masked(index << 8, mask), room(8));
        let receives: Vec<_> = (0..COUNT).map(post).collect();
        for index in (0..COUNT).rev() {
            let tag = index << 8 | index & !mask;
            pair.until(|| pair.endpoint.try_send(tag, &index.to_le_bytes()).is_ok());
        }
        for (index, receive) in (0..COUNT).zip(receives) {
            assert_eq!(pair.succeed(receive).1, index.to_le_bytes());
        }
    }
}

fn recv_from_takes_only_that_peers_messages(transport: &str) {
    let first = Pair::new(transport);
    let pairs = [first.another_sender(), first.another_sender(), first];
    let backs = pairs.each_ref().map(Pair::reversed);
    for (expected, len) in LENGTHS.into_iter().flat_map(|len| [(true, len), (false, len)]) {
        let post =
            || [2, 0, 1].map(|n| (n, backs[n].sender.recv_from(&backs[n].endpoint, 1, room(len))));
        let early = expected.then(post);
        for (index, pair) in (0..).zip(&pairs) {
            drop(pair.endpoint.send(1, pattern(index, len)));
            pair.barrier();
        }
        for (index, receive) in early.unwrap_or_else(post) {
            let (envelope, bytes) = pairs[index].succeed(receive);
            assert_eq!(envelope.source, pairs[index].sender.id());
            assert_intact(&bytes, index as u64, len);
        }
    }
}

fn recv_from_fails_when_its_peer_has_gone_but_a_wildcard_waits(transport: &str) {
    let pair = Pair::new(transport);
    let leaver = pair.another_sender();
    let to_leaver = pair.receiver.connect(leaver.sender.address()).unwrap();
    leaver.succeed(to_leaver.connected());
    let from_leaver = pair.receiver.recv_from(&to_leaver, 1, room(SHORT));
    let from_anyone = pair.receiver.recv(1, room(SHORT));
    leaver.succeed(leaver.send(2, SHORT));
    drop(leaver);

    assert_eq!(failure(pair.finish(from_leaver)), ErrorKind::PeerClosed);
    pair.expect(Selector::ANY.sent_by(&to_leaver), 2, SHORT);
    let too_late = pair.receiver.recv_from(&to_leaver, 2, room(SHORT));
    assert_eq!(failure(pair.finish(too_late)), ErrorKind::PeerClosed);
    pair.succeed(pair.send(1, SHORT));
    assert_eq!(pair.succeed(from_anyone).0.source, pair.sender.id());
}
