//! Futures on tokio.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::Builder;
use tokio::task::{LocalSet, spawn_local, yield_now};
use tokio::time::sleep;
use tokio::{select, spawn};
use ucx_facade::{Selector, Shared};

use crate::common::{TIMEOUT, on_transports, pattern, worker};
use crate::futures::every_operation;
use crate::support::{A_WHILE, ANY_PORT, Pair, SIZES, alone, dial, shared_worker};

on_transports!([all, tcp, shm, rdma]:
    every_operation_works_on_a_current_thread_runtime,
    every_operation_works_on_a_multi_thread_runtime,
    many_tasks_share_one_worker,
    futures_go_on_when_their_driver_is_aborted,
    claim_loses_nothing_in_select,
    next_loses_nothing_in_select,
);
// Not on a card, where the processor may be emulated: `faults` has a wider test for that.
on_transports!([all, tcp, shm, rc, ud, dc]: an_idle_runtime_does_not_spin);

/// Runs `test` as a local task. Unlike `timeout`, this does not poll it once more at the end, which
/// would hide a lost wakeup.
fn run(mut builder: Builder, test: impl Future<Output = ()>) {
    LocalSet::new().block_on(&builder.enable_all().build().unwrap(), async {
        select! {
            biased;
            () = sleep(TIMEOUT) => panic!("gave up waiting"),
            () = test => {}
        }
    });
}

fn on_one_thread(test: impl Future<Output = ()>) {
    run(Builder::new_current_thread(), test);
}

fn on_three_threads(test: impl Future<Output = ()>) {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(3);
    run(builder, test);
}

fn shared_pair(transports: &str) -> Pair<Shared> {
    Pair::of(shared_worker(transports), shared_worker(transports))
}

fn every_operation_works_on_a_current_thread_runtime(transports: &str) {
    on_one_thread(async {
        let (client, server) = (worker(transports), worker(transports));
        let drivers = [spawn_local(client.drive()), spawn_local(server.drive())];
        every_operation(&client, &server).await;
        drop((client, server));
        for driver in drivers {
            driver.await.unwrap().expect("a driver ends with its worker");
        }
    });
}

fn every_operation_works_on_a_multi_thread_runtime(transports: &str) {
    on_three_threads(async {
        let (client, server) = (shared_worker(transports), shared_worker(transports));
        let drivers = [spawn(client.drive()), spawn(server.drive())];
        spawn(async move { every_operation(&client, &server).await }).await.unwrap();
        for driver in drivers {
            driver.await.unwrap().expect("a driver ends with its worker");
        }
    });
}

fn many_tasks_share_one_worker(transports: &str) {
    on_three_threads(async {
        let (client, server) = (shared_worker(transports), shared_worker(transports));
        let _drivers = [spawn(client.drive()), spawn(server.drive())];
        let (listener, mut tasks) = (server.listen(ANY_PORT).unwrap(), Vec::new());
        for seed in 0..16 {
            let (client, server) = (client.clone(), server.clone());
            let to_server = dial(&client, listener.address());
            let to_client = listener.next().await.unwrap().accept().unwrap();
            tasks.push(spawn(async move {
                while let Ok(message) = server.claim(Selector::ANY.sent_by(&to_client)).await {
                    to_client.send(1, message.recv_vec().await.unwrap().1).await.unwrap();
                }
            }));
            tasks.push(spawn(async move {
                for size in SIZES {
                    let echo = client.recv_from(&to_server, 1, Vec::with_capacity(size));
                    let sent = to_server.send(1, pattern(seed, size)).await.unwrap();
                    assert!(echo.await.unwrap().1 == sent);
                }
            }));
        }
        for task in tasks {
            task.await.unwrap();
        }
    });
}

fn futures_go_on_when_their_driver_is_aborted(transports: &str) {
    on_three_threads(async {
        let pair = shared_pair(transports);
        // The second driver comes and goes beside the thread that has replaced the first.
        for _ in 0..2 {
            let driver = spawn(pair.server.drive());
            let receive = spawn(pair.server.recv(1, Vec::with_capacity(8)));
            sleep(A_WHILE).await;
            driver.abort();
            assert!(driver.await.unwrap_err().is_cancelled());
            pair.to_server.try_send(1, b"still").unwrap();
            assert_eq!(receive.await.unwrap().unwrap().1, b"still");
        }
    });
}

/// Starts a future again and again, and drops it each time it is not ready at once.
async fn impatiently<F: Future>(start: impl Fn() -> F) -> F::Output {
    loop {
        select! {
            output = start() => return output,
            () = yield_now() => {}
        }
    }
}

fn claim_loses_nothing_in_select(transports: &str) {
    on_three_threads(async {
        let Pair { client, server, to_server, to_client: _to_client, .. } = shared_pair(transports);
        let _drivers = [spawn(client.drive()), spawn(server.drive())];
        let messages = || (0..50).zip(SIZES.into_iter().cycle());
        let sender = spawn(async move {
            for (tag, size) in messages() {
                to_server.send(tag, pattern(tag, size)).await.unwrap();
                sleep(Duration::from_millis(tag % 2)).await;
            }
        });
        for (tag, size) in messages() {
            let message = impatiently(|| server.claim(Selector::ANY)).await.unwrap();
            assert_eq!(message.envelope().tag, tag);
            assert!(message.recv_vec().await.unwrap().1 == pattern(tag, size));
        }
        sender.await.unwrap();
    });
}

fn next_loses_nothing_in_select(transports: &str) {
    on_one_thread(async {
        let (client, server) = (worker(transports), worker(transports));
        let _drivers = [spawn_local(client.drive()), spawn_local(server.drive())];
        let listener = server.listen(ANY_PORT).unwrap();
        let call = |number| client.dial(listener.address(), &[number], TIMEOUT).unwrap();
        let calls: Vec<_> = (0..20).map(call).collect();
        let mut seen = BTreeSet::new();
        for _ in &calls {
            seen.insert(impatiently(|| listener.next()).await.unwrap().private_data()[0]);
        }
        assert_eq!(seen, (0..20).collect());
    });
}

/// Checks that the whole process hardly runs for a while.
async fn assert_rests() {
    let used = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    sleep(A_WHILE).await;
    let before = used();
    sleep(5 * A_WHILE).await;
    let used = used() - before;
    assert!(used < A_WHILE / 4, "used {used:?} of processor time");
}

fn an_idle_runtime_does_not_spin(transports: &str) {
    alone(|| {
        on_three_threads(async {
            let pair = shared_pair(transports);
            pair.assert_works();
            // The client has no driver, so a thread sleeps for it.
            let _driver = spawn(pair.server.drive());
            let _receives = [&pair.client, &pair.server].map(|w| spawn(w.recv(1, Vec::new())));
            assert_rests().await;
            pair.to_server.force_close().await.unwrap();
            assert_rests().await;
        })
    });
}
