//! `UCX_RNDV_THRESH` and `UCX_ZCOPY_THRESH`.

use crate::common::rdma::{Rank, fabric, finish};
use crate::common::{on_transports, pattern};
use crate::pair::{FRAGMENTED, LONG, Pair, room, stepped};

on_transports!([loopback, shm, tcp, rc]:
    a_message_waits_for_its_receive_from_the_threshold_on,
    try_send_does_not_depend_on_the_threshold,
    a_threshold_above_256_kib_means_what_it_says,
);
on_transports!([rc, ud]: a_device_reads_a_buffer_from_the_zero_copy_threshold_on);

/// Whether a send of this length is incomplete after its receiver has seen it, and after a flush.
fn waits(pair: &Pair, len: usize) -> bool {
    let send = pair.send(1, len);
    pair.until(|| pair.receiver.try_probe(1).is_some());
    pair.succeed(pair.endpoint.flush());
    let waits = !send.is_complete();
    pair.expect(1, 1, len);
    pair.succeed(send);
    waits
}

fn a_message_waits_for_its_receive_from_the_threshold_on(transport: &str) {
    let own = if matches!(transport, "loopback" | "shm") { 100 } else { 2048 };
    let longest = (256 << 10) + 1;
    for (value, from) in [("8K", 8192), ("0", 1), ("intra:100,inter:2k", own), ("auto", longest)] {
        let pair = Pair::with(transport, stepped(transport).set("UCX_RNDV_THRESH", value));
        assert_eq!([from - 1, from].map(|len| waits(&pair, len)), [false, true], "{value}");
        let explanation = pair.endpoint.explain().to_string();
        let line = explanation.lines().find(|line| line.contains("rendezvous")).unwrap();
        assert!(line.split(' ').any(|word| word == from.to_string()), "{explanation}");
    }
}

fn a_threshold_above_256_kib_means_what_it_says(transport: &str) {
    for (value, len) in [("inf", 4 << 20), ("8M", (8 << 20) - 1), ("300K", (256 << 10) + 1)] {
        let pair = Pair::with(transport, stepped(transport).set("UCX_RNDV_THRESH", value));
        pair.succeed(pair.send(1, len));
        pair.expect(1, 1, len);
        if value != "inf" {
            let send = pair.send(2, 8 << 20);
            pair.succeed(pair.endpoint.flush());
            assert!(!send.is_complete(), "{value}");
            pair.expect(2, 2, 8 << 20);
        }
        pair.assert_drained();
    }
}

fn try_send_does_not_depend_on_the_threshold(transport: &str) {
    let pair = Pair::with(transport, stepped(transport).set("UCX_RNDV_THRESH", "0"));
    for len in [8, FRAGMENTED] {
        pair.until(|| pair.endpoint.try_send(1, &pattern(1, len)).is_ok());
        pair.expect(1, 1, len);
    }
}

fn a_device_reads_a_buffer_from_the_zero_copy_threshold_on(transport: &str) {
    let fabric = fabric();
    for (value, len, expected) in [
        ("auto", 100_000, true),
        ("inf", 100_000, false),
        ("20000", 19_999, false),
        ("20000", 20_000, true),
        // It does not wait for its receive, so it has to be copied.
        ("0", 9_999, false),
    ] {
        let [sender, receiver] = [(); 2].map(|()| {
            Rank::new(transport, fabric.add_host(), |settings| {
                settings.set("UCX_RNDV_THRESH", 10_000).set("UCX_ZCOPY_THRESH", value)
            })
        });
        let (ranks, endpoint) = ([&sender, &receiver], sender.connect(&receiver));
        let send = endpoint.send(1, pattern(1, len));
        let (_, received) = finish(&ranks, receiver.worker.recv(1, room(len))).unwrap();
        assert!(received == finish(&ranks, send).unwrap());
        assert_eq!(sender.device.cache_stats().misses > 0, expected, "{len} bytes from {value}");
    }
}

#[test]
fn shared_memory_is_read_from_a_stalled_sender_from_the_zero_copy_threshold_on() {
    for (from, expected) in [(LONG, true), (LONG + 1, false)] {
        let pair = Pair::with("shm", stepped("shm").set("UCX_ZCOPY_THRESH", from));
        let (send, receive) = (pair.send(1, LONG), pair.receiver.recv(1, room(LONG)));
        (0..200).for_each(|_| _ = pair.receiver.progress());
        assert_eq!(receive.is_complete(), expected, "from {from}");
        assert!(pair.succeed(receive).1 == pair.succeed(send));
    }
}
