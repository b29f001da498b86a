//! Probes, claims, and what a synchronous send waits for.

use std::pin::pin;
use std::task::{Context, Waker};

use ucx_facade::{ErrorKind, Selector};

use crate::common::{TIMEOUT, on_transports, pattern};
use crate::pair::{LENGTHS, LONG, Pair, SHORT, assert_intact, failure, room};

on_transports!([shm, tcp, loopback, rdma]:
    a_probe_waits_for_a_message_and_leaves_it,
    a_probe_does_not_see_what_a_posted_receive_takes,
    a_claimed_message_is_hidden_from_receives,
    claim_blocking_waits_for_a_message,
    the_claim_future_gives_the_message,
    dropping_the_claim_future_loses_nothing,
    dropping_a_message_releases_its_sender,
    a_synchronous_send_completes_only_after_a_match,
    a_claimed_synchronous_send_completes_only_when_received,
    a_blocking_synchronous_send_returns_after_its_match,
    a_cancelled_probe_sees_nothing,
);

fn a_probe_waits_for_a_message_and_leaves_it(transport: &str) {
    let pair = Pair::new(transport);
    for len in LENGTHS {
        assert_eq!(pair.receiver.try_probe(Selector::ANY), None);
        let (probes, other) = ([1, 1].map(|tag| pair.receiver.probe(tag)), pair.receiver.probe(2));
        let send = pair.send(1, len);
        let [first, second] = probes.map(|probe| pair.succeed(probe));

        assert_eq!(first, second);
        assert_eq!(pair.receiver.try_probe(1), Some(first));
        assert_eq!(pair.receiver.probe(1).wait(), Ok(first));
        assert_eq!(pair.expect(1, 1, len), first);
        assert!(!other.is_complete());
        pair.succeed(send);
    }
}

fn a_probe_does_not_see_what_a_posted_receive_takes(transport: &str) {
    let pair = Pair::new(transport);
    for len in LENGTHS {
        let (probe, receive) = (pair.receiver.probe(1), pair.receiver.recv(1, room(len)));
        pair.succeed(pair.send(1, len));
        pair.succeed(receive);
        assert!(!probe.is_complete());
    }
}

fn a_cancelled_probe_sees_nothing(transport: &str) {
    let pair = Pair::new(transport);
    let probe = pair.receiver.probe(1);
    assert_eq!(probe.cancel(), ucx_facade::Cancel::Cancelled);
    pair.succeed(pair.send(1, SHORT));
    assert_eq!(failure(probe.wait()), ErrorKind::Cancelled);
    pair.expect(1, 1, SHORT);
}

fn a_claimed_message_is_hidden_from_receives(transport: &str) {
    let pair = Pair::new(transport);
    for len in LENGTHS {
        assert!(pair.receiver.try_claim(Selector::ANY).is_none());
        let _sends = [pair.send(1, len), pair.send(2, len)];
        pair.barrier();
        let message = pair.receiver.try_claim(Selector::ANY).unwrap();
        assert_eq!((message.envelope().tag, message.envelope().len), (1, len));

        pair.expect(Selector::ANY, 2, len);
        assert_intact(&pair.succeed(message.recv_vec()).1, 1, len);
    }
    pair.assert_drained();
}

fn claim_blocking_waits_for_a_message(transport: &str) {
    let pair = Pair::new(transport);
    for len in LENGTHS {
        let (send, mut buffer) = (pair.send(1, len), vec![0; len]);
        let message = pair.receiver.claim_blocking(1, TIMEOUT).unwrap();
        let envelope = message.envelope();
        assert_eq!(message.recv_blocking(&mut buffer, TIMEOUT), Ok(envelope));
        assert_intact(&buffer, 1, len);
        pair.succeed(send);
    }
}

fn the_claim_future_gives_the_message(transport: &str) {
    let pair = Pair::new(transport);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    for len in LENGTHS {
        let receiving = async { pair.receiver.claim(1).await.unwrap().recv_vec().await };
        let sending = async { pair.send(1, len).await };
        let both = async { tokio::join!(receiving, sending) };
        let (received, sent) =
            runtime.block_on(async { tokio::time::timeout(TIMEOUT, both).await }).unwrap();
        assert_intact(&received.unwrap().1, 1, len);
        assert_intact(&sent.unwrap(), 1, len);
    }
}

fn dropping_the_claim_future_loses_nothing(transport: &str) {
    let pair = Pair::new(transport);
    for len in LENGTHS {
        {
            let claim = pin!(pair.receiver.claim(1));
            assert!(claim.poll(&mut Context::from_waker(Waker::noop())).is_pending());
            drop(pair.send(1, len));
            pair.barrier();
        }
        pair.expect(1, 1, len);
    }
}

fn dropping_a_message_releases_its_sender(transport: &str) {
    let pair = Pair::new(transport);
    for len in LENGTHS {
        for send in [pair.send(1, len), pair.endpoint.send_sync(1, pattern(1, len))] {
            drop(pair.receiver.claim_blocking(1, TIMEOUT).unwrap());
            pair.succeed(send);
        }
    }
    pair.assert_drained();
}

fn a_synchronous_send_completes_only_after_a_match(transport: &str) {
    let pair = Pair::new(transport);
    for len in [0].into_iter().chain(LENGTHS) {
        let send = pair.endpoint.send_sync(1, pattern(1, len));
        pair.succeed(pair.receiver.probe(1));
        pair.barrier();
        assert!(!send.is_complete());
        pair.expect(1, 1, len);
        pair.succeed(send);
    }
}

fn a_claimed_synchronous_send_completes_only_when_received(transport: &str) {
    let pair = Pair::new(transport);
    for len in LENGTHS {
        let send = pair.endpoint.send_sync(1, pattern(1, len));
        let message = pair.receiver.claim_blocking(1, TIMEOUT).unwrap();
        pair.barrier();
        assert!(!send.is_complete());
        assert_intact(&pair.succeed(message.recv(room(len))).1, 1, len);
        pair.succeed(send);
    }
}

fn a_blocking_synchronous_send_returns_after_its_match(transport: &str) {
    let pair = Pair::new(transport);
    for len in [SHORT, LONG] {
        let receive = pair.receiver.recv(1, room(len));
        pair.endpoint.send_sync_blocking(1, &pattern(1, len), TIMEOUT).unwrap();
        assert_eq!(receive.cancel(), ucx_facade::Cancel::TooLate);
        assert_intact(&pair.succeed(receive).1, 1, len);
    }
}
