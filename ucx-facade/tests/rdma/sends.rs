//! What a send leaves behind: no readable buffer, and no message that needs the sender.

use std::time::Duration;

use uct_ib::verbs::{Span, Verbs};
use uct_ib_sim::Host;
use uct_ib_verbs::Card;
use ucx_facade::{ErrorKind, Iov};

use crate::common::rdma::{Rank, fabric, finish};
use crate::common::{on_transports, pattern};

on_transports!([rc, dc]:
    a_buffer_is_open_to_peers_only_while_it_is_sent,
    long_pieces_are_sent_in_place_and_short_ones_are_copied,
    completed_sends_outlive_their_worker_while_the_receiver_stands_still,
);
on_transports!([rc, dc, card_rc]: a_send_past_its_deadline_is_delivered_and_spares_the_link);

const LEN: usize = 1 << 20;

/// What peers can access of `bytes`, with whatever else the same key opens.
fn exposed(rank: &Rank, bytes: Span) -> Vec<Span> {
    let spans = rank.device.verbs().exposed().into_iter().map(|(span, _)| span);
    spans.filter(|span| span.start() < bytes.end() && bytes.start() < span.end()).collect()
}

fn ranks(transport: &str, hosts: impl Fn() -> Host) -> [Rank; 2] {
    [(); 2].map(|()| Rank::new(transport, hosts(), |settings| settings))
}

fn long_pieces_are_sent_in_place_and_short_ones_are_copied(transport: &str) {
    let fabric = fabric();
    let [sender, receiver] = ranks(transport, || fabric.add_host());
    let (both, endpoint) = ([&sender, &receiver], sender.connect(&receiver));
    let lookups = || {
        let stats = sender.device.cache_stats();
        stats.hits + stats.misses
    };
    finish(&both, endpoint.flush()).unwrap();
    for (piece, is_in_place) in [(2000, false), (300_001, true)] {
        let (bytes, before) = (pattern(1, LEN + 3), lookups());
        let send =
            endpoint.send(1, Iov::new(bytes.chunks(piece).map(<[u8]>::to_vec).collect::<Vec<_>>()));
        let behind = endpoint.send(1, "behind");
        assert!(finish(&both, receiver.worker.recv(1, vec![0; LEN + 3])).unwrap().1 == bytes);
        assert_eq!(finish(&both, receiver.worker.recv(1, vec![0; 6])).unwrap().1, b"behind");
        assert!(finish(&both, send).is_ok() && finish(&both, behind).is_ok());
        assert_eq!(lookups() - before > (LEN >> 13) as u64, is_in_place, "pieces of {piece}");
    }
}

fn a_buffer_is_open_to_peers_only_while_it_is_sent(transport: &str) {
    let fabric = fabric();
    for max_window in [0, 1 << 30] {
        let [sender, receiver] =
            ranks(transport, || fabric.add_host_with(|port| port.max_window = max_window));
        let both = [&sender, &receiver];
        for (tag, ending) in (1..).zip(["received", "cancelled", "timed out", "closed"]) {
            let (endpoint, bytes) = (sender.connect(&receiver), pattern(1, LEN + 3));
            let span = Span::of(&bytes).unwrap();
            let send = endpoint.send(tag, bytes);
            finish(&both, endpoint.flush()).unwrap();
            assert_eq!(exposed(&sender, span), [span]);
            let _bytes = match ending {
                "received" => {
                    let room =
                        finish(&both, receiver.worker.recv(tag, vec![0; LEN + 3])).unwrap().1;
                    assert_eq!(exposed(&receiver, Span::of(&room).unwrap()), []);
                    finish(&both, send).unwrap()
                }
                "cancelled" => {
                    send.cancel();
                    finish(&both, send).unwrap_err().buffer
                }
                "timed out" => send.wait_timeout(Duration::ZERO).unwrap_err().buffer,
                _ => {
                    drop(endpoint.force_close());
                    finish(&[&sender], send).unwrap_err().buffer
                }
            };
            assert_eq!(exposed(&sender, span), [], "{ending}");
        }
    }
}

fn a_send_past_its_deadline_is_delivered_and_spares_the_link(transport: &str) {
    fn test<V: Verbs>([sender, receiver]: [Rank<V>; 2]) {
        let (both, endpoint) = ([&sender, &receiver], sender.connect(&receiver));
        for matches_first in [false, true] {
            let send = endpoint.send(1, pattern(1, LEN));
            finish(&both, receiver.worker.probe(1)).unwrap();
            let receive = || receiver.worker.recv(1, vec![0; LEN]);
            let early = matches_first.then(receive);
            // The receiver stands still, so the send goes on from a copy.
            let mut failure = send.wait_timeout(Duration::ZERO).unwrap_err();
            assert_eq!(failure.error.kind(), ErrorKind::TimedOut);
            failure.buffer.fill(0);
            // The receiver has not heard of that, and so tries to read the buffer.
            let received = finish(&both, early.unwrap_or_else(receive)).unwrap().1;
            assert!(received == pattern(1, LEN));
            sender.assert_reaches(&endpoint, &receiver);
        }
    }
    if transport.starts_with("card_") {
        return test([(); 2].map(|()| Rank::new(transport, Card::first().unwrap(), |s| s)));
    }
    let fabric = fabric();
    for max_window in [0, 1 << 30] {
        test(ranks(transport, || fabric.add_host_with(|port| port.max_window = max_window)));
    }
}

fn completed_sends_outlive_their_worker_while_the_receiver_stands_still(transport: &str) {
    let fabric = fabric();
    let [sender, receiver] = ranks(transport, || fabric.add_host());
    let endpoint = sender.connect(&receiver);
    // Each round is one packet, so there are more than the link has credit for.
    let mut completed = 0;
    while completed < 1000 && endpoint.try_send(completed, &pattern(completed, 8)).is_ok() {
        completed += 1;
        finish(&[&sender], endpoint.flush()).unwrap();
    }
    assert!((100..1000).contains(&completed), "{completed}");
    drop((endpoint, sender));
    for tag in 0..completed {
        let received = finish(&[&receiver], receiver.worker.recv(tag, vec![0; 8])).unwrap().1;
        assert_eq!(received, pattern(tag, 8));
    }
}
