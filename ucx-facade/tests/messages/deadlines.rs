//! Every way of waiting ends at its deadline, and leaves the buffer free.

use std::time::{Duration, Instant};

use ucx_facade::{Cancel, ErrorKind};

use crate::common::{TIMEOUT, on_transports, pattern};
use crate::pair::{BRIEFLY, FRAGMENTED, LONG, Pair, SHORT, assert_intact, failure, room};

on_transports!([shm, tcp, loopback, rdma]:
    receives_time_out_and_take_no_later_message,
    sends_time_out_and_are_withdrawn,
    completes_by_cancels_nothing,
    a_past_deadline_still_takes_what_is_there,
    the_longest_duration_means_no_deadline,
    a_scope_times_out_and_keeps_what_had_arrived,
    a_scoped_wait_ends_at_the_scopes_deadline,
);
on_transports!([shm, tcp, rdma]:
    a_send_to_a_stalled_receiver_never_delivers_changed_bytes,
    a_receive_from_a_stalled_sender_ends,
    a_scope_refuses_another_workers_endpoint,
);

fn receives_time_out_and_take_no_later_message(transport: &str) {
    let (pair, mut buffer, start) = (Pair::new(transport), [0; SHORT], Instant::now());
    let outcomes = [
        failure(pair.receiver.recv_blocking(1, &mut buffer, BRIEFLY)),
        failure(pair.receiver.recv_blocking(1, &mut buffer, Instant::now() + BRIEFLY)),
        failure(pair.receiver.recv(1, room(SHORT)).wait_timeout(BRIEFLY)),
        failure(pair.receiver.probe(1).wait_timeout(BRIEFLY)),
        failure(pair.receiver.claim_blocking(1, BRIEFLY)),
        failure(pair.endpoint.closed().wait_timeout(BRIEFLY)),
    ];
    assert_eq!(outcomes, [ErrorKind::TimedOut; 6]);
    assert!(start.elapsed() >= 6 * BRIEFLY, "a wait ended before its deadline");
    pair.succeed(pair.send(1, SHORT));
    pair.expect(1, 1, SHORT);
    assert_eq!(buffer, [0; SHORT]);
}

fn sends_time_out_and_are_withdrawn(transport: &str) {
    let (pair, data) = (Pair::new(transport), pattern(1, LONG));
    let outcomes = [
        failure(pair.endpoint.send_blocking(1, &data, BRIEFLY)),
        failure(pair.endpoint.send_sync_blocking(1, &data, BRIEFLY)),
        failure(pair.endpoint.send_sync_blocking(1, &data[..SHORT], BRIEFLY)),
        failure(pair.send(1, LONG).wait_timeout(BRIEFLY)),
    ];
    assert_eq!(outcomes, [ErrorKind::TimedOut; 4]);
    pair.assert_drained();
}

fn completes_by_cancels_nothing(transport: &str) {
    let pair = Pair::new(transport);
    let receive = pair.receiver.recv(1, room(SHORT));
    assert!(!receive.completes_by(BRIEFLY));
    pair.succeed(pair.send(1, SHORT));
    assert!(receive.completes_by(TIMEOUT));
    assert_intact(&receive.wait().unwrap().1, 1, SHORT);
}

fn a_past_deadline_still_takes_what_is_there(transport: &str) {
    let (pair, mut buffer) = (Pair::new(transport), [0; SHORT]);
    pair.endpoint.send_blocking(1, &pattern(1, SHORT), Duration::ZERO).unwrap();
    pair.barrier();
    pair.receiver.recv_blocking(1, &mut buffer, Duration::ZERO).unwrap();
    assert_intact(&buffer, 1, SHORT);
}

fn the_longest_duration_means_no_deadline(transport: &str) {
    let pair = Pair::new(transport);
    let receive = pair.receiver.recv(1, room(LONG));
    pair.endpoint.send_blocking(1, &pattern(1, LONG), Duration::MAX).unwrap();
    assert_intact(&receive.wait_timeout(Duration::MAX).unwrap().1, 1, LONG);
    pair.succeed(pair.endpoint.close(Duration::MAX));
}

fn a_scope_times_out_and_keeps_what_had_arrived(transport: &str) {
    let pair = Pair::new(transport);
    let (mut missing, mut present) = ([0; SHORT], [0; SHORT]);
    pair.succeed(pair.send(2, SHORT));
    pair.barrier();
    let outcome = pair.receiver.scope(BRIEFLY, |scope| {
        scope.recv(1, &mut missing);
        scope.recv(2, &mut present);
    });
    assert_eq!(failure(outcome), ErrorKind::TimedOut);
    assert_intact(&present, 2, SHORT);
    pair.succeed(pair.send(1, SHORT));
    pair.expect(1, 1, SHORT);
    assert_eq!(missing, [0; SHORT]);
}

fn a_scoped_wait_ends_at_the_scopes_deadline(transport: &str) {
    let (pair, mut buffer) = (Pair::new(transport), [0; SHORT]);
    let outcome = pair.sender.scope(BRIEFLY, |scope| {
        let send = scope.send_sync(&pair.endpoint, 1, b"unwanted");
        [failure(scope.recv(2, &mut buffer).wait()), failure(send.wait())]
    });
    assert_eq!(outcome, Ok([ErrorKind::TimedOut; 2]));
    pair.assert_drained();
}

fn a_scope_refuses_another_workers_endpoint(transport: &str) {
    let pair = Pair::new(transport);
    let outcome = pair.receiver.scope(TIMEOUT, |scope| _ = scope.send(&pair.endpoint, 1, b"x"));
    assert_eq!(failure(outcome), ErrorKind::InvalidInput);
    pair.assert_drained();
}

fn a_send_to_a_stalled_receiver_never_delivers_changed_bytes(transport: &str) {
    for (len, steps) in [(FRAGMENTED, 0), (LONG, 0), (LONG, 2), (32 << 20, 2)] {
        let pair = Pair::stepped(transport);
        let (mut data, receive) = (pattern(1, len), pair.receiver.recv(1, room(len)));
        let sent = pair.sender.scope(BRIEFLY, |scope| {
            scope.send(&pair.endpoint, 1, &data);
            pair.step(steps);
        });
        data.fill(0);
        match pair.finish(receive) {
            Ok((_, bytes)) => assert_intact(&bytes, 1, len),
            Err(_) => assert_eq!(failure(sent), ErrorKind::TimedOut),
        }
    }
}

/// Shared memory fetches the bytes by itself. TCP has to give the sender up.
fn a_receive_from_a_stalled_sender_ends(transport: &str) {
    let pair = Pair::stepped(transport);
    let send = pair.send(1, LONG);
    pair.barrier();
    let receive = pair.receiver.recv(1, room(LONG));
    assert_eq!(receive.cancel(), Cancel::TooLate);
    match receive.wait_timeout(BRIEFLY) {
        Ok((_, bytes)) => assert_intact(&bytes, 1, LONG),
        Err(failed) => assert_eq!(failed.error.kind(), ErrorKind::TimedOut),
    }
    pair.until(|| send.is_complete());
}
