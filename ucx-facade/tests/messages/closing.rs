//! Flushing and closing endpoints and workers.

use ucx_facade::{ErrorKind, Selector};

use crate::common::{TIMEOUT, on_transports, pattern};
use crate::pair::{BRIEFLY, FRAGMENTED, LENGTHS, LONG, Pair, SHORT, assert_intact, failure, room};

on_transports!([shm, tcp, loopback, rdma]:
    flushed_sends_survive_a_forced_close,
    later_sends_do_not_starve_a_flush,
    a_flush_does_not_wait_for_an_unmatched_long_send,
    a_worker_flush_covers_every_endpoint,
    a_graceful_close_delivers_queued_and_long_sends,
    a_dropped_endpoint_delivers_what_it_had,
    a_closing_endpoint_takes_nothing_more,
    a_graceful_close_gives_up_at_its_deadline,
    every_request_completes_before_a_forced_close,
    a_forced_close_never_lets_changed_bytes_arrive,
    closing_an_endpoint_leaves_the_other_direction_alone,
    a_closed_worker_takes_nothing_more,
);
on_transports!([shm, tcp, rdma]:
    closing_a_worker_delivers_its_sends,
    a_delivered_send_succeeds_though_its_answer_comes_with_the_peers_end,
    closed_reports_a_peers_orderly_end,
    closed_reports_sends_that_a_closing_peer_never_took,
);

fn flushed_sends_survive_a_forced_close(transport: &str) {
    let pair = Pair::stepped(transport);
    let sends: Vec<_> = (0..10).map(|tag| pair.send(tag, FRAGMENTED)).collect();
    pair.succeed(pair.endpoint.flush());
    assert!(sends.iter().all(|send| send.is_complete()));
    pair.succeed(pair.endpoint.force_close());
    (0..10).for_each(|tag| _ = pair.expect(Selector::ANY, tag, FRAGMENTED));
}

fn later_sends_do_not_starve_a_flush(transport: &str) {
    let pair = Pair::stepped(transport);
    let data: std::sync::Arc<[u8]> = pattern(1, FRAGMENTED).into();
    let send_more = || (0..8).for_each(|_| drop(pair.endpoint.send(1, data.clone())));
    send_more();
    let flush = pair.endpoint.flush();
    pair.until(|| {
        send_more();
        flush.is_complete()
    });
    assert_eq!(flush.wait(), Ok(()));
}

fn a_flush_does_not_wait_for_an_unmatched_long_send(transport: &str) {
    let pair = Pair::new(transport);
    let send = pair.send(1, LONG);
    pair.succeed(pair.endpoint.flush());
    assert!(!send.is_complete());
    pair.expect(1, 1, LONG);
}

fn a_worker_flush_covers_every_endpoint(transport: &str) {
    let pair = Pair::stepped(transport);
    let endpoints =
        [1, 2, 3].map(|tag| (tag, pair.sender.connect(pair.receiver.address()).unwrap()));
    for (tag, endpoint) in &endpoints {
        (0..3).for_each(|_| drop(endpoint.send(*tag, pattern(*tag, FRAGMENTED))));
    }
    pair.succeed(pair.sender.flush());
    endpoints.iter().for_each(|(_, endpoint)| drop(endpoint.force_close()));
    for (tag, _) in endpoints {
        (0..3).for_each(|_| _ = pair.expect(tag, tag, FRAGMENTED));
    }
    assert_eq!(pair.finish(pair.receiver.flush()), Ok(()));
}

fn backlog() -> impl Iterator<Item = (u64, usize)> {
    (0..9).zip(LENGTHS.into_iter().cycle())
}

fn a_graceful_close_delivers_queued_and_long_sends(transport: &str) {
    let pair = Pair::stepped(transport);
    let sends: Vec<_> = backlog().map(|(tag, len)| pair.send(tag, len)).collect();
    let (watcher, close) = (pair.endpoint.closed(), pair.endpoint.close(TIMEOUT));
    pair.step(100);
    assert!(!close.is_complete() && !watcher.is_complete());

    backlog().for_each(|(tag, len)| _ = pair.expect(Selector::ANY, tag, len));
    pair.succeed(close);
    assert!(sends.into_iter().all(|send| send.is_complete() && send.wait().is_ok()));
    assert_eq!(watcher.wait(), Ok(()));
    assert_eq!(pair.endpoint.close(TIMEOUT).wait(), Ok(()));
}

fn a_dropped_endpoint_delivers_what_it_had(transport: &str) {
    let pair = Pair::stepped(transport);
    let endpoint = pair.sender.connect(pair.receiver.address()).unwrap();
    backlog().for_each(|(tag, len)| drop(endpoint.send(tag, pattern(tag, len))));
    drop(endpoint);
    backlog().for_each(|(tag, len)| _ = pair.expect(Selector::ANY, tag, len));
}

fn a_closing_endpoint_takes_nothing_more(transport: &str) {
    let pair = Pair::stepped(transport);
    let refusals = || {
        [
            failure(pair.endpoint.try_send(1, b"late")),
            failure(pair.send(1, LONG).wait()),
            failure(pair.endpoint.send_sync(1, "late").wait()),
            failure(pair.endpoint.send_blocking(1, b"late", TIMEOUT)),
        ]
    };
    let close = pair.endpoint.close(TIMEOUT);
    assert_eq!(refusals(), [ErrorKind::Closed; 4]);
    pair.succeed(close);
    assert_eq!(refusals(), [ErrorKind::Closed; 4]);
    assert_eq!(pair.endpoint.error().map(|error| error.kind()), Some(ErrorKind::Closed));
}

fn a_graceful_close_gives_up_at_its_deadline(transport: &str) {
    let pair = Pair::new(transport);
    let send = pair.send(1, LONG);
    assert_eq!(failure(pair.endpoint.close(BRIEFLY).wait()), ErrorKind::TimedOut);
    assert!(send.is_complete());
    assert_eq!(failure(send.wait()), ErrorKind::TimedOut);
}

fn every_request_completes_before_a_forced_close(transport: &str) {
    let pair = Pair::copying(transport);
    let sends = [
        pair.endpoint.send_sync(1, pattern(1, SHORT)),
        pair.send(2, LONG),
        pair.endpoint.send_sync(3, pattern(3, FRAGMENTED)),
    ];
    drop(pair.send(4, FRAGMENTED));
    let (queued, flush) = (pair.send(5, SHORT), pair.endpoint.flush());
    let graceful = pair.endpoint.close(TIMEOUT);
    // The receiver is never called: a forced close needs nothing from it.
    assert_eq!(pair.endpoint.force_close().wait_timeout(TIMEOUT), Ok(()));

    assert!(flush.is_complete() && graceful.is_complete());
    assert_eq!(failure(flush.wait()), ErrorKind::Cancelled);
    for send in sends.into_iter().chain([queued]) {
        assert!(send.is_complete());
        assert_eq!(failure(send.wait()), ErrorKind::Cancelled);
    }
}

fn a_forced_close_never_lets_changed_bytes_arrive(transport: &str) {
    for (len, steps) in
        [FRAGMENTED, 4 * LONG].into_iter().flat_map(|len| (0..6).map(move |s| (len, s)))
    {
        let pair = Pair::stepped(transport);
        let back = pair.reversed();
        let (receive, send) =
            (pair.receiver.recv_from(&back.endpoint, 1, room(len)), pair.send(1, len));
        back.succeed(back.endpoint.force_close());
        pair.step(steps);
        pair.endpoint.force_close().wait().unwrap();
        let mut buffer = send.wait().unwrap_or_else(|failed| failed.buffer);
        buffer.fill(0);
        match pair.finish(receive) {
            Ok((_, bytes)) => assert_intact(&bytes, 1, len),
            Err(failed) => assert_ne!(failed.error.kind(), ErrorKind::Truncated),
        }
    }
}

fn closing_an_endpoint_leaves_the_other_direction_alone(transport: &str) {
    for force in [false, true] {
        let pair = Pair::new(transport);
        let back = pair.reversed();
        let send = back.send(1, LONG);
        back.barrier();
        pair.succeed(if force {
            pair.endpoint.force_close()
        } else {
            pair.endpoint.close(TIMEOUT)
        });
        back.expect(1, 1, LONG);
        back.succeed(send);
        back.assert_drained();
    }
}

fn a_closed_worker_takes_nothing_more(transport: &str) {
    let pair = Pair::new(transport);
    let (receive, probe) = (pair.sender.recv(1, room(1)), pair.sender.probe(1));
    assert_eq!(pair.finish(pair.sender.close(TIMEOUT)), Ok(()));
    let refusals = [
        failure(receive.wait()),
        failure(probe.wait()),
        failure(pair.sender.recv(1, room(1)).wait()),
        failure(pair.sender.claim_blocking(1, TIMEOUT)),
        failure(pair.sender.connect(pair.receiver.address())),
        failure(pair.endpoint.try_send(1, b"late")),
    ];
    assert_eq!(refusals, [ErrorKind::Closed; 6]);
    assert_eq!(pair.finish(pair.sender.close(TIMEOUT)), Ok(()));
}

fn closing_a_worker_delivers_its_sends(transport: &str) {
    let pair = Pair::stepped(transport);
    backlog().for_each(|(tag, len)| drop(pair.send(tag, len)));
    let close = pair.sender.close(TIMEOUT);
    backlog().for_each(|(tag, len)| _ = pair.expect(Selector::ANY, tag, len));
    assert_eq!(pair.finish(close), Ok(()));
}

fn a_delivered_send_succeeds_though_its_answer_comes_with_the_peers_end(transport: &str) {
    let pair = Pair::stepped(transport);
    let send = pair.send(1, LONG);
    pair.barrier();
    // The sender is called only where the receiver cannot do without it.
    let receive = pair.receiver.recv(1, room(LONG));
    receive.completes_by(10 * BRIEFLY);
    pair.succeed(receive);
    let close = pair.receiver.close(TIMEOUT);
    close.completes_by(10 * BRIEFLY);
    pair.succeed(close);

    // Sleeping once makes the sender read the answer and notice the end in the same round.
    pair.sender.wait(BRIEFLY);
    pair.succeed(send);
    pair.succeed(pair.endpoint.closed());
}

fn closed_reports_a_peers_orderly_end(transport: &str) {
    let pair = Pair::new(transport);
    let closed = pair.endpoint.closed();
    pair.succeed(pair.receiver.close(TIMEOUT));
    assert_eq!(pair.finish(closed), Ok(()));
    assert_eq!(failure(pair.endpoint.try_send(1, b"late")), ErrorKind::PeerClosed);
}

fn closed_reports_sends_that_a_closing_peer_never_took(transport: &str) {
    let pair = Pair::new(transport);
    let send = pair.send(1, LONG);
    pair.barrier();
    pair.succeed(pair.receiver.close(TIMEOUT));
    assert_eq!(failure(pair.finish(pair.endpoint.closed())), ErrorKind::PeerClosed);
    assert_eq!(failure(send.wait()), ErrorKind::PeerClosed);
}
