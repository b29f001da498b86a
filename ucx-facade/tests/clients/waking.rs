//! Whoever takes an event wakes all who sleep on the worker, and futures need no driver.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use ucx_facade::{RecvRequest, Shared, SharedWorker};

use crate::common::{TIMEOUT, on_transports, seeded, worker};
use crate::futures::block_on;
use crate::support::{A_WHILE, shared_worker};

on_transports!([shm, tcp, rc]:
    any_mix_of_sleepers_is_woken_beside_a_thread_that_takes_events,
    the_armed_descriptor_shows_an_event_that_a_future_has_taken,
    a_driver_that_is_never_polled_hangs_nothing,
    an_awaited_request_runs_handlers,
);

#[derive(Clone, Copy, Debug)]
enum Way {
    Future,
    Blocking,
    Wait,
    Descriptor,
}

fn is_readable<M: ucx_facade::Threading>(worker: &ucx_facade::Worker<M>) -> bool {
    let timeout = Timespec::try_from(TIMEOUT).unwrap();
    poll(&mut [PollFd::new(worker, PollFlags::IN)], Some(&timeout)) != Ok(0)
}

fn sleep_for(worker: &SharedWorker, receive: RecvRequest<Vec<u8>, Shared>, way: Way) {
    let start = Instant::now();
    while !receive.is_complete() && start.elapsed() < TIMEOUT {
        match way {
            Way::Future => return drop(block_on(receive).unwrap()),
            Way::Blocking => _ = receive.completes_by(TIMEOUT),
            Way::Wait => worker.wait(TIMEOUT),
            Way::Descriptor => _ = worker.arm() && is_readable(worker),
        }
        worker.progress();
    }
    assert!(start.elapsed() < TIMEOUT, "a wakeup was lost ({way:?})");
    receive.wait().unwrap();
}

/// One message is under way at a time, so no later one can make up for a lost wakeup.
fn any_mix_of_sleepers_is_woken_beside_a_thread_that_takes_events(transport: &str) {
    const ROUNDS: u64 = 30;
    let ways = [Way::Future, Way::Blocking, Way::Blocking, Way::Wait, Way::Wait, Way::Descriptor];
    let (server, client, mut random) = (shared_worker(transport), worker(transport), seeded());
    let to_server = client.connect(server.address()).unwrap();
    let to_client = server.connect(client.address()).unwrap();
    let (received, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let ready = Barrier::new(ways.len() + 1);
    thread::scope(|threads| {
        for (tag, way) in (0..).zip(ways) {
            let (server, received, ready) = (&server, &received, &ready);
            threads.spawn(move || {
                ready.wait();
                for _ in 0..ROUNDS {
                    sleep_for(server, server.recv(tag, Vec::new()), way);
                    received.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        threads.spawn(|| {
            let start = Instant::now();
            while !is_over.load(Ordering::Relaxed) && start.elapsed() < 2 * TIMEOUT {
                let _ = (server.try_probe(99), to_client.try_send(99, b""));
                thread::sleep(Duration::from_micros(300));
            }
        });
        ready.wait();
        for sent in 0..ROUNDS * ways.len() as u64 {
            thread::sleep(Duration::from_micros(random.u64(..1500)));
            to_server.send(sent % ways.len() as u64, "").wait().unwrap();
            let start = Instant::now();
            while received.load(Ordering::Relaxed) <= sent {
                assert!(start.elapsed() < TIMEOUT, "message {sent} has woken nobody");
                thread::sleep(Duration::from_micros(50));
            }
        }
        is_over.store(true, Ordering::Relaxed);
    });
}

fn the_armed_descriptor_shows_an_event_that_a_future_has_taken(transport: &str) {
    let (server, client) = (worker(transport), worker(transport));
    let endpoint = client.connect(server.address()).unwrap();
    endpoint.connected().wait_timeout(TIMEOUT).unwrap();
    for blocks in [false, true] {
        while !server.arm() {}
        endpoint.send(1, "").wait().unwrap();
        let receive = server.recv(1, Vec::new());
        if blocks { receive.wait_timeout(TIMEOUT) } else { block_on(receive) }.unwrap();
        assert!(is_readable(&server));
    }
}

/// Runs `send` on another thread once the caller is likely asleep.
fn with_late_sender(
    transport: &str,
    server: &ucx_facade::Worker,
    send: impl FnOnce(&ucx_facade::Endpoint) + Send,
    test: impl FnOnce(),
) {
    let address = server.address().clone();
    thread::scope(|threads| {
        threads.spawn(move || {
            let client = worker(transport);
            let endpoint = client.connect(&address).unwrap();
            thread::sleep(A_WHILE);
            send(&endpoint);
        });
        test();
    });
}

fn a_driver_that_is_never_polled_hangs_nothing(transport: &str) {
    let server = worker(transport);
    let _never_polled = server.drive();
    let send = |endpoint: &ucx_facade::Endpoint| _ = endpoint.send(1, "late").wait().unwrap();
    with_late_sender(transport, &server, send, || {
        assert_eq!(block_on(server.recv(1, Vec::with_capacity(8))).unwrap().1, b"late");
    });
}

/// The awaited message is sent only once the handler has run.
fn an_awaited_request_runs_handlers(transport: &str) {
    let (server, handled) = (worker(transport), Arc::new(AtomicBool::new(false)));
    let (flag, this_thread) = (handled.clone(), thread::current().id());
    server.set_handler(1, move |_| {
        flag.store(thread::current().id() == this_thread, Ordering::Relaxed)
    });
    let send = |endpoint: &ucx_facade::Endpoint| {
        endpoint.send_active(1, b"", "").wait().unwrap();
        let start = Instant::now();
        while !handled.load(Ordering::Relaxed) {
            assert!(start.elapsed() < TIMEOUT, "the handler has not run");
            thread::sleep(Duration::from_millis(1));
        }
        endpoint.send(2, "").wait().unwrap();
    };
    with_late_sender(transport, &server, send, || {
        _ = block_on(server.recv(2, Vec::new())).unwrap()
    });
}

#[test]
fn a_loop_of_requests_that_complete_at_once_lets_a_timeout_fire() {
    let worker = worker("loopback");
    let myself = worker.connect(worker.address()).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let start = Instant::now();
    let for_ever = async {
        while start.elapsed() < TIMEOUT {
            myself.send(1, "").await.unwrap();
            worker.recv(1, Vec::new()).await.unwrap();
        }
    };
    let timeout = async { tokio::time::timeout(Duration::from_millis(10), for_ever).await };
    assert!(runtime.block_on(timeout).is_err());
}
