//! Requests that are dropped or forgotten, and panics in the caller's code.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::common::{TIMEOUT, on_transports, pattern};
use crate::pair::{FRAGMENTED, LENGTHS, LONG, Pair, SHORT, assert_intact, room};
use crate::watched::Drops;

on_transports!([shm, tcp, loopback, rdma]:
    a_dropped_send_delivers_and_then_frees_its_buffer,
    a_dropped_unmatched_receive_is_withdrawn,
    a_dropped_matched_receive_frees_its_buffer_once_the_bytes_are_there,
    a_forgotten_request_only_leaks,
    a_scope_waits_for_forgotten_handles,
    a_panic_in_a_scope_ends_its_operations,
    a_buffer_that_panics_when_dropped_leaves_the_worker_usable,
    a_buffer_that_panics_during_a_blocking_call_ends_that_call,
);
on_transports!([shm, tcp, rdma]: the_helper_thread_drops_no_buffer);

fn panics(body: impl FnOnce()) -> bool {
    catch_unwind(AssertUnwindSafe(body)).is_err()
}

fn a_dropped_send_delivers_and_then_frees_its_buffer(transport: &str) {
    let pair = Pair::new(transport);
    for len in LENGTHS {
        let drops = Drops::default();
        drop(pair.endpoint.send(1, drops.buffer(1, len)));
        drop(pair.endpoint.send_sync(2, drops.buffer(2, len)));
        pair.expect(1, 1, len);
        pair.expect(2, 2, len);
        pair.until(|| drops.count() >= 2);
        pair.assert_drained();
        assert_eq!(drops.count(), 2);
    }
}

fn a_dropped_unmatched_receive_is_withdrawn(transport: &str) {
    let (pair, drops) = (Pair::new(transport), Drops::default());
    drop(pair.receiver.recv(1, drops.buffer(0, SHORT)));
    assert_eq!(drops.count(), 1);
    pair.succeed(pair.send(1, SHORT));
    pair.expect(1, 1, SHORT);
}

fn a_dropped_matched_receive_frees_its_buffer_once_the_bytes_are_there(transport: &str) {
    let (pair, drops) = (Pair::stepped(transport), Drops::default());
    let send = pair.send(1, LONG);
    pair.barrier();
    drop(pair.receiver.recv(1, drops.buffer(0, LONG)));
    pair.succeed(send);
    pair.until(|| drops.count() > 0);
    pair.expect(1, 1, LONG);
    pair.assert_drained();
    assert_eq!(drops.count(), 1);
}

fn the_helper_thread_drops_no_buffer(transport: &str) {
    let (pair, drops) = (Pair::new(transport), Drops::default());
    drop(pair.endpoint.send(1, drops.buffer(1, LONG)));
    // The sender is not called, so it is the helper that finishes the send.
    let (_, bytes) = pair.receiver.recv(1, room(LONG)).wait_timeout(TIMEOUT).unwrap();
    assert_intact(&bytes, 1, LONG);
    std::thread::sleep(Duration::from_millis(20));
    assert_eq!(drops.count(), 0);
    pair.until(|| drops.count() == 1);
}

fn a_forgotten_request_only_leaks(transport: &str) {
    let (pair, drops) = (Pair::new(transport), Drops::default());
    mem::forget(pair.endpoint.send(1, drops.buffer(1, LONG)));
    pair.expect(1, 1, LONG);
    mem::forget(pair.receiver.recv(2, drops.buffer(0, LONG)));
    pair.succeed(pair.send(2, LONG));
    pair.assert_drained();
    drop(pair);
    assert_eq!(drops.count(), 0);
}

fn a_scope_waits_for_forgotten_handles(transport: &str) {
    let pair = Pair::new(transport);
    let back = pair.reversed();
    let (mut data, mut buffer) = (pattern(1, LONG), vec![0; LONG]);
    let (receive, _send) = (pair.receiver.recv(1, room(LONG)), back.send(2, LONG));
    let outcome = pair.sender.scope(TIMEOUT, |scope| {
        // They have no destructor today, and the scope must never come to rely on one.
        let _ = mem::ManuallyDrop::new(scope.send(&pair.endpoint, 1, &data));
        let _ = mem::ManuallyDrop::new(scope.recv(2, &mut buffer));
    });
    assert_eq!(outcome, Ok(()));
    data.fill(0);
    assert_intact(&buffer, 2, LONG);
    assert_intact(&pair.succeed(receive).1, 1, LONG);
}

fn a_panic_in_a_scope_ends_its_operations(transport: &str) {
    let pair = Pair::new(transport);
    let (data, mut buffer) = (pattern(1, LONG), [0; SHORT]);
    assert!(panics(|| {
        _ = pair.sender.scope(TIMEOUT, |scope| {
            scope.send(&pair.endpoint, 1, &data);
            scope.recv(2, &mut buffer);
            panic!("on purpose");
        });
    }));
    pair.assert_drained();
    let back = pair.reversed();
    back.succeed(back.send(2, SHORT));
    back.expect(2, 2, SHORT);
    assert_eq!(buffer, [0; SHORT]);
}

fn a_buffer_that_panics_when_dropped_leaves_the_worker_usable(transport: &str) {
    let (pair, drops) = (Pair::stepped(transport), Drops::default());
    drop(pair.endpoint.send(1, drops.bomb(1, LONG)));
    drop(pair.endpoint.send(2, drops.buffer(2, LONG)));
    let receives = [1, 2].map(|tag| (tag, pair.receiver.recv(tag, room(LONG))));
    assert!(panics(|| pair.until(|| drops.count() == 2)));

    for (tag, receive) in receives {
        assert_intact(&pair.succeed(receive).1, tag, LONG);
    }
    pair.until(|| drops.count() == 2);
    pair.succeed(pair.send(3, FRAGMENTED));
    pair.expect(3, 3, FRAGMENTED);
}

fn a_buffer_that_panics_during_a_blocking_call_ends_that_call(transport: &str) {
    let (pair, drops) = (Pair::new(transport), Drops::default());
    let (mut buffer, back) = ([0; SHORT], pair.reversed());
    assert!(panics(|| {
        let _receive = pair.receiver.recv(1, room(SHORT));
        drop(pair.endpoint.send_sync(1, drops.bomb(1, SHORT)));
        _ = pair.sender.recv_blocking(2, &mut buffer, TIMEOUT);
    }));
    back.succeed(back.send(2, SHORT));
    back.expect(2, 2, SHORT);
    assert_eq!((buffer, drops.count()), ([0; SHORT], 1));
}
