//! Calls, deadlines and dialling by name, under tokio and with no call of `drive`.

use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use ucx_facade::{ErrorKind, SharedEndpoint, SharedWorker};

use crate::common::{TIMEOUT, builder, on_transports, pattern};
use crate::futures::block_on;

const BRIEFLY: Duration = Duration::from_millis(20);

on_transports!([shm, tcp, rc]:
    concurrent_calls_of_any_size_get_their_own_answers,
    calls_that_time_out_hold_nothing_on_either_side,
    a_call_fails_if_the_server_drops_it_or_goes,
    a_request_that_times_out_gives_its_buffer_back,
    a_stream_gives_active_messages_in_order,
    dropping_a_worker_does_not_block_the_runtime,
    a_handler_runs_with_nobody_polling,
    a_long_late_answer_ends_with_nobody_polling,
    futures_end_although_the_runtime_is_blocked_gone_or_without_io,
);

fn run<F: Future<Output = ()>>(
    transport: &str,
    test: impl FnOnce(SharedWorker, SharedEndpoint, SharedWorker) -> F,
) {
    let context = builder(transport).build().unwrap();
    let [client, server] = [(); 2].map(|()| context.shared_worker().unwrap());
    let endpoint = client.connect(server.address()).unwrap();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    runtime.block_on(async {
        tokio::time::timeout(TIMEOUT, test(client, endpoint, server)).await.unwrap()
    });
}

async fn until(is_done: impl Fn() -> bool) {
    while !is_done() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

fn concurrent_calls_of_any_size_get_their_own_answers(transport: &str) {
    run(transport, |client, endpoint, server| async move {
        drop(client);
        let mut calls = server.calls(1);
        tokio::spawn(async move {
            while let Some(mut call) = calls.next().await {
                tokio::spawn(async move {
                    let request = call.recv_vec(1 << 20).await.unwrap();
                    drop(call.answer(request));
                });
            }
        });
        let mut tasks = JoinSet::new();
        for (seed, len) in (0..).zip([0, 8, 3000, 40_000, 1 << 20].repeat(4)) {
            let endpoint = endpoint.clone();
            tasks.spawn(async move {
                for _ in 0..5 {
                    assert!(
                        endpoint.call(1, pattern(seed, len), TIMEOUT).await.unwrap()
                            == pattern(seed, len)
                    );
                }
            });
        }
        tasks.join_all().await;
    });
}

fn calls_that_time_out_hold_nothing_on_either_side(transport: &str) {
    run(transport, |client, endpoint, server| async move {
        let mut calls = server.calls(1);
        for len in [8, 1 << 20] {
            // One is answered late, and one is never taken.
            let (late, call) = tokio::join!(endpoint.call(1, "late", 25 * BRIEFLY), calls.next());
            assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
            drop(call.unwrap().answer(pattern(1, len)));
            assert_eq!(
                endpoint.call(1, pattern(2, len), BRIEFLY).await.unwrap_err().kind(),
                ErrorKind::TimedOut
            );
            endpoint.flush().await.unwrap();
            server.progress();
        }
        let is_clear = |worker: &SharedWorker, open| {
            worker.progress();
            worker.open_requests() <= open && worker.unexpected_bytes() == 0
        };
        // The server's stream has a request of its own.
        until(|| is_clear(&client, 0) & is_clear(&server, 1)).await;
    });
}

fn a_handler_runs_with_nobody_polling(transport: &str) {
    run(transport, |_client, endpoint, server| async move {
        let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
        server.set_handler(7, move |message| tell.send(message.header().to_vec()).unwrap());
        for number in 0..3 {
            tokio::time::sleep(3 * BRIEFLY).await;
            drop(endpoint.send_active(7, &[number], ""));
            assert_eq!(told.recv().await, Some(vec![number]));
        }
    });
}

fn a_long_late_answer_ends_with_nobody_polling(transport: &str) {
    run(transport, |_client, endpoint, server| async move {
        let mut calls = server.calls(1);
        let (late, call) = tokio::join!(endpoint.call(1, "late", 25 * BRIEFLY), calls.next());
        assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
        call.unwrap().answer(pattern(1, 1 << 20)).await.unwrap();
    });
}

fn futures_end_although_the_runtime_is_blocked_gone_or_without_io(transport: &str) {
    let context = builder(transport).build().unwrap();
    let [client, server] = [(); 2].map(|()| context.shared_worker().unwrap());
    let endpoint = client.connect(server.address()).unwrap();
    let late_message = || {
        let endpoint = endpoint.clone();
        std::thread::spawn(move || {
            std::thread::sleep(2 * BRIEFLY);
            endpoint.send_blocking(1, b"late", TIMEOUT).unwrap();
        });
        async { assert_eq!(server.recv(1, Vec::<u8>::with_capacity(4)).await.unwrap().1, b"late") }
    };
    let runtime = || tokio::runtime::Builder::new_current_thread();
    let first = runtime().enable_all().build().unwrap();
    first.block_on(late_message());
    first.block_on(async { block_on(late_message()) });
    block_on(late_message());
    drop(first);
    block_on(late_message());
    runtime().build().unwrap().block_on(late_message());
}

#[test]
fn a_worker_that_has_called_can_be_detached() {
    let worker = builder("shm").build().unwrap().worker().unwrap();
    let endpoint = worker.connect(worker.address()).unwrap();
    let unanswered = block_on(endpoint.call(1, "anyone?", BRIEFLY));
    assert_eq!(unanswered.unwrap_err().kind(), ErrorKind::TimedOut);
    assert!(worker.detach(vec![endpoint]).is_ok());
}

fn a_call_fails_if_the_server_drops_it_or_goes(transport: &str) {
    run(transport, |_client, endpoint, server| async move {
        let mut calls = server.calls(1);
        let (dropped, ()) =
            tokio::join!(endpoint.call(1, "a", TIMEOUT), async { drop(calls.next().await) });
        assert_eq!(dropped.unwrap_err().kind(), ErrorKind::Unhandled);
        let leave = async {
            let call = calls.next().await;
            _ = server.close(TIMEOUT).await;
            assert!(calls.next().await.is_none());
            call
        };
        let (orphaned, _call) = tokio::join!(endpoint.call(1, "b", TIMEOUT), leave);
        assert_eq!(orphaned.unwrap_err().kind(), ErrorKind::PeerClosed);
    });
}

fn a_request_that_times_out_gives_its_buffer_back(transport: &str) {
    run(transport, |_client, endpoint, server| async move {
        let start = Instant::now();
        let failed =
            server.recv(1, Vec::<u8>::with_capacity(77)).timeout(BRIEFLY).await.unwrap_err();
        assert!(start.elapsed() >= BRIEFLY);
        assert_eq!((failed.error.kind(), failed.buffer.capacity()), (ErrorKind::TimedOut, 77));
        let failed = endpoint.send(1, pattern(1, 1 << 20)).timeout(BRIEFLY).await.unwrap_err();
        assert!(failed.error.kind() == ErrorKind::TimedOut && failed.buffer == pattern(1, 1 << 20));
        let receive = server.recv(2, Vec::<u8>::with_capacity(8));
        let (received, sent) =
            tokio::join!(receive.timeout(TIMEOUT), endpoint.send(2, "on time").timeout(TIMEOUT));
        assert!(sent.is_ok() && received.unwrap().1 == b"on time");
    });
}

fn a_stream_gives_active_messages_in_order(transport: &str) {
    run(transport, |_client, endpoint, server| async move {
        let len = |index: u64| if index.is_multiple_of(50) { 500_000 } else { 100 };
        let mut messages = server.messages(3);
        let sender = endpoint.clone();
        let sending = tokio::spawn(async move {
            for index in 0..1000 {
                sender.send_active(3, &[], pattern(index, len(index))).await.unwrap();
            }
        });
        for index in 0..1000 {
            assert!(
                messages.next().await.unwrap().recv_vec().await.unwrap().1
                    == pattern(index, len(index))
            );
        }
        sending.await.unwrap();
    });
}

fn dropping_a_worker_does_not_block_the_runtime(transport: &str) {
    run(transport, |client, endpoint, server| async move {
        // The worker lingers until this is received, which a blocked task could not do.
        let send = endpoint.send(1, pattern(1, 1 << 20));
        drop((client, endpoint));
        assert!(server.recv_vec(1, 1 << 20).await.unwrap().1 == pattern(1, 1 << 20));
        send.await.unwrap();
    });
}

#[test]
fn a_dial_by_name_retries_until_the_server_is_there() {
    run("tcp", |client, _, server| async move {
        let address = server.listen(([127, 0, 0, 1], 0).into()).unwrap().address();
        let name = format!("localhost:{}", address.port());
        assert_eq!(
            client.dial_host(&name).until(TIMEOUT).await.unwrap_err().kind(),
            ErrorKind::Refused
        );
        assert_eq!(
            client.dial_host("localhost").until(TIMEOUT).await.unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        let serve = async {
            tokio::time::sleep(5 * BRIEFLY).await;
            let listener = server.listen(address).unwrap();
            let request = listener.next().await.unwrap();
            assert_eq!(request.private_data(), b"me");
            (request.client_address(), request.accept().unwrap())
        };
        let (dialled, (from, accepted)) = tokio::join!(
            client.dial_host(&name).private_data(b"me").retrying().until(TIMEOUT),
            serve
        );
        assert_eq!(
            (dialled.unwrap().peer_address(), accepted.peer_address()),
            (Some(address), Some(from))
        );
    });
}

#[test]
fn a_departed_clients_messages_go_with_its_endpoint() {
    run("tcp", |client, _, server| async move {
        let listener = server.listen(([127, 0, 0, 1], 0).into()).unwrap();
        let dialled = client.dial(listener.address(), &[], TIMEOUT).unwrap();
        let accepted = listener.next().await.unwrap().accept().unwrap();
        dialled.send(1, pattern(1, 1000)).await.unwrap();
        dialled.close(TIMEOUT).await.unwrap();
        _ = accepted.closed().await;
        assert!(server.unexpected_bytes() >= 1000);
        drop(accepted);
        assert_eq!(server.unexpected_bytes(), 0);
    });
}
