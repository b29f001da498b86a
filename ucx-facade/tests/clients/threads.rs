//! Many threads that block on one worker.

use std::thread;
use std::time::Instant;

use crate::common::{TIMEOUT, on_transports, pattern};
use crate::support::{A_WHILE, ANY_PORT, Pair, SIZES, accept, dial, shared_worker};

const THREADS: u64 = 6;

on_transports!([all, tcp, shm, rdma]:
    threads_make_blocking_calls_on_one_worker_at_once,
    threads_accept_from_one_listener_at_once,
    threads_wait_for_one_request_at_once,
    closing_a_worker_releases_every_blocked_thread,
);

/// A call whose wakeup is lost still succeeds, at its deadline. This makes that a failure.
fn promptly<'env>(test: impl for<'scope> FnOnce(&'scope thread::Scope<'scope, 'env>)) {
    let start = Instant::now();
    thread::scope(test);
    assert!(start.elapsed() < TIMEOUT, "a thread slept until its deadline");
}

fn threads_make_blocking_calls_on_one_worker_at_once(transports: &str) {
    let pair = &Pair::of(shared_worker(transports), shared_worker(transports));
    let sizes = || SIZES.into_iter().cycle().take(30);
    promptly(|scope| {
        for tag in 0..THREADS {
            scope.spawn(move || {
                for mut buffer in sizes().map(|size| vec![0; size]) {
                    pair.server.recv_blocking(tag, &mut buffer, TIMEOUT).unwrap();
                    pair.to_client.send_sync_blocking(tag, &buffer, TIMEOUT).unwrap();
                }
            });
            scope.spawn(move || {
                for size in sizes() {
                    let (sent, mut echo) = (pattern(tag, size), vec![0; size]);
                    pair.to_server.send_blocking(tag, &sent, TIMEOUT).unwrap();
                    let message = pair.client.claim_blocking(tag, TIMEOUT).unwrap();
                    message.recv_blocking(&mut echo, TIMEOUT).unwrap();
                    assert!(echo == sent);
                }
            });
        }
    });
}

fn threads_wait_for_one_request_at_once(transports: &str) {
    let pair = Pair::of(shared_worker(transports), shared_worker(transports));
    let receive = pair.server.recv(1, Vec::with_capacity(8));
    promptly(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| assert!(receive.completes_by(TIMEOUT)));
        }
        thread::sleep(A_WHILE);
        pair.to_server.send_blocking(1, b"at last", TIMEOUT).unwrap();
    });
    assert_eq!(receive.wait().unwrap().1, b"at last");
}

fn threads_accept_from_one_listener_at_once(transports: &str) {
    let (client, server) = (shared_worker(transports), shared_worker(transports));
    let listener = server.listen(ANY_PORT).unwrap();
    promptly(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| accept(&listener).send_blocking(1, b"welcome", TIMEOUT).unwrap());
            scope.spawn(|| {
                let to_server = dial(&client, listener.address());
                let receive = client.recv_from(&to_server, 1, Vec::with_capacity(8));
                assert_eq!(receive.wait_timeout(TIMEOUT).unwrap().1, b"welcome");
            });
        }
    });
}

fn closing_a_worker_releases_every_blocked_thread(transports: &str) {
    let worker = shared_worker(transports);
    let listener = worker.listen(ANY_PORT).unwrap();
    let assert_closed =
        |error: ucx_facade::Error| assert_eq!(error.kind(), ucx_facade::ErrorKind::Closed);
    promptly(|scope| {
        scope.spawn(|| assert_closed(worker.recv_blocking(1, &mut [], TIMEOUT).unwrap_err()));
        scope.spawn(|| assert_closed(worker.claim_blocking(2, TIMEOUT).unwrap_err()));
        scope.spawn(|| assert_closed(listener.next_blocking(TIMEOUT).unwrap_err()));
        thread::sleep(A_WHILE);
        worker.close(TIMEOUT).wait().unwrap();
    });
}
